"""Synthetic electron micrographs of four patterned layers, after the OrthoRF paper's description.

The paper gives no pitches, grey levels or noise. These are set so that intensity k-means scores
about what it scores there.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmark.datasets.base import Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.generated import sprites

# The paper draws at 256 and keeps the central 200. The patterns are periodic, so a crop at any
# phase of a canvas that is a pitch larger gives the same.
CROP, SIZE = 200, 64
SUBSTRATE_GREY = 25
BLUR_SIGMA = 1.0  # In pixels of the final image.
NOISE_SIGMA = 0.08


class Layer(NamedTuple):
    """A grid of ellipses in canvas pixels. An endless height or width makes lines of them."""

    grey: int
    pitch: tuple[int, int]
    extent: tuple[float, float]

    def pattern(self) -> np.ndarray:
        down, across = (
            (2 * (np.arange(CROP + pitch) % pitch) + 1 - pitch) / extent
            for pitch, extent in zip(self.pitch, self.extent, strict=True)
        )
        return down[:, None] ** 2 + across**2 <= 1


# From the bottom up. Higher layers are brighter.
LAYERS = (
    Layer(grey=76, pitch=(48, 76), extent=(34, 64)),
    Layer(grey=127, pitch=(1, 54), extent=(np.inf, 22)),
    Layer(grey=178, pitch=(64, 64), extent=(40, 40)),
    Layer(grey=229, pitch=(72, 1), extent=(22, np.inf)),
)


class Sem(CachedDataset):
    """An object is a whole layer, and a pixel's label the highest layer at its centre."""

    image_shape = (1, SIZE, SIZE)
    num_objects = len(LAYERS)
    train_scenes = 5_000

    def __init__(self, limit: int | None = None) -> None:
        super().__init__(limit)

    def generate(self, name: str) -> Iterator[Split]:
        count = {"train": self.train_scenes, "val": 1_000, "test": 6_400}[name]
        random = np.random.RandomState(sprites.SEEDS[name])
        patterns = [layer.pattern() for layer in LAYERS]
        canvases = [
            np.where(pattern, layer.grey, SUBSTRATE_GREY).astype(np.uint8)
            for layer, pattern in zip(LAYERS, patterns, strict=True)
        ]
        for scenes in sprites.chunk_ranges(count):
            corners = random.randint(
                np.tile([layer.pitch for layer in LAYERS], (len(scenes), 1, 1))
            )
            images = np.stack([_render(canvases, scene) for scene in corners])
            amodal = np.stack(list(map(_sample, patterns, corners.swapaxes(0, 1))), axis=1)
            labels = sprites.top_labels(amodal)
            yield Split(images[:, None], labels, amodal, classes=labels)


class SemNoisy(Sem):
    """The scenes of `Sem`, blurred and then with Gaussian noise."""

    train_scenes = 10_000

    def generate(self, name: str) -> Iterator[Split]:
        from scipy.ndimage import gaussian_filter

        random = np.random.RandomState(100 + sprites.SEEDS[name])
        for clean in super().generate(name):
            blurred = gaussian_filter(clean.images, BLUR_SIGMA, output=float, axes=(2, 3))
            noisy = blurred + random.normal(0, 255 * NOISE_SIGMA, blurred.shape)
            yield replace(clean, images=noisy.round().clip(0, 255).astype(np.uint8))


def _render(canvases: list[np.ndarray], corners: np.ndarray) -> np.ndarray:
    crops = (
        canvas[row : row + CROP, column : column + CROP]
        for canvas, (row, column) in zip(canvases, corners, strict=True)
    )
    stack = Image.fromarray(reduce(np.maximum, crops))
    return np.asarray(stack.resize((SIZE, SIZE), Image.Resampling.BOX))


def _sample(pattern: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Masks [N, 64, 64]: the pattern at the pixel centres of the crops at `corners` [N, 2]."""
    centres = ((np.arange(SIZE) + 0.5) * CROP / SIZE).astype(int)
    by_column = pattern[:, np.arange(pattern.shape[1] - CROP)[:, None] + centres]
    return by_column[corners[:, :1] + centres, corners[:, 1:]]
