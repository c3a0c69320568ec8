import pytest
import torch
from skimage.measure import label

from benchmark.datasets import create_dataset
from benchmark.evaluation.diagnosis import Examination
from ocl_orthorf import Segmentation

ROWS, COLUMNS = torch.meshgrid(*[torch.arange(32)] * 2, indexing="ij")


def scenes(name):
    data = create_dataset(name, limit=300)
    images, labels, amodal = data.split("val").batch(slice(None))
    top = (amodal * torch.arange(1, amodal.shape[1] + 1)[:, None, None]).amax(1)
    return images, torch.where(labels < 0, top, labels), data.num_objects


def diagnose(images, labels, count, batch=300):
    examination = Examination(count)
    for some, theirs in zip(images.split(batch), labels.split(batch), strict=True):
        examination.add(Segmentation(theirs), some)
    return examination.diagnosis()


@pytest.mark.parametrize(
    "name",
    [
        "mnist_shape",
        "four_shapes_rgb",
        "shapes",
        "sem",
        "sem_noisy",
        "shaded_outlines",
        "colour_shapes",
        "gratings",
        "grey_shapes",
        "variable_shapes",
        "textured_ground",
    ],
)
def test_true_masks_are_sound_under_any_ids(name):
    images, truth, count = scenes(name)
    assert diagnose(images, truth, count).flags == []
    assert diagnose(images, 1000 * (truth + 1), count).flags == []


@pytest.mark.parametrize(
    ("spoil", "flag"),
    [
        (lambda truth: truth > 0, "collapsed"),
        (lambda truth: truth.clamp(max=2), "collapsed"),
        (lambda truth: (truth + ROWS // 4) % 3 + 1, "fragmented"),
        (lambda truth: (ROWS + COLUMNS) % 3 + 1, "fragmented"),
        (lambda truth: COLUMNS // 11 + 1, "split_by_position"),
    ],
)
@pytest.mark.parametrize("name", ["outlines", "textured_ground"])
def test_each_fault_is_named(name, spoil, flag):
    images, truth, count = scenes(name)
    assert flag in diagnose(images, spoil(truth).long() * (truth > 0), count).flags


def test_slots_may_keep_to_a_side_if_they_take_whole_objects():
    images, truth, count = scenes("two_shapes")
    centres = [((truth == k) * COLUMNS).sum((1, 2)) / (truth == k).sum((1, 2)) for k in (1, 2)]
    by_side = torch.where((centres[0] > centres[1])[:, None, None], (3 - truth) % 3, truth)
    found = diagnose(images, by_side, count)
    assert found.measures["by_place"] > 0.25 and found.flags == []


def test_the_batches_do_not_matter():
    images, truth, count = scenes("outlines")
    whole, parts = (diagnose(images, (truth + ROWS // 4) % 3, count, size) for size in (300, 7))
    assert parts.measures == pytest.approx(whole.measures, abs=1e-5)


def test_layers_that_share_a_mask_are_seen_by_their_tones():
    images, truth, count = scenes("sem_noisy")
    assert diagnose(images, truth.clamp(min=2), count).flags == ["collapsed"]


def test_a_mask_for_each_island_is_collapsed_where_objects_touch():
    more = create_dataset("three_shapes", limit=1000).split("val").batch(slice(None)).images
    islands = torch.stack([torch.from_numpy(label(each[0] > 0)) for each in more.numpy()])
    found = diagnose(more, islands, 3)
    assert found.measures["oversized"] > 0.5 and found.flags == ["collapsed"]


def test_lone_objects_in_two_halves_are_fragmented():
    images, truth, count = scenes("two_shapes")
    middle = ((truth == 1) * ROWS).sum((1, 2), keepdim=True) / (truth == 1).sum((1, 2), True)
    halved = torch.where((truth == 1) & (middle < ROWS), 3, truth)
    assert diagnose(images, halved, count).flags == ["fragmented"]
