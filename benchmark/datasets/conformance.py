"""Says in plain words what a dataset gets wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmark.datasets.base import SPLITS, Dataset, Split
from ocl_orthorf.conformance import Finding

_SAMPLE = slice(0, 256)


def check_dataset(build: Callable[[], Dataset]) -> list[Finding]:
    """All findings on the first images of each split. An empty list means it conforms."""
    dataset = build()
    if unset := [name for name in ("image_shape", "num_objects") if not hasattr(dataset, name)]:
        return [Finding(f"The dataset must set {' and '.join(unset)}.")]
    for name in SPLITS:
        if faults := list(_split_faults(dataset.split(name), dataset)):
            return [Finding(f"In the {name} split, {fault}") for fault in faults]
    test = dataset.split("test").images[_SAMPLE]
    if not np.array_equal(test, build().split("test").images[_SAMPLE]):
        return [Finding("The test images differ each time. Draw them from a fixed seed.")]
    return []


def _split_faults(split: object, dataset: Dataset) -> Iterator[str]:
    if not isinstance(split, Split):
        yield f"split() must return a Split, not {type(split).__name__}."
        return
    if foreign := [name for name, a in split.arrays().items() if not isinstance(a, np.ndarray)]:
        yield f"{' and '.join(foreign)} must be NumPy arrays."
        return
    if split.images.shape[1:] != tuple(dataset.image_shape):
        yield (
            f"images have shape {list(split.images.shape)}, but image_shape says that each is "
            f"{list(dataset.image_shape)}, channels first."
        )
        return
    count, _, height, width = split.images.shape
    images, labels, amodal = split.images[_SAMPLE], split.labels, split.amodal
    in_unit_range = images.dtype.kind == "f" and ((images >= 0) & (images <= 1)).all()
    if images.dtype != np.uint8 and not in_unit_range:
        yield "images must be uint8, or floats in [0, 1]."
    if split.classes is not None and split.classes.shape != getattr(labels, "shape", None):
        yield "classes must have the shape of labels."
    if labels is not None and (
        labels.shape != (count, height, width)
        or labels.dtype.kind not in "iu"
        or (labels[_SAMPLE] < -1).any()
    ):
        yield (
            f"labels must be integers of shape {[count, height, width]}: 0 for background, "
            "-1 for ignored pixels, and objects from 1."
        )
    if amodal is not None and (
        amodal.dtype != bool or (len(amodal), *amodal.shape[2:]) != (count, height, width)
    ):
        yield f"amodal must be bool of shape [{count}, M, {height}, {width}]."
