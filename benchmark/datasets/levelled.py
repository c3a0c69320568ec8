"""A dataset's training images without their ground and exposure, made only once."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmark.datasets.base import Dataset, Split
from benchmark.datasets.cache import cached_split
from ocl_orthorf import levelling
from ocl_orthorf.formats import Levelling


def levelled_images(data: Dataset, how: Levelling) -> Split:
    """Of the train split. They go to the cache if the images are on disk too."""
    split = Split(data.split("train").images)
    if how == "none":
        return split
    if not isinstance(split.images, np.memmap):
        return Split(np.concatenate([each.images for each in _levelled(split, how)]))
    stamp = hashlib.sha256(Path(levelling.__file__).read_bytes()).hexdigest()
    key = [data.split_digest("train"), how]
    return cached_split("levelled", key, stamp, lambda: _levelled(split, how)).split


def _levelled(split: Split, how: Levelling) -> Iterator[Split]:
    for chunk in split.chunks():
        images = levelling.level(chunk.batch(slice(None)).images, how).images
        if chunk.images.dtype == np.uint8:
            images = (images * 255).round().byte()
        yield Split(images.numpy())
