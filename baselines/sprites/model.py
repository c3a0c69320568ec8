"""The sprite model, after Jojic and Frey (2001) and Williams and Titsias (2004)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from baselines.sprites.bank import Bank
from baselines.sprites.blends import unmixed
from baselines.sprites.fit import Fit, fit, losses
from baselines.sprites.layer_starts import layer_starts
from baselines.sprites.object_start import blank_start, object_start
from baselines.sprites.scene import MOST_OPAQUE, visibility
from ocl_orthorf.arrays import spread_sample
from ocl_orthorf.errors import check_at_least
from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput

_TRAINING_ROUNDS = 2
_AS_GOOD = 0.04  # In nats a pixel.
_MOST_IMAGES, _TONE_IMAGES, _JUDGED_IMAGES = 2000, 64, 16


class Sprites(ObjectCentricModel):
    """templates: the most shapes that it learns. rounds: how often it puts each object anew."""

    version = 1
    readout = "templates"
    readout_options = ("rounds",)
    knows_background = True
    started: Tensor

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        templates: int = 32,
        rounds: int = 3,
    ) -> None:
        super().__init__(image_shape, num_objects)
        check_at_least(1, templates=templates, rounds=rounds)
        self.most_templates, self.rounds = templates, rounds
        self.bank = Bank(blank_start(self.image_shape))
        self.register_buffer("started", torch.tensor(False))

    @torch.no_grad()
    def prepare(self, images: Any) -> str | None:
        """Makes a start for objects and several for layers, and keeps that of the least loss."""
        if self.started:
            return None
        sample, count = spread_sample(images, _MOST_IMAGES), self.num_objects
        sample = sample[torch.randperm(len(sample))]
        starts = [object_start(sample, count, self.most_templates)]
        banks = [Bank(start) for start in [*starts, *layer_starts(sample[:_TONE_IMAGES], count)]]
        scores = [_loss(bank, sample[-_JUDGED_IMAGES:], count) for bank in banks]
        good = (
            bank for bank, loss in zip(banks, scores, strict=True) if loss <= min(scores) + _AS_GOOD
        )
        self.bank.load_state_dict(next(good).state_dict())
        self.started.fill_(True)
        found = "layers that fill the image" if self.bank.layered else "objects"
        return f"It starts from {found}, with templates: {len(self.bank.templates)}."

    def finds_layers(self) -> bool:
        return self.bank.layered

    @property
    def _count(self) -> int:
        return len(self.bank.templates) if self.bank.layered else self.num_objects

    def forward(self, images: Tensor) -> TrainingOutput:
        with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
            found = fit(self.bank, images, self._count, _TRAINING_ROUNDS)
            terms = losses(self.bank, found, images)
            return TrainingOutput(terms, found.pixels.view_as(images))

    def find_objects(self, images: Tensor) -> Segmentation:
        found, size = fit(self.bank, images, self._count, self.rounds), images.shape[2:]
        if self.bank.layered:
            opacity = unmixed(found.opacity, found.above, found.scene.colours, images.flatten(2))
            labels = visibility(MOST_OPAQUE * (opacity > 0.5), found.above).max(1).indices
        else:
            opacity, labels = found.opacity, (found.visible * found.density).max(1).indices
        visible = labels[:, None] == torch.arange(1, self._count + 1, device=labels.device)[:, None]
        amodal = (visible | ((opacity > 0.5) & (labels[:, None] > 0))).unflatten(2, size)
        reconstruction = found.pixels.view_as(images).clamp(0, 1)
        return Segmentation(labels.unflatten(1, size), amodal, self._vectors(found), reconstruction)

    def _vectors(self, found: Fit) -> Tensor:
        """[B, M, T + 2 + C]: each object's template, its centre in the image, and its colour."""
        choices, _, colours = found.scene
        kinds = F.one_hot(choices, len(self.bank.templates) + 1)[..., :-1]
        sides = [torch.linspace(0, 1, side).to(colours) for side in self.image_shape[1:]]
        mask = (found.opacity > 0.5).to(colours)
        centres = mask @ torch.cartesian_prod(*sides) / mask.sum(2, keepdim=True).clamp(min=1)
        return torch.cat([kinds, centres, colours[:, 1:]], 2)


def _loss(bank: Bank, images: Tensor, count: int) -> float:
    terms = losses(bank, fit(bank, images, count, _TRAINING_ROUNDS), images)
    return float(terms["pixels"] + terms["scene"])
