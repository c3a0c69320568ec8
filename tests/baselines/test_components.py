import numpy as np
import pytest

from benchmark.metrics import score
from ocl_orthorf import create_model

Y, X = np.mgrid[:40, :40]


def labels_of(image, **options):
    return create_model("components", image.shape, 3, **options).segment(image).labels


@pytest.mark.parametrize("ground", [0, 0.9])
def test_touching_discs_are_cut_at_their_neck(ground):
    discs = np.where(np.hypot(Y - 20, X - 12) < 9, 1, 2 * (np.hypot(Y - 20, X - 27) < 9))
    image = np.where(discs > 0, 0.5, ground)[None]
    assert score(discs[None], labels_of(image))["miou"] > 0.95
    assert labels_of(image, neck=0).max() == 1


def test_colours_part_objects_and_shading_does_not():
    bars = ((Y > 8) & (Y < 30) & (X > 5) & (X < 35)) * (1 + (X > 20))
    image = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0]])[bars].transpose(2, 0, 1) * (0.3 + Y % 3 / 3)
    assert score(bars[None], labels_of(image))["miou"] == 1
