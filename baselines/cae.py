"""The Complex-Valued Autoencoder (Löwe et al. 2022), in real arithmetic so that it compiles.

Features travel packed as [3, B, H, W, C]: the real part, the imaginary part and the magnitude.
"""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from baselines.phases import phase_points
from ocl_orthorf.equations import TINY
from ocl_orthorf.errors import check_at_least
from ocl_orthorf.interface import TrainingOutput
from ocl_orthorf.kernels import kernels_run_on
from ocl_orthorf.kernels.plain import LEAST_IMAGINARY
from ocl_orthorf.kernels.proof import Pairs, gate_pairs, half_type
from ocl_orthorf.readout import CLUSTERS, Readout
from ocl_orthorf.readout.model import ReadoutModel
from ocl_orthorf.readout.stage import Maps
from ocl_orthorf.rotating.layer import at_least_float32
from ocl_orthorf.rotating.normalisation import Normalisation
from ocl_orthorf.rotating.skeleton import LayerPlan, LinearMap, plan_layers, uniform_by_fan_in


class ComplexLayer(nn.Module):
    """A real linear map, then a bias on the phase, and a bias and a gate on the magnitude."""

    def __init__(self, plan: LayerPlan, phase_rate: float = 1.0) -> None:
        super().__init__()
        self.phase_rate = phase_rate
        self.map = LinearMap(plan)
        self.magnitude_bias = nn.Parameter(uniform_by_fan_in(plan.fan_in, plan.features))
        self.phase_bias = nn.Parameter(torch.zeros(plan.features))
        self.norm = Normalisation(plan.features, per_row=plan.kind == "linear")

    def gate(self, mapped: Tensor) -> Tensor:
        """Everything between two linear maps, from and to packed features."""
        rows = mapped.reshape(3, -1, len(self.phase_bias))
        fuses = self.norm.can_fuse() and kernels_run_on(rows.device, complex_gate)
        return (self.fused_gate if fuses else self.plain_gate)(rows).view_as(mapped)

    def fused_gate(self, rows: Tensor) -> Tensor:
        from ocl_orthorf.kernels.gate import fused_complex_gate

        turn = self.phase_rate * self.phase_bias
        return fused_complex_gate(rows, self.magnitude_bias, turn, self.norm)

    def plain_gate(self, rows: Tensor) -> Tensor:
        """The gate on [3, rows, features]."""
        real, imaginary, mapped_magnitude = at_least_float32(rows).unbind()
        length = (real.square() + imaginary.square() + TINY).sqrt()
        magnitude = self.norm(0.5 * (length + mapped_magnitude) + self.magnitude_bias).relu()

        imaginary = imaginary.masked_fill(imaginary.abs() < LEAST_IMAGINARY, LEAST_IMAGINARY)
        # 16-bit terms can cancel exactly, and the phase's gradient at the origin would be 1e8.
        real = real.masked_fill(real == 0, 0)
        scale = magnitude * (real.square() + imaginary.square()).rsqrt()
        turn = self.phase_rate * self.phase_bias
        cos, sin = turn.cos(), turn.sin()
        turned = scale * (real * cos - imaginary * sin), scale * (real * sin + imaginary * cos)
        return torch.stack([part.to(rows.dtype) for part in (*turned, magnitude)])


def complex_gate(device: torch.device) -> Pairs:
    """The proof of the gate's kernels."""
    for kind, dtype in ("conv", half_type(device)), ("linear", torch.float32):
        layer = ComplexLayer(LayerPlan(kind, (1, 1, 4), (1, 1, 40)), phase_rate=0.5)
        layer.phase_bias.detach().uniform_(-3, 3)
        rows = torch.randn(3, 70, 40)
        rows[1, :2] = rows[0, 1:3] = 0  # On each axis, and at the origin.
        yield from gate_pairs(layer, rows.to(device, dtype))


class CAE(ReadoutModel):
    """Magnitudes reconstruct the image, and phases come to tell its objects apart."""

    version = 1

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        width: int = 32,
        output_scale: float = 1.0,
        output_shift: float = 0.0,
        phase_rate: float = 1.0,
        feature_input: bool = False,
        readout: Readout = CLUSTERS,
    ) -> None:
        super().__init__(image_shape, num_objects, readout, feature_input)
        check_at_least(0, phase_rate=phase_rate)
        channels = self.image_shape[0]
        plans = plan_layers(self.image_shape, width)
        layers = nn.ModuleList(ComplexLayer(plan, phase_rate) for plan in plans)
        self.layers = cast(Sequence[ComplexLayer], layers)
        self.output_scale = nn.Parameter(torch.full((channels,), float(output_scale)))
        self.output_shift = nn.Parameter(torch.full((channels,), float(output_shift)))
        self.input_norm = Normalisation(channels, per_row=False) if feature_input else None

    def forward(self, images: Tensor) -> TrainingOutput:
        reconstruction = self._reconstruct(self.output(images))
        loss = F.mse_loss(reconstruction, images)
        return TrainingOutput({"reconstruction": loss}, reconstruction)

    def maps(self, images: Tensor) -> Maps:
        output = self.output(images)
        return Maps(phase_points(output[:2]), self._reconstruct(output))

    def no_weight_decay(self) -> set[str]:
        return {"output_scale", "output_shift"}

    def has_fused_kernels(self, device: torch.device) -> bool:
        return kernels_run_on(device, complex_gate)

    def output(self, images: Tensor) -> Tensor:
        """The last layer's packed features for images [B, C, H, W], which enter at phase 0."""
        pixels = images.permute(0, 2, 3, 1)
        if self.input_norm is not None:
            pixels = self.input_norm(pixels.flatten(0, 2)).relu().view(pixels.shape)
        # The real part is the magnitude and the imaginary part is zero, so one map serves all.
        first = self.layers[0].map(pixels)
        mapped = torch.stack([first, torch.zeros_like(first), first])
        for layer, following in zip(self.layers[:-1], self.layers[1:], strict=True):
            mapped = following.map(layer.gate(mapped))
        return self.layers[-1].gate(at_least_float32(mapped))

    def _reconstruct(self, output: Tensor) -> Tensor:
        values = torch.addcmul(self.output_shift, self.output_scale, output[2]).permute(0, 3, 1, 2)
        return values.sigmoid() if self.input_norm is None else values
