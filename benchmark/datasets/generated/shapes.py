"""Shapes (Miyato et al.): two to four outlines on grey, whose classes may repeat."""

import random
from collections.abc import Iterator
from itertools import islice

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.generated import sprites

SIZE = 40
TILE = 18
STREAM_RANGES = {"train": (0, 40_000), "val": (40_000, 41_000), "test": (41_000, 42_000)}

# Rows 2 to 14 of the tiles of classes 1 to 4.
_DRAWING = """
..................  ..................  .....#######......  ........#.........
..................  ...##########.....  ....#########.....  .......###........
........#.........  ...##########.....  ...###.....###....  ......##.##.......
.......###........  ...##......##.....  ..###.......###...  .....##...##......
......##.##.......  ...##......##.....  ..##.........##...  ....##.....##.....
.....##...##......  ...##......##.....  ..##.........##...  ...##.......##....
....##.....##.....  ...##......##.....  ..##.........##...  ..##.........##...
...##.......##....  ...##......##.....  ..##.........##...  ...##.......##....
..#############...  ...##......##.....  ..##.........##...  ....##.....##.....
.###############..  ...##########.....  ..###.......###...  .....##...##......
..................  ...##########.....  ...###.....###....  ......##.##.......
..................  ..................  ....#########.....  .......###........
..................  ..................  .....#######......  ........#.........
"""
_ROWS = [[list(tile) for tile in line.split()] for line in _DRAWING.strip().splitlines()]
TILES = np.pad(np.array(_ROWS).transpose(1, 0, 2) == "#", [(0, 0), (2, 3), (0, 0)])


class Shapes(CachedDataset):
    image_shape = (1, SIZE, SIZE)
    num_objects = 4

    def __init__(self, limit: int | None = None) -> None:
        super().__init__(limit)

    def generate(self, name: str) -> Iterator[Split]:
        scenes = islice(_draw_scenes(), *STREAM_RANGES[name])
        while chunk := list(islice(scenes, sprites.CHUNK_SCENES)):
            amodal = np.zeros((len(chunk), self.num_objects, SIZE, SIZE), bool)
            for masks, (_, objects) in zip(amodal, chunk, strict=True):
                for mask, (kind, row, column) in zip(masks, objects, strict=False):
                    mask[row : row + TILE, column : column + TILE] = TILES[kind - 1]
            grounds = np.array([ground for ground, _ in chunk], np.float32)
            images = np.maximum(amodal.any(axis=1, keepdims=True), grounds[:, None, None, None])
            labels = sprites.overlap_labels(amodal)
            kinds = np.array([[*(each[0] for each in objects), 0, 0][:4] for _, objects in chunk])
            yield Split(images, labels, amodal, sprites.class_map(labels, kinds))


def _draw_scenes() -> Iterator[tuple[float, list[tuple[int, int, int]]]]:
    """The ground's grey level, and the class, row and column of each object."""
    stream = random.Random(1234)
    while True:
        ground = stream.uniform(0.1, 0.6)
        objects = [
            (stream.randint(1, 4), stream.randint(0, SIZE - TILE), stream.randint(0, SIZE - TILE))
            for _ in range(stream.randint(2, 4))
        ]
        yield ground, objects
