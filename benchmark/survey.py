"""A look at the training images, which decides the recipe for data that has none of its own."""

from typing import Any

from benchmark.configuration.settings import RunConfig, Scenes
from benchmark.datasets import Dataset
from benchmark.datasets.levelled import levelled_images
from ocl_orthorf.arrays import spread_sample
from ocl_orthorf.collage import Collage
from ocl_orthorf.levelling import fit_ground
from ocl_orthorf.options import parse
from ocl_orthorf.tones import are_layers

DESCRIPTIONS: dict[str, str] = {
    "kinds": "one object of each kind on a plain ground",
    "ground": "objects on a plain ground, but not one of each kind, or never apart",
    "layers": "layers that each keep one tone",
    "other": "neither a plain ground nor layers",
}


def survey(data: Dataset, num_objects: int) -> Scenes:
    images = spread_sample(data.split("train").images, 256)
    if fit_ground(images).is_plain().float().mean() > 0.5:
        collage = Collage.of(levelled_images(data, "ground").images, num_objects)
        return "kinds" if isinstance(collage, Collage) else "ground"
    return "layers" if are_layers(images, num_objects) else "other"


def settled(config: RunConfig, data: Dataset) -> RunConfig:
    """With the recipe for these scenes, where it has several."""
    if not config.by_scenes:
        return config
    count = config.model.get("num_objects")
    count = count if type(count) is int and count > 0 else data.num_objects
    scenes = survey(data, count) if config.scenes == "auto" else config.scenes
    options: dict[str, Any] = config.as_options() | {"by_scenes": {}, "scenes": scenes}
    if (changes := config.by_scenes.get(scenes)) is not None:
        for key in changes.unset:
            section, _, name = key.partition(".")
            options[section].pop(name, None)
        options["model"] |= changes.model
        options["train"] |= changes.train
    return parse(RunConfig, options)
