"""LiteRT's interpolated functions of 16-bit elements, one element at a time."""

import math
from functools import cache

import numpy as np

from tests.oracle.tensors import half_away


def _lerp(point, element):
    index, rest = divmod(int(element) + 2**15, 128)
    rise = (point(index + 1) - point(index) + 2**15) % 2**16 - 2**15
    return point(index) + (rise * rest + 64) // 128


@np.errstate(all="ignore")
def interpolate(function, elements, scale, output_scale, zero_point=0, real=np.float32):
    low, high = (real(scale) * real(end - zero_point) for end in (-(2**15), 2**15 - 1))
    step = (high - low) / real(512)
    steps = real(2**16) / (real(output_scale) * real(2**15 - 1) - real(output_scale) * -(2**15))

    def level(x):
        return real(function(x)) * steps

    @cache
    def point(index):
        start, end = (low + real(i) * step for i in (index, index + 1))
        value = real(half_away(level(start if index < 512 else high)))
        if index < 512:
            error = half_away((level(end) + value) / 2) - half_away(level(start + step / 2))
            value -= half_away(error / 2)
        return int(np.clip(np.nan_to_num(value), -(2**15), 2**15 - 1))

    return np.vectorize(lambda element: _lerp(point, element), [np.int64])(elements)


def _sigmoid_point(index):
    left, middle, right = (2**16 / (1 + math.exp(-(index + i) / 24)) for i in (0, 0.5, 1))
    return 2**16 - 1 if index == 255 else round(left + (middle - (left + right) / 2) / 2)


def sigmoid(op, x):
    """For scales under 2, where the first product has at most 32 bits."""
    shift = max(math.floor(math.log2(32767 / (x.scale * 12288))), 0)
    multiplier, span = int(x.scale * 12288 * 2**shift), 256 if op == "TANH" else 512

    def one(element):
        place = (int(element) * multiplier + 2**shift // 2) >> shift
        index, rest = divmod(abs(place), span)
        level = 65535 * 256 if op == "TANH" else 32767 * 1024
        if index < 255:
            level = _sigmoid_point(index) * (span - rest) + _sigmoid_point(index + 1) * rest
        if op == "TANH":
            return (level - 2**23 + 128) // 256 * (1 if place >= 0 else -1)
        return (level + 512) // 1024 if place >= 0 else 2**15 - (level + 512) // 1024

    return np.vectorize(one, [np.int64])(x.data)
