import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ocl_orthorf.aids import imbalance, impurity
from ocl_orthorf.equations import gram_loss

FORMS = [
    lambda z: z,
    torch.zeros_like,
    lambda z: z[:, :1].expand_as(z),  # All components equal.
    lambda z: torch.cat([z[:, :-1], z[:, :1]], 1),  # Two of them.
    lambda z: z[:, :1] * z[:, :, :1],  # All on one line.
    lambda z: z * (z.abs() > 1),  # Mostly dead.
    lambda z: torch.eye(*z.shape[1:], dtype=z.dtype).expand_as(z),  # Orthogonal, or zero.
    lambda z: z * 1e-30,
    lambda z: z * 1e3,
]
often = settings(max_examples=100)


def assert_close(found, expected, latent):
    """Rounding is relative to the input's size, also where the loss itself is zero."""
    torch.testing.assert_close(
        found, expected, rtol=1e-7, atol=1e-12 * latent.abs().max().item() ** 4
    )


@st.composite
def latents(draw, components=None):
    torch.manual_seed(draw(st.integers(0, 2**16)))
    n = components or draw(st.integers(2, 8))
    shape = draw(st.integers(1, 3)), n, draw(st.integers(1, 9))
    return draw(st.sampled_from(FORMS))(torch.randn(shape, dtype=torch.float64))


@often
@given(latents())
def test_gram_loss_is_the_mean_square_off_the_diagonal(latent):
    centred = latent - latent.mean(1, keepdim=True)
    off_diagonal = (centred @ centred.mT)[:, ~torch.eye(latent.shape[1], dtype=torch.bool)]
    assert_close(gram_loss(latent), off_diagonal.square().mean(), latent)


@often
@given(latents())
def test_gram_loss_ignores_permutation_shift_and_rotation(latent):
    _, n, features = latent.shape
    rotation = torch.linalg.qr(torch.randn(features, features, dtype=torch.float64)).Q
    for moved in (
        latent[:, torch.randperm(n)],
        latent + latent.abs().max() * torch.randn(features),
        latent @ rotation,
    ):
        assert_close(gram_loss(moved), gram_loss(latent), latent)


@often
@given(latents(), st.floats(-3, 3))
def test_gram_loss_has_degree_four(latent, scale):
    assert_close(gram_loss(scale * latent), scale**4 * gram_loss(latent), latent)


@often
@given(latents())
def test_gram_loss_is_zero_only_for_equal_components(latent):
    n = latent.shape[1]
    trace = (latent - latent.mean(1, keepdim=True)).square().sum((1, 2))
    floor = (trace / (n * (n - 1))).square().mean()
    rounding = 1e-40 * latent.abs().max() ** 4
    assert gram_loss(latent) >= floor * (1 - 1e-9) - rounding
    assert (gram_loss(latent) <= rounding) == (latent == latent[:, :1]).all()


@often
@given(latents())
def test_gram_loss_has_a_finite_gradient(latent):
    latent = latent.clone().requires_grad_()
    assert torch.autograd.grad(gram_loss(latent), latent)[0].isfinite().all()


@often
@given(latents(components=2))
def test_gram_loss_of_two_components(latent):
    expected = ((latent[:, 0] - latent[:, 1]).norm(dim=1) ** 4 / 16).mean()
    assert_close(gram_loss(latent), expected, latent)


def test_imbalance_weighs_pixels_by_intensity():
    each_wins_one_pixel = 50 * torch.eye(3).view(3, 1, 1, 3, 1)
    lit = torch.ones(1, 1, 3, 1)
    assert imbalance(each_wins_one_pixel, lit) == pytest.approx(0, abs=1e-5)
    lit[:, :, 1:] = 0
    assert imbalance(each_wins_one_pixel, lit) == pytest.approx(2, abs=1e-4)


def test_impurity_is_the_variance_within_components_at_any_scale():
    pixels = torch.tensor([0.1, 0.1, 0.9, 0.9]).view(1, 1, 4, 1)
    by_value = torch.tensor([[1.0, 1, -1, -1], [-1, -1, 1, 1]]).view(2, 1, 1, 4, 1)
    by_turns = torch.tensor([[1.0, -1, 1, -1], [-1, 1, -1, 1]]).view(2, 1, 1, 4, 1)
    for scale in 0.2, 30:
        assert impurity(scale * by_value, pixels) < 1e-3
        assert impurity(scale * by_turns, pixels).item() == pytest.approx(0.4**2, rel=1e-4)
