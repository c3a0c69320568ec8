"""The rotating layer for `segment` on a CPU, where passes over memory cost as much as arithmetic.

Without gradients it can work in place. Compiling would gain more, but costs seconds at each start.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ocl_orthorf.equations import TINY
from ocl_orthorf.kernels.plain import Geometry

_LOG2_E = math.log2(math.e)


def scoring_gate(rows: Tensor, bias: Tensor, norm: Any, competes: bool, slope: float) -> Tensor:
    """`GatedMap.plain_gate` on [n + 1, rows, features], at a competition of 0 or 1."""
    values = rows.to(bias.dtype)
    squared = _squared_length(values[:-1])
    bound = squared.mul_(squared.rsqrt()).lerp_(values[-1], 0.5)
    output = torch.empty_like(values)
    # On AMD's CPUs, `exp` and `sqrt` take several times as long as `exp2` and `rsqrt`.
    psi = torch.add(_LOG2_E * bias[:, None], values[:-1], alpha=_LOG2_E, out=output[:-1])
    if competes:
        psi.sub_(psi.amax(0)).exp2_()
    gated = F.leaky_relu_(norm(bound), slope)
    psi.mul_(_squared_length(psi).rsqrt_().mul_(gated))
    torch.abs(gated, out=output[-1])
    return output.to(rows.dtype)


def _squared_length(vectors: Tensor) -> Tensor:
    total = torch.addcmul(vectors.new_tensor(TINY), vectors[0], vectors[0])
    for component in vectors[1:]:
        total.addcmul_(component, component)
    return total


def to_image(stack: Tensor, weight: Tensor, geometry: Geometry, size: tuple[int, int]) -> Tensor:
    """A transposed convolution of [B, C, h, w] to a few channels, at which oneDNN is slow."""
    taps = stack.flatten(2).mT @ weight.flatten(1).to(stack.dtype)
    (stride, _), (padding, _) = geometry[:2]
    return F.fold(taps.mT, size, weight.shape[2], padding=padding, stride=stride)
