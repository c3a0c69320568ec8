"""The bias-free linear maps that RF, OrthoRF, CAE and the plain autoencoder share."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ocl_orthorf.errors import check_at_least, check_choice
from ocl_orthorf.kernels import kernels_run_on, scores_on_cpu
from ocl_orthorf.kernels.cpu import to_image
from ocl_orthorf.kernels.plain import Geometry, plain_map
from ocl_orthorf.kernels.proof import Pairs, half_type, with_gradients


class Architecture(NamedTuple):
    """The strides of the encoder and of the decoder, and the decoder's widths in units of d."""

    kernel: int
    strides: tuple[int, ...]
    decoder_strides: tuple[int, ...]
    decoder_widths: tuple[int, ...]


ENCODER_WIDTHS = (1, 1, 2, 2, 2, 2)
ARCHITECTURES = {
    "standard": Architecture(3, (2, 1, 2, 1, 2), (2, 1, 2, 1, 2), (2, 2, 1, 1)),
    "wide_decoder": Architecture(3, (2, 1, 2, 1, 2), (2, 1, 2, 1, 2), (2, 2, 2, 1)),
    "large_kernels": Architecture(5, (2, 1, 2, 1, 1), (1, 1, 2, 1, 2), (2, 2, 1, 1)),
    "deep": Architecture(3, (2, 1, 2, 1, 2, 1), (2, 1, 2, 1, 2, 1), (2, 2, 2, 1, 1)),
}


@dataclass(frozen=True)
class LayerPlan:
    """One map, from (H, W, C) to (H, W, C). `kind` is "conv", "transposed" or "linear"."""

    kind: str
    source: tuple[int, int, int]
    target: tuple[int, int, int]
    kernel: int = 1
    stride: int = 1

    @property
    def features(self) -> int:
        """How many outputs have a bias and a gain of their own."""
        return math.prod(self.target) if self.kind == "linear" else self.target[-1]

    @property
    def weight_shape(self) -> tuple[int, ...]:
        if self.kind == "linear":
            return self.features, math.prod(self.source)
        channels = self.target[-1], self.source[-1]
        return *(channels if self.kind == "conv" else channels[::-1]), self.kernel, self.kernel

    @property
    def fan_in(self) -> int:
        """As PyTorch counts it: a transposed convolution's output channels stand for its inputs."""
        return math.prod(self.weight_shape[1:])

    @property
    def products(self) -> int:
        """Multiplications for one component of one image."""
        rows, columns, _ = self.source if self.kind == "transposed" else self.target
        return math.prod(self.weight_shape) * (1 if self.kind == "linear" else rows * columns)

    @property
    def geometry(self) -> Geometry:
        transposed = self.kind == "transposed"
        # This brings a transposed convolution back to the encoder's size, odd or even.
        extra = [(size - 1) % self.stride if transposed else 0 for size in self.target[:2]]
        return [self.stride] * 2, [self.kernel // 2] * 2, [1, 1], transposed, extra, 1


def plan_layers(
    image_shape: tuple[int, int, int], width: int, architecture: str = "standard"
) -> list[LayerPlan]:
    """The first half encode an image (C, H, W) into 2·width features, and the rest decode them."""
    check_at_least(1, width=width)
    check_choice("architecture", architecture, ARCHITECTURES)
    kernel, strides, decoder_strides, decoder_widths = ARCHITECTURES[architecture]
    channels, rows, columns = image_shape
    shape = (rows, columns, channels)
    plans: list[LayerPlan] = []

    def add(kind: str, target: tuple[int, int, int], stride: int = 1) -> tuple[int, int, int]:
        plans.append(LayerPlan(kind, shape, target, 1 if kind == "linear" else kernel, stride))
        return target

    for stride, factor in zip(strides, ENCODER_WIDTHS, strict=False):
        size = math.ceil(shape[0] / stride), math.ceil(shape[1] / stride)
        shape = add("conv", (*size, factor * width), stride)
    code_map, larger = shape, [plan.source[:2] for plan in plans if plan.stride > 1]
    shape = add("linear", (1, 1, 2 * width))
    shape = add("linear", code_map)
    decoder_channels = [factor * width for factor in decoder_widths] + [channels]
    for stride, out_channels in zip(decoder_strides, decoder_channels, strict=True):
        kind, size = ("transposed", larger.pop()) if stride > 1 else ("conv", shape[:2])
        shape = add(kind, (*size, out_channels), stride)
    return plans


class LinearMap(nn.Module):
    """A planned map on channels-last features: [..., *plan.source] to [..., *plan.target].

    The linear maps flatten in (row, column, channel) order, which needs no copy.
    """

    def __init__(self, plan: LayerPlan) -> None:
        super().__init__()
        self.plan = plan
        weight = uniform_by_fan_in(plan.fan_in, *plan.weight_shape)
        if plan.kind != "linear":
            weight = weight.contiguous(memory_format=torch.channels_last)
        self.weight = nn.Parameter(weight)

    def forward(self, features: Tensor) -> Tensor:
        plan = self.plan
        stack = features.reshape(-1, *plan.source)
        stack = stack.flatten(1) if plan.kind == "linear" else stack.permute(0, 3, 1, 2)
        if torch.is_autocast_enabled(stack.device.type):
            stack = stack.to(torch.get_autocast_dtype(stack.device.type))
        if not torch.compiler.is_compiling() and kernels_run_on(stack.device, thin_convolutions):
            from ocl_orthorf.kernels.maps import branched_map

            mapped = branched_map(stack, self.weight, plan.geometry, plan.target[:2])
        elif scores_on_cpu(stack.device) and plan.kind == "transposed" and plan.features <= 4:
            mapped = to_image(stack, self.weight, plan.geometry, plan.target[:2])
        else:
            mapped = plain_map(stack, self.weight.to(stack.dtype), plan.geometry)
        return mapped.movedim(1, -1).reshape(*features.shape[:-3], *plan.target)


def map_pairs(plan: LayerPlan, device: torch.device) -> Pairs:
    """A convolution as a GPU runs it, against PyTorch's."""
    from ocl_orthorf.kernels.maps import branched_map

    stack = torch.randn(3, *plan.source).to(device, half_type(device)).permute(0, 3, 1, 2)
    inputs = stack.requires_grad_(), LinearMap(plan).to(device).weight
    exact = [each.detach().double().requires_grad_() for each in inputs]
    output = branched_map(*inputs, plan.geometry, plan.target[:2])
    weights = torch.randn(output.shape).to(output)
    found = (each.to(stack.dtype) for each in with_gradients(output, inputs, weights))
    expected = with_gradients(plain_map(exact[0], exact[1], plan.geometry), exact, weights)
    return zip(found, expected, strict=True)


def thin_convolutions(device: torch.device) -> Pairs:
    """The proof of their kernels. The transposed one uses the same three."""
    return map_pairs(LayerPlan("conv", (11, 14, 3), (6, 7, 32), 3, stride=2), device)


def uniform_by_fan_in(fan_in: int, *shape: int) -> Tensor:
    """PyTorch's default start for weights and biases: uniform in ±1/√fan_in."""
    bound = fan_in**-0.5
    return torch.empty(shape).uniform_(-bound, bound)
