"""Seven unlike kinds of scene, on which no model has a recipe of its own.

`HELD_OUT` were chosen before any recipe was tried on the suite. Never tune on them.
"""

from abc import abstractmethod
from collections.abc import Iterator
from zlib import crc32

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.generated import sprites

HELD_OUT = ("grey_shapes", "variable_shapes", "textured_ground")

Random = np.random.RandomState
_SCENES = {"train": 20_000, "val": 1_000, "test": 2_000}
_ROWS, _COLUMNS = np.mgrid[: sprites.SIZE, : sprites.SIZE]
_Y, _X = np.mgrid[-6:7, -6:7]


class Family(CachedDataset):
    image_shape = (1, sprites.SIZE, sprites.SIZE)
    num_objects = 3

    def __init__(self, limit: int | None = None) -> None:
        super().__init__(limit)

    def generate(self, name: str) -> Iterator[Split]:
        random = Random([crc32(type(self).__name__.encode()), sprites.SEEDS[name]])
        for scenes in sprites.chunk_ranges(_SCENES[name]):
            images, labels, amodal = self.draw(random, len(scenes))
            pixels = (images.clip(0, 1) * 255).round().astype(np.uint8)
            labels = labels.astype(np.int8)
            yield Split(pixels.reshape(-1, *self.image_shape), labels, amodal, classes=labels)

    @abstractmethod
    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Images [N, (C,) H, W] in [0, 1], labels [N, H, W] and amodal masks [N, M, H, W]."""


class Outlines(Family):
    """A diamond, a cross and an octagon, white on black."""

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        taxi, chess = abs(_Y) + abs(_X), np.maximum(abs(_Y), abs(_X))
        octagon = np.maximum(chess, taxi - 3)
        cross = abs(abs(_Y) - abs(_X)) <= 1
        amodal = _scattered(
            random, count, (taxi >= 4) & (taxi <= 6), cross, np.isin(octagon, [5, 6])
        )
        return amodal.max(1), sprites.overlap_labels(amodal), amodal


class ShadedOutlines(Family):
    """A dark ring and a dark bracket on a bright ground, with shading, noise and any contrast."""

    num_objects = 2

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bracket = (np.maximum(abs(_Y), abs(_X)) >= 4) & (_X <= 3)
        amodal = _scattered(random, count, abs(np.hypot(_Y, _X) - 5) < 1.4, bracket)
        level, contrast = (
            random.uniform(*each, (count, 1, 1)) for each in [(0.6, 0.8), (0.2, 0.4)]
        )
        down, across = random.uniform(-0.2, 0.2, (2, count, 1, 1))
        ground = level + down * (_ROWS / 31 - 0.5) + across * (_COLUMNS / 31 - 0.5)
        images = ground - contrast * amodal.any(1) + random.normal(0, 0.015, ground.shape)
        return images, sprites.overlap_labels(amodal), amodal


class ColourShapes(Family):
    """A filled disc, square and triangle of random hues, which hide each other in any order."""

    image_shape = (3, sprites.SIZE, sprites.SIZE)

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from matplotlib.colors import hsv_to_rgb

        square = np.maximum(abs(_Y), abs(_X)) <= 5
        amodal = _scattered(random, count, np.hypot(_Y, _X) <= 6.3, square, 2 * abs(_X) <= _Y + 6)
        colours = hsv_to_rgb(random.uniform([0, 0.6, 0.7], 1, (count, 3, 3)))
        labels = _top_in_any_order(random, amodal)
        return _painted(labels, colours).transpose(0, 3, 1, 2), labels, amodal


class Gratings(Family):
    """Three noisy periodic layers that fill the image. The brightest lies in the middle."""

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        a, b, c, d = random.randint(0, 11 * 12 * 13, (4, count, 1, 1))
        dots = np.hypot((_ROWS + c) % 12 - 5.5, (_COLUMNS + d) % 12 - 5.5) <= 3.3
        amodal = np.stack([(_ROWS + _COLUMNS + a) % 13 < 5, (_COLUMNS + b) % 11 < 3, dots], 1)
        labels = sprites.top_labels(amodal)
        images = np.array([0.1, 0.4, 0.9, 0.65])[labels] + random.normal(0, 0.05, labels.shape)
        return images, labels, amodal


class GreyShapes(Family):
    """A filled ellipse, diamond and corner, which take three greys and hide in any order."""

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ellipse, corner = np.hypot(_Y / 4.3, _X / 6.4) <= 1, (_X <= -2) | (_Y >= 2)
        amodal = _scattered(random, count, ellipse, abs(_Y) + abs(_X) <= 6, corner)
        greys = np.array([0.45, 0.7, 0.95])[random.rand(count, 3).argsort(1)]
        labels = _top_in_any_order(random, amodal)
        return _painted(labels, greys[..., None]), labels, amodal


class VariableShapes(Family):
    """A ring of any radius and a bar of any length and angle, white on black."""

    num_objects = 2

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, columns = random.uniform(8, 23, (2, 2, count, 1, 1))
        bounds = [(4, 7), (5, 8), (0, np.pi)]
        radius, reach, angle = (random.uniform(*each, (count, 1, 1)) for each in bounds)
        ring = abs(np.hypot(_ROWS - rows[0], _COLUMNS - columns[0]) - radius) <= 1.1
        along = (_ROWS - rows[1] + 1j * (_COLUMNS - columns[1])) * np.exp(1j * angle)
        amodal = np.stack([ring, (abs(along.real) <= reach) & (abs(along.imag) <= 1.5)], 1)
        return amodal.max(1), sprites.overlap_labels(amodal), amodal


class TexturedGround(Family):
    """The letters H, T and Z, bright on a mottled ground."""

    def draw(self, random: Random, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from scipy.ndimage import gaussian_filter

        box = (abs(_Y) <= 5) & (abs(_X) <= 5)
        letters = [
            (abs(_X) >= 4) | (abs(_Y) <= 1),
            (_Y <= -3) | (abs(_X) <= 1),
            (abs(_Y) >= 4) | (abs(_Y + _X) <= 1),
        ]
        amodal = _scattered(random, count, *(box & letter for letter in letters))
        mottle = gaussian_filter(
            random.normal(size=amodal[:, 0].shape), 1.5, axes=(1, 2), mode="wrap"
        )
        images = np.where(amodal.any(1), 0.9, 0.3 + 0.3 * mottle)
        return images, sprites.overlap_labels(amodal), amodal


def _scattered(random: Random, count: int, *shapes: np.ndarray) -> np.ndarray:
    """Masks [N, M, H, W]: each shape at a place of its own, wholly inside."""
    places = (random.randint(sprites.positions(shape), size=(count, 2)).T for shape in shapes)
    return np.stack([sprites.place(s, *at) for s, at in zip(shapes, places, strict=True)], 1)


def _top_in_any_order(random: Random, amodal: np.ndarray) -> np.ndarray:
    heights = amodal * random.uniform(1, 2, (*amodal.shape[:2], 1, 1))
    return (heights.argmax(1) + 1) * amodal.any(1)


def _painted(labels: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """[N, H, W, C] on black, from labels [N, H, W] and each object's colour [N, M, C]."""
    return np.pad(colours, ((0, 0), (1, 0), (0, 0)))[np.arange(len(labels))[:, None, None], labels]
