"""Stride-2 convolutions between an image of a few channels and a wide feature map.

cuDNN has no fast kernel for so few channels. The first layer goes from thin [B, c, H, W] to wide
[B, C, ⌈H/2⌉, ⌈W/2⌉] and the last layer back, each being the other's gradient, so three kernels
serve both. Everything is channels last; the weight is [C, c, k, k] in float32.
"""

from typing import TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

from ocl_orthorf.kernels.launching import launch

Tile: TypeAlias = tl.tensor
ROWS = 64
WEIGHT_GRADIENT_PROGRAMS = 128


@triton.jit
def _cells(first: Tile, height: Tile, width: Tile, ROWS: tl.constexpr) -> tl.tuple:
    """Some pixels of the wide map: their index, image, row and column, each [ROWS, 1]."""
    cell = (first + tl.arange(0, ROWS))[:, None]
    rows, columns = (height + 1) // 2, (width + 1) // 2
    image = cell // (rows * columns)
    return cell.to(tl.int64), image.to(tl.int64), cell // columns % rows, cell % columns


@triton.jit
def widen_kernel(
    thin: Tile,
    wide: Tile,
    weight: Tile,
    cells: int,
    height: int,
    width: int,
    THIN: tl.constexpr,
    WIDE: tl.constexpr,
    KERNEL: tl.constexpr,
    CHANNELS: tl.constexpr,
    TAPS: tl.constexpr,
    ROWS: tl.constexpr,
    FOR_WEIGHT: tl.constexpr,
) -> None:
    """Writes `wide`; or, `FOR_WEIGHT`, reads it and writes a partial gradient to `weight`."""
    channel, tap = tl.arange(0, CHANNELS), tl.arange(0, TAPS)[None, :]
    TAP_COUNT: tl.constexpr = KERNEL * KERNEL * THIN
    weight_at = weight + channel[:, None] * TAP_COUNT + tap
    in_weight = (channel < WIDE)[:, None] & (tap < TAP_COUNT)
    total = tl.zeros([CHANNELS, TAPS], tl.float32)
    first = tl.program_id(0) * ROWS
    while first < cells:
        cell, image, row, column = _cells(first, height, width, ROWS)
        y = 2 * row + tap // (KERNEL * THIN) - KERNEL // 2
        x = 2 * column + tap // THIN % KERNEL - KERNEL // 2
        seen = (cell < cells) & (tap < TAP_COUNT) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
        patches = tl.load(thin + ((image * height + y) * width + x) * THIN + tap % THIN, seen, 0.0)
        wide_at = wide + cell * WIDE + channel[None, :]
        in_wide = (cell < cells) & (channel < WIDE)[None, :]
        if FOR_WEIGHT:
            total += tl.dot(tl.trans(tl.load(wide_at, in_wide, 0.0)), patches)
        else:
            weights = tl.load(weight_at, in_weight, 0.0).to(patches.dtype)
            tl.store(wide_at, tl.dot(patches, tl.trans(weights)), in_wide)
        first += tl.num_programs(0) * ROWS
    if FOR_WEIGHT:
        tl.store(weight_at + tl.program_id(0) * WIDE * TAP_COUNT, total, in_weight)


@triton.jit
def narrow_kernel(
    thin: Tile,
    wide: Tile,
    weight: Tile,
    cells: int,
    height: int,
    width: int,
    THIN: tl.constexpr,
    WIDE: tl.constexpr,
    KERNEL: tl.constexpr,
    CHANNELS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Each wide pixel writes the 2×2 thin pixels under it, from itself and its neighbours."""
    cell, image, row, column = _cells(tl.program_id(0) * ROWS, height, width, ROWS)
    rows, columns = (height + 1) // 2, (width + 1) // 2
    channel, slot = tl.arange(0, CHANNELS), tl.arange(0, 16)[None, :]
    down, right, colour = slot // (2 * THIN), slot // THIN % 2, slot % THIN
    total = tl.zeros([ROWS, 16], tl.float32)
    for dy in tl.static_range(-(KERNEL // 4), (KERNEL + 1) // 4 + 1):
        for dx in tl.static_range(-(KERNEL // 4), (KERNEL + 1) // 4 + 1):
            present = (row + dy >= 0) & (row + dy < rows) & (column + dx >= 0)
            present &= (column + dx < columns) & (cell < cells)
            wide_at = wide + (cell + dy * columns + dx) * WIDE + channel[None, :]
            features = tl.load(wide_at, present & (channel < WIDE)[None, :], 0.0)
            y, x = down + KERNEL // 2 - 2 * dy, right + KERNEL // 2 - 2 * dx
            used = (down < 2) & (y >= 0) & (y < KERNEL) & (x >= 0) & (x < KERNEL)
            weight_at = weight + ((channel[:, None] * KERNEL + y) * KERNEL + x) * THIN + colour
            weights = tl.load(weight_at, used & (channel < WIDE)[:, None], 0.0)
            total += tl.dot(features, weights.to(features.dtype))
    y, x = 2 * row + down, 2 * column + right
    inside = (cell < cells) & (down < 2) & (y < height) & (x < width)
    tl.store(thin + ((image * height + y) * width + x) * THIN + colour, total, inside)


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1).contiguous()


def _launch(
    kernel: triton.JITFunction, tensors: tuple[Tensor, ...], programs: int | None, **constants: int
) -> None:
    """`tensors` are thin [B, H, W, c], wide [B, h, w, C] and the weight [..., k, k, c]."""
    thin, wide, weight = tensors
    cells, size = wide.shape[:3].numel(), weight.shape[-2]
    if kernel is widen_kernel:
        constants["TAPS"] = max(16, triton.next_power_of_2(size * size * thin.shape[3]))
    launch(kernel, programs or triton.cdiv(cells, ROWS))(
        *(*tensors, cells, *thin.shape[1:3], thin.shape[3], wide.shape[3], size),
        CHANNELS=max(16, triton.next_power_of_2(wide.shape[3])),
        ROWS=ROWS,
        **constants,
    )


def widen(thin: Tensor, weight: Tensor) -> Tensor:
    """The convolution."""
    batch, _, height, width = thin.shape
    wide = thin.new_empty(batch, (height + 1) // 2, (width + 1) // 2, len(weight))
    tensors = _channels_last(thin), wide, _channels_last(weight)
    _launch(widen_kernel, tensors, None, FOR_WEIGHT=False)
    return wide.permute(0, 3, 1, 2)


def narrow(wide: Tensor, weight: Tensor, size: tuple[int, ...]) -> Tensor:
    """The transposed convolution, to an image of `size`."""
    thin = wide.new_empty(len(wide), *size, weight.shape[1])
    _launch(narrow_kernel, (thin, _channels_last(wide), _channels_last(weight)), None)
    return thin.permute(0, 3, 1, 2)


def weight_gradient(thin: Tensor, wide: Tensor, weight: Tensor) -> Tensor:
    """Of either convolution: one of `thin` and `wide` is its input, the other its output's grad."""
    partial = weight.new_empty(WEIGHT_GRADIENT_PROGRAMS, *_channels_last(weight).shape)
    tensors = _channels_last(thin), _channels_last(wide), partial
    _launch(widen_kernel, tensors, len(partial), FOR_WEIGHT=True)
    return torch.sum(partial, 0).permute(0, 3, 1, 2)
