"""Multi-dSprites, coloured on grey (Kabra et al.), drawn from its description, with whole masks."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.generated import sprites

SIZE, FEWEST, MOST = 64, 2, 5
SCENES = {"train": 20_000, "val": 1_000, "test": 2_000}
SCALES = np.linspace(0.5, 1, 6)
ANGLES = np.linspace(0, 2 * np.pi, 40)
CENTRES = np.linspace(16, 48, 32)

_REACH = 15  # No sprite goes further from its centre.


@cache
def _heart_radii() -> tuple[np.ndarray, np.ndarray]:
    """The angles and radii of the outline of a heart 20 wide and 17 high."""
    turn = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    across = 10 * np.sin(turn) ** 3
    waves = sum(weight * np.cos(k * turn) for k, weight in enumerate((13, -5, -2, -1), 1))
    up = 17 * ((waves - np.min(waves)) / np.ptp(waves) - 0.5)
    outline = across - 1j * up
    return np.angle(outline), np.abs(outline)


def inside(shape: int, points: np.ndarray) -> np.ndarray:
    """Whether points, as column + row·i from the centre, lie in a square, ellipse or heart."""
    if shape == 1:
        return np.maximum(abs(points.real), abs(points.imag)) <= 9.6
    if shape == 2:
        return np.hypot(points.real / 12.8, points.imag / 7.15) <= 1
    return abs(points) <= np.interp(np.angle(points), *_heart_radii(), period=2 * np.pi)


class GeneratedDSprites(CachedDataset):
    """Later sprites hide earlier ones."""

    image_shape = (3, SIZE, SIZE)
    num_objects = MOST

    def __init__(self, limit: int | None = None) -> None:
        super().__init__(limit)

    def generate(self, name: str) -> Iterator[Split]:
        from matplotlib.colors import hsv_to_rgb

        random = np.random.RandomState(sprites.SEEDS[name])
        for scenes in sprites.chunk_ranges(SCENES[name]):
            shapes = random.randint(1, 4, (len(scenes), MOST))
            shapes[np.arange(MOST) >= random.randint(FEWEST, MOST + 1, (len(scenes), 1))] = 0
            amodal = np.zeros((*shapes.shape, SIZE, SIZE), bool)
            for shape in (1, 2, 3):
                amodal[shapes == shape] = _masks(shape, int((shapes == shape).sum()), random)
            colours = hsv_to_rgb(random.rand(len(scenes), 1 + MOST, 3))
            colours[:, 0] = random.rand(len(scenes), 1)
            labels, palettes = sprites.top_labels(amodal), (255 * colours).round().astype(np.uint8)
            images = palettes[np.arange(len(scenes))[:, None, None], labels].transpose(0, 3, 1, 2)
            yield Split(images, labels, amodal, sprites.class_map(labels, shapes))


def _masks(shape: int, count: int, random: np.random.RandomState) -> np.ndarray:
    """[count, H, W], each of any scale, angle and place."""
    scale, angle, row, column = (
        random.choice(values, (count, 1, 1)) for values in (SCALES, ANGLES, CENTRES, CENTRES)
    )
    near = np.arange(-_REACH, _REACH + 1)
    rows, columns = row.astype(int) + near[:, None], column.astype(int) + near
    points = (columns + 0.5 - column + 1j * (rows + 0.5 - row)) * np.exp(1j * angle) / scale
    masks = np.zeros((count, SIZE, SIZE), bool)
    masks[np.arange(count)[:, None, None], rows, columns] = inside(shape, points)
    return masks
