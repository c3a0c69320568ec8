"""Large images at their own scale: patches to train on, and whole ones to score."""

import math
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from benchmark.datasets.base import Split
from ocl_orthorf.regions import Box, region_of

PATCHES = {"train": 8000, "val": 256}
_MOST_VALUES = 2**28
_CHUNK = 256


def random_patches(
    scenes: Iterable[Split], count: int, size: tuple[int, int], name: str
) -> Iterator[Split]:
    """As many of each of the `count` scenes. Labels keep their ids."""
    random = np.random.default_rng(list(PATCHES).index(name))
    for scene in scenes:
        scene = padded(scene, size)
        channels, height, width = scene.images.shape[1:]
        wanted = min(PATCHES[name], _MOST_VALUES // (channels * math.prod(size)))
        room = height - size[0] + 1, width - size[1] + 1
        corners = random.integers(room, size=(min(math.ceil(wanted / count), math.prod(room)), 2))
        for start in range(0, len(corners), _CHUNK):
            boxes = [
                (slice(top, top + size[0]), slice(left, left + size[1]))
                for top, left in corners[start : start + _CHUNK]
            ]
            arrays = scene.arrays().items()
            yield Split(**{key: np.stack([a[0][..., *box] for box in boxes]) for key, a in arrays})


def side_by_side(image: tuple[int, ...], tile: tuple[int, ...]) -> list[Box]:
    """The whole tiles (h, w) that fit into an image (H, W), row by row."""
    spans = (
        [slice(start, start + side) for start in range(0, room - side + 1, side)]
        for room, side in zip(image, tile, strict=True)
    )
    return [*product(next(spans), next(spans))]


def unpadded(scene: Split, least: int) -> Split:
    """Without the rows and columns at its end that are not scored, down to a side of `least`."""
    if scene.labels is None or (scored := region_of(scene.labels[0] >= 0)) is None:
        return scene
    height, width = (max(least, span.stop) for span in scored.box)
    return Split(**{name: each[..., :height, :width] for name, each in scene.arrays().items()})


def padded(scene: Split, size: tuple[int, ...]) -> Split:
    """To `size` at least. The image is mirrored into the padding, which is not scored."""
    extra = [(0, max(0, a - b)) for a, b in zip(size, scene.images.shape[2:], strict=True)]

    def pad(name: str, array: np.ndarray) -> np.ndarray:
        widths = [(0, 0)] * (array.ndim - 2) + extra
        if name == "images":
            return np.pad(array, widths, "symmetric")
        return np.pad(array, widths, constant_values=0 if name == "amodal" else -1)

    return Split(**{name: pad(name, array) for name, array in scene.arrays().items()})
