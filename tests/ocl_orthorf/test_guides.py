import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmark.datasets import create_dataset
from benchmark.metrics import score
from ocl_orthorf import UserError, create_model
from ocl_orthorf.collage import Collage
from ocl_orthorf.guides import Guide, Guides
from ocl_orthorf.readout.colours import by_colour
from ocl_orthorf.tones import Tones, are_layers


def split(name, limit):
    return create_dataset(name, limit=limit).split("train")


@pytest.mark.parametrize(("name", "count"), [("outlines", 3), ("colour_shapes", 3)])
def test_collages_hold_one_whole_object_of_each_kind_anywhere(name, count):
    scenes = split(name, 1000)
    collage = Collage.of(scenes.images, count)
    areas = collage.objects.any(2).sum((2, 3))
    assert (areas == areas[:, :1]).all()
    assert sorted(areas[:, 0].tolist()) == sorted(scenes.amodal[0].sum((1, 2)).tolist())

    torch.manual_seed(0)
    images, shares = collage(400)
    assert torch.equal(images.any(1), shares.any(0))
    torch.testing.assert_close(shares.sum(0), images.any(1).float())
    shown = (shares > 0).sum((2, 3))
    assert (shown <= areas[:, :1]).all() and torch.equal(shown.amax(1), areas[:, 0])
    for axis in (2, 3):
        reached = shares.any(axis)
        assert reached.any(1).all() and not (reached[..., 0] & reached[..., -1]).any()


def test_a_kind_may_vary_and_take_several_shapes():
    collage = Collage.of(split("mnist_shape", 6000).images, 2)
    is_drawn = ((collage.objects == 0) | (collage.objects == 1)).flatten(2).all(2).float().mean(1)
    digits, shapes = is_drawn.sort().values
    assert digits < 0.1 and shapes > 0.7


def test_it_says_why_there_are_no_collages():
    assert "apart" in Collage.of(np.ones((50, 1, 8, 8), "f4"), 2)
    assert "memory" in Collage.of(np.ones((2, 1, 512, 512), "f4"), 400)
    twins = np.zeros((60, 1, 8, 8), "f4")
    twins[:, :, :2, :2] = twins[:, :, 5:7, 5:7] = 1
    assert "kinds" in Collage.of(twins, 2)


def test_the_collage_loss_fades_and_the_real_images_come_back():
    scenes, options = split("outlines", 1000), {"num_objects": 3, "width": 2}
    guided = create_model("orthorf", collage_weight=1, collage_fade=[10, 20], **options)
    plain = create_model("orthorf", **options)
    plain.load_state_dict(guided.state_dict())
    images = scenes.batch(slice(4)).images
    with pytest.warns(UserWarning, match="prepare"):
        guided(images)
    assert guided.prepare(scenes.images) is None

    def losses(step):
        guided.set_progress(torch.tensor(step))
        torch.manual_seed(0)
        return guided(images).losses

    torch.testing.assert_close(losses(15)["collage"], losses(0)["collage"] / 2)
    assert losses(15)["reconstruction"] != losses(20)["reconstruction"]
    assert losses(20) == plain(images).losses | {"collage": 0}


def test_a_guide_needs_an_axis_for_each_object():
    with pytest.raises(UserError, match="components=2"):
        create_model("orthorf", num_objects=3, components=2, collage_weight=1)


def test_tones_find_the_layers_and_know_when_there_are_none():
    images, _, whole = split("sem", 16).batch(slice(None))
    tones = Tones(images, 4)
    found = tones(images)[0].transpose(0, 1) > 0.5
    overlaps = (found & whole).sum((0, 2, 3)) / (found | whole).sum((0, 2, 3))
    assert overlaps.min() > 0.75 and overlaps.mean() > 0.9
    assert are_layers(split("sem_noisy", 16).batch(slice(None)).images, 4)
    assert not are_layers(torch.linspace(0, 1, 64).expand(4, 1, 64, 64), 4)


def test_colour_mends_a_misplaced_edge_and_leaves_white_objects_alone():
    truth = (torch.arange(16) >= 8).long().expand(1, 16, 16)
    edge = (torch.arange(16.0) - 9.5).expand(1, 16, 16)
    logits, everywhere = torch.stack([-edge, edge]) / 2, torch.ones_like(truth, dtype=torch.bool)
    assert score(truth + 1, logits.argmax(0))["ari_fg"] < 0.6
    assert torch.equal(by_colour(logits, 0.4 + 0.4 * truth[:, None], everywhere), truth)
    assert torch.equal(by_colour(logits, torch.ones(1, 3, 16, 16), everywhere), logits.argmax(0))


def test_importing_the_model_does_not_load_the_compiler():
    code = "import sys, ocl_orthorf.orthorf; sys.exit('torch._dynamo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_matched_collages_take_twins_on_any_axes_but_not_on_one():
    twins = np.zeros((60, 1, 8, 8), "f4")
    twins[:, :, :2, :2], twins[:, :, 5:7, 5:7] = 1, 0.6
    guide = Guide(Guides(collage_weight=1, collage_matching=True), 2)
    assert guide.prepare(twins) is None
    torch.manual_seed(0)
    lesson = guide.lesson(torch.from_numpy(twins[:8]))

    def loss(heights):
        return guide.losses(20 * heights[..., None], lesson)["collage"]

    mixed = torch.cat([lesson.shares[:, :2], lesson.shares[:, 2:].flip(0)], 1)
    torch.testing.assert_close(loss(mixed), loss(lesson.shares))
    merged = torch.stack([lesson.shares.sum(0), torch.zeros(4, 8, 8)])
    assert loss(lesson.shares) < 0.2 < 5 < loss(merged)
