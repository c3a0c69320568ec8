"""Draws docs/images/<dataset>.png: the first test scenes of each built-in dataset.

python docs/scripts/dataset_pictures.py [folder with MNIST]
"""

import sys
from pathlib import Path

import numpy as np
from einops import rearrange
from PIL import Image

from benchmark.datasets import create_dataset
from benchmark.figures.colours import paint, paint_image

SCENES, TILE, GAP = 2, 96, 2
OPTIONS = {
    "mnist_shape": {},
    **({"mnist_shape_full": {"path": sys.argv[1]}} if sys.argv[1:] else {}),
    "two_shapes": {},
    "three_shapes": {},
    "four_shapes": {},
    "four_shapes_rgb": {},
    "four_shapes_rgbd": {},
    "shapes": {},
    "sem": {},
    "sem_noisy": {},
    "generated_tetrominoes": {},
    "generated_dsprites": {},
    "outlines": {},
    "shaded_outlines": {},
    "colour_shapes": {},
    "gratings": {},
    "grey_shapes": {},
    "variable_shapes": {},
    "textured_ground": {},
}


def scene_tiles(image: np.ndarray, labels: np.ndarray, amodal: np.ndarray) -> np.ndarray:
    """The image, its depth if any, the labels and each amodal mask, as [tiles, H, W, 3]."""
    tiles = [paint_image(part) for part in (image[:3], image[3:]) if len(part)]
    tiles += [paint(labels), *(paint(mask * label) for label, mask in enumerate(amodal, start=1))]
    zoom = round(TILE / len(labels))
    return np.stack(tiles).repeat(zoom, axis=1).repeat(zoom, axis=2)


if __name__ == "__main__":
    for name, options in OPTIONS.items():
        split = create_dataset(name, limit=SCENES, **options).split("test")
        tiles = np.stack(list(map(scene_tiles, split.images, split.labels, split.amodal)))
        framed = np.pad(tiles, [(0,), (0,), (GAP,), (GAP,), (0,)], constant_values=255)
        sheet = Image.fromarray(rearrange(framed, "scene tile h w c -> (scene h) (tile w) c"))
        sheet.save(Path(__file__).parents[1] / "images" / f"{name}.png", optimize=True)
