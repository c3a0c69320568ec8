"""AKOrN, ItrSA and what they share."""

import math

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from baselines.akorn import kuramoto_step
from baselines.attention import SelfAttention
from baselines.augmentation import jitter_colours, random_crop, turn_hue
from baselines.contrastive import average_linkage, simclr_loss
from ocl_orthorf import create_model
from ocl_orthorf.distributed import mean_over_ranks


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["akorn", "itrsa"])
def test_has_the_published_number_of_parameters(name):
    model = create_model(name, (3, 40, 40), 4)
    assert sum(p.numel() for p in model.parameters()) // 1000 == 283


def test_oscillators_stay_on_the_sphere_and_turn_to_their_drive():
    state, drive = F.normalize(torch.randn(2, 4, 6), dim=1), F.normalize(torch.randn(4, 6), dim=0)
    for _ in range(50):
        state = kuramoto_step(state, drive, 0.5)
        torch.testing.assert_close(state.norm(dim=1), torch.ones(2, 6))
    torch.testing.assert_close(state, drive.expand_as(state))


def test_rotary_attention_sees_relative_positions_only():
    attention = SelfAttention(16, 2, rotary_grid=(4, 4))
    patches = torch.randn(1, 4, 16)

    def attend_at(positions):
        weights = {
            name: weight[:, positions] if name.startswith("turns") else weight
            for name, weight in attention.named_parameters()
        }
        return torch.func.functional_call(attention, weights, patches)

    torch.testing.assert_close(attend_at([0, 1, 4, 5]), attend_at([6, 7, 10, 11]))
    assert not torch.allclose(attend_at([0, 1, 4, 5]), attend_at([0, 2, 8, 10]), atol=1e-3)


def test_simclr_loss_of_two_orthogonal_pairs():
    codes = torch.tensor([[1.0, 0], [3, 0], [0, 2], [0, 1]])
    assert simclr_loss(codes, 0.5).item() == pytest.approx(math.log(1 + 2 * math.exp(-2)))


def shared_loss_on_rank(rank, rendezvous, inputs, weight, expected):
    dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=2)
    weight = weight.clone().requires_grad_()
    simclr_loss(inputs.chunk(2)[rank] @ weight, 0.1).backward()
    torch.testing.assert_close(mean_over_ranks(weight.grad), expected)
    dist.destroy_process_group()


def test_two_ranks_give_the_gradient_of_one(tmp_path):
    inputs, weight = torch.randn(8, 3), torch.randn(3, 5, requires_grad=True)
    simclr_loss(inputs @ weight, 0.1).backward()
    arguments = (tmp_path / "rendezvous", inputs, weight.detach(), weight.grad)
    torch.multiprocessing.spawn(shared_loss_on_rank, arguments, nprocs=2)


def test_crops_lie_inside_the_image_with_the_published_areas_and_shapes():
    ramp = (torch.arange(32) + 0.5) / 32
    views = random_crop(
        torch.stack(torch.meshgrid(ramp, ramp, indexing="ij")).expand(999, 2, 32, 32)
    )
    heights = 32 / 17 * (views[:, 0, 24, 0] - views[:, 0, 7, 0])
    widths = 32 / 17 * (views[:, 1, 0, 24] - views[:, 1, 0, 7])
    assert 0.079 < (heights * widths).min() < 0.1 < 0.9 < (heights * widths).max() < 1.001
    assert 0.749 < (heights / widths).min() < 0.8 < 1.25 < (heights / widths).max() < 1.334
    assert (views[:, 0, 2:-2].diff(dim=1) > 0).all()


def test_jitter_changes_four_views_in_five_and_greys_one():
    images = torch.rand(2000, 3, 2, 2)
    views = jitter_colours(images)
    assert 0 <= views.min() <= views.max() <= 1
    unchanged = (views == images).flatten(1).all(1).float().mean()
    grey = (views == views[:, :1]).flatten(1).all(1).float().mean()
    assert (unchanged.item(), grey.item()) == pytest.approx((0.2 * 0.8, 0.2), abs=0.03)
    red, green, _ = torch.eye(3)[:, None]
    torch.testing.assert_close(turn_hue(red, torch.tensor(2 * math.pi / 3)), green)


def test_linkage_agrees_with_scikit_learn():
    points = torch.randn(3, 40, 5)
    for image, labels in zip(points, average_linkage(points, 4), strict=True):
        expected = AgglomerativeClustering(4, linkage="average").fit_predict(image)
        assert adjusted_rand_score(expected, labels) == 1


def test_scores_the_average_of_the_weights():
    model, images = create_model("itrsa", (1, 16, 16), 3, width=16), torch.rand(4, 1, 16, 16)
    first, before = model.average.clone(), model.segment(images).labels
    for parameter in model.parameters():
        parameter.data.add_(1)
    assert torch.equal(model.segment(images).labels, before)
    model(images)
    torch.testing.assert_close(model.average, first + 0.9)
    model.averaged_steps.fill_(10**6)
    model(images)
    torch.testing.assert_close(model.average, first + 0.9 + 0.002 * 0.1)


def test_tiles_line_up_with_the_pixels():
    model = create_model("itrsa", (1, 16, 20), 1, width=16, tiles=2)
    # An encoder that returns each patch's four central pixels, and a constant.
    model.encoder[1] = torch.nn.Identity()
    embed = model.encoder[0].requires_grad_(False)
    embed.weight.zero_()[0, [5, 6, 9, 10]] = 1
    embed.bias.fill_(1)
    model.average = torch.cat([embed.weight.flatten(), embed.bias])
    images = torch.zeros(1, 1, 16, 20)
    images[..., 2:8, 10:16] = 1
    assert adjusted_rand_score(images.flatten(), model.segment(images).labels.flatten()) == 1
