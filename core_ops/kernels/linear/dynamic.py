"""Dynamic-range quantization: floats to 8 bits by their own range, and sums back to floats."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out3, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.vector import (
    LANES,
    Vector,
    bitcast,
    convert,
    fma,
    iota,
    load,
    load_upto,
    maximum,
    minimum,
    reduce_max,
    rint,
    select,
    splat,
    store_upto,
)
from core_ops.kernels.vector.tile import keep_rolled

# How a row is quantized. The first two round ties away from zero, and the last to even.
SYMMETRIC, ASYMMETRIC, ASYMMETRIC_FLOAT32 = range(3)
# The order in which a sum meets the two scales.
JOINT, FILTER_FIRST, INPUT_FIRST = range(3)

Steps = TypeVar("Steps", np.int8, np.float32)

_RUN = 2 * LANES
_SIGN = -(2**31)
_INFINITY_BITS = 0x7F800000
_BELOW_HALF_BITS = 0x3EFFFFFF  # adding 0.5 itself would carry 0.49999997 up to 1


class Scaling(NamedTuple):
    order: int
    low: float
    high: float


@inline
def _range(x: Any, start: int, length: int) -> tuple[Any, Any]:
    """The bits of the largest magnitudes below 0 and above it, which order NaN above infinity."""
    below = above = splat(np.int32(0), _RUN)
    whole = length - length % _RUN
    for at in range(start, start + whole, _RUN):
        keep_rolled()
        bits = bitcast(load(x, at, _RUN), np.int32)
        below, above = maximum(below, bits ^ _SIGN), maximum(above, bits)
    if whole < length:
        bits = bitcast(load_upto(x, start + whole, x.size - start - whole, _RUN), np.int32)
        bits = select(iota(_RUN) < length - whole, bits, 0)
        below, above = maximum(below, bits ^ _SIGN), maximum(above, bits)
    return reduce_max(below), reduce_max(above)


@inline
def _symmetric(low: Any, high: Any) -> tuple[Any, Any, int]:
    reach = max(-low, high)
    return reach / np.float32(127), np.float32(127) / reach, 0


@inline
def _asymmetric(low: Any, high: Any) -> tuple[Any, Any, int]:
    step = (np.float64(high) - low) / 255
    first, last = low / step, high / step
    origin = -128 - first if 128 - first < 127 + last else 127 - last
    origin = min(max(origin, -128.0), 127.0)
    scale = np.float32(step)
    return scale, np.float32(1) / scale, int(origin + (0.5 if origin > 0 else -0.5))


@inline
def _asymmetric_float32(low: Any, high: Any) -> tuple[Any, Any, int]:
    lowest, highest = np.float32(-128), np.float32(127)
    factor = np.float32(255) / (high - low)
    first, last = low * factor, high * factor
    origin = lowest - first if (lowest + first) + (highest + last) > 0 else highest - last
    origin = min(origin, highest) if origin > lowest else lowest
    return np.float32(1) / factor, factor, int(np.rint(origin))


@inline
def _plan_row(x: Any, start: int, length: int, method: int) -> Any:
    """Its scale, what its elements are multiplied by, and its zero point."""
    below, above = _range(x, start, length)
    if not max(below, above):
        return np.float32(1), np.float32(1), 0
    if max(below, above) >= _INFINITY_BITS:
        return np.float32(np.nan), np.float32(0), 0
    low, high = -np.int32(below).view(np.float32), np.int32(above).view(np.float32)
    if method == ASYMMETRIC_FLOAT32:
        return _asymmetric_float32(low, high)
    return _asymmetric(low, high) if method == ASYMMETRIC else _symmetric(low, high)


@inline
def _levels(x: Vector, factor: Any, zero_point: int, method: int) -> Vector:
    steps = minimum(maximum(x * factor, -256.0), 256.0)
    if method == ASYMMETRIC_FLOAT32:
        steps = rint(steps)
    else:
        steps += bitcast(bitcast(steps, np.int32) & _SIGN | _BELOW_HALF_BITS, np.float32)
    return minimum(maximum(convert(steps, np.int32) + zero_point, -128), 127)


@inline
def quantize_row(
    x: Any, start: int, length: int, method: int, out: Any, at: int
) -> tuple[Any, int]:
    """Returns the scale and the zero point. With NaN or an infinity in the row, the scale is NaN.

    An int8 `out` gets the levels, and a wider one the levels less the zero point. What follows
    the row in `out` may be overwritten.
    """
    scale, factor, zero_point = _plan_row(x, start, length, method)
    for i in range(0, length, _RUN):
        keep_rolled()
        run = load_upto(x, start + i, x.size - start - i, _RUN)
        levels = _levels(run, factor, zero_point, method)
        if out.itemsize > 1:
            levels -= zero_point
        store_upto(out, at + i, out.size - at - i, convert(levels, out.dtype))
    return scale, zero_point


@kernel
def quantize_rows(
    share: Share, x: In2[np.float32], method: int, scales: Out1[np.float32],
    zero_points: Out1[np.int32], out: Out1[Steps],
) -> None:  # fmt: skip
    length = x.shape[1]
    out = out[: share.end * length]
    for row in range(share.first, share.end):
        at = row * length
        scales[row], zero_points[row] = quantize_row(x, at, length, method, out, at)


@kernel
def quantize_whole(
    x: In1[np.float32], out: Out1[np.uint8], scales: Out1[np.float32], zero_points: Out1[np.uint8]
) -> None:
    """By one scale and zero point, with a true division and ties to even."""
    below, above = _range(x, 0, x.size)
    low, high = np.int32(below).view(np.float32), np.int32(above).view(np.float32)
    scale = (high + low) / np.float32(255) if max(below, above) else np.float32(1)
    if max(below, above) >= _INFINITY_BITS:
        scale = np.float32(np.nan)
    origin = low / scale
    zero_point = np.rint(min(origin, np.float32(255))) if origin > 0 else np.float32(0)
    scales[0], zero_points[0] = scale, zero_point
    for at in range(0, x.size, _RUN):
        keep_rolled()
        levels = rint(load_upto(x, at, x.size - at, _RUN) / scale) + zero_point
        levels = convert(minimum(maximum(levels, 0.0), 255.0), np.int32)
        store_upto(out, at, x.size - at, convert(levels, np.uint8))


@kernel
def subtract_zero_point(
    x: In1[np.uint8], flip: int, zero_points: In1[np.int32], out: Out1[np.float32]
) -> None:
    """`flip` is 128 if the bytes are int8."""
    origin = zero_points[0] + flip
    for at in range(0, x.size, _RUN):
        keep_rolled()
        steps = convert(load_upto(x, at, x.size - at, _RUN) ^ flip, np.int32) - origin
        store_upto(out, at, x.size - at, convert(steps, np.float32))


@kernel
def to_integers(out: Out1[np.int32]) -> None:
    """In place, from the bits of whole floats."""
    for at in range(0, out.size, _RUN):
        keep_rolled()
        floats = bitcast(load_upto(out, at, out.size - at, _RUN), np.float32)
        store_upto(out, at, out.size - at, convert(floats, np.int32))


@inline
def scaled(sums: Vector, scale: Any, filter_scales: Vector, biases: Vector, how: Scaling) -> Vector:
    """NaN stays NaN."""
    if how.order == INPUT_FIRST:
        results = fma(sums * scale, filter_scales, biases)
    elif how.order == JOINT:
        results = sums * (filter_scales * scale) + biases
    else:
        results = sums * filter_scales * scale + biases
    return minimum(how.high, maximum(how.low, results))


@kernel
def scale_sums(
    share: Share, scales: In1[np.float32], filter_scales: In1[np.float32],
    biases: In1[np.float32], how: Scaling, out: Out3[np.float32],
) -> None:  # fmt: skip
    """In place. `out` is `[scales, pixels, channels]`, and the tables are whole vectors long."""
    _, pixels, channels = out.shape
    for part in outer(share, pixels):
        own = inner(share, part, pixels)
        for pixel in range(part * pixels + own.first, part * pixels + own.end):
            for c in range(0, channels, LANES):
                keep_rolled()
                at = pixel * channels + c
                sums = load_upto(out, at, out.size - at, LANES)
                factors = load(filter_scales, c, LANES), load(biases, c, LANES)
                store_upto(out, at, channels - c, scaled(sums, scales[part], *factors, how))
