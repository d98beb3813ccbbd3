"""The stages of the two quantized LSTMs. Sums wrap at 32 bits, as NNAPI's do."""

from typing import TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out2, inline, kernel
from core_ops.kernels.recurrent.squashing import multiply, saturate
from core_ops.kernels.rounding import (
    INT32_MAX,
    INT32_MIN,
    clamp,
    doubling_high_multiply,
    rescale,
    rounding_shift,
    wrap_int32,
)
from core_ops.kernels.vector import LANES, Vector, convert, load, reduce_sum, splat, strided_lanes
from core_ops.model import Array

Byte = TypeVar("Byte", np.int8, np.uint8)
Narrow = TypeVar("Narrow", np.int8, np.int16)
Scale = tuple[int, int]  # a multiplier and a shift, for `rescale`

_PAIRS = 2 * LANES
_ONE_Q3 = 2**28
_HALF_ROOT_TWO = round(2**30.5)


@inline
def _steps(array: Array, offset: int, zero_point: int) -> Vector:
    return convert(convert(load(array, offset, _PAIRS), np.int16) - zero_point, np.int32)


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
    whole = depth - depth % _PAIRS
    for unit in range(units):
        for batch in range(x.shape[0]):
            first = batch * x.shape[1] + start
            lanes = splat(np.int32(0), LANES)
            for k in range(0, whole, _PAIRS):
                lanes += _pair_products(
                    _steps(x, first + k, x_zero), _steps(weights, unit * depth + k, zero)
                )
            total = sums[batch, unit] + reduce_sum(lanes)
            for k in range(whole, depth):
                total += (x[batch, start + k] - x_zero) * (weights[unit, k] - zero)
            sums[batch, unit] = total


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


@inline
def _divide(x: int, divisor: int) -> int:
    """Toward zero, as in C."""
    return x // divisor if x >= 0 else -(-x // divisor)


@inline
def _inverse_root(x: int) -> Scale:
    """1 / sqrt(x), by five steps of Newton's method with 3 integer bits."""
    if x <= 1:
        return INT32_MAX, 0
    shift = 11
    while x >= 2**29:
        x, shift = x >> 2, shift + 1
    while x < 2**27:
        x, shift = x << 2, shift - 1
    half, root = rounding_shift(x >> 1, 1), _ONE_Q3
    for _ in range(5):
        cube = doubling_high_multiply(doubling_high_multiply(root, root), root)
        excess = doubling_high_multiply(half, clamp(cube << 6, INT32_MIN, INT32_MAX))
        root = doubling_high_multiply(_ONE_Q3 * 3 // 2, root) - excess
        root = clamp(root << 3, INT32_MIN, INT32_MAX)
    root = doubling_high_multiply(root, _HALF_ROOT_TWO)
    return wrap_int32(root << max(-shift, 0)), min(-shift, 0)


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
        multiplier, shift = _inverse_root((squares * (2**20 // units) - mean * mean) >> 20)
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
