"""How well a bank explains images: the losses, and the masks that come with them."""

from typing import NamedTuple

import torch
from torch import Tensor

from baselines.sprites.bank import Bank
from baselines.sprites.blends import aligned, blend, placed_anew
from baselines.sprites.scene import Scene, atlas_of, densities, draw, log_density, order, visibility
from baselines.sprites.search import find_scene, held_by_others


class Fit(NamedTuple):
    """opacity: [B, M, P]. above: [B, M, M]. visible, density: [B, 1 + M, P]."""

    scene: Scene
    opacity: Tensor
    above: Tensor
    visible: Tensor
    density: Tensor

    @property
    def pixels(self) -> Tensor:
        return blend(self.visible, self.scene.colours)


def fit(bank: Bank, images: Tensor, count: int, rounds: int) -> Fit:
    """Of images [B, C, H, W]. Gradients reach the bank, with the scene held as it was found."""
    pixels, noise = images.flatten(2), bank.palette(count)[2]
    scene, opacity = find_scene(bank, images, count, 1 if bank.layered else rounds)
    above = order(opacity, densities(pixels, scene.colours, noise.detach()))
    if bank.layered:
        scene = aligned(bank, placed_anew(bank, scene, opacity, above, images), above, images)
    if bank.layered or torch.is_grad_enabled():
        opacity = draw(
            atlas_of(bank),
            scene.choices,
            scene.corners,
            (images.shape[2], images.shape[3]),
            bank.fineness,
        )
    density = densities(pixels, scene.colours, noise)
    return Fit(scene, opacity, above, visibility(opacity, above), density)


def losses(bank: Bank, found: Fit, images: Tensor) -> dict[str, Tensor]:
    """In nats a pixel. A pixel shows the ground or one object, by chance.

    Layers learn their templates from their blend, or they would learn each other's blurred edges.
    """
    (choices, _, colours), area = found.scene, images[0, 0].numel()
    mean, variety, noise = bank.palette(choices.shape[1])
    visible = found.visible.detach() if bank.layered else found.visible
    present = torch.cat([torch.ones_like(choices[:, :1]), choices < len(bank.templates)], 1)
    colouring = log_density(mean.new_zeros(1, 1, 1), colours - mean, variety)[..., 0] * present
    choosing = bank.log_prior(held_by_others(bank, choices)).gather(2, choices[..., None])
    scene = -(colouring.sum(1) + (not bank.layered) * choosing.sum((1, 2))).mean() / area
    terms = {"pixels": -(visible * found.density).sum(1).log().mean(), "scene": scene}
    if bank.layered:
        errors = (found.pixels - images.flatten(2)).square().sum(1).mean() / noise.detach().mean()
        terms["blend"] = errors / 2
    return terms
