"""2Shapes, 3Shapes and 4Shapes (Löwe et al.), equal to the released files."""

from collections.abc import Iterator
from colorsys import hsv_to_rgb

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.generated import sprites
from ocl_orthorf.errors import check_at_least

SPRITES = (sprites.SQUARE, sprites.DOWN_TRIANGLE, sprites.UP_TRIANGLE, sprites.CIRCLE)


class KShapes(CachedDataset):
    """The first `num_objects` sprites, white on black."""

    image_shape = (1, sprites.SIZE, sprites.SIZE)
    colours = 1

    def __init__(self, limit: int | None = None) -> None:
        super().__init__(limit, colours=self.colours)

    def generate(self, name: str) -> Iterator[Split]:
        random = np.random.RandomState(sprites.SEEDS[name])
        for scenes in sprites.chunk_ranges(sprites.SCENES[name]):
            yield self.draw(random, len(scenes))

    def draw(self, random: np.random.RandomState, count: int) -> Split:
        # A bound of 1 draws nothing. The release throws away two draws before the circle.
        bounds = [
            (*[26 if sprite is sprites.CIRCLE else 1] * 2, *sprites.positions(sprite), self.colours)
            for sprite in SPRITES[: self.num_objects]
        ]
        _, _, rows, columns, colours = random.randint(np.tile(bounds, (count, 1, 1))).T
        amodal = np.stack(list(map(sprites.place, SPRITES, rows, columns)), axis=1)
        images = self.paint(sprites.top_labels(amodal), colours.T)
        labels = sprites.overlap_labels(amodal)
        return Split(images, labels, amodal, classes=labels)

    def paint(self, top: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Images [N, C, H, W] from the top id [N, H, W] and the colour of each id [N, M]."""
        return (top[:, None] > 0) * np.uint8(255)


class TwoShapes(KShapes):
    num_objects = 2


class ThreeShapes(KShapes):
    num_objects = 3


class FourShapes(KShapes):
    num_objects = 4


class FourShapesRGB(FourShapes):
    """Each sprite takes one of `colours` evenly spaced hues."""

    image_shape = (3, sprites.SIZE, sprites.SIZE)

    def __init__(self, colours: int = 5, limit: int | None = None) -> None:
        check_at_least(1, colours=colours)
        self.colours = colours
        super().__init__(limit)

    def paint(self, top: np.ndarray, colours: np.ndarray) -> np.ndarray:
        hues = (np.random.RandomState(1).rand(5)[4] + colours / self.colours) % 1
        # Per scene, the value of each id in each channel. Id 0 is the black ground.
        palettes = np.zeros((len(top), 4, self.num_objects + 1), np.float32)
        palettes[:, :3, 1:] = np.stack(np.vectorize(hsv_to_rgb, otypes="fff")(hues, 1, 1), axis=1)
        palettes[:, 3] = np.arange(self.num_objects + 1) / 4
        channels = self.image_shape[0]
        return np.stack(
            [own[:channels].take(ids, 1) for own, ids in zip(palettes, top, strict=True)]
        )


class FourShapesRGBD(FourShapesRGB):
    """With a depth channel: the top sprite's id over 4."""

    image_shape = (4, sprites.SIZE, sprites.SIZE)
