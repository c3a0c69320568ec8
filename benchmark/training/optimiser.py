"""AdamW, Muon and gradient clipping on one flat buffer.

A step is then a few kernels however many parameters there are, and its rate comes from a tensor,
so a captured graph follows the schedule.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from benchmark.configuration.settings import TrainSettings
from benchmark.training.fast_path import uses_bf16
from benchmark.training.muon import muon_change, suits_muon
from ocl_orthorf.distributed import mean_over_ranks
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.kernels import kernels_run_on
from ocl_orthorf.kernels.proof import Pairs

BETAS = (0.9, 0.999)
EPSILON = 1e-8


def learning_rates(settings: TrainSettings, steps: np.ndarray) -> np.ndarray:
    """The rate of each step, counted from 0."""
    warmup = np.minimum((steps + 1) / max(settings.warmup_steps, 1), 1)
    decay = np.ones(len(steps))
    if settings.schedule == "cosine":
        span = max(settings.steps - settings.warmup_steps, 1)
        decay = (1 + np.cos(np.pi * np.clip((steps - settings.warmup_steps) / span, 0, 1))) / 2
    elif settings.schedule == "exponential":
        decay = 0.5 ** (steps / settings.halving_steps)
    return settings.learning_rate * warmup * decay


def step_coefficients(settings: TrainSettings, steps: np.ndarray) -> np.ndarray:
    """What `FlatOptimiser.update` needs at each step, bias corrections folded in: [steps, 3]."""
    first, second = (1 - beta ** (steps + 1.0) for beta in BETAS)
    columns = -learning_rates(settings, steps), first / np.sqrt(second), first * EPSILON
    return np.stack(columns, 1).astype(np.float32)


def _in_memory_order(tensor: Tensor, like: Tensor) -> Tensor:
    return tensor.permute(sorted(range(like.ndim), key=like.stride, reverse=True)).reshape(-1)


class FlatOptimiser:
    """Moves the model's trainable parameters into one buffer, keeping their shapes and strides."""

    def __init__(self, model: ObjectCentricModel, settings: TrainSettings) -> None:
        def takes_muon(parameter: Tensor) -> bool:
            return settings.optimiser == "muon" and suits_muon(parameter)

        named = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
        # Muon's matrices go first. Then round sizes, so that they stay aligned without padding.
        named.sort(key=lambda entry: (not takes_muon(entry[1]), -math.gcd(entry[1].numel(), 64)))
        self.parameters = [parameter for _, parameter in named]
        self.clip_norm = float(settings.clip_norm or math.inf)
        self.weights = self._flatten([parameter.detach() for parameter in self.parameters])
        self.decay = torch.full_like(self.weights, settings.weight_decay)
        self.moments = [torch.zeros_like(self.weights) for _ in BETAS]
        bf16 = uses_bf16(settings, self.weights.device)
        self._muon_precision = torch.bfloat16 if bf16 else self.weights.dtype
        self._matrices: list[tuple[slice, int]] = []
        exempt = model.no_weight_decay()
        offset = 0
        for name, parameter in named:
            span = slice(offset, offset + parameter.numel())
            parameter.data = self.weights.as_strided(parameter.shape, parameter.stride(), offset)
            if name in exempt:
                self.decay[span] = 0
            if takes_muon(parameter):
                self._matrices.append((span, len(parameter)))
            offset = span.stop
        self._adamw_span = slice(self._matrices[-1][0].stop if self._matrices else 0, None)

    def _flatten(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([*map(_in_memory_order, tensors, self.parameters)])

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor], coefficients: Tensor) -> Tensor:
        """One step, given a row of `step_coefficients`. Returns the gradient's squared norm."""
        gradient = mean_over_ranks(self._flatten(gradients))
        squared_norm = gradient.dot(gradient)
        if self._matrices:
            self._muon(gradient, squared_norm, negative_rate=coefficients[0])
        if self._adamw_span.start < len(gradient):
            self._adamw(gradient, squared_norm, coefficients)
        return squared_norm

    def _muon(self, gradient: Tensor, squared_norm: Tensor, negative_rate: Tensor) -> None:
        span = slice(self._adamw_span.start)
        _clip(gradient[span], squared_norm, self.clip_norm)
        for matrix, rows in self._matrices:
            slope, momentum = (each[matrix].view(rows, -1) for each in (gradient, self.moments[0]))
            slope.copy_(muon_change(slope, momentum, self._muon_precision))
        change = gradient[span].addcmul_(self.weights[span], self.decay[span])
        self.weights[span].addcmul_(change, negative_rate)

    def _adamw(self, gradient: Tensor, squared_norm: Tensor, coefficients: Tensor) -> None:
        whole = self.weights, gradient, *self.moments, self.decay
        buffers = [each[self._adamw_span] for each in whole]
        fuses = gradient.dtype == torch.float32 and kernels_run_on(gradient.device, adamw_step)
        (_fused_adamw if fuses else _plain_adamw)(
            buffers, squared_norm, coefficients, self.clip_norm
        )


def _clip(gradient: Tensor, squared_norm: Tensor, clip_norm: float) -> None:
    gradient /= (squared_norm.sqrt() / clip_norm).clamp(min=1)


def _plain_adamw(
    buffers: Sequence[Tensor], squared_norm: Tensor, coefficients: Tensor, clip_norm: float
) -> None:
    weights, gradient, mean, mean_square, decay = buffers
    _clip(gradient, squared_norm, clip_norm)
    negative_rate, root_scale, epsilon = coefficients
    mean.lerp_(gradient, 1 - BETAS[0])
    mean_square.lerp_(gradient.square_(), 1 - BETAS[1])
    root = torch.sqrt(mean_square, out=gradient).mul_(root_scale).add_(epsilon)
    change = torch.div(mean, root, out=root).addcmul_(weights, decay)
    weights.addcmul_(change, negative_rate)


def _fused_adamw(
    buffers: Sequence[Tensor], squared_norm: Tensor, coefficients: Tensor, clip_norm: float
) -> None:
    from ocl_orthorf.kernels.adamw import fused_adamw

    fused_adamw(buffers, squared_norm, coefficients, clip_norm, BETAS)


def adamw_step(device: torch.device) -> Pairs:
    """The proof of the optimiser's kernel."""
    found, coefficients = torch.rand(5, 1500).to(device), torch.tensor([-0.5, 0.9, 0.01]).to(device)
    expected, squared_norm = found.double(), found[1].dot(found[1])
    _fused_adamw(found.unbind(), squared_norm, coefficients, 10.0)
    _plain_adamw(expected.unbind(), squared_norm.double(), coefficients.double(), 10.0)
    return [(found[row], expected[row]) for row in (0, 2, 3)]
