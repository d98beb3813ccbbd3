"""Real numbers as the elements of any type, with a quantization that fits them."""

from collections.abc import Iterable

import numpy as np

from core_ops.model.operand import Array, Operand
from core_ops.model.quantization import PerAxis, Quantization, per_block, per_channel
from core_ops.model.types import C64, OperandType

_BLOCK_SIZE = 32
_FINEST, _COARSEST = 2.0**-126, 2.0**127  # scales that float32 holds


def scales_of(operand: Operand) -> tuple[Array, Array]:
    """The scale and the zero point of each element, in arrays that broadcast to its shape."""
    along = operand.quantization
    if not isinstance(along, PerAxis):
        return np.array(operand.scale or 1.0), np.array(operand.zero_point)

    def spread(each: Array) -> Array:
        if along.block_size is None:
            return each.reshape(-1, *[1] * (operand.rank - along.dim - 1))
        return each.take(np.arange(operand.shape[along.dim]) // along.block_size, along.dim)

    zero_points = np.array(0) if along.zero_points is None else spread(along.zero_points)
    return spread(along.scales.astype(np.float64)), zero_points


def real_numbers(operand: Operand) -> Array:
    """What the elements stand for. Plain integers stay integers, to keep every digit."""
    elements = np.asarray(operand)
    if operand.type.scheme.per or operand.scale:
        scales, zero_points = scales_of(operand)
        return np.asarray((elements.astype(np.float64) - zero_points) * scales)
    if elements.dtype.kind in "iuc":
        return elements
    return elements.astype(np.float64)


def holding_nearest(metadata: Operand, numbers: Array) -> Operand:
    """The operand of this type and quantization that comes nearest to the numbers."""
    type, operand = metadata.type, metadata.shaped(numbers.shape)
    if type is not C64:
        numbers = numbers.real
    with np.errstate(over="ignore"):
        if type.scheme.per or operand.scale:
            scales, zero_points = scales_of(operand)
            numbers = np.rint(numbers / scales) + zero_points
        elements = nearest_elements(np.asarray(numbers), type)
    return operand.shaped(operand.shape, type.storage.pack(np.asarray(elements, order="C")))


def nearest_elements(numbers: Array, type: OperandType) -> Array:
    element, (low, high) = type.storage.element, type.range
    if element.kind not in "iu":
        return numbers.astype(element)
    if numbers.dtype.kind in "iu":
        own = np.iinfo(numbers.dtype)
        return np.asarray(numbers.clip(max(low, own.min), min(high, own.max)), element)
    whole = np.rint(np.nan_to_num(numbers))
    is_past = whole >= float(high)  # as a float, the highest of 64 bits is itself past the end
    inside = np.where(is_past, 0, np.maximum(whole, low)).astype(element)
    return np.where(is_past, element.type(high), inside)


def fitted(
    type: OperandType,
    covered: Iterable[Array],
    least_scale: float = 0,
    *,
    is_symmetric: bool = False,
) -> Quantization:
    """One scale and zero point that reach 0 and every finite number.

    The scale is a power of two if that holds the numbers exactly, and otherwise the finest.
    `is_symmetric` gives a signed type the zero point 0.
    """
    numbers = np.concatenate([[0.0], *(x.real.ravel() for x in covered)], dtype=np.float64)
    numbers = numbers[np.isfinite(numbers)]
    least, most, (low, high) = float(numbers.min()), float(numbers.max()), type.range
    has_zero_point = type.scheme.has_zero_points and not (is_symmetric and low)
    finest = (most - least) / (high - low) if has_zero_point else max(most, -least) / high
    finest = min(max(finest or 1.0, least_scale, _FINEST), _COARSEST)
    scale = float(_next_power_of_two(finest))
    if (numbers % scale).any():
        scale = float(np.float32(finest))
    return Quantization(scale, min(low - round(least / scale), high) if has_zero_point else 0)


def fitted_along(type: OperandType, numbers: Array, axis: int, least_scale: float = 0) -> PerAxis:
    """Symmetric scales for each channel or block along an axis, chosen as `fitted` chooses."""
    low, high = type.range
    middle = (low + high + 1) // 2
    magnitudes = np.nan_to_num(np.abs(numbers.real.astype(np.float64)), posinf=0)
    if type.scheme.per == "block":
        starts = np.arange(0, numbers.shape[axis], _BLOCK_SIZE)
        reach = np.maximum.reduceat(magnitudes, starts, axis)
    else:
        reach = np.moveaxis(magnitudes, axis, 0).reshape(numbers.shape[axis], -1).max(1)
    finest = np.where(reach > 0, reach / (high - middle), 1)
    finest = finest.clip(max(least_scale, _FINEST), _COARSEST)

    def made(scales: Array) -> PerAxis:
        zero_points = np.full(scales.shape, middle, np.int16)
        if type.scheme.per == "block":
            return per_block(scales, _BLOCK_SIZE, axis, zero_points)
        return per_channel(scales.astype(np.float32), axis, zero_points)

    powers = made(_next_power_of_two(finest))
    scales, _ = scales_of(Operand(type, numbers.shape, quantization=powers))
    return made(finest) if (magnitudes % scales).any() else powers


def _next_power_of_two(x: Array | float) -> Array:
    fraction, exponent = np.frexp(x)
    return np.asarray(np.ldexp(1.0, exponent - (fraction == 0.5)))
