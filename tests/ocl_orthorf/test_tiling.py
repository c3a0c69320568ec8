import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import Islands, Oracle
from skimage.measure import label

from benchmark.metrics import score
from ocl_orthorf import Segmentation, UserError, segment_tiled


def same_objects(one, other):
    return np.array_equal(one == 0, other == 0) and score(one[None], other[None])["ari_all"] == 1


@given(height=st.integers(1, 70), width=st.integers(1, 70), seed=st.integers(0, 99))
def test_objects_are_joined_across_every_seam(height, width, seed):
    """Rectangles of their own greys in cells of 11, so that many are larger than the overlap."""
    random, image = np.random.default_rng(seed), np.zeros((77, 77), np.uint8)
    for grey, (row, column) in enumerate(np.ndindex(7, 7), 1):
        down, across = random.integers(1, 12, 2)
        image[11 * row :][:down, 11 * column :][:, :across] = grey
    image = image[:height, :width]
    field = segment_tiled(Islands(), image[None])
    assert same_objects(field.labels, label(image))
    assert np.array_equal(field.reconstruction[0], image)


class ShuffledLayers(Oracle):
    """It names its two layers at random in each tile, and now and then takes them for one."""

    def find_objects(self, images):
        found = super().find_objects(images)
        swapped, merged = torch.rand(2, len(images), 1, 1) < torch.tensor([0.5, 0.05]).view(
            2, 1, 1, 1
        )
        labels = torch.where(swapped, (3 - found.labels) % 3, found.labels)
        return Segmentation(torch.where(merged, labels.clamp(max=1), labels), found.amodal)


def test_layers_stay_apart_and_whole_though_some_tiles_are_wrong():
    rows, columns = np.mgrid[:200, :200]
    layers = np.stack([rows % 3 < 1, columns % 4 < 2])
    torch.manual_seed(0)
    field = segment_tiled(ShuffledLayers(), ((layers[0] + 2 * layers[1]) / 4)[None])
    truth = np.where(layers[1], 2, layers[0])
    assert score(truth[None], field.labels[None])["miou"] > 0.9
    for layer in layers:
        wholes = [each.whole_image(layer.shape) for each in field.amodal.values()]
        assert max((each & layer).sum() / (each | layer).sum() for each in wholes) > 0.9


def test_named_layers_are_joined_though_no_strip_shows_them(monkeypatch):
    image = np.zeros((1, 42, 20))
    image[:, [5, 20, 35]] = 0.25
    assert segment_tiled(Oracle(), image).labels.max() == 3
    monkeypatch.setattr(Oracle, "finds_layers", lambda _: True)
    assert np.array_equal(segment_tiled(Oracle(), image).labels, 8 * image[0])


def test_other_channels_are_refused():
    with pytest.raises(UserError, match=r"\[1, H, W\]"):
        segment_tiled(Islands(), np.zeros((3, 20, 20)))
