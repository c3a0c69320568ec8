"""Objects at their places, and what they make of an image's P pixels. Row 0 is the ground."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from baselines.sprites.bank import Bank

Size = tuple[int, int]

MOST_OPAQUE = 1 - 1e-4
# The density of a pixel that belongs to an object which has not been found.
_STRANGER, _IMPOSSIBLE = 0.1, 1e-5


class Scene(NamedTuple):
    """choices: [B, M], each object's template, or T if it is absent.

    corners: [B, M, 2], the row and column of the template's corner. colours: [B, 1 + M, C].
    """

    choices: Tensor
    corners: Tensor
    colours: Tensor


def atlas_of(bank: Bank) -> Tensor:
    """The templates' opacity, each in a clear frame: [T, h + 2, w + 2]."""
    return F.pad(MOST_OPAQUE * bank.templates.sigmoid(), (1, 1, 1, 1))


def draw(atlas: Tensor, choices: Tensor, corners: Tensor, size: Size, fineness: int) -> Tensor:
    """How opaque [..., P] the chosen templates [...] are, with their corners at [..., 2]."""
    count, height, width = atlas.shape
    rows, columns = (
        fineness * (torch.arange(side, device=corners.device) - corners[..., axis, None]) + 1
        for axis, side in enumerate(size)
    )
    # The frames lie one below the other, and that of an absent object beyond the last.
    rows = rows.clamp(0, height - 1) + height * choices[..., None]
    across, down = 2 * columns / (width - 1) - 1, 2 * rows / (count * height - 1) - 1
    grid = torch.stack(torch.broadcast_tensors(across[..., None, :], down[..., None]), -1)
    sampled = F.grid_sample(
        atlas.view(1, 1, -1, width), grid.view(1, -1, size[1], 2), align_corners=True
    )
    return sampled.view(*choices.shape, -1)


def log_density(pixels: Tensor, colours: Tensor, variances: Tensor) -> Tensor:
    """Gaussian [B, M, P], of pixels [B, C, P] around colours [B, M, C]."""
    errors = ((pixels[:, None] - colours[..., None]).square() / variances[..., None]).sum(2)
    volume = (2 * math.pi * variances).log().expand_as(colours).sum(2, keepdim=True)
    return -0.5 * (errors + volume)


def density(pixels: Tensor, colours: Tensor, variances: Tensor) -> Tensor:
    # Numbers too small for float32's exponent slow a CPU down many times.
    return log_density(pixels, colours, variances).clamp(min=-30).exp()


def strangeness(pixels: Tensor, ground: Tensor, noise: Tensor) -> Tensor:
    """The density [B, 1, P] of a pixel that no known object explains. It is never the ground's."""
    distance = (pixels - ground[..., None]).square().sum(1, keepdim=True) / noise
    return _IMPOSSIBLE + _STRANGER * (1 - (-0.1 * distance).clamp(min=-30).exp())


def densities(pixels: Tensor, colours: Tensor, noise: Tensor) -> Tensor:
    """[B, 1 + M, P], of each pixel if it shows the ground or each object."""
    strange = strangeness(pixels.detach(), colours[:, 0].detach(), noise[0].detach())
    return density(pixels, colours, noise) + strange


def order(opacity: Tensor, density: Tensor) -> Tensor:
    """How surely [B, M, M] the column's object lies above the row's, by where they overlap."""
    shown = (opacity * density[:, 1:].log()) @ opacity.mT
    itself = torch.eye(opacity.shape[1], device=opacity.device)
    return (shown.mT - shown).sigmoid() * (1 - itself)


def visibility(opacity: Tensor, above: Tensor) -> Tensor:
    """Each one's share [B, 1 + M, P] of each pixel, from the objects' opacity [B, M, P]."""
    clear = (-opacity).log1p()
    ground, visible = clear.sum(1, keepdim=True).exp(), opacity * (above @ clear).exp()
    return torch.cat([ground, visible * (1 - ground) / (visible.sum(1, keepdim=True) + 1e-9)], 1)


def fitted_colours(pixels: Tensor, weights: Tensor, palette: tuple[Tensor, ...]) -> Tensor:
    """The likeliest colours [B, M, C], of objects that hold the pixels by weights [B, M, P]."""
    mean, variety, noise = palette
    trust = noise / variety
    return (weights @ pixels.mT + trust * mean) / (weights.sum(2, keepdim=True) + trust)
