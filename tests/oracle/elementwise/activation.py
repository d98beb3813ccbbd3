"""Activations and other functions of one tensor, and quantizing."""

import math
from dataclasses import replace

import numpy as np

from tests.oracle.elementwise import words
from tests.oracle.elementwise.arithmetic import times
from tests.oracle.fixed_functions import ONE, exp_of_negative, one_over_one_plus
from tests.oracle.fixed_point import (
    ACTIVATION_BOUNDS,
    activation_range,
    divide_by_power_of_two,
    multiplier_and_shift,
    rescale,
)
from tests.oracle.tensors import I32, SYMM16, half_away

FUSE_CODES = {"RELU": 1, "RELU1": 2, "RELU6": 3}


def _gelu(x, approximate):
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))


def _gelu_in_float32(x, approximate):
    if approximate:
        inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
        return x / 2 * (1 + np.float32(math.tanh(inner)))
    return x / 2 * np.float32(math.erfc(x * np.float32(-math.sqrt(0.5))))


def _elu(x, alpha):
    below = alpha * np.expm1(x)
    return np.where(x > 0, x, 0) + np.where(below < 0, below, 0)


IN_FLOAT64 = {
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "TANH": np.tanh,
    "ELU": _elu,
    "GELU": _gelu,
    "LEAKY_RELU": lambda x, alpha: np.where(x > 0, x, x * alpha),
    "NEG": np.negative,
    "SIGN": np.sign,
    "SQUARE": np.square,
    "CEIL": np.ceil,
    "ROUND": lambda x: np.where((x >= -0.5) & (x < 0), 0.0, np.rint(x)),
    "COS": np.cos,
}


def _saturated(steps, output):
    return output.holding(np.clip(steps + output.zero_point, *output.range))


@np.errstate(all="ignore")
def function(op, x, output, *parameters):
    if x.data.dtype.kind == "i" and (op == "NEG" or not x.is_quantized):
        return output.holding(IN_FLOAT64[op](x.data))
    if x.type == SYMM16:
        levels = words.interpolate(
            lambda y: _gelu_in_float32(y, *parameters), x.data, x.scale, output.scale
        )
        return output.holding(levels)
    real = IN_FLOAT64[op](x.real().astype(np.float64), *parameters).astype(np.float32)
    if not x.is_quantized:
        return output.holding(real)
    return _saturated(half_away(real * (np.float32(1) / np.float32(output.scale))), output)


def relu(op, x):
    if x.is_quantized:
        return x.holding(np.clip(x.data, *activation_range(FUSE_CODES[op], x)))
    (low, high), real = ACTIVATION_BOUNDS[FUSE_CODES[op]], x.real()
    return x.holding(np.minimum(np.where(real > low, real, low), min(high, np.finfo("f").max)))


def quantized_sigmoid(op, x):
    if x.type == SYMM16:
        return replace(x, scale=2.0**-15).holding(words.sigmoid(op, x))
    multiplier, shift = multiplier_and_shift(x.scale * 2**27)
    radius, lowest = math.floor(15 * 2**27 / 2**shift), x.range[0]
    real = rescale(np.clip(x.steps(), -radius, radius), multiplier, shift)
    if op == "LOGISTIC":
        upper = one_over_one_plus(exp_of_negative(-np.abs(real), 4))
        steps = divide_by_power_of_two(np.where(real >= 0, upper, ONE - upper), 23)
        output = replace(x, scale=1 / 256, zero_point=lowest)
    else:  # tanh(x) is 2 logistic(2x) - 1
        size = 2 * one_over_one_plus(exp_of_negative(-np.abs(real), 5)) - 2**31
        steps = divide_by_power_of_two(np.sign(real) * size, 24)
        output = replace(x, scale=1 / 128, zero_point=lowest + 128)
    is_far = np.abs(x.steps()) >= radius if lowest else np.abs(x.steps()) > radius
    return _saturated(np.where(is_far, np.where(x.steps() > 0, 999, -999), steps), output)


def quantized_leaky_relu(x, alpha, output):
    below = np.sign(alpha) * times(x.steps(), x.scale * abs(alpha) / output.scale)
    above = times(x.steps(), x.scale / output.scale)
    return _saturated(np.where(x.steps() < 0, below, above), output)


def _short(real):
    multiplier, shift = multiplier_and_shift(real)
    return min(math.floor(multiplier / 2**16 + 0.5), 2**15 - 1) / 2**15, shift


@np.errstate(all="ignore")
def hard_swish(x, output):
    if not x.is_quantized:
        return output.holding(x.real() * np.clip(x.real() + 3, 0, 6) / 6)
    fine, scale = x.steps() * 128, np.float32(x.scale) / 128
    fraction, shift = _short(scale / np.float32(3 / 2**15))
    if shift > 0:
        gate = np.floor(np.clip(fine * 2 ** (shift - 1), -(2**15), 2**15 - 1) * fraction + 0.5)
        gate = np.clip(gate * 2, -(2**15), 2**15 - 1)
    else:
        gate = divide_by_power_of_two(np.floor(fine * fraction + 0.5), -shift)
    fraction, shift = _short(scale / np.float32(output.scale))
    product = np.trunc((gate + 2**15) // 2 * np.floor(fine * fraction + 0.5) / 2**15)
    return _saturated(divide_by_power_of_two(product, -shift), output)


@np.errstate(all="ignore")
def quantize(x, output):
    if x.is_quantized or x.type == I32:
        return _saturated(times(x.steps(), x.scale / output.scale), output)
    steps = half_away(x.real() / np.float32(output.scale))
    if output.data.itemsize == 2:  # only LiteRT has it
        beyond = np.inf if output.zero_point < 0 else -np.inf
        return _saturated(np.where(np.abs(steps) < 2**31, steps, beyond), output)
    return _saturated(np.where(np.isnan(steps), np.inf, steps), output)


def _dequantize_per_axis(x):
    per = "block" if "block_size" in x.per_axis else "channel"
    dim, real = x.per_axis[f"{per}_dim"], np.empty(x.shape, np.float32)
    scales, zero_points = x.per_axis[f"{per}_scales"], x.per_axis[f"{per}_zero_points"]
    for index in np.ndindex(x.shape):
        own = index[dim]
        if per == "block":
            own = (*index[:dim], index[dim] // x.per_axis["block_size"], *index[dim + 1 :])
        real[index] = np.float32(int(x.data[index]) - zero_points[own]) * scales[own]
    return real


def dequantize(x, output):
    if x.per_axis:
        return output.holding(_dequantize_per_axis(x))
    if x.channel_scales is None:
        return output.holding(x.real())
    channels_last = np.moveaxis(x.data, x.channel_dim, -1) * np.float32(x.channel_scales)
    return output.holding(np.ascontiguousarray(np.moveaxis(channels_last, -1, x.channel_dim)))
