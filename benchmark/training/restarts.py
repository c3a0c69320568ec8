"""Gives up an attempt whose masks are lost. It sees only training images, and never a clock."""

import numpy as np

from benchmark.datasets import Dataset, Split
from benchmark.evaluation import evaluate
from benchmark.training.ranks import from_first_rank, is_first_rank
from ocl_orthorf.arrays import spread_sample
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.readout.model import ReadoutModel

_JUDGED_IMAGES = 512


def attempt_seed(seed: int, restarts: int) -> int:
    """Later attempts of one seed must not repeat the first attempt of another."""
    return int(np.random.SeedSequence([seed, restarts]).generate_state(1)[0]) if restarts else seed


def faults(model: ObjectCentricModel, data: Dataset, leniency: float = 1.0) -> list[str]:
    """The diagnosis of the model as it stands, on every rank."""
    if isinstance(model, ReadoutModel) and model.readout == "calibrated":
        model = model.with_readout("layers")  # Calibration hides the ghosts that mark a lost run.
    images = Split(spread_sample(data.split("train").images, _JUDGED_IMAGES).numpy())
    judged = evaluate(model, images, leniency=leniency) if is_first_rank() else None
    return from_first_rank(judged.diagnosis.flags if judged else [])
