"""`benchmark.fit`: a trained model from images in memory."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmark.configuration import RunConfig, compose_config
from benchmark.configuration.overrides import CHOICE_GROUPS
from benchmark.configuration.settings import TrainSettings, default_config, flatten
from benchmark.datasets import Dataset, Split
from benchmark.experiment import Experiment
from benchmark.pipeline import train
from benchmark.runs.report import FLAGS
from benchmark.training.restarts import faults
from benchmark.training.tracking import Tracker
from ocl_orthorf.arrays import check_range, image_batch
from ocl_orthorf.building import restore_model
from ocl_orthorf.errors import UserError, check_at_least
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.options import parse

_CHECKED_IMAGES = 256


class Arrays(Dataset):
    """All images train. The first of them also stand in for val and test, having no labels."""

    def __init__(self, images: Any, num_objects: int) -> None:
        batch = image_batch(images).cpu()
        check_range(batch)
        if type(num_objects) is bool or not hasattr(num_objects, "__index__"):
            raise UserError(f"num_objects must be a whole number, not {num_objects!r}")
        check_at_least(1, num_objects=num_objects)
        self._images = (batch.float() if batch.is_floating_point() else batch).numpy()
        self.image_shape, self.num_objects = self._images.shape[1:], int(num_objects)

    def split(self, name: str) -> Split:
        return Split(self._images if name == "train" else self._images[:_CHECKED_IMAGES])


def fit(
    images: Any, model: str = "orthorf", *, num_objects: int, **options: Any
) -> ObjectCentricModel:
    """Trains `model` with its default recipe, and returns it in evaluation mode.

    images: an array or tensor [N, H, W], [N, C, H, W] or [N, H, W, C]; uint8, or float in [0, 1].
    num_objects: the most objects in one image, background aside.
    options: those of `benchmark.run`, where `train.` and `model.` may be left out, such as
        `steps=4000, width=32, seed=1`. With `results_dir`, the run is kept, and can be resumed.
    """
    data = Arrays(images, num_objects)
    # Arrays get the recipes of arrays in files.
    choices = [f"model={model}", "dataset=npz"]
    for group in ("recipe", "backbone", "config_dir"):
        if isinstance(options.get(group), str | Path):
            choices.append(f"{group}={options.pop(group)}")
    values = {_dotted(key): _plain(value) for key, value in flatten(options).items()}
    with TemporaryDirectory() as scratch, _callers_random_state():
        composed = compose_config(choices, {"results_dir": scratch} | values)
        config = parse(RunConfig, composed | {"dataset": {"name": "arrays"}})
        experiment = Experiment.of(config, data)
        with Tracker() as tracker:
            folder = experiment.folder
            folder.is_kept = "results_dir" in values
            run = train(experiment.training, folder, experiment.config, tracker)
            tracker.succeeded = True
    # The same training may have been stored with another read-out.
    stored = run.checkpoint.config | {"model": experiment.training.model}
    checkpoint = run.checkpoint.model_copy(update={"config": stored})
    trained = restore_model(checkpoint, config.device, run.model_class)
    for flag in faults(trained, data):
        warnings.warn(f"This model is {flag}: {FLAGS[flag]}", stacklevel=2)
    return trained


@contextmanager
def _callers_random_state() -> Iterator[None]:
    """A run seeds every generator, which would make the rest of a notebook repeat itself."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _dotted(key: str) -> str:
    if key.partition(".")[0] in (*default_config(), *CHOICE_GROUPS):
        if key.startswith("dataset"):
            raise UserError(f"fit takes images in place of a dataset, so not {key}")
        return key
    return f"train.{key}" if key in TrainSettings.model_fields else f"model.{key}"


def _plain(value: Any) -> Any:
    if isinstance(value, bool | int | float | None | list | tuple) and not hasattr(value, "tolist"):
        return list(map(_plain, value)) if isinstance(value, list | tuple) else value
    return value.tolist() if hasattr(value, "tolist") else str(value)
