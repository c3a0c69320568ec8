"""Rough masks, made from the training images alone, that show each axis what to hold."""

import warnings
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from ocl_orthorf.arrays import spread_sample
from ocl_orthorf.collage import Collage
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import Options
from ocl_orthorf.tones import Tones
from ocl_orthorf.warmups import Span, WarmingUp

_TONE_IMAGES = 64
_MOST_MATCHED = 6  # Every order is tried.
_ENOUGH_VOTES, _LEAST_TRUST = 0.2, 0.02
# A layer's axis is to reach this height, and each one above it a step more.
_LOWEST_HEIGHT, _HEIGHT_STEP = 2.5, 0.5


class Guides(Options):
    """collage_weight: of the loss on the half of each batch that is a `Collage`.

    collage_fade: the steps over which that loss falls to 0. Collages end with it.
    collage_matching: for kinds that repeat: any axis may hold any object, if no two share one.
    tone_weight: of the loss on the masks that `Tones` gives.
    """

    collage_weight: NonNegativeFloat = 0.0
    collage_fade: Span | None = None
    collage_matching: bool = False
    tone_weight: NonNegativeFloat = 0.0


class Lesson(NamedTuple):
    """images: [B, C, H, W]. shares: [K, b, H, W] for the first b, which are collages.

    layers: what `Tones` makes of them.
    """

    images: Tensor
    shares: Tensor | None = None
    layers: tuple[Tensor, Tensor] | None = None


class Guide(WarmingUp):
    """It has no weights and saves nothing: `prepare` makes it anew from the images."""

    orders: Tensor

    def __init__(self, options: Guides, num_objects: int) -> None:
        super().__init__()
        self.options, self.num_objects = options, num_objects
        self.collage: Collage | None = None
        self.tones: Tones | None = None
        if options.collage_weight and options.tone_weight:
            raise UserError("collage_weight is for objects and tone_weight for layers: give one")
        if options.collage_matching:
            if num_objects > _MOST_MATCHED:
                raise UserError(f"collage_matching takes at most {_MOST_MATCHED} objects")
            orders = torch.eye(num_objects)[torch.tensor([*permutations(range(num_objects))])]
            self.register_buffer("orders", orders, persistent=False)
        self._unprepared = bool(options.collage_weight or options.tone_weight)
        self.plan_warmups(options.collage_fade if options.collage_weight else None, saved=False)

    def prepare(self, images: Any) -> str | None:
        """From the training images [N, C, H, W]. Returns why it must do without collages, if so."""
        self._unprepared, found = False, None
        if self.options.tone_weight:
            self.tones = Tones(spread_sample(images, _TONE_IMAGES), self.num_objects).to(self.ramps)
        if self.options.collage_weight:
            by_kind = not self.options.collage_matching
            found = Collage.of(np.asarray(images), self.num_objects, by_kind)
            self.collage = found.to(self.ramps) if isinstance(found, Collage) else None
        return f"No collages can be made: {found}." if isinstance(found, str) else None

    def lesson(self, images: Tensor) -> Lesson:
        """What to train on in place of a batch [B, C, H, W]."""
        self.count_pass()
        if self._unprepared and self.training and not torch.compiler.is_compiling():
            warnings.warn("Without model.prepare(images), this model trains unguided", stacklevel=2)
        if not self.training:
            return Lesson(images)
        if self.collage is None:
            return Lesson(images, layers=None if self.tones is None else self.tones(images))
        count = (len(images) + 1) // 2
        pasted, shares = self.collage(count)
        if self.options.collage_fade:
            pasted = torch.where(self.ramps < 1, pasted, images[:count])
        return Lesson(torch.cat([pasted, images[count:]]), shares)

    def losses(self, raw: Tensor, lesson: Lesson) -> dict[str, Tensor]:
        """Weighted, from the last layer's map [n, B, H, W, C] of the lesson's images."""
        (_, shares, layers), losses, options = lesson, {}, self.options
        if shares is not None:
            weight = options.collage_weight * (1 - self.ramp(0) if options.collage_fade else 1)
            log_shares = raw[:, : shares.shape[1]].sum(-1).log_softmax(0)[: len(shares)]
            if options.collage_matching:
                pairs = (log_shares[:, None] * shares).sum((3, 4))
                fit = (self.orders[..., None] * pairs).sum((1, 2)).amax(0).sum()
            else:
                fit = (log_shares * shares).sum()
            losses["collage"] = -weight * fit / shares.sum()
        if layers is not None:
            heights = raw[: self.num_objects].mean(-1)
            losses["tones"] = options.tone_weight * _layer_error(heights, *layers)
        return losses


def _layer_error(heights: Tensor, layers: Tensor, votes: Tensor) -> Tensor:
    """Of axes against what `Tones` gives, all [K, B, H, W]."""
    rank = torch.arange(len(heights), device=heights.device)[:, None, None, None]
    errors = (heights / (_LOWEST_HEIGHT + _HEIGHT_STEP * rank) - layers).square()
    return (errors * (votes / _ENOUGH_VOTES).clamp(_LEAST_TRUST, 1)).mean()
