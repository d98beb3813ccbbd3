"""Sums of products, tap by tap, and the rounding that each arithmetic gives them."""

import ml_dtypes
import numpy as np

from tests.oracle.fixed_point import (
    ACTIVATION_BOUNDS,
    activation_range,
    doubling_high_multiply,
    multiplier_and_shift,
    rescale,
)
from tests.oracle.tensors import I32, QU8, SYMM16, half_away

FLOAT32_MAX = float(np.finfo(np.float32).max)
BY_EIGHTS = "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV_2D"


def numbers(tensor):
    """What is multiplied: integers without their zero point, or floats in float64."""
    return tensor.steps() if tensor.data.dtype.kind in "iu" else tensor.data.astype(np.float64)


def same_padding(size, extent, stride):
    total = max((-(-size // stride) - 1) * stride + extent - size, 0)
    return total // 2, total - total // 2


@np.errstate(invalid="ignore")
def convolve(x, filters, paddings, strides, dilations, groups):
    """NHWC images and `[channels, height, width, depth / groups]` filters. Pairs are (y, x)."""
    x = np.pad(x, [(0, 0), *paddings, (0, 0)])
    channels, *taps, depth = filters.shape
    height, width = (
        (x.shape[1 + i] - (taps[i] - 1) * dilations[i] - 1) // strides[i] + 1 for i in range(2)
    )
    sums = np.zeros((len(x), height, width, groups, channels // groups), x.dtype)
    for i, j in np.ndindex(*taps):
        seen = x[:, i * dilations[0] :: strides[0], j * dilations[1] :: strides[1]]
        seen = seen[:, :height, :width].reshape(len(x), height, width, groups, 1, depth)
        sums += (seen * filters[:, i, j].reshape(groups, -1, depth)).sum(-1)
    return sums.reshape(len(x), height, width, channels)


@np.errstate(invalid="ignore")
def spread(x, filters, cropped, strides, size):
    """The transposed convolution, `size` outputs large from `cropped` on."""
    sums = np.zeros((len(x), *size, len(filters)), x.dtype)
    for y, z, i, j in np.ndindex(*x.shape[1:3], *filters.shape[1:3]):
        row, column = y * strides[0] + i - cropped[0], z * strides[1] + j - cropped[1]
        if 0 <= row < size[0] and 0 <= column < size[1]:
            sums[:, row, column] += (x[:, y, z, None] * filters[:, i, j]).sum(-1)
    return sums


def _under_tap(padded, tap, strides, dilations, windows):
    starts = np.multiply(tap, dilations)
    return padded[:, *map(slice, starts, starts + strides * (windows - 1) + 1, strides)]


def convolve_volumes(x, filters, paddings, strides, dilations, windows):
    padded = np.pad(x, [(0, 0), *paddings, (0, 0)])
    taps = np.ndindex(*filters.shape[:3])
    terms = (_under_tap(padded, tap, strides, dilations, windows) @ filters[tap] for tap in taps)
    return sum(terms, np.zeros((len(x), *windows, filters.shape[4])))


def spread_volumes(x, filters, paddings, strides, dilations, size):
    padded = np.zeros((len(x), *(size + paddings.sum(1)), filters.shape[3]))
    for tap in np.ndindex(*filters.shape[:3]):
        _under_tap(padded, tap, strides, dilations, np.array(x.shape[1:4]))[...] += (
            x @ filters[tap].T
        )
    return padded[:, *map(slice, paddings[:, 0], paddings[:, 0] + size)]


@np.errstate(invalid="ignore")
def multiply(a, b):
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def filter_scales(filter):
    return np.array(filter.channel_scales or [filter.scale], np.float32)


def requantized(op, arithmetic, sums, x, filter, bias, output):
    is_wide = x.type == SYMM16 and (filter.type == SYMM16 or bias is None or bias.type != I32)
    sums = sums if x.type == SYMM16 else sums.astype(np.int32).astype(np.int64)
    scales = filter_scales(filter)
    products = scales * np.float32(x.scale)
    if arithmetic == "xnnpack":
        return np.rint(sums.astype(np.float32) * (products / np.float32(output.scale)))
    if arithmetic != "nnapi" and op != "BATCH_MATMUL":
        products = scales.astype(np.float64) * x.scale
    reals = products.astype(np.float64) / output.scale
    is_in_float64 = filter.type != SYMM16 and (is_wide or arithmetic == "litert-reference")
    if op == "FULLY_CONNECTED" and is_in_float64:
        return half_away(sums * reals)
    multipliers, shifts = np.array([multiplier_and_shift(real) for real in reals]).T
    if is_wide:
        reduced = np.minimum((multipliers + 2**15) >> 16, 2**15 - 1)
        return ((sums * reduced + 2 ** (14 - shifts)) >> (15 - shifts)).astype(np.int32)
    channels, upward = sums.shape[-1], False
    if arithmetic == "litert-optimized" and op in ("CONV_2D", "FULLY_CONNECTED"):
        upward = True
    elif arithmetic == "litert-optimized" and op in BY_EIGHTS and x.type != QU8:
        upward = np.arange(channels) < channels - channels % 8
    elif arithmetic == "litert-optimized" and op == "TRANSPOSE_CONV_2D":
        upward = np.arange(sums.size).reshape(sums.shape) < sums.size - sums.size % 16
    product = doubling_high_multiply((sums << np.maximum(shifts, 0)).astype(np.int32), multipliers)
    ties_up = np.floor(product / 2.0 ** np.maximum(-shifts, 0) + 0.5)
    return np.where(upward, ties_up, rescale(sums, multipliers, shifts))


@np.errstate(all="ignore")
def through_8_bits(x, axes, arithmetic, asymmetric):
    """What the floats stand for once each part over `axes` is quantized by its own range."""
    low, high = x.min(axes, keepdims=True, initial=0), x.max(axes, keepdims=True, initial=0)
    one, rounded = np.float32(1), half_away
    if arithmetic == "xnnpack":
        factor, rounded = 255 / (high - low), np.rint
        first, last, scale = low * factor, high * factor, one / factor
        zero = np.where((first - 128) + (last + 127) > 0, -128 - first, 127 - last)
    elif asymmetric:
        step = (high.astype(np.float64) - low) / 255
        first, last, scale = low / step, high / step, step.astype(np.float32)
        factor, zero = one / scale, np.where(128 - first < 127 + last, -128 - first, 127 - last)
    else:
        reach = np.maximum(-low, high)
        scale, factor, zero = reach / 127, 127 / reach, 0
    zero = rounded(np.clip(zero, -128, 127))
    steps = np.clip(rounded(x * factor) + zero, -128, 127) - zero
    real = np.where(low == high, 0, steps.astype(np.float64) * scale)
    return np.where(np.isfinite(low) & np.isfinite(high), real, np.nan)


def real_weights(filter, arithmetic):
    """Symmetric ones, in float64."""
    if filter.per_axis:
        scales = np.reshape(filter.per_axis["block_scales"], (len(filter.data), -1))
        scales = scales.astype(ml_dtypes.bfloat16 if arithmetic == "xnnpack" else np.float32)
        scales = np.repeat(scales.astype(np.float64), filter.per_axis["block_size"], 1)
        return filter.data * scales[:, : filter.shape[1]]
    scales, axis = filter_scales(filter).astype(np.float64), filter.channel_dim or 0
    return filter.data * scales.reshape(-1, *[1] * (filter.data.ndim - 1 - axis))


def finished(op, arithmetic, sums, x, filter, activation, output, bias=None):
    """`sums` include the bias. An `activation` of None does not clamp at all."""
    if x.is_quantized:
        steps = requantized(op, arithmetic, sums, x, filter, bias, output) + output.zero_point
        return output.holding(np.clip(steps, *activation_range(activation or 0, output)))
    if activation is not None:
        sums = np.clip(sums, *ACTIVATION_BOUNDS[activation])
        sums = sums if arithmetic == "xnnpack" else np.clip(sums, -FLOAT32_MAX, FLOAT32_MAX)
    return output.holding(sums)


def integer_layer(product, x, filter, x_zero, filter_zero, x_scale, filter_scale, bias, activation):
    """`product(steps, filter, its zero points)` gives the sums."""
    steps = x.astype(np.int64) - (0 if x_zero is None else x_zero)
    sums = product(steps, filter.astype(np.int64), 0 if filter_zero is None else filter_zero)
    if x_scale is None:
        return sums.astype(np.int32)
    real = sums.astype(np.float32) * (x_scale * (1 if filter_scale is None else filter_scale))
    return np.clip(real + (0 if bias is None else bias), *ACTIVATION_BOUNDS[activation])
