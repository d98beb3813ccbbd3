"""Rescaling and tables for tensors of more than 8 bits. A *word* is a 16-bit element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.blocks import transcendental
from core_ops.blocks.quantization.conversion import half_away
from core_ops.blocks.widening import via_wider_integers
from core_ops.kernels.elementwise import words
from core_ops.kernels.elementwise.quantized_binary import Factor
from core_ops.model import Array, Operand
from core_ops.schema import Step

_NEARLY_ONE = 0.9993070929904525  # 2**-0.001


def rescaling_step(zero_point: int, by: Factor, output: Operand) -> Step:
    """The step `(x, out)` between integers of up to 32 bits, with two roundings."""
    plan = words.Rescaling(zero_point, by, output.zero_point, *output.type.range)
    return via_wider_integers(
        lambda x, out: (words.requantize.on(x.reshape(-1), plan, out.reshape(-1)),)
    )


def power_of_two(scale: float) -> int | None:
    """Its exponent, if LiteRT takes the scale for one: it allows an error of 0.07%."""
    fraction, exponent = math.frexp(scale / _NEARLY_ONE)
    return exponent - 1 if fraction * _NEARLY_ONE * _NEARLY_ONE < 0.5 else None


@np.errstate(all="ignore")
def breakpoints(
    function: Callable[[Array], Array], scale: Any, output_scale: Any, zero_point: int = 0
) -> Array:
    """LiteRT's 513 results across int16, in the precision of the scales.

    Each is moved by half the error that interpolating would leave midway to the next.
    """
    real = type(scale)
    low, high = scale * real(-(2**15) - zero_point), scale * real(2**15 - 1 - zero_point)
    to_steps = real(2**16) / (output_scale * real(2**15 - 1) + output_scale * real(2**15))
    step = (high - low) / real(512)
    places = low + np.arange(513, dtype=real) * step
    levels = function(places) * to_steps
    starts, middles = half_away(levels[:-1]), function(places[:-1] + step / 2) * to_steps
    errors = half_away((levels[1:] + starts) / 2) - half_away(middles)
    last = half_away(function(np.array([high])) * to_steps)
    points = np.append(starts - half_away(errors / 2), last)
    return np.asarray(np.nan_to_num(points).clip(-(2**15), 2**15 - 1), np.int16)


def interpolated(points: Array, x: Array) -> Array:
    """Between `breakpoints`. A slope has 16 bits, and wraps."""
    index = (x >> 7) + 256
    rise = np.diff(points)[index].astype(np.int32) * (x & 127)
    return np.asarray(points[index] + ((rise + 64) >> 7)).astype(np.int16)


def _sigmoid_breakpoints() -> Array:
    """The logistic function of 0/24 to 255/24 in Q0.16, raised by half the sag of each chord."""
    exact = 2**16 / (1 + transcendental.exp(np.arange(513) / -48))
    sag = exact[1::2] - (exact[:-1:2] + exact[2::2]) / 2
    return np.append(np.rint(exact[:-1:2] + sag / 2)[:-1], 2**16 - 1).astype(np.int64)


def interpolated_sigmoid(x: Array, scale: float, *, is_tanh: bool) -> Array:
    """In Q0.15. tanh(x) is 2 logistic(2x) - 1, so it reads the same breakpoints twice as fast."""
    multiplier, shift = min(scale * 4096 * 3, 2**31 - 1), 0
    while multiplier <= (2**15 - 1) / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    x = (x.astype(np.int64) * int(multiplier) + (1 << shift >> 1)).astype(np.int32).astype(
        np.int64
    ) >> shift
    points, bits = _sigmoid_breakpoints(), 9 - is_tanh
    index, rest = np.minimum(np.abs(x) >> bits, 254), np.abs(x) & (1 << bits) - 1
    level = (points[index] << bits) + rest * (points[index + 1] - points[index])
    is_far = np.abs(x) >> bits >= 255
    if is_tanh:
        level = np.where(is_far, 0xFFFF << 8, level) - 2**23
        return np.asarray(np.where(x >= 0, level + 128, 127 - level) >> 8, np.int16)
    level = np.where(is_far, 0x7FFF << 10, level)
    return np.asarray(np.where(x >= 0, level + 512, 2**25 + 511 - level) >> 10, np.int16)
