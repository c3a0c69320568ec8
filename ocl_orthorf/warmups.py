"""Schedules that a captured step follows, and that no training loop can skip."""

from typing import Annotated, Any

import torch
from pydantic import AfterValidator
from torch import Tensor, nn


def _rising(steps: tuple[int, ...]) -> tuple[int, ...]:
    if len(steps) != 2 or not 0 <= steps[0] < steps[1]:
        raise ValueError("should be [first step, later last step]")
    return steps


Span = Annotated[tuple[int, ...], AfterValidator(_rising)]


class WarmingUp(nn.Module):
    """A mixin with ramps that rise from 0 to 1, each over a span of steps.

    They follow `set_progress`. In a loop that never calls it, each training pass is a step.
    """

    ramps: Tensor
    ramp_starts: Tensor
    ramp_lengths: Tensor
    passes: Tensor

    def plan_warmups(self, *spans: Span | None, saved: bool = True) -> None:
        """Without a span, a ramp is always 1. saved: whether the `state_dict` holds the ramps."""
        self._spans, self._counts_passes = spans, any(spans)
        starts, ends = torch.tensor([span or (-1, 0) for span in spans]).float().T
        self.register_buffer("ramp_starts", starts.contiguous(), persistent=False)
        self.register_buffer("ramp_lengths", ends - starts, persistent=False)
        self.register_buffer("passes", torch.zeros((), dtype=torch.int64), persistent=False)
        self.register_buffer("ramps", self._progress(self.passes).clamp(0, 1), persistent=saved)
        self.register_load_state_dict_post_hook(_go_on_from_loaded_ramps)

    def ramp(self, index: int) -> Tensor | float:
        return self.ramps[index] if self._spans[index] else 1.0

    def steps_to_warm_up(self) -> int:
        return max((span[1] for span in self._spans if span), default=0)

    def set_progress(self, step: Tensor) -> None:
        self._counts_passes = False
        if any(self._spans):
            torch.clamp(self._progress(step), 0, 1, out=self.ramps)

    def count_pass(self) -> None:
        if self._counts_passes and self.training and torch.is_grad_enabled():
            # Not in place: an earlier pass may still wait for its backward pass.
            self.ramps, self.passes = self._progress(self.passes).clamp(0, 1), self.passes + 1

    def _progress(self, step: Tensor) -> Tensor:
        return (step - self.ramp_starts) / self.ramp_lengths


def _go_on_from_loaded_ramps(module: WarmingUp, _: Any) -> None:
    steps = (module.ramp_starts + module.ramps * module.ramp_lengths) * (module.ramps > 0)
    module.passes = steps.max().round().long()
