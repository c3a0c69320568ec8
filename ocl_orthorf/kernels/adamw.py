"""Gradient clipping and AdamW in one pass over flat buffers."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from ocl_orthorf.kernels.launching import launch

BLOCK = 1024


@triton.jit
def _kernel(
    weights: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    mean_squares: tl.tensor,
    decays: tl.tensor,
    squared_norm: tl.tensor,
    coefficients: tl.tensor,
    size: int,
    clip_norm: float,
    FIRST_RATE: tl.constexpr,
    SECOND_RATE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    excess = tl.maximum(tl.sqrt(tl.load(squared_norm)) / clip_norm, 1.0)
    gradient = tl.load(gradients + at, inside) / excess
    weight, decay = tl.load(weights + at, inside), tl.load(decays + at, inside)
    mean, mean_square = tl.load(means + at, inside), tl.load(mean_squares + at, inside)
    mean += FIRST_RATE * (gradient - mean)
    mean_square += SECOND_RATE * (gradient * gradient - mean_square)
    root = tl.sqrt(mean_square) * tl.load(coefficients + 1) + tl.load(coefficients + 2)
    tl.store(weights + at, weight + tl.load(coefficients) * (mean / root + decay * weight), inside)
    tl.store(means + at, mean, inside)
    tl.store(mean_squares + at, mean_square, inside)


def fused_adamw(
    buffers: Sequence[Tensor],
    squared_norm: Tensor,
    coefficients: Tensor,
    clip_norm: float,
    betas: tuple[float, float],
) -> None:
    """buffers: weights, gradient, both moments and decay. coefficients: −rate, scale, epsilon."""
    size = len(buffers[0])
    launch(_kernel, triton.cdiv(size, BLOCK))(
        *buffers, squared_norm, coefficients, size, clip_norm, 1 - betas[0], 1 - betas[1], BLOCK
    )
