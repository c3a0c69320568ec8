"""Writes large 12-bit fields of the SEM layers, with masks: five of 512² and a test one of 2048².

python docs/scripts/sem_fields.py FOLDER [the test field's side]
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmark.datasets.generated.sem import CROP, LAYERS, SIZE, SUBSTRATE_GREY


def field(side: int, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """The image and its labels, at the scale of `dataset=sem`."""
    fine = round(side * CROP / SIZE)
    image, labels = np.full((fine, fine), SUBSTRATE_GREY, np.uint8), np.zeros((side, side), "u1")
    centres = ((np.arange(side) + 0.5) * fine / side).astype(int)
    for label, layer in enumerate(LAYERS, 1):
        rows, columns = (np.arange(fine) + random.randint(layer.pitch)[:, None]) % np.c_[
            [*layer.pitch]
        ]
        mask = layer.pattern()[rows][:, columns]
        image[mask], labels[mask[centres][:, centres]] = layer.grey, label
    return np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BOX)), labels


if __name__ == "__main__":
    random, test_side = np.random.RandomState(5), int(sys.argv[2]) if sys.argv[2:] else 2048
    for split, side, count in [("train", 512, 4), ("val", 512, 1), ("test", test_side, 1)]:
        (folder := Path(sys.argv[1], split)).mkdir(parents=True)
        for index in range(count):
            image, labels = field(side, random)
            tifffile.imwrite(folder / f"{index}.tif", 16 * image.astype(np.uint16))
            tifffile.imwrite(folder / f"{index}_mask.tif", labels)
