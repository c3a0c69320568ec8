"""Any ground and any exposure, brought to white on black. Each image is treated by itself."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ocl_orthorf.formats import Levelling

_FITTED_SIDE = 64  # Larger images are sampled down to this for the fit.
_BORDER_ROUNDS, _IMAGE_ROUNDS = 4, 2
_TUKEY, _SIGMA_PER_MAD = 4.685, 1.4826
_LEAST_SIGMA = 1e-6
_NOISE_SIGMAS = 3
_PEAK_SHARE = 0.002
# Five steps of 8 bits, so that the rounding of a blank image is not blown up into objects.
_LEAST_CONTRAST = 0.02
_PLAIN_BORDER_SHARE = 0.75
_CLIPPED_SHARE = 0.01


class Ground(NamedTuple):
    """surface: [B, C, H, W], what the image would be without objects or noise.

    distance: [B, C, H, W], the image less that.
    noise, peak: [B, 1, 1, 1], the distances that noise reaches, and that the objects do.
    """

    surface: Tensor
    distance: Tensor
    noise: Tensor
    peak: Tensor

    @property
    def span(self) -> Tensor:
        return torch.maximum(self.peak - self.noise, 2 * self.noise).clamp(min=_LEAST_CONTRAST)

    def contrast(self) -> Tensor:
        """[B, C, H, W]: 0 on the ground, and 1 where objects differ from it most."""
        return ((self.distance.abs() - self.noise) / self.span).clamp(0, 1)

    def is_plain(self) -> Tensor:
        """[B]: it holds most of the border or of the image, and objects clear its noise."""
        near = (self.distance.abs() <= self.noise + _LEAST_CONTRAST / 2).all(1).float()
        common = (border_of(near).mean(1) >= _PLAIN_BORDER_SHARE) | (near.mean((1, 2)) > 0.5)
        return common & (3 * self.noise <= self.peak.clamp(min=_LEAST_CONTRAST)).flatten()


def border_of(maps: Tensor) -> Tensor:
    """[..., H, W] to [..., 2H + 2W]."""
    return torch.cat([maps[..., 0, :], maps[..., -1, :], maps[..., 0], maps[..., -1]], -1)


@torch.no_grad()
def fit_ground(images: Tensor) -> Ground:
    """Under images [B, C, H, W]. A ground of one exact value comes out exactly."""
    images = images.to(torch.promote_types(images.dtype, torch.float32))
    border = border_of(images)
    usual = border.median(2, keepdim=True).values
    uneven = (border == usual).all(1).float().mean(1) < _PLAIN_BORDER_SHARE
    surface, noise = usual[..., None].expand_as(images), images.new_zeros(len(images))
    if uneven.any():
        surface = surface.clone()
        with torch.autocast(images.device.type, enabled=False):
            surface[uneven], noise[uneven] = _fitted_surface(images[uneven])
    distance = images - surface
    furthest = distance.abs().amax(1).flatten(1)
    peak = furthest.topk(math.ceil(_PEAK_SHARE * furthest.shape[1])).values[:, -1]
    return Ground(surface, distance, noise.view(-1, 1, 1, 1), peak.view(-1, 1, 1, 1))


def _fitted_surface(images: Tensor) -> tuple[Tensor, Tensor]:
    """A quadratic [B, C, H, W] by Tukey's biweight, and how far noise reaches from it [B].

    It starts from the border, since objects may cover most of the rest.
    """
    terms = _quadratic_terms(images)
    few, few_terms = _sampled(images), _sampled(terms)
    weights = few.new_zeros(*few.shape[:2], len(terms))
    weights[..., 1], weights[..., 2] = _slope(few), _slope(few.mT)
    offset = (border_of(few) - weights @ border_of(few_terms)).median(2).values[..., None, None]
    on_border = border_of(few - offset), border_of(few_terms)
    everywhere = (few - offset).flatten(2), few_terms.flatten(1)

    def sigma() -> Tensor:
        residuals = on_border[0] - weights @ on_border[1]
        return _SIGMA_PER_MAD * residuals.abs().median(2, keepdim=True).values

    for values, basis in [on_border] * _BORDER_ROUNDS + [everywhere] * _IMAGE_ROUNDS:
        weights = _refitted(values, basis, weights, sigma())
    surface = offset + (weights @ terms.flatten(1)).view_as(images)
    return surface, _NOISE_SIGMAS * sigma().amax((1, 2))


def _slope(images: Tensor) -> Tensor | float:
    """[B, C], down [B, C, H, W] from the middle to the edge. Most short steps cross no object."""
    if (rows := images.shape[2]) < 2:
        return 0.0
    lag = math.ceil(rows / 8)
    steps = images[:, :, lag:] - images[:, :, :-lag]
    return steps.flatten(2).median(2).values * (rows - 1) / (2 * lag)


def _quadratic_terms(images: Tensor) -> Tensor:
    """[6, H, W]."""
    sides = (torch.linspace(-1, 1, side).to(images) for side in images.shape[2:])
    y, x = torch.meshgrid(*sides, indexing="ij")
    return torch.stack([torch.ones_like(y), y, x, y * x, y * y, x * x])


def _sampled(maps: Tensor) -> Tensor:
    for axis in (-2, -1):
        if (side := maps.shape[axis]) > _FITTED_SIDE:
            kept = torch.linspace(0, side - 1, _FITTED_SIDE, device=maps.device).round().long()
            maps = maps.index_select(axis, kept)
    return maps


def _refitted(values: Tensor, basis: Tensor, weights: Tensor, sigma: Tensor) -> Tensor:
    """One round for values [B, C, P], on a basis [T, P], from the weights [B, C, T] so far."""
    residuals = values - weights @ basis
    trust = (1 - (residuals / (_TUKEY * sigma.clamp(min=_LEAST_SIGMA))).square()).relu().square()
    products = (basis[:, None] * basis).flatten(0, 1)
    # The ridge leaves alone what the trusted pixels do not decide.
    ridge = 0.01 * torch.eye(len(basis)).to(basis)
    normal = (trust @ products.T).unflatten(2, ridge.shape) + ridge
    return (
        weights
        + torch.linalg.solve_ex(normal, ((trust * residuals) @ basis.T)[..., None])[0][..., 0]
    )


class Levelled(NamedTuple):
    """images ≈ offset + gain · levelled images. All broadcast to [B, C, H, W]."""

    images: Tensor
    offset: Tensor | float = 0.0
    gain: Tensor | float = 1.0

    def restore(self, reconstruction: Tensor) -> Tensor:
        return (self.offset + self.gain * reconstruction).clamp(0, 1)


def level(images: Tensor, levelling: Levelling) -> Levelled:
    """ground: the contrast with a plain ground. range: stretched to span [0, 1]."""
    if levelling == "none":
        return Levelled(images)
    if levelling == "ground":
        ground = fit_ground(images)
        side = torch.ones_like(images).masked_fill(ground.distance < 0, -1)
        return Levelled(
            ground.contrast().to(images.dtype), ground.surface, side * (ground.span + ground.noise)
        )
    values = images.flatten(1)
    count = math.ceil(_CLIPPED_SHARE * values.shape[1])
    low, high = (
        values.topk(count, largest=largest).values[:, -1, None, None, None]
        for largest in (False, True)
    )
    span = (high - low).clamp(min=_LEAST_CONTRAST)
    return Levelled(((images - low) / span).clamp(0, 1), low, span)
