"""With timm's tiny test models, unpretrained."""

import pytest
import torch
from quick_plugins import Bars
from run_files import only_run

from benchmark.configuration import RunConfig, compose_config
from benchmark.evaluation import evaluate
from benchmark.run import main, run
from benchmark.specs import TrainingSpec
from benchmark.training import inputs
from ocl_orthorf import ObjectCentricModel, Segmentation, UserError, create_model, load_model
from ocl_orthorf.backbone import Backbone, FeatureModel
from ocl_orthorf.checkpoint import read_checkpoint
from ocl_orthorf.options import parse

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")

TINY = ["backbone=dino", "backbone.name=test_vit", "backbone.pretrained=false", "train.steps=3"]


@pytest.mark.parametrize("model", ["orthorf", "rf", "cae", "slot_attention"])
def test_a_model_trains_on_features_and_then_takes_plain_images(model, quick):
    result = run(compose_config([*quick, *TINY, f"model={model}", "model.width=4"]))
    assert result.config["backbone"]["name"] == "test_vit"
    assert result.metrics["mse"] is None and result.metrics["mbo"] > 0
    assert not any("backbone" in name for name in read_checkpoint(only_run()).weights)
    loaded = load_model(only_run())
    assert loaded.segment(torch.rand(2, 1, 8, 8)).labels.shape == (2, 8, 8)
    assert evaluate(loaded, Bars().split("test")).metrics == result.metrics


def test_features_are_computed_once_for_each_backbone(quick, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("OCL_ORTHORF_CACHE", str(tmp_path / "cache"))
    options = ["-m", *quick, *TINY, "model=orthorf,rf", "model.width=4", "train.steps=1"]
    assert main([*options, "backbone.layer=-1,-2"]) == 0
    assert capsys.readouterr().out.count("Computing the features") == 2


def test_cached_features_are_those_that_scoring_sees(quick):
    config = compose_config([*quick, *TINY, "backbone.name=test_resnet"])
    backbone = Backbone(**config["backbone"])
    model = FeatureModel((1, 8, 8), backbone, Quarters(backbone.feature_shape, 3)).train()
    cached = inputs.training_inputs(model, TrainingSpec.of(parse(RunConfig, config)))
    last = Bars().split("train").batch(slice(-1, None)).images
    assert cached.labels is None
    torch.testing.assert_close(
        cached.batch(slice(-1, None)).images, model.eval().backbone(last), rtol=2e-3, atol=1e-5
    )


class Quarters(ObjectCentricModel):
    def forward(self, images):
        raise NotImplementedError

    def find_objects(self, images):
        labels = torch.tensor([[[0, 4], [4, 4]]]).repeat_interleave(5, 1).repeat_interleave(5, 2)
        return Segmentation(labels, amodal=(labels == 0)[:, None])


def test_masks_are_scaled_to_the_image_without_new_ids():
    backbone = Backbone("test_vit", pretrained=False)
    model = FeatureModel((3, 20, 60), backbone, Quarters(backbone.feature_shape, 3))
    found = model.segment(torch.rand(1, 3, 20, 60))
    expected = torch.full((1, 20, 60), 4)
    expected[:, :10, :30] = 0
    assert found.labels.unique().tolist() == [0, 4]
    # Interpolation rounds the one corner.
    assert (found.labels != expected).sum() <= 2
    assert found.amodal is None


def test_other_backbone_weights_are_noticed(quick):
    run(compose_config([*quick, *TINY, "model=rf", "model.width=4"]))
    path = only_run() / "checkpoint.pt"
    saved = torch.load(path)
    torch.save({**saved, "backbone_digest": Backbone("test_vit2", pretrained=False).digest}, path)
    with pytest.raises(UserError, match="backbone's weights"):
        load_model(only_run())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["model=kmeans"], "takes no backbone"),
        (["model=rf", "backbone.name=vit_base_patch16_244.dino"], "vit_base_patch16_224.dino"),
        (["model=rf", "backbone.layer=99"], "layer 99"),
        (["model=rf", "dataset=four_shapes_rgbd", "dataset.limit=4"], "4 channels"),
    ],
)
def test_what_cannot_work_is_refused(options, words, quick, capsys):
    assert main([*quick, *TINY, *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_soft_masks_and_the_mode_filter_enlarge_as_published():
    backbone = Backbone("test_vit", pretrained=False)
    images = torch.rand(1, 3, 160, 160, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(0)
    slots = create_model(
        "slot_attention", backbone.feature_shape, 3, feature_input=True, soft_masks=True
    ).eval()
    soft = slots.find_objects(backbone(images)).shares
    expected = torch.nn.functional.interpolate(soft, 160, mode="bilinear").argmax(1)
    assert torch.equal(
        FeatureModel((3, 160, 160), backbone, slots).segment(images).labels, expected
    )

    rf = create_model("rf", backbone.feature_shape, 3, feature_input=True, mode_filter=True).eval()
    lone = torch.zeros(1, 10, 10, dtype=torch.int64)
    lone[0, 2, 2], lone[0, 5:] = 2, 1
    rf.find_objects = lambda _: Segmentation(lone)
    labels = FeatureModel((3, 160, 160), backbone, rf).segment(images).labels
    assert labels[0, :, 40].tolist() == [0] * 80 + [1] * 80
