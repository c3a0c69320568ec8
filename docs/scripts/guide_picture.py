"""Draws docs/images/guide.png: four kinds of image, each above the masks of the model for it.

python docs/scripts/guide_picture.py
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sem_fields import field

import benchmark
from benchmark.datasets import create_dataset
from benchmark.datasets.generated import sprites
from benchmark.figures.colours import paint
from ocl_orthorf import create_model, load_model, segment_tiled

random = np.random.RandomState(0)


def rings(count: int, side: int, objects: int) -> np.ndarray:
    corners = random.randint(side - 11, size=(2, count, objects))
    drawn = sprites.place(sprites.CIRCLE, *corners, side).any(1, keepdims=True)
    return random.normal(0.7 - 0.4 * drawn, 0.03).clip(0, 1)


def particles(side: int) -> np.ndarray:
    rows, columns = np.mgrid[:side, :side]
    discs = zip(*random.uniform(0, side, (2, 26)), random.uniform(5, 10, 26), strict=True)
    drawn = np.any([np.hypot(rows - y, columns - x) < radius for y, x, radius in discs], 0)
    return random.normal(0.2 + 0.5 * drawn, 0.02).clip(0, 1)[None]


if __name__ == "__main__":
    layers = benchmark.fit(create_dataset("sem").split("train").images, "sprites", num_objects=4)
    rigid = benchmark.fit(rings(500, 48, 3), "sprites", num_objects=6, steps=50)
    digit = create_dataset("mnist_shape", limit=9).split("test").images[3]
    cases = {
        "Layers: sprites": (layers, field(160, random)[0][None]),
        "Rigid objects that overlap: sprites": (rigid, rings(1, 128, 36)[0]),
        "One of each kind, of any form: OrthoRF": (load_model("orthorf-mnist_shape"), digit),
        "Many like particles: components": (
            create_model("components", (1, 160, 160)),
            particles(160),
        ),
    }
    figure = Figure(figsize=(11, 5.8), dpi=90, layout="constrained")
    grid = figure.subplots(2, len(cases), subplot_kw={"xticks": [], "yticks": []})
    for (above, below), (title, (model, image)) in zip(grid.T, cases.items(), strict=True):
        above.set_title(title, size=9.5)
        above.imshow(image[0], cmap="gray", interpolation="nearest")
        below.imshow(paint(segment_tiled(model, np.array(image)).labels), interpolation="nearest")
    figure.savefig(Path(__file__).parents[1] / "images" / "guide.png")
