"""The sprites, splits and labels that the scenes of Löwe et al. have in common."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIZE = 32
SEEDS = {"train": 1, "val": 2, "test": 3}
SCENES = {"train": 50_000, "val": 10_000, "test": 10_000}
CHUNK_SCENES = 200


def _square() -> np.ndarray:
    sprite = np.ones((13, 13), bool)
    sprite[3:10, 3:10] = False
    return sprite


def _up_triangle() -> np.ndarray:
    row, column = np.mgrid[:9, -8:9]
    return (abs(column) <= row) & ~((row <= 5) & (abs(column) <= row - 3))


def _circle() -> np.ndarray:
    row, column = np.mgrid[:11, :11]
    sprite = np.minimum(row, 10 - row) + np.minimum(column, 10 - column) >= 2
    sprite[3:8, 3:8] = False
    return sprite


SQUARE, UP_TRIANGLE, CIRCLE = _square(), _up_triangle(), _circle()
DOWN_TRIANGLE = UP_TRIANGLE[::-1]


def positions(sprite: np.ndarray) -> tuple[int, int]:
    """How many rows and columns the sprite's corner can take in a scene."""
    return SIZE + 1 - sprite.shape[0], SIZE + 1 - sprite.shape[1]


def place(
    sprite: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int = SIZE
) -> np.ndarray:
    """Masks [N, size, size] with the sprite's top left corner at each row and column."""
    windows = sliding_window_view(np.pad(sprite, size), (size, size))
    return windows[size - rows, size - columns]


def top_labels(amodal: np.ndarray) -> np.ndarray:
    """Int8 labels [N, H, W] of the last of the masks [N, M, H, W] that covers each pixel."""
    ids = np.arange(1, amodal.shape[1] + 1, dtype=np.int8)
    return (amodal * ids[:, None, None]).max(axis=1)


def overlap_labels(amodal: np.ndarray) -> np.ndarray:
    """Int8 labels [N, H, W] of masks [N, M, H, W], with -1 under two or more of them."""
    labels = top_labels(amodal)
    labels[amodal.sum(axis=1, dtype=np.int8) > 1] = -1
    return labels


def class_map(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Int8 [N, H, W], from labels [N, H, W] and the class of each object [N, M]."""
    table = np.pad(classes.astype(np.int8), ((0, 0), (1, 1)), constant_values=(0, -1))
    return table[np.arange(len(labels))[:, None, None], labels]


def chunk_ranges(count: int) -> Iterator[range]:
    for start in range(0, count, CHUNK_SCENES):
        yield range(start, min(start + CHUNK_SCENES, count))
