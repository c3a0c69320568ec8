"""The rotating layer. This plain PyTorch form is the definition that the kernels are held to.

Features travel packed as [n + 1, B, H, W, C]: the n components, then their length. One linear map
over the stack then gives both f(z) and f(‖z‖).
"""

from typing import Any

import torch
from torch import Tensor, nn

from ocl_orthorf.equations import direction, length, magnitude
from ocl_orthorf.kernels import kernels_run_on
from ocl_orthorf.rotating.normalisation import Normalisation
from ocl_orthorf.rotating.skeleton import LayerPlan, LinearMap, uniform_by_fan_in


def pack(vectors: Tensor) -> Tensor:
    """[n, ...] to [n + 1, ...]."""
    return torch.cat([vectors, length(vectors)[None]])


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


class GatedMap(nn.Module):
    """A linear map shared by n components, and a gate on the length of the result."""

    def __init__(
        self, linear_map: Any, features: int, per_row: bool, components: int, negative_slope: float
    ) -> None:
        super().__init__()
        self.negative_slope = negative_slope
        self.map = linear_map
        fan_in = linear_map.weight[0].numel()
        self.bias = nn.Parameter(uniform_by_fan_in(fan_in, components, features))
        self.norm = Normalisation(features, per_row)

    def gate(self, mapped: Tensor, competition: Tensor | float) -> Tensor:
        """Everything between two linear maps.

        `competition` is 0 for RF's direction and 1 for OrthoRF's; a scalar tensor blends the two.
        """
        rows = mapped.reshape(len(mapped), -1, self.bias.shape[1])
        if not self._can_fuse(rows):
            return self.plain_gate(rows, competition).view(mapped.shape)
        from ocl_orthorf.kernels.gate import fused_gate

        gated = fused_gate(rows, self.bias, self.norm, competition, self.negative_slope)
        return gated.view(mapped.shape)

    def _can_fuse(self, rows: Tensor) -> bool:
        differentiates_frozen_norm = not self.training and torch.is_grad_enabled()
        return (
            kernels_run_on(rows.device)
            and self.bias.dtype == torch.float32
            and not differentiates_frozen_norm
        )

    def plain_gate(self, rows: Tensor, competition: Tensor | float) -> Tensor:
        """The gate on [n + 1, rows, features]."""
        raw, mapped_length = at_least_float32(rows).split([len(self.bias), 1])
        gated = magnitude(raw, mapped_length[0], self.norm, self.negative_slope)
        vectors = gated * direction(raw + self.bias[:, None], competition)
        return torch.cat([vectors.to(rows.dtype), gated.abs()[None].to(rows.dtype)])


class RotatingLayer(GatedMap):
    """One layer of the autoencoder, whose sizes are planned."""

    def __init__(self, plan: LayerPlan, components: int, negative_slope: float = 0.0) -> None:
        per_row = plan.kind == "linear"
        super().__init__(LinearMap(plan), plan.features, per_row, components, negative_slope)

    def forward(self, packed: Tensor, competition: Tensor | float) -> Tensor:
        """[n + 1, B, *plan.source] to [n + 1, B, *plan.target]."""
        return self.gate(self.map(packed), competition)
