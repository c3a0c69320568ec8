"""What the plain layer and its kernels have in common."""

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON, MOMENTUM = 1e-5, 0.1  # Of the normalisation, as in PyTorch.
# The published CAE keeps the imaginary part this far from zero when it takes a phase.
LEAST_IMAGINARY = 1e-8

# Stride, padding, dilation, transposed, output padding and groups, as `aten::convolution` has them.
Geometry = tuple[list[int], list[int], list[int], bool, list[int], int]


def plain_map(stack: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    """A linear map of [B, D], or a convolution of [B, C, H, W]."""
    if weight.ndim == 2:
        return F.linear(stack, weight)
    return torch.convolution(stack, weight, None, *geometry)
