"""Finds a scene, one object at a time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from baselines.sprites.bank import Bank
from baselines.sprites.places import Places
from baselines.sprites.scene import (
    Scene,
    atlas_of,
    densities,
    density,
    draw,
    fitted_colours,
    strangeness,
)

# What a pixel gains and loses in log-likelihood, typically, if an opaque object covers it.
_GAIN, _LOSS = 5.0, 10.0
_COLOUR_SAMPLES = 16
_FAINT, _RIVAL_SHARE = 0.2, 0.3


@torch.no_grad()
def find_scene(bank: Bank, images: Tensor, count: int, rounds: int) -> tuple[Scene, Tensor]:
    """At most `count` objects in images [B, C, H, W], and their opacity [B, M, P].

    Each round puts every object anew, given the others. Whichever of them fits a pixel best is
    taken to lie on top there, so the order need not be known.
    """
    size, pixels = (images.shape[2], images.shape[3]), images.flatten(2)
    # A layer's template is unsure only at its rim, which must not attract.
    places = Places(bank, size, (lambda each: (each, each)) if bank.layered else _kernels)
    absent, (batch, _, area) = len(bank.templates), pixels.shape
    mean, variety, noise = palette = bank.palette(count)
    choices = torch.full((batch, count), absent, device=images.device)
    corners, colours = pixels.new_zeros(batch, count, 2), mean.repeat(batch, 1, 1)
    opacity, explained = pixels.new_zeros(2, batch, count, area)
    ground = densities(pixels, colours[:, :1], noise[:1] + variety[:1].mean())[:, 0]
    strange = strangeness(pixels, colours[:, 0], noise[0])[:, 0]

    atlas = atlas_of(bank)

    def fit_of(colour: Tensor, variance: Tensor) -> Tensor:
        return density(pixels, colour[:, None], variance)[:, 0] + strange

    for _ in range(rounds):
        # Running totals, so that a round is linear in the objects.
        later = F.pad(explained.flip(1).cumsum(1).flip(1)[:, 1:], (0, 0, 0, 1))
        later_clear = F.pad((1 - opacity).flip(1).cumprod(1).flip(1)[:, 1:], (0, 0, 0, 1), value=1)
        earlier, earlier_clear = torch.zeros_like(ground), torch.ones_like(ground)
        for index in range(count):
            own = [each[index + 1 : index + 2] for each in palette]
            others = earlier + later[:, index]
            clear = earlier_clear * later_clear[:, index]
            without = others + clear * ground
            # An object that is not there yet may have any of its colours.
            unknown = (choices[:, index] == absent)[:, None, None]
            colour = torch.where(unknown[:, 0], own[0], colours[:, index + 1])
            fit = fit_of(colour, own[2] + unknown * own[1])
            # A second object on the same pixels could else live off their noise.
            claim = fit * clear.clamp(min=_RIVAL_SHARE)
            gains = (torch.maximum(claim, others) / (without + 1e-9)).log()
            among = slice(index, index + 1) if bank.layered else slice(None)
            scores = places.scores(gains.relu()[:, None], gains.clamp(max=0)[:, None], among)
            choices[:, index], place = _best(bank, scores, choices, index)
            corners[:, index] = places.corner(place)
            opacity[:, index] = covered = draw(
                atlas, choices[:, index], corners[:, index], size, bank.fineness
            )
            # A faint rim must not pass for an explanation of what lies under it.
            covered = covered * (covered > _FAINT)
            if not bank.layered:
                colour = _commonest_colour(pixels, covered * strange / (without + strange), own)
                fit = fit_of(colour, own[2])
                held = covered * (fit - strange) / (fit + others)
                colour = fitted_colours(pixels, held[:, None], tuple(own))[:, 0]
                fit = fit_of(colour, own[2])
            colours[:, index + 1], explained[:, index] = colour, covered * fit
            earlier, earlier_clear = earlier + explained[:, index], earlier_clear * (1 - covered)
    return Scene(choices, corners, colours), opacity


def _kernels(opacity: Tensor) -> list[Tensor]:
    """Where a template is unsure, a pixel that fits counts for more than one that does not."""
    return [(opacity * math.expm1(each)).log1p() / each for each in (_GAIN, -_LOSS)]


def _commonest_colour(pixels: Tensor, weights: Tensor, own: list[Tensor]) -> Tensor:
    """[B, C], among pixels [B, C, P] by weights [B, P]. A mean could be nobody's colour."""
    totals = weights.cumsum(1)
    shares = (torch.arange(_COLOUR_SAMPLES, device=pixels.device) + 0.5) / _COLOUR_SAMPLES
    at = torch.searchsorted(totals, totals[:, -1:] * shares)
    sample = pixels.take_along_dim(at[:, None], 2)
    best = density(sample, sample.mT, own[2]).sum(2).argmax(1)
    return sample.take_along_dim(best[:, None, None], 2)[..., 0]


def _best(bank: Bank, scores: Tensor, choices: Tensor, index: int) -> tuple[Tensor, Tensor]:
    """Object `index`'s choice [B] and place [B], from scores [B, T, places]."""
    best, place = scores.max(2)
    if bank.layered:
        return torch.full_like(place[:, 0], index), place[:, 0]
    # An object must be worth saying where it is.
    worth = F.pad(best - math.log(scores.shape[2]), (0, 1))
    choice = (worth + bank.log_prior(held_by_others(bank, choices)[:, index])).argmax(1)
    return choice, F.pad(place, (0, 1)).gather(1, choice[:, None])[:, 0]


def held_by_others(bank: Bank, choices: Tensor) -> Tensor:
    """For each of the objects [B, M], how many others made each choice: [B, M, T + 1]."""
    made = choices[..., None] == torch.arange(len(bank.templates) + 1, device=choices.device)
    return made.sum(1, keepdim=True) - made.long()
