"""Triton kernels for `RotatingLayer.gate`, on [n + 1, rows, columns].

Normalisation needs sums over a whole axis, so each direction runs twice: the first launch
(`SUMMING`) leaves one partial sum per tile, and the second adds them up and applies them. There are
no atomics, so results repeat exactly. Arithmetic is float32 whatever is stored. A vector is a tuple
of n tiles, which keeps each component in registers for any n.

In the mode `COMPLEX` it is CAE's gate: n is 2, and the biases are the magnitude's and the phase's.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from ocl_orthorf import equations
from ocl_orthorf.kernels import plain

TINY = tl.constexpr(equations.TINY)
EPSILON = tl.constexpr(plain.EPSILON)
MOMENTUM = tl.constexpr(plain.MOMENTUM)
LEAST_IMAGINARY = tl.constexpr(plain.LEAST_IMAGINARY)
PLAIN, COMPETING, BLENDED, COMPLEX = map(tl.constexpr, range(4))
PARTS_AT_ONCE = tl.constexpr(64)

Tile: TypeAlias = tl.tensor
Vector: TypeAlias = tl.tuple


@triton.jit
def _dot(a: Vector, b: Vector, N: tl.constexpr) -> Tile:
    total = a[0] * b[0]
    for k in tl.static_range(1, N):
        total += a[k] * b[k]
    return total


@triton.jit
def _combine(x: Tile, a: Vector, y: Tile, b: Vector, N: tl.constexpr) -> Vector:
    """x·a + y·b."""
    result = ()
    for k in tl.static_range(N):
        result += (x * a[k] + y * b[k],)
    return result


@triton.jit
def _unit(a: Vector, N: tl.constexpr) -> Vector:
    """The unit vector, and the factor that made it one."""
    inverse = tl.rsqrt(_dot(a, a, N) + TINY)
    result = ()
    for k in tl.static_range(N):
        result += (a[k] * inverse,)
    return result, inverse


@triton.jit
def _tangent(gradient: Vector, unit: Vector, scale: Tile, N: tl.constexpr) -> Vector:
    """The part of a gradient that turns `unit`, times `scale`."""
    return _combine(scale, gradient, -scale * _dot(gradient, unit, N), unit, N)


@triton.jit
def _directions(psi: Vector, blend: Tile, MODE: tl.constexpr, N: tl.constexpr) -> Vector:
    """The output's direction, and the steps to it. The compiler drops those left unused."""
    plain, plain_inverse = _unit(psi, N)
    top = psi[0]
    for k in tl.static_range(1, N):
        top = tl.maximum(top, psi[k])
    exponentials = ()
    for k in tl.static_range(N):
        exponentials += (tl.exp(psi[k] - top),)
    winners, _ = _unit(exponentials, N)
    blended, blended_inverse = _unit(_combine(1 - blend, plain, blend, winners, N), N)
    if MODE == PLAIN:
        direction = plain
    elif MODE == COMPETING:
        direction = winners
    else:
        direction = blended
    return direction, plain, plain_inverse, winners, blended_inverse


@triton.jit
def _direction_gradient(
    psi: Vector, blend: Tile, incoming: Vector, magnitude: Tile, MODE: tl.constexpr, N: tl.constexpr
) -> Vector:
    """The direction, and the gradient of ψ through it."""
    direction, plain, plain_inverse, winners, blended_inverse = _directions(psi, blend, MODE, N)
    turning = incoming
    if MODE == BLENDED:
        turning = _tangent(incoming, direction, blended_inverse, N)
    through_plain = _tangent(turning, plain, magnitude * plain_inverse, N)
    through_winners = _tangent(turning, winners, magnitude, N)
    psi_grad = ()
    for k in tl.static_range(N):
        if MODE == PLAIN:
            psi_grad += (through_plain[k],)
        elif MODE == COMPETING:
            psi_grad += (through_winners[k] * winners[k],)
        else:
            psi_grad += ((1 - blend) * through_plain[k] + blend * through_winners[k] * winners[k],)
    return direction, psi_grad


@triton.jit
def _turned(a: Vector, angle: Tile) -> Vector:
    cos, sin = tl.cos(angle), tl.sin(angle)
    return a[0] * cos - a[1] * sin, a[0] * sin + a[1] * cos


@triton.jit
def _phase(raw: Vector) -> Vector:
    """As `_unit`, for a complex number."""
    imaginary = tl.where(tl.abs(raw[1]) < LEAST_IMAGINARY, LEAST_IMAGINARY, raw[1])
    return _unit((raw[0], imaginary), 2)


@triton.jit
def _phase_gradient(raw: Vector, turn: Tile, incoming: Vector, magnitude: Tile) -> Vector:
    """The direction, and the gradients of `raw` and of the two biases through it."""
    phase, inverse = _phase(raw)
    direction = _turned(phase, turn)
    turn_grad = magnitude * (incoming[1] * direction[0] - incoming[0] * direction[1])
    real_grad = tl.where(raw[0] == 0, 0.0, -turn_grad * inverse * phase[1])
    imaginary_grad = tl.where(tl.abs(raw[1]) < LEAST_IMAGINARY, 0.0, turn_grad * inverse * phase[0])
    return direction, (real_grad, imaginary_grad), (tl.zeros_like(turn_grad), turn_grad)


@triton.jit
def _load(at: Tile, plane: Tile, inside: Tile, COUNT: tl.constexpr) -> Vector:
    result = ()
    for k in tl.static_range(COUNT):
        result += (tl.load(at + k * plane, inside, 0.0).to(tl.float32),)
    return result


@triton.jit
def _per_column(at: Tile, column: Tile, columns: Tile, COUNT: tl.constexpr) -> Vector:
    """Rows of a parameter, each [1, COLUMNS]."""
    return _load(at + column[None, :], columns, (column < columns)[None, :], COUNT)


@triton.jit
def _tile(rows: Tile, columns: Tile, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> Vector:
    """This program's place in the grid of tiles, and its elements."""
    across = tl.cdiv(columns, COLUMNS)
    row_tile, column_tile = tl.program_id(0) // across, tl.program_id(0) % across
    row = row_tile * ROWS + tl.arange(0, ROWS)
    column = column_tile * COLUMNS + tl.arange(0, COLUMNS)
    offsets = row.to(tl.int64)[:, None] * columns + column[None, :]
    inside = (row < rows)[:, None] & (column < columns)[None, :]
    return row_tile, column_tile, row, column, offsets, inside, tl.cast(rows, tl.int64) * columns


@triton.jit
def _add_pairs(a: Tile, b: Tile, other_a: Tile, other_b: Tile) -> Vector:
    return a + other_a, b + other_b


@triton.jit
def _store_sums(
    at: Tile, gap: Tile, valid: Tile, values: Vector, COUNT: tl.constexpr, AXIS: tl.constexpr
) -> None:
    """Sums two tiles at a time, which halves the waits between warps."""
    for k in tl.static_range(0, COUNT - 1, 2):
        first, second = tl.reduce((values[k], values[k + 1]), AXIS, _add_pairs)
        tl.store(at + k * gap, first, valid)
        tl.store(at + (k + 1) * gap, second, valid)
    if COUNT % 2:
        tl.store(at + (COUNT - 1) * gap, tl.sum(values[COUNT - 1], AXIS), valid)


@triton.jit
def _totals(
    at: Tile, gap: Tile, valid: Tile, valid_second: Tile, parts: Tile, stride: Tile
) -> Vector:
    """Adds up the partial sums at `at` and at `at + gap`. The parts lie `stride` apart."""
    part = tl.arange(0, PARTS_AT_ONCE)[:, None]
    first = tl.zeros([PARTS_AT_ONCE, at.shape[0]], tl.float32)
    second = first
    done = 0
    while done < parts:
        these = at[None, :] + (done + part) * stride
        present = (done + part < parts) & valid[None, :]
        first += tl.load(these, present, 0.0)
        second += tl.load(these + gap, present & valid_second, 0.0)
        done += PARTS_AT_ONCE
    return tl.reduce((first, second), 0, _add_pairs)


@triton.jit
def forward(
    mapped: Tile,
    bias: Tile,
    gain: Tile,
    shift: Tile,
    competition: Tile,
    running: Tile,
    sums: Tile,
    statistics: Tile,
    output: Tile,
    rows: int,
    columns: int,
    parts: int,
    slope: float,
    N: tl.constexpr,
    MODE: tl.constexpr,
    PER_ROW: tl.constexpr,
    FROZEN: tl.constexpr,
    SUMMING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A group is what shares a mean: a row if `PER_ROW`, else a column.

    sums: [parts, 2, groups]. statistics: mean and 1/deviation, [2, groups]. With `FROZEN` they come
    from `running`, and one launch does it all.
    """
    row_tile, column_tile, row, column, offsets, inside, plane = _tile(rows, columns, ROWS, COLUMNS)
    AXIS: tl.constexpr = 1 if PER_ROW else 0
    if PER_ROW:
        part, group, groups, count = column_tile, row, rows, columns
    else:
        part, group, groups, count = row_tile, column, columns, rows
    valid = group < groups
    raw = _load(mapped + offsets, plane, inside, N + 1)
    # Every load starts before the first result is needed, so that their latencies overlap.
    biases = _per_column(bias, column, columns, N)
    gains, shifts = _per_column(gain, column, columns, 1), _per_column(shift, column, columns, 1)
    blend = tl.load(competition) if MODE == BLENDED else 0.0
    if not PER_ROW:
        old = _load(running + group, groups, valid, 2)
    if FROZEN:
        mean, variance = old
    elif not SUMMING:
        total, total_square = _totals(sums + group, groups, valid, True, parts, 2 * groups)
        mean = total / count
        variance = tl.maximum(total_square / count - mean * mean, 0.0, tl.PropagateNan.ALL)
    bound = 0.5 * (tl.sqrt(_dot(raw, raw, N) + TINY) + raw[N])
    if MODE == COMPLEX:
        bound += tl.where(inside, biases[0], 0.0)
    if SUMMING:
        _store_sums(
            sums + 2 * part * groups + group, groups, valid, (bound, bound * bound), 2, AXIS
        )
    else:
        precision = tl.rsqrt(variance + EPSILON)
        normal = (bound - tl.expand_dims(mean, AXIS)) * tl.expand_dims(precision, AXIS)
        scaled = normal * gains[0] + shifts[0]
        magnitude = tl.where(scaled > 0, scaled, slope * scaled)
        if MODE == COMPLEX:
            direction = _turned(_phase(raw)[0], biases[1])
        else:
            direction = _directions(_combine(1.0, raw, 1.0, biases, N), blend, MODE, N)[0]
        for k in tl.static_range(N):
            tl.store(output + offsets + k * plane, magnitude * direction[k], inside)
        tl.store(output + offsets + N * plane, tl.abs(magnitude), inside)
        if part == 0:
            tl.store(statistics + group, mean, valid)
            tl.store(statistics + groups + group, precision, valid)
            if not PER_ROW and not FROZEN:
                unbiased = variance * count / tl.maximum(count - 1, 1)
                # Several threads may hold one element: all read it before any writes.
                tl.debug_barrier()
                tl.store(running + group, old[0] + MOMENTUM * (mean - old[0]), valid)
                tl.store(running + groups + group, old[1] + MOMENTUM * (unbiased - old[1]), valid)


@triton.jit
def backward(
    mapped: Tile,
    bias: Tile,
    gain: Tile,
    shift: Tile,
    competition: Tile,
    statistics: Tile,
    output_grad: Tile,
    column_sums: Tile,
    row_sums: Tile,
    mapped_grad: Tile,
    parameter_grad: Tile,
    rows: int,
    columns: int,
    column_parts: int,
    row_parts: int,
    slope: float,
    N: tl.constexpr,
    MODE: tl.constexpr,
    PER_ROW: tl.constexpr,
    SUMMING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Recomputes the forward pass from `mapped`, which is cheaper than storing it.

    parameter_grad: [n + 2, columns] for shift, gain and bias. column_sums: its partial sums.
    row_sums: [row_parts, 2, rows], only for `PER_ROW`.
    """
    row_tile, column_tile, row, column, offsets, inside, plane = _tile(rows, columns, ROWS, COLUMNS)
    in_columns = column < columns
    raw = _load(mapped + offsets, plane, inside, N + 1)
    incoming = _load(output_grad + offsets, plane, inside, N + 1)
    if PER_ROW:
        mean = tl.load(statistics + row, row < rows, 0.0)[:, None]
        precision = tl.load(statistics + rows + row, row < rows, 0.0)[:, None]
    else:
        mean = tl.load(statistics + column, in_columns, 0.0)[None, :]
        precision = tl.load(statistics + columns + column, in_columns, 0.0)[None, :]
    biases = _per_column(bias, column, columns, N)
    gains, shifts = _per_column(gain, column, columns, 1), _per_column(shift, column, columns, 1)
    blend = tl.load(competition) if MODE == BLENDED else 0.0
    stride = (N + 2) * columns
    if not SUMMING:
        if PER_ROW:
            first, second = _totals(row_sums + row, rows, row < rows, True, row_parts, 2 * rows)
        else:
            first, second = _totals(
                column_sums + column, columns, in_columns, True, column_parts, stride
            )

    raw_length = tl.sqrt(_dot(raw, raw, N) + TINY)
    bound = 0.5 * (raw_length + raw[N])
    if MODE == COMPLEX:
        bound += biases[0]
    normal = (bound - mean) * precision
    scaled = normal * gains[0] + shifts[0]
    rate = tl.where(scaled > 0, 1.0, slope)
    magnitude = rate * scaled
    if MODE == COMPLEX:
        direction, psi_grad, bias_grad = _phase_gradient(raw, biases[1], incoming, magnitude)
    else:
        psi = _combine(1.0, raw, 1.0, biases, N)
        direction, psi_grad = _direction_gradient(psi, blend, incoming, magnitude, MODE, N)
        bias_grad = psi_grad
    sign = tl.where(magnitude > 0, 1.0, tl.where(magnitude < 0, -1.0, 0.0))
    scaled_grad = rate * (_dot(incoming, direction, N) + sign * incoming[N])
    normal_grad = scaled_grad * gains[0]

    if SUMMING:
        own = column_sums + row_tile.to(tl.int64) * stride + column
        _store_sums(own, columns, in_columns, (scaled_grad, scaled_grad * normal), 2, 0)
        _store_sums(own + 2 * columns, columns, in_columns, bias_grad, N, 0)
        if PER_ROW:
            own_rows = row_sums + 2 * column_tile * rows + row
            _store_sums(own_rows, rows, row < rows, (normal_grad, normal_grad * normal), 2, 1)
    else:
        if PER_ROW:
            shared = (first[:, None] + normal * second[:, None]) / columns
        else:
            shared = gains[0] * (first[None, :] + normal * second[None, :]) / rows
        half_bound_grad = 0.5 * precision * (normal_grad - shared)
        along_raw = half_bound_grad / raw_length
        for k in tl.static_range(N):
            tl.store(mapped_grad + offsets + k * plane, psi_grad[k] + along_raw * raw[k], inside)
        tl.store(mapped_grad + offsets + N * plane, half_bound_grad, inside)
        # The tiles of a column share out its n + 2 totals, in pairs.
        slot = 2 * row_tile
        while slot < N + 2:
            at = slot * columns + column
            # Compared by column: Triton's interpreter cannot make a mask of a scalar comparison.
            paired = at + columns < stride
            pair = _totals(column_sums + at, columns, in_columns, paired, column_parts, stride)
            tl.store(parameter_grad + at, pair[0], in_columns)
            tl.store(parameter_grad + at + columns, pair[1], in_columns & paired)
            slot += 2 * tl.cdiv(rows, ROWS)
