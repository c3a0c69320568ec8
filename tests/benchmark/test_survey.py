import numpy as np
import pytest

from benchmark.configuration import RunConfig, compose_config
from benchmark.datasets import create_dataset
from benchmark.fitting import Arrays
from benchmark.survey import settled, survey
from ocl_orthorf.options import parse


@pytest.mark.parametrize(
    ("name", "scenes"),
    [
        ("shaded_outlines", "kinds"),
        ("colour_shapes", "kinds"),
        ("shapes", "ground"),
        ("gratings", "layers"),
    ],
)
def test_the_images_tell_what_scenes_they_are(name, scenes):
    data = create_dataset(name, limit=1000)
    assert survey(data, data.num_objects) == scenes


def test_smooth_images_are_neither():
    from scipy.ndimage import gaussian_filter

    clouds = gaussian_filter(np.random.default_rng(0).normal(size=(40, 32, 32)), 3, axes=(1, 2))
    assert survey(Arrays((0.5 + clouds).clip(0, 1), 3), 3) == "other"


def chosen(*overrides):
    config = parse(RunConfig, compose_config(["dataset=gratings", *overrides]))
    return settled(config, create_dataset("gratings", limit=1000))


def test_the_recipe_follows_the_scenes_and_the_user_has_the_last_word():
    found, told = chosen("model.width=5"), chosen("scenes=other", "train.learning_rate=0.5")
    assert (found.scenes, found.train.levelling, found.model["width"]) == ("layers", "range", 5)
    assert "tone_weight" in found.model and "collage_weight" not in found.model
    assert not {"tone_weight", "collage_weight"} & told.model.keys()
    assert (told.train.optimiser, told.train.learning_rate) == ("adamw", 0.5)
    assert chosen("train.steps=300").train.warmup_steps < found.train.warmup_steps


def test_named_scenes_go_before_a_datasets_own_recipe():
    assert "collage_weight" not in compose_config(["dataset=four_shapes"])["model"]
    assert "collage_weight" in compose_config(["dataset=four_shapes", "scenes=kinds"])["model"]


def test_a_backbone_and_the_paper_get_no_levelling_guide_or_restart():
    for option in ("backbone=dino", "recipe=paper"):
        config = chosen(option)
        assert (config.train.levelling, config.train.restarts) == ("none", 0)
        assert not {"tone_weight", "collage_weight"} & config.model.keys()
