"""Quantization arithmetic that is done once, when a call is prepared."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from core_ops.blocks.steps import bits
from core_ops.kernels.elementwise import lookup
from core_ops.model import Array, Operand
from core_ops.profiles import rules
from core_ops.schema import Launches, Prepare, Step

FLOAT32_MAX = float(np.finfo(np.float32).max)


class Activation(IntEnum):
    """NNAPI's fuse codes."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3

    @property
    def bounds(self) -> tuple[float, float]:
        return ((-math.inf, math.inf), (0.0, math.inf), (-1.0, 1.0), (0.0, 6.0))[self]

    def float_bounds(self, clamp: rules.Clamp) -> tuple[float, float]:
        low, high = self.bounds
        if clamp is rules.Clamp.FINITE:
            return max(low, -FLOAT32_MAX), min(high, FLOAT32_MAX)
        return low, high

    def quantized_bounds(self, output: Operand) -> tuple[int, int]:
        low, high = quantize(np.array(self.bounds, np.float32), output)
        return int(low), int(high)


ACTIVATION_DOC = "The activation applied to the result."


def half_away(x: Any) -> Array:
    """To whole numbers, ties away from zero, in x's own precision."""
    whole = np.trunc(x)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole))


def dequantize(stored: Array, operand: Operand) -> Array:
    with np.errstate(over="ignore"):
        steps = (stored.astype(np.int32) - operand.zero_point).astype(np.float32)
        return np.asarray(steps * np.float32(operand.scale))


def quantize(real: Array, operand: Operand) -> Array:
    """half_away(real / scale) + zero_point in float32, clamped. NaN gives the highest value."""
    low, high = operand.type.range
    with np.errstate(all="ignore"):
        steps = half_away(real / np.float32(operand.scale)) + np.float32(operand.zero_point)
    return np.asarray(np.fmax(np.fmin(steps, high), low), operand.type.dtype)


def fixed_point(real: float) -> tuple[int, int]:
    """(multiplier, shift) with real ≈ multiplier × 2^(shift − 31), for `rounding.rescale`.

    Below 2^-32 it is (0, 0). The caller refuses an infinite `real`.
    """
    fraction, shift = math.frexp(real)
    multiplier = int(half_away(fraction * 2.0**31))
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (0, 0) if shift < -31 else (multiplier, shift)


def short_multiplier(multiplier: int) -> int:
    """One from `fixed_point`, rounded to 16 bits as LiteRT rounds it."""
    return min((multiplier + 2**15) >> 16, 2**15 - 1)


def every_byte(operand: Operand) -> Array:
    """All 256 elements of an 8-bit type, in the order of their bits."""
    return np.arange(256, dtype=np.uint8).view(operand.type.dtype)


def table_step(table: Array) -> Step:
    """The step `(x, out)` that maps 8-bit elements; `table` holds the results for `every_byte`."""
    entries = bits(np.ascontiguousarray(table))
    if entries.shape != (256,):
        raise ValueError("a table has 256 entries")

    def step(x: Array, out: Array) -> Launches:
        return (lookup.map_bytes.on(bits(x.reshape(-1)), entries, bits(out.reshape(-1))),)

    return step


def lookup_table(function: Callable[[Array, Array], object]) -> Prepare:
    """Dequantize `input`, apply a float32 kernel, quantize to `output`: once for each byte."""

    def prepare(call: Any) -> Step:
        results = np.empty(256, np.float32)
        function(dequantize(every_byte(call.input), call.input), results)
        return table_step(quantize(results, call.output))

    return prepare
