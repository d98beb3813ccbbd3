"""Between float32 and quantized elements."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.elementwise.adjustable import adjustable
from core_ops.kernels.elementwise.quantized_binary import ByteOutput, to_bytes
from core_ops.kernels.jit import In1, In3, Kernel, Out1, Out3, inline, kernel
from core_ops.kernels.vector import (
    Vector,
    absolute,
    bitcast,
    convert,
    maximum,
    minimum,
    rint,
    select,
)

Stored = TypeVar("Stored", np.uint8, np.int8, np.int16)

_BELOW_HALF_BITS = 0x3EFFFFFF  # adding 0.5 itself would carry 0.49999997 up to 1
FAR = 2.0**16  # as many steps saturate any output


class Scaled(NamedTuple):
    scale: float  # the output's, or its reciprocal
    reach: float  # NaN, and more steps than this on either side, count as `beyond`
    beyond: float
    target: ByteOutput  # 16-bit outputs need only its zero point


@inline
def _bounded(steps: Vector, settings: Scaled) -> Vector:
    bounded = maximum(minimum(steps, FAR), -FAR)
    return select(absolute(steps) <= settings.reach, bounded, settings.beyond)


@inline
def _by_quotient(x: Vector, settings: Scaled) -> Vector:
    steps = _bounded(x / settings.scale, settings)
    sign = bitcast(steps, np.uint32) & 0x80000000
    return steps + bitcast(sign | _BELOW_HALF_BITS, np.float32)


@inline
def _by_quotient_to_even(x: Vector, settings: Scaled) -> Vector:
    return rint(_bounded(x / settings.scale, settings))


@inline
def _by_float64_quotient(x: Vector, settings: Scaled) -> Vector:
    steps = _bounded(convert(x, np.float64) / settings.scale, settings)
    return select(steps < 0.0, steps - 0.5, steps + 0.5)


@inline
def _by_reciprocal(x: Vector, settings: Scaled) -> Vector:
    return rint(_bounded(x * settings.scale, settings))


def _quantizers(steps: Callable[[Vector, Scaled], Vector]) -> dict[int, Kernel]:
    """By the bytes in an element of the output. `steps` are truncated."""

    @inline
    def as_bytes(x: Vector, settings: Scaled) -> Vector:
        return to_bytes(convert(steps(x, settings), np.int32), settings.target)

    @inline
    def as_words(x: Vector, settings: Scaled) -> Vector:
        zero_point = settings.target.zero_point - settings.target.flip
        levels = convert(steps(x, settings), np.int32) + zero_point
        return convert(minimum(maximum(levels, -(2**15)), 2**15 - 1), np.int16)

    return {
        1: adjustable(as_bytes, np.float32, np.uint8, Scaled),
        2: adjustable(as_words, np.float32, np.int16, Scaled),
    }


by_quotient, by_quotient_to_even, by_float64_quotient, by_reciprocal = map(
    _quantizers, (_by_quotient, _by_quotient_to_even, _by_float64_quotient, _by_reciprocal)
)


class Line(NamedTuple):
    """(q - zero_point) * scale + offset, rounded to float32 at each step."""

    zero_point: int
    scale: float
    offset: float = 0.0


@inline
def _dequantize(stored: Vector, line: Line) -> Vector:
    steps = convert(convert(stored, np.int32) - line.zero_point, np.float32)
    return steps * line.scale + line.offset


@inline
def _dequantize_fused(stored: Vector, line: Line) -> Vector:
    """Rounded only at the end, since float64 holds the rest exactly."""
    steps = convert(convert(stored, np.int32) - line.zero_point, np.float64)
    return convert(steps * line.scale + line.offset, np.float32)


dequantize = adjustable(_dequantize, Stored, np.float32, Line)
dequantize_fused = adjustable(_dequantize_fused, Stored, np.float32, Line)


@kernel
def dequantize_packed(
    x: In1[np.uint8], flip: int, zero_point: int, scale: float, out: Out1[np.float32]
) -> None:
    """Of 4-bit elements, the low half of a byte first. XORing one with `flip` makes it unsigned."""
    origin, step = np.float32(zero_point + flip), np.float32(scale)
    for i in range(out.size // 2):
        out[2 * i] = (np.float32((x[i] ^ flip) & 15) - origin) * step
        out[2 * i + 1] = (np.float32(((x[i] >> 4) ^ flip) & 15) - origin) * step
    if out.size % 2:
        out[-1] = (np.float32((x[-1] ^ flip) & 15) - origin) * step


@kernel
def scale_blocks(
    scales: In3[np.float32], zero_points: In3[np.int16], size: int, out: Out3[np.float32]
) -> None:
    """In place, `(out - zero point) * scale` for each block of `size` along the middle axis.

    Scales whose first dimension is 1 serve all of `out`'s.
    """
    outer, length, inner = out.shape
    for i in range(outer):
        own, line = i % scales.shape[0], out[i].reshape(-1)
        for block in range(scales.shape[1]):
            start, end = block * size, min((block + 1) * size, length)
            scale, zero_point = scales[own, block], zero_points[own, block]
            if inner == 1:
                run, origin, step = line[start:end], np.float32(zero_point[0]), scale[0]
                for j in range(run.size):
                    run[j] = (run[j] - origin) * step
                continue
            for j in range(start, end):
                row = out[i, j]
                for k in range(inner):
                    row[k] = (row[k] - np.float32(zero_point[k])) * scale[k]


class Clamp(NamedTuple):
    """Bytes are XORed with `flip`, clamped as uint8, and XORed with `output_flip`."""

    flip: int
    low: int
    high: int
    output_flip: int


@inline
def _clamp_bytes(x: Vector, clamp: Clamp) -> Vector:
    return minimum(maximum(x ^ clamp.flip, clamp.low), clamp.high) ^ clamp.output_flip


clamp_bytes = adjustable(_clamp_bytes, np.uint8, np.uint8, Clamp)
