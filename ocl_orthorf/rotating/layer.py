"""The rotating layer. This plain PyTorch form is the definition that the kernels are held to.

Features travel packed as [n + 1, B, H, W, C]: the n components, then their length. One linear map
over the stack then gives both f(z) and f(‖z‖).
"""

from typing import Any

import torch
from torch import Tensor, nn

from ocl_orthorf.equations import direction, length, magnitude
from ocl_orthorf.kernels import kernels_run_on, scores_on_cpu
from ocl_orthorf.kernels.cpu import scoring_gate
from ocl_orthorf.kernels.proof import Pairs, gate_pairs, half_type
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
        if scores_on_cpu(rows.device) and not self.training and float(competition) in (0, 1):
            options = self.bias, self.norm, bool(competition), self.negative_slope
            return scoring_gate(rows, *options).view(mapped.shape)
        fuses = self.norm.can_fuse() and kernels_run_on(rows.device, rotating_gate)
        return (self.fused_gate if fuses else self.plain_gate)(rows, competition).view(mapped.shape)

    def fused_gate(self, rows: Tensor, competition: Tensor | float) -> Tensor:
        from ocl_orthorf.kernels.gate import fused_gate

        return fused_gate(rows, self.bias, self.norm, competition, self.negative_slope)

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


def rotating_gate(device: torch.device) -> Pairs:
    """The proof of the gate's kernels. The blend holds both RF's direction and OrthoRF's."""
    for kind, dtype in ("conv", half_type(device)), ("linear", torch.float32):
        layer = RotatingLayer(LayerPlan(kind, (1, 1, 4), (1, 1, 40)), 3, 0.01)
        rows = torch.randn(4, 70, 40).to(device, dtype)
        yield from gate_pairs(layer, rows, torch.tensor(0.4, device=device))
