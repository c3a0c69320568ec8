"""`scores.npz`: each image's scores, beside the result that holds their means."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.runs.results import Result
from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write

SCORES_FILE = "scores.npz"
PerImage = dict[str, np.ndarray]
"""By metric, one value [N] for each image in the split's order. NaN where it is undefined."""

_ROUNDING = 1e-3  # Of float16, relative to a value.


def write_scores(folder: Path, scores: Mapping[str, np.ndarray]) -> None:
    # An error can be of any size. The other scores need no more than three digits.
    arrays: dict[str, Any] = {
        name: values.astype(np.float32 if name == "mse" else np.float16)
        for name, values in scores.items()
    }
    with atomic_write(folder / SCORES_FILE) as scratch:
        np.savez_compressed(scratch, format_version=1, **arrays)


def read_scores(folder: Path, result: Result) -> PerImage:
    """In float32, and empty if the scoring kept none. Another scoring's file is a UserError."""
    path = folder / SCORES_FILE
    if not path.is_file():
        return {}
    try:
        with np.load(path) as stored:
            if stored["format_version"] != 1:
                raise ValueError(f"its format_version is {stored['format_version']}, not 1")
            means = {name: mean for name, mean in result.metrics.items() if mean is not None}
            scores = {name: stored[name].astype(np.float32) for name in means}
        for name, mean in means.items():
            near = abs(np.nanmean(scores[name], dtype=np.float64) - mean) / max(1, abs(mean))
            if scores[name].shape != (result.test_images,) or not near <= _ROUNDING:
                raise ValueError("it is not of the result beside it")
    except Exception as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    return scores
