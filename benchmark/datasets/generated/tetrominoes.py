"""Tetrominoes (Kabra et al.), drawn from their description, with whole masks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.generated import sprites

SIZE, PIECES = 35, 3
SCENES = {"train": 60_000, "val": 1_000, "test": 2_000}
COLOURS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.uint8)

_CELL = np.array(
    [[191, 255, 255, 255, 223], *[[127, 159, 159, 159, 191]] * 3, [95, 63, 63, 63, 127]], np.uint8
)
# In the order of the records' ids, from 1.
_DRAWINGS = """
#### #/#/#/# ###/#.. #../### ..#/### ###/..# ##/.#/.# .#/.#/## ##/#./#. #./#./## ##./.## .##/##.
.#/##/#. #./##/.# .#./### ###/.#. .#/##/.# #./##/#. ##/##
"""
SHAPES = [
    np.kron(np.array([list(row) for row in drawing.split("/")]) == "#", _CELL)
    for drawing in _DRAWINGS.split()
]


class Factors(NamedTuple):
    """shapes: [N, M], ids from 1. corners: [N, M, 2], top and left. colours: [N, M, 3], 0 or 1."""

    shapes: np.ndarray
    corners: np.ndarray
    colours: np.ndarray


def draw(factors: Factors) -> Split:
    shades = _shades(factors.shapes, factors.corners)
    images = (shades[:, :, None] * factors.colours[..., None, None]).max(1).astype(np.uint8)
    labels = sprites.top_labels(shades > 0)
    return Split(images, labels, shades > 0, sprites.class_map(labels, factors.shapes))


def _shades(shapes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """[N, M, H, W], how bright each piece is."""
    shades = np.zeros((*shapes.shape, SIZE, SIZE), np.uint8)
    for shape in np.unique(shapes):
        rows, columns = corners[shapes == shape].T
        shades[shapes == shape] = sprites.place(SHAPES[shape - 1], rows, columns, SIZE)
    return shades


class GeneratedTetrominoes(CachedDataset):
    """Shapes and colours are uniform, and so are the places at which no two pieces overlap."""

    image_shape = (3, SIZE, SIZE)
    num_objects = PIECES

    def __init__(self, limit: int | None = None) -> None:
        super().__init__(limit)

    def generate(self, name: str) -> Iterator[Split]:
        random = np.random.RandomState(sprites.SEEDS[name])
        room = SIZE + 1 - np.array([shape.shape for shape in SHAPES])
        for scenes in sprites.chunk_ranges(SCENES[name]):
            shapes = random.randint(1, len(SHAPES) + 1, (len(scenes), PIECES))
            colours = COLOURS[random.randint(len(COLOURS), size=shapes.shape)]
            corners, clashing = np.zeros((*shapes.shape, 2), int), np.arange(len(scenes))
            while len(clashing):
                corners[clashing] = random.randint(room[shapes[clashing] - 1])
                covers = (_shades(shapes[clashing], corners[clashing]) > 0).sum(1, dtype=np.uint8)
                clashing = clashing[covers.max((1, 2)) > 1]
            yield draw(Factors(shapes, corners, colours))
