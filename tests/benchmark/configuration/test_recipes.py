"""Every shipped model, built-in dataset and recipe."""

import math
from functools import cache
from importlib.resources import files
from itertools import product

import pytest
import torch
import yaml

from benchmark.configuration import RunConfig, compose_config, compose_sweep
from benchmark.configuration.settings import TrainSettings, flatten
from benchmark.datasets import list_datasets
from benchmark.datasets.building import build_dataset
from benchmark.evaluation import evaluate
from benchmark.specs import spelt_out
from benchmark.training.step import TrainStep
from ocl_orthorf import create_model
from ocl_orthorf.options import parse

MODEL_FILES = files("ocl_orthorf_configs") / "model"
GUIDED = ["orthorf", "rf"]
ROTATING = [*GUIDED, "cae"]
NAMES = [*ROTATING, "slot_attention", "akorn", "itrsa", "dbm", "ae", "kmeans", "histogram"]
MNIST = ["mnist_shape", "mnist_shape_full"]
FOUR_SHAPES = ["four_shapes", "four_shapes_rgb", "four_shapes_rgbd"]
SEM = ["sem", "sem_noisy"]
DATASETS = [*MNIST, "two_shapes", "three_shapes", *FOUR_SHAPES, "shapes", *SEM]


def training(steps, batch_size, rate, warmup_steps, schedule="constant", clip_norm=None):
    return {
        "train.steps": steps,
        "train.batch_size": batch_size,
        "train.learning_rate": rate,
        "train.warmup_steps": warmup_steps,
        "train.schedule": schedule,
        "train.clip_norm": clip_norm,
        "train.weight_decay": 0,
        "train.levelling": "none",
        "train.restarts": 0,
        "train.optimiser": "adamw",
    }


def options(**values):
    return {f"model.{name}": value for name, value in values.items()}


def orthorf(steps, warmup_steps, width, components, gram_weight, architecture="standard"):
    return training(steps, 16, 1e-3, warmup_steps, "cosine", 0.1) | options(
        width=width,
        components=components,
        gram_weight=gram_weight,
        architecture=architecture,
        negative_slope=0.01 if architecture == "large_kernels" else 0,
        competition=True,
        competition_warmup=None,
        gram_warmup=None,
        balance_weight=0,
        purity_weight=0,
        collage_weight=0,
        tone_weight=0,
        by_colour=False,
        readout="paper_threshold",
        split_pieces=False,
        **PLAIN_OUTPUT,
    )


PLAIN_OUTPUT = {"output_scale": 1, "output_shift": 0, "foreground_margin": None}
RF = training(100_000, 64, 1e-3, 500, clip_norm=0.1) | options(
    width=32, architecture="wide_decoder", **PLAIN_OUTPUT
)
CAE = options(width=32, phase_rate=1, **PLAIN_OUTPUT)
CONTRASTIVE = training(math.ceil(50 * 40_000 / 256), 256, 1e-3, 0) | options(
    width=128, patch_size=4, iterations=8, heads=8, temperature=0.1, average_decay=0.998, tiles=1
)
TWO_OBJECTS = [*MNIST, "two_shapes"]
MORE_OBJECTS = [name for name in DATASETS if name not in TWO_OBJECTS]
# A dataset without published settings stands with the one whose settings it borrows.
PUBLISHED = [
    ("orthorf", [*FOUR_SHAPES, "two_shapes", "three_shapes"], orthorf(200_000, 1000, 64, 5, 0.8)),
    ("orthorf", MNIST, orthorf(100_000, 1000, 128, 2, 0.1, "large_kernels")),
    ("orthorf", ["shapes"], orthorf(100_000, 1000, 128, 8, 0.1)),
    ("orthorf", SEM, orthorf(200_000, 0, 64, 5, 0.1)),
    ("rf", [name for name in DATASETS if name not in SEM], RF | options(components=8)),
    ("rf", SEM, RF | options(components=5)),
    ("cae", TWO_OBJECTS, training(10_000, 64, 1e-3, 500) | CAE),
    ("cae", MORE_OBJECTS, training(100_000, 64, 1e-3, 500) | CAE),
    ("ae", TWO_OBJECTS, training(10_000, 64, 1e-3, 500) | options(width=32)),
    ("ae", MORE_OBJECTS, training(100_000, 64, 1e-3, 500) | options(width=32)),
    (
        "slot_attention",
        DATASETS,
        training(500_000, 64, 4e-4, 10_000, "exponential")
        | {"train.halving_steps": 100_000}
        | options(width=32, iterations=3, slots=None, slot_size=None, decoder=None)
        | options(decoder_width=None),
    ),
    ("akorn", DATASETS, CONTRASTIVE | options(components=4, step_size=0.5)),
    ("itrsa", DATASETS, CONTRASTIVE),
]


@cache
def configs(model, recipe):
    composed = compose_sweep(
        [f"model={model}", f"dataset={','.join(DATASETS)}", f"recipe={recipe}"]
    )
    whole = [config | spelt_out(parse(RunConfig, config)) for config in composed]
    return dict(zip(DATASETS, whole, strict=True))


@cache
def tiny_dataset(name):
    # The full MNIST needs a download, and its scenes are of the same kind as the embedded ones.
    overrides = [f"dataset={name.removesuffix('_full')}", "dataset.limit=2"]
    return build_dataset(compose_config(overrides)["dataset"])


@pytest.mark.parametrize(
    ("model", "datasets", "published"), PUBLISHED, ids=[p[0] for p in PUBLISHED]
)
def test_paper_recipe_holds_the_published_settings(model, datasets, published):
    for dataset in datasets:
        config = flatten(configs(model, "paper")[dataset])
        assert {key: config[key] for key in published} == published, dataset


@pytest.mark.parametrize(
    ("model", "recipe"), [*product(NAMES, ["fast", "paper"]), *product(GUIDED, ["emergent"])]
)
def test_every_pair_takes_a_step_and_is_scored(model, recipe):
    tried = []
    for name, config in configs(model, recipe).items():
        dataset, section = tiny_dataset(name), dict(config["model"])
        settings = parse(TrainSettings, config["train"] | {"batch_size": 2, "compile": False})
        problem = (section.pop("name"), dataset.image_shape, dataset.num_objects)
        if (problem, section) in tried:
            continue
        tried.append((problem, section))
        torch.manual_seed(0)
        step = TrainStep(
            create_model(*problem, **section), dataset.split("train"), settings, 0, "cpu"
        )
        if step.total:
            step.advance()
            assert all(map(math.isfinite, step.losses().values())), name
        metrics = evaluate(step.model, dataset.split("test"), limit=1).metrics
        assert math.isfinite(metrics["mse" if model == "ae" else "ari_fg"]), name


def warmups(*overrides):
    config = compose_config(["recipe=emergent", *overrides])
    names = ("competition_warmup", "gram_warmup")
    return config["train"]["warmup_steps"], *(config["model"].get(name) for name in names)


def test_warm_ups_shrink_with_the_run_unless_they_are_given():
    assert warmups() == warmups("train.steps=16000") == (500, [600, 1800], [1800, 3000])
    assert warmups("train.steps=800") == (50, [60, 180], [180, 300])
    assert warmups("train.steps=0") == (0, None, None)
    given = ["train.warmup_steps=500", "model.gram_warmup=[1,2]"]
    assert warmups("train.steps=800", *given) == (500, [60, 180], [1, 2])
    dbm = compose_config(["model=dbm", "recipe=paper", "train.steps=90"])
    assert dbm["model"]["steps_per_layer"] == 30


@pytest.mark.parametrize("dataset", ["mnist_shape", "shapes", "sem", "two_shapes"])
@pytest.mark.parametrize("steps", [1, 2, 7, 300])
def test_a_run_of_any_length_ends_its_warm_ups(dataset, steps):
    section = compose_config([f"dataset={dataset}", f"train.steps={steps}"])["model"]
    assert create_model(**section | {"width": 1}).steps_to_warm_up() <= steps


def test_an_experiments_length_scales_the_recipe_but_not_its_own_warm_up(tmp_path):
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\ntrain: {steps: 800}\nmodel: {gram_warmup: [1800, 3000]}"
    (tmp_path / "experiment/short.yaml").write_text(text)
    assert warmups(f"config_dir={tmp_path}", "+experiment=short") == (50, [60, 180], [1800, 3000])


@pytest.mark.parametrize("dataset", ["mnist_shape", "sem", "outlines"])
def test_a_users_recipe_file_replaces_the_general_entries_of_a_borrowed_recipe(dataset, tmp_path):
    (folder := tmp_path / "model_recipe/fast").mkdir(parents=True)
    (folder / "orthorf.yaml").write_text("# @package _global_\ntrain: {schedule: constant}")
    train = compose_config([f"config_dir={tmp_path}", f"dataset={dataset}"])["train"]
    assert (train["schedule"], train["clip_norm"]) == ("constant", None)
    assert (train["levelling"] == "none") == (dataset == "outlines")


def test_a_copied_model_file_keeps_its_recipe_and_one_without_says_so(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "copy.yaml").write_bytes((MODEL_FILES / "orthorf.yaml").read_bytes())
    for name in ("bare", "orthorf"):
        (folder / f"{name}.yaml").write_text("name: orthorf\nnegative_slope: 0.5")
    copy, bare, own = compose_sweep([f"config_dir={tmp_path}", "model=copy,bare,orthorf"])
    assert copy == compose_config([])
    assert (bare["recipe"], bare["model"]) == ("none", {"name": "orthorf", "negative_slope": 0.5})
    assert own["model"] == copy["model"] | {"negative_slope": 0.5}


@pytest.mark.parametrize("model", NAMES)
def test_recipes_name_only_datasets_that_exist(model):
    recipes = yaml.safe_load((MODEL_FILES / f"{model}.yaml").read_text())["recipes"]
    named = {name for each in recipes.values() for e in each for name in e.get("datasets", ())}
    assert set(recipes) - {"emergent"} == {"fast", "paper"} and named <= set(list_datasets())


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (
            "model=rf dataset=pascal_voc backbone=dino",
            {"model.width": 128, "model.components": 10, "model.mode_filter": True}
            | {"train.steps": 30000, "train.batch_size": 64, "dataset.num_objects": 3}
            | {"dataset.size": 320, "dataset.train_list": "trainaug"},
        ),
        (
            "model=slot_attention dataset=coco backbone=dino",
            {"model.decoder_width": 2048, "model.mlp_factor": 4}
            | {"train.clip_norm": 1, "dataset.crowds": "keep"},
        ),
        ("model=slot_attention dataset=coco", {"model.decoder_width": None}),
        ("model=slot_attention dataset=clevr", {"model.width": 64, "model.decoder": "upsampling"}),
    ],
)
def test_paper_recipes_for_other_data_are_their_sources(choices, expected):
    config = flatten(compose_config([*choices.split(), "recipe=paper"]))
    assert {key: config.get(key) for key in expected} == expected


def test_the_published_networks_for_photographs_run():
    deep = create_model("rf", (8, 14, 14), 3, width=4, architecture="deep", feature_input=True)
    widths = [layer.map.plan.target[-1] for layer in deep.autoencoder.layers]
    assert widths == [4, 4, 8, 8, 8, 8, 8, 8, 8, 8, 8, 4, 4, 8]
    assert deep(torch.rand(2, 8, 14, 14)).reconstruction.shape == (2, 8, 14, 14)
    slots = create_model("slot_attention", (3, 128, 100), 1, width=4, decoder="upsampling")
    assert [layer.stride[0] for layer in slots.decoder.layers[::2]] == [2, 2, 2, 2, 1, 1]
    assert slots(torch.rand(1, 3, 128, 100)).reconstruction.shape == (1, 3, 128, 100)
