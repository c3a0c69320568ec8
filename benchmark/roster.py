"""The models and datasets that the shipped leaderboard compares, and their names in print."""

GRID_MODELS = ("orthorf", "rf", "cae", "slot_attention", "sprites", "components", "kmeans")
GRID_DATASETS = (
    "mnist_shape",
    "four_shapes",
    "four_shapes_rgb",
    "shapes",
    "sem_noisy",
    "generated_tetrominoes",
)
GRID_SEEDS = (0, 1, 2)
SEEDLESS_MODELS = ("components", "kmeans", "histogram")
BESIDE_THE_GRID = (
    f"model={','.join(GRID_MODELS)} dataset=generated_dsprites",
    "model=ae dataset=mnist_shape",
    "model=akorn,itrsa dataset=four_shapes_rgb",
    "model=dbm dataset=two_shapes",
    "model=histogram dataset=sem_noisy",
    "model=orthorf dataset=four_shapes recipe=paper protocol=paper model.readout=kmeans"
    " model.competition=false,true model.gram_weight=0.0,0.1",
)
"""Sweeps that get one seed."""

_IN_PRINT = {
    "orthorf": "OrthoRF",
    "rf": "RF",
    "cae": "CAE",
    "slot_attention": "Slot Attention",
    "sprites": "Layered sprites",
    "components": "Connected components",
    "kmeans": "Intensity k-means",
    "histogram": "Histogram",
    "akorn": "AKOrN",
    "itrsa": "ItrSA",
    "dbm": "DBM",
    "ae": "AE",
    "mnist_shape": "MNIST&Shape",
    "mnist_shape_full": "MNIST&Shape (all digits)",
    "two_shapes": "2Shapes",
    "three_shapes": "3Shapes",
    "four_shapes": "4Shapes",
    "four_shapes_rgb": "4Shapes RGB",
    "four_shapes_rgbd": "4Shapes RGB-D",
    "shapes": "Shapes",
    "sem": "SEM",
    "sem_noisy": "Noisy SEM",
    "outlines": "Outlines",
    "shaded_outlines": "Shaded outlines",
    "colour_shapes": "Colour shapes",
    "gratings": "Gratings",
    "grey_shapes": "Grey shapes",
    "variable_shapes": "Variable shapes",
    "textured_ground": "Textured ground",
    "generated_tetrominoes": "Tetrominoes (gen.)",
    "generated_dsprites": "Multi-dSprites (gen.)",
    "tetrominoes": "Tetrominoes",
    "multi_dsprites": "Multi-dSprites",
    "clevr": "CLEVR",
    "pascal_voc": "Pascal VOC",
    "coco": "COCO",
}


def proper_name(name: str) -> str:
    """A plug-in keeps the name that it was registered under."""
    return _IN_PRINT.get(name, name)
