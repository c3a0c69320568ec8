"""The fused gate as torch custom ops, with its gradient."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from ocl_orthorf.kernels import gate_triton
from ocl_orthorf.kernels.launching import launch

# Every tile reads all partial sums. Past this many, one launch more to add them up is cheaper.
MAX_PARTS = 128


class Tiling(NamedTuple):
    rows: int
    columns: int
    warps: int


def choose_tiling(components: int, columns: int, per_row: bool) -> Tiling:
    """Tall tiles mean few partial sums; few elements to a thread keep n vectors in registers."""
    per_thread = 4 if components <= 5 else 2 if components <= 10 else 1
    if per_row:
        return Tiling(4 * per_thread, 32, 4)
    if columns < 8:
        return Tiling(256, next_power_of_2(columns), 8)
    return Tiling(8 * per_thread, 16, 4)


def _few(sums: Tensor) -> Tensor:
    return sums if len(sums) <= MAX_PARTS else sums.sum(0, keepdim=True)


def _launch_plan(mapped: Tensor, mode: int, per_row: bool) -> tuple[int, int, dict[str, Any]]:
    """How many tiles there are down and across, and what both kernels are specialised on."""
    packed, rows, columns = mapped.shape
    tiling = choose_tiling(packed - 1, columns, per_row)
    constants: dict[str, Any] = {
        "N": packed - 1,
        "MODE": mode,
        "PER_ROW": per_row,
        "ROWS": tiling.rows,
        "COLUMNS": tiling.columns,
        "num_warps": tiling.warps,
    }
    if packed <= 11 and not torch.version.hip:
        # With more registers, too few tiles fit at once and a common layer takes two waves.
        constants["maxnreg"] = 128
    return cdiv(rows, tiling.rows), cdiv(columns, tiling.columns), constants


@torch.library.custom_op("ocl_orthorf::gate", mutates_args=["running"])
def gate_op(
    mapped: Tensor,
    bias: Tensor,
    gain: Tensor,
    shift: Tensor,
    competition: Tensor | None,
    running: Tensor | None,
    mode: int,
    slope: float,
    frozen: bool,
) -> tuple[Tensor, Tensor]:
    """The output [n + 1, rows, columns] and its statistics. Without `running`, LayerNorm."""
    output, statistics = _gate_outputs(mapped, bias, gain, shift, competition, running)
    down, across, constants = _launch_plan(mapped, mode, running is None)
    sums = statistics.new_empty(across if running is None else down, *statistics.shape)
    for summing in [False] if frozen else [True, False]:
        launch(gate_triton.forward, down * across)(
            *(mapped, bias, gain, shift, competition, running, sums, statistics, output),
            *(*mapped.shape[1:], len(sums), slope),
            FROZEN=frozen,
            SUMMING=summing,
            **constants,
        )
        if summing:
            sums = _few(sums)
    return output, statistics


@gate_op.register_fake
def _gate_outputs(
    mapped: Tensor,
    bias: Tensor,
    gain: Tensor,
    shift: Tensor,
    competition: Tensor | None,
    running: Tensor | None,
    *_: object,
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(mapped), gain.new_empty(2, mapped.shape[1 if running is None else 2])


@torch.library.custom_op("ocl_orthorf::gate_backward", mutates_args=[])
def gate_backward_op(
    mapped: Tensor,
    bias: Tensor,
    gain: Tensor,
    shift: Tensor,
    competition: Tensor | None,
    statistics: Tensor,
    output_grad: Tensor,
    mode: int,
    slope: float,
    per_row: bool,
) -> tuple[Tensor, Tensor]:
    """The gradient of `mapped`, and those of shift, gain and bias as [n + 2, columns]."""
    mapped_grad, parameter_grad = _gradients(mapped, bias)
    down, across, constants = _launch_plan(mapped, mode, per_row)
    column_sums = bias.new_empty(down, *parameter_grad.shape)
    row_sums = bias.new_empty(across if per_row else 0, *statistics.shape)
    for summing in [True, False]:
        launch(gate_triton.backward, down * across)(
            *(mapped, bias, gain, shift, competition, statistics, output_grad),
            *(column_sums, row_sums, mapped_grad, parameter_grad),
            *(*mapped.shape[1:], len(column_sums), len(row_sums), slope),
            SUMMING=summing,
            **constants,
        )
        if summing:
            column_sums, row_sums = _few(column_sums), _few(row_sums)
    return mapped_grad, parameter_grad


@gate_backward_op.register_fake
def _gradients(mapped: Tensor, bias: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return torch.empty_like(mapped), bias.new_empty(len(bias) + 2, bias.shape[1])


class _Gate(torch.autograd.Function):
    """A custom op that updates a buffer cannot register a gradient, so this joins the two ops."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, running, mode, slope, _ = arguments
        output, statistics = gate_op(*arguments)
        ctx.save_for_backward(*tensors, statistics)
        ctx.options = mode, slope, running is None
        return output

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        mapped_grad, grads = gate_backward_op(
            *ctx.saved_tensors, output_grads[0].contiguous(), *ctx.options
        )
        mode, _, per_row = ctx.options
        if mode == gate_triton.COMPLEX.value and per_row:
            # The magnitude's bias. A batch's mean takes it away, and its gradient with it.
            grads[2] = 2 * mapped_grad[2].sum(0, dtype=grads.dtype)
        return mapped_grad, grads[2:], grads[1], grads[0], None, None, None, None, None


def fused_gate(
    rows: Tensor, bias: Tensor, norm: Any, competition: Tensor | float, slope: float
) -> Tensor:
    """The gate on [n + 1, rows, columns], with a layer's `norm`. Gradients assume training mode."""
    blend = competition if isinstance(competition, Tensor) else None
    mode = gate_triton.BLENDED.value if blend is not None else int(competition)
    return _gated(rows, bias, norm, blend, mode, slope)


def fused_complex_gate(rows: Tensor, magnitude_bias: Tensor, turn: Tensor, norm: Any) -> Tensor:
    """CAE's gate on [3, rows, columns], which adds `turn` to each phase."""
    biases = torch.stack([magnitude_bias, turn])
    return _gated(rows, biases, norm, None, gate_triton.COMPLEX.value, 0.0)


def _gated(
    rows: Tensor, bias: Tensor, norm: Any, blend: Tensor | None, mode: int, slope: float
) -> Tensor:
    running = None if norm.per_row else norm.running
    frozen = not (norm.per_row or norm.training)
    return _Gate.apply(
        rows.contiguous(), bias, norm.gain, norm.shift, blend, running, mode, float(slope), frozen
    )
