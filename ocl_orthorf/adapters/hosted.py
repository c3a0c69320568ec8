"""What our trainer does for a model, where another benchmark's trainer runs it."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from ocl_orthorf.building import build_model
from ocl_orthorf.errors import check_choice
from ocl_orthorf.formats import without_retired_options
from ocl_orthorf.interface import Segmentation, TrainingOutput

HOSTED_LEVELLING = "train_levelling"


class HostedModel(nn.Module):
    """A registered model and its progress, which the host saves with the weights.

    `section` is the model's name and options, as in the `model` section of a run's config.
    """

    steps_done: Tensor

    def __init__(
        self, section: Mapping[str, Any], image_shape: tuple[int, int, int], num_objects: int
    ) -> None:
        super().__init__()
        # A host stores this section with its runs, and gives it no format version.
        section = without_retired_options(section)
        train = {"levelling": section.pop(HOSTED_LEVELLING, "none")}
        self.model = build_model({"model": section, "train": train}, image_shape, num_objects)
        self.register_buffer("steps_done", torch.zeros((), dtype=torch.int64))

    def training_pass(self, images: Tensor) -> TrainingOutput:
        self.model.set_progress(self.steps_done)
        return self.model(images)

    def segment(self, images: Tensor) -> Segmentation:
        """In full precision, as our evaluation is, whatever the host trains in."""
        with torch.autocast(images.device.type, enabled=False):
            return self.model.segment(images)

    @property
    def decayed(self) -> nn.ParameterList:
        """The parameters that weight decay acts on."""
        return self._parameters_by_decay(decay=True)

    @property
    def undecayed(self) -> nn.ParameterList:
        return self._parameters_by_decay(decay=False)

    def _parameters_by_decay(self, decay: bool) -> nn.ParameterList:
        spared = self.model.no_weight_decay()
        named = self.model.named_parameters()
        return nn.ParameterList([each for name, each in named if (name not in spared) == decay])


def one_hot_masks(labels: Tensor, count: int) -> Tensor:
    """Labels [B, H, W] as float masks [B, count, H, W]."""
    return nn.functional.one_hot(labels.long(), count).movedim(-1, 1).float()


def make_scheduler(
    optimizer: Optimizer, steps: int, warmup_steps: int, schedule: str, halving_steps: int
) -> LambdaLR:
    """The learning rate of a config's `train` section, for a host that steps it after each step."""
    check_choice("schedule", schedule, ["cosine", "constant", "exponential"])

    def factor(step: int) -> float:
        warmed = min(1, (step + 1) / max(1, warmup_steps))
        if schedule == "cosine":
            decayed = max(0, step - warmup_steps) / max(1, steps - warmup_steps)
            return warmed * (1 + math.cos(math.pi * min(1, decayed))) / 2
        return warmed * (0.5 ** (step / halving_steps) if schedule == "exponential" else 1)

    return LambdaLR(optimizer, factor)
