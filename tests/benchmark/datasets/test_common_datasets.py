"""Generated Tetrominoes and Multi-dSprites, every dataset's classes, and shifted scenes."""

import numpy as np
import pytest
from tfrecord import example_pb2

from benchmark.datasets import create_dataset
from benchmark.datasets.generated import dsprites, tetrominoes
from benchmark.datasets.readers.tfrecords import read_records
from benchmark.datasets.shifts import shifted
from benchmark.metric_names import SHIFTS


def test_the_real_tetrominoes_are_redrawn_bit_for_bit(shared):
    records = [*read_records(shared / "data/tetrominoes/tetrominoes_mini.tfrecords")]
    features = [example_pb2.Example.FromString(each).features.feature for each in records]

    def stored(key, *shape):
        values = [f[key].float_list.value or b"".join(f[key].bytes_list.value) for f in features]
        return np.array([list(each) for each in values]).astype(int).reshape(10, *shape)

    corners = np.stack([stored("x", 4), stored("y", 4)], -1)
    factors = (each[:, 1:] for each in (stored("shape", 4), corners, stored("color", 4, 3)))
    drawn = tetrominoes.draw(tetrominoes.Factors(*factors))
    assert np.array_equal(drawn.images.transpose(0, 2, 3, 1), stored("image", 35, 35, 3))
    assert np.array_equal(drawn.amodal, stored("mask", 4, 35, 35)[:, 1:] > 0)


def test_tetrominoes_lie_wholly_inside_and_apart():
    split = create_dataset("generated_tetrominoes", limit=300).split("val")
    assert (split.amodal.sum((2, 3)) == 100).all() and split.amodal.sum(1).max() == 1
    assert np.array_equal(split.images.any(1), split.labels > 0)
    assert {*np.unique(split.classes)} == {*range(20)}


def test_dsprites_have_their_measured_sizes():
    fine = np.arange(-15, 15, 0.05)
    masks = [dsprites.inside(shape, fine + 1j * fine[:, None]) for shape in (1, 2, 3)]
    sizes = [[each.any(axis).sum() * 0.05 for axis in (0, 1)] for each in masks]
    np.testing.assert_allclose(sizes, [[19.2, 19.2], [25.6, 14.3], [20, 17]], atol=0.2)
    assert masks[2].sum() * 0.05**2 == pytest.approx(224, rel=0.08)


def test_later_dsprites_hide_earlier_ones():
    split = create_dataset("generated_dsprites", limit=100).split("val")
    assert {*split.amodal.any((2, 3)).sum(1)} == {2, 3, 4, 5} and split.amodal.sum(1).max() > 1
    top = (split.amodal * np.arange(1, 6)[:, None, None]).max(1)
    assert np.array_equal(split.labels, top)
    for image, labels in zip(split.images[:10], split.labels, strict=False):
        assert np.ptp(image[:, labels == 0]) == 0
        assert all(np.ptp(image[:, labels == each], 1).max() == 0 for each in np.unique(labels))


@pytest.mark.parametrize("name", ["shapes", "mnist_shape", "sem", "generated_dsprites"])
def test_an_object_has_one_class(name):
    split = create_dataset(name, limit=40).split("val")
    assert np.array_equal(np.sign(split.classes), np.sign(split.labels))
    for labels, classes in zip(split.labels, split.classes, strict=True):
        assert all(np.ptp(classes[labels == each]) == 0 for each in np.unique(labels))


@pytest.mark.parametrize("name", ["four_shapes", "colour_shapes"])
@pytest.mark.parametrize("added", SHIFTS["objects"].strengths)
def test_scenes_with_other_object_counts_agree_with_their_labels(name, added):
    data = create_dataset(name, limit=50)
    scenes = shifted(data.split("val"), "objects", added)
    assert np.array_equal(scenes.images.any(1), scenes.labels != 0)
    counts = [len(np.setdiff1d(each, [-1, 0])) for each in scenes.labels]
    assert np.median(counts) == data.num_objects + added
    for image, labels in zip(scenes.images, scenes.labels, strict=True):
        assert all(np.ptp(image[:, labels == each], 1).max() < 1e-6 for each in np.unique(labels))


@pytest.mark.parametrize("kind", sorted(SHIFTS.keys() - {"objects"}))
def test_a_stronger_shift_changes_more_and_repeats(kind):
    split = create_dataset("two_shapes", limit=20).split("val")
    copies = [shifted(split, kind, each).images for each in SHIFTS[kind].strengths]
    assert (np.diff([0, *(abs(each - split.images / 255).mean() for each in copies)]) > 0).all()
    assert np.array_equal(shifted(split, kind, SHIFTS[kind].strengths[0]).images, copies[0])
