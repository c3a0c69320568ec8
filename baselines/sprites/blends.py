"""Layers blend at their edges, which tells their places to a fraction of a pixel."""

import torch
from torch import Tensor

from baselines.sprites.bank import Bank
from baselines.sprites.places import Places
from baselines.sprites.scene import Scene, atlas_of, draw, visibility

_ROUNDS = 3
# Of a pixel. Lines give no hold along their length, and must not slide away.
_USUAL_SHIFT, _LARGEST_SHIFT = 0.3, 0.5
_EDGE_DOUBT = 0.01


def blend(visible: Tensor, colours: Tensor) -> Tensor:
    """Pixels [B, C, P], from shares [B, 1 + M, P] of colours [B, 1 + M, C]."""
    return colours.mT @ visible


def _by_opacity(opacity: Tensor, above: Tensor, visible: Tensor, colours: Tensor) -> Tensor:
    """How the pixels change [B, M, C, P] with each layer's opacity there."""
    reached = (above @ (-opacity).log1p()).exp()
    lower = torch.cat([torch.ones_like(above[..., :1]), above.mT], 2)
    beneath = torch.einsum("bmk,bkc,bkp->bmcp", lower, colours, visible)
    beneath = beneath / ((lower @ visible)[:, :, None] + 1e-12)
    return reached[:, :, None] * (colours[:, 1:, :, None] - beneath)


@torch.no_grad()
def placed_anew(bank: Bank, scene: Scene, opacity: Tensor, above: Tensor, images: Tensor) -> Scene:
    """Each layer at its best place, given the others. Their edges can pass for its own colour."""
    visible = visibility(opacity, above)
    slopes = _by_opacity(opacity, above, visible, scene.colours)
    errors = images.flatten(2) - blend(visible, scene.colours)
    without = errors[:, None] + slopes * opacity[:, :, None]
    places = Places(bank, (images.shape[2], images.shape[3]), lambda each: (each, each.square()))
    scores = places.scores(2 * (without * slopes).sum(2), -slopes.square().sum(2))
    return scene._replace(corners=places.corner(scores.argmax(2)).to(images.dtype))


@torch.no_grad()
def aligned(bank: Bank, scene: Scene, above: Tensor, images: Tensor) -> Scene:
    """The scene with the shifts and colours whose blend is nearest the images, by Gauss-Newton."""
    (choices, corners, colours), size = scene, (images.shape[2], images.shape[3])
    (batch, count), channels = choices.shape, images.shape[1]
    mean, variety, noise = bank.palette(count)
    each_channel = torch.eye(channels, device=images.device)[:, :, None]
    prior = torch.cat([variety.new_full((2 * count,), _USUAL_SHIFT**2), variety.flatten()])
    damping = noise.mean() / prior
    atlas = atlas_of(bank)
    for _ in range(_ROUNDS):
        opacity = draw(atlas, choices, corners, size, bank.fineness)
        visible = visibility(opacity, above)
        slopes = torch.stack(_slopes(opacity.unflatten(2, size)), 2).flatten(3)
        by_shift = (
            -slopes[:, :, :, None] * _by_opacity(opacity, above, visible, colours)[:, :, None]
        )
        by_colour = visible[:, :, None, None] * each_channel
        jacobian = torch.cat([each.flatten(1, 2).flatten(2) for each in (by_shift, by_colour)], 1)
        errors = (images.flatten(2) - blend(visible, colours)).view(batch, -1, 1)
        strayed = torch.cat([0 * corners.flatten(1), (colours - mean).flatten(1)], 1)
        downhill = jacobian @ errors - (damping * strayed)[..., None]
        step = torch.linalg.solve_ex(jacobian @ jacobian.mT + damping.diag(), downhill)[0]
        shift, change = step.split([2 * count, step.shape[1] - 2 * count], 1)
        corners = corners + shift.view_as(corners).clamp(-_LARGEST_SHIFT, _LARGEST_SHIFT)
        colours = colours + change.view_as(colours)
    return Scene(choices, corners, colours)


def _slopes(maps: Tensor) -> list[Tensor]:
    return [
        torch.gradient(maps, dim=axis)[0] if maps.shape[axis] > 1 else 0 * maps for axis in (2, 3)
    ]


def unmixed(opacity: Tensor, above: Tensor, colours: Tensor, pixels: Tensor) -> Tensor:
    """Opacity [B, M, P], moved at each edge towards what the pixel there shows."""
    visible = visibility(opacity, above)
    errors = pixels - blend(visible, colours)
    noise = errors.square().flatten(1).median(1).values[:, None, None] * 2 + 1e-4
    doubt = _EDGE_DOUBT * opacity * (1 - opacity)
    slopes = _by_opacity(opacity, above, visible, colours)
    expected = (doubt * slopes.square().sum(2)).sum(1, keepdim=True) + noise
    return opacity + doubt * (slopes * errors[:, None]).sum(2) / expected
