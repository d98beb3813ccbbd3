"""The stages of the quantized LSTMs and SVDF. Sums wrap at 32 bits, as NNAPI's do."""

from typing import TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Out1, Out2, Out3, inline, kernel
from core_ops.kernels.math.fixed_point import inverse_sqrt
from core_ops.kernels.math.rounding import clamp, rescale, rounding_shift, wrap_int32
from core_ops.kernels.recurrent.squashing import ONE, multiply, saturate
from core_ops.kernels.vector import (
    LANES,
    Vector,
    convert,
    iota,
    load_upto,
    reduce_sum,
    select,
    splat,
    store_upto,
    strided_lanes,
)
from core_ops.model import Array

Byte = TypeVar("Byte", np.int8, np.uint8)
Narrow = TypeVar("Narrow", np.int8, np.int16)
Scale = tuple[int, int]  # a multiplier and a shift, for `rescale`

_PAIRS = 2 * LANES
_RUN = 8  # of a filter's memory, which is seldom long


@inline
def _steps(array: Array, offset: int, zero_point: int, count: int = _PAIRS) -> Vector:
    """Lanes from `count` on are 0."""
    elements = load_upto(array, offset, array.size - offset, _PAIRS)
    steps = convert(elements, np.int16) - zero_point
    return convert(select(iota(_PAIRS) < count, steps, 0), np.int32)


@inline
def _pair_products(first: Vector, second: Vector) -> Vector:
    products = first * second
    return strided_lanes(products, 0, 2, LANES) + strided_lanes(products, 1, 2, LANES)


@kernel
def add_products(
    x: In2[Byte], start: int, x_zero: int, weights: In2[Byte], zero: int, sums: Out2[np.int32]
) -> None:
    """sums += (x[:, start:start + depth] - x_zero) @ (weights - zero).T"""
    units, depth = weights.shape
    quarter, last = (units + 3) // 4, (units - 1) * depth
    # Four rows share each load of x. They lie far apart, so each is one run for the prefetcher.
    for unit in range(quarter):
        row, gap = unit * depth, quarter * depth
        rows = row, min(row + gap, last), min(row + 2 * gap, last), min(row + 3 * gap, last)
        for batch in range(x.shape[0]):
            first = batch * x.shape[1] + start
            a = b = c = d = splat(np.int32(0), LANES)
            for k in range(0, depth, _PAIRS):
                steps = _steps(x, first + k, x_zero, depth - k)
                a += _pair_products(steps, _steps(weights, rows[0] + k, zero))
                b += _pair_products(steps, _steps(weights, rows[1] + k, zero))
                c += _pair_products(steps, _steps(weights, rows[2] + k, zero))
                d += _pair_products(steps, _steps(weights, rows[3] + k, zero))
            totals = reduce_sum(a), reduce_sum(b), reduce_sum(c), reduce_sum(d)
            for index, own in enumerate(range(unit, units, quarter)):
                sums[batch, own] += totals[index]


@kernel
def requantize(
    sums: In1[np.int32], scale: Scale, zero_point: int, low: int, high: int, out: Out1[Narrow]
) -> None:
    for i in range(out.size):
        out[i] = clamp(rescale(np.int64(sums[i]), scale[0], scale[1]) + zero_point, low, high)


@kernel
def requantize_upward(sums: In1[np.int32], scale: Scale, out: Out1[np.int16]) -> None:
    """As LiteRT's matrix products do it: the second rounding's ties go up too."""
    left, right = max(scale[1], 0), max(-scale[1], 0)
    for i in range(out.size):
        product = rescale(np.int64(sums[i]), scale[0], left)
        out[i] = saturate((product + (1 << right >> 1)) >> right)


@kernel
def add_rescaled(sums: In1[np.int32], scale: Scale, gate: Out1[np.int16]) -> None:
    for i in range(gate.size):
        gate[i] = saturate(gate[i] + rescale(np.int64(sums[i]), scale[0], scale[1]))


@kernel
def widened_products(first: In2[np.int16], second: In2[np.int16], out: Out2[np.int32]) -> None:
    """`second` has a row for each batch, or one for all."""
    for batch in range(len(out)):
        factors = second[batch % len(second)]
        for unit in range(factors.size):
            out[batch, unit] = first[batch, unit] * factors[unit]


@kernel
def complement(gate: In1[np.int16], out: Out1[np.int16]) -> None:
    for i in range(out.size):
        out[i] = ONE - gate[i]


@inline
def _divide(x: int, divisor: int) -> int:
    """Toward zero, as in C."""
    return x // divisor if x >= 0 else -(-x // divisor)


@kernel
def normalize(
    weights: In1[np.int16], bias: In1[np.int32], scale: Scale, gate: Out2[np.int16]
) -> None:
    """Layer normalization of each row, in place. The result has 12 fractional bits."""
    batches, units = gate.shape
    for batch in range(batches):
        total = squares = 0
        for unit in range(units):
            total += gate[batch, unit]
            squares += gate[batch, unit] * gate[batch, unit]
        mean = _divide(total * 1024, units)
        multiplier, shift = inverse_sqrt((squares * (2**20 // units) - mean * mean) >> 20)
        for unit in range(units):
            standard = rescale(1024 * gate[batch, unit] - mean, multiplier, shift)
            weighted = rounding_shift(wrap_int32(standard * weights[unit] + bias[unit]), 10)
            gate[batch, unit] = saturate(rescale(weighted, scale[0], scale[1] + 12))


@kernel
def update_cell(
    gates: In2[np.int16],
    previous: In1[np.int16],
    shift: int,
    clip: tuple[int, int],
    cell: Out1[np.int16],
) -> None:
    """QUANTIZED_LSTM's new cell state. The rows of `gates` are input, forget and cell."""
    for i in range(cell.size):
        kept = rounding_shift(gates[1, i] * previous[i], 15)
        added = np.int16(rounding_shift(gates[0, i] * gates[2, i], shift))
        cell[i] = clamp(kept + added, clip[0], clip[1])


@kernel
def finish_16bit(
    gates: In2[np.int16],
    previous: In1[np.int16],
    logistic: In1[np.int16],
    tanh: In1[np.int16],
    cell: Out1[np.int16],
    out: Out1[np.uint8],
) -> None:
    """QUANTIZED_16BIT_LSTM, from the sums of its input, forget, cell and output gates."""
    for i in range(cell.size):
        admitted = multiply(logistic[np.uint16(gates[0, i])], tanh[np.uint16(gates[2, i])])
        kept = multiply(logistic[np.uint16(gates[1, i])], previous[i])
        cell[i] = state = saturate(rounding_shift(admitted, 4) + kept)
        hidden = multiply(logistic[np.uint16(gates[3, i])], tanh[np.uint16(saturate(state << 1))])
        out[i] = clamp(rounding_shift(hidden, 8) + 128, 0, 255)


@inline
def _run(array: Array, at: int) -> Vector:
    return load_upto(array, at, array.size - at, _RUN)


@kernel
def svdf(
    features: In2[np.int32],
    scale: Scale,
    weights: In2[np.int16],
    state: In3[np.int16],
    state_out: Out3[np.int16],
    sums: Out2[np.int32],
) -> None:
    """Adds each filter's products over time to its unit's sum, and moves the state on."""
    batches, filters, memory = state.shape
    rank, past = filters // sums.shape[1], memory - 1
    for batch in range(batches):
        for unit in range(sums.shape[1]):
            totals, total = splat(np.int32(0), _RUN), np.int64(sums[batch, unit])
            for own in range(unit * rank, (unit + 1) * rank):
                start = (batch * filters + own) * memory
                for i in range(0, past, _RUN):
                    at = start + i
                    before = convert(_run(state, at), np.int32)
                    products = before * convert(_run(weights, own * memory + i), np.int32)
                    totals += select(iota(_RUN) < past - i, products, 0)
                    # What this writes past the filter's end, later filters replace.
                    store_upto(state_out, at, state.size - at, _run(state, at + 1))
                newest = saturate(rescale(np.int64(features[batch, own]), scale[0], scale[1]))
                total += newest * weights[own, past]
                state_out[batch, own, max(past - 1, 0)] = newest
                state_out[batch, own, past] = 0
            sums[batch, unit] = total + reduce_sum(totals)
