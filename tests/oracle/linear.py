"""Sums of products, tap by tap, and the rounding that each arithmetic gives them."""

import numpy as np

from tests.oracle.fixed_point import (
    ACTIVATION_BOUNDS,
    activation_range,
    doubling_high_multiply,
    multiplier_and_shift,
    rescale,
)
from tests.oracle.tensors import QS8, half_away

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


@np.errstate(invalid="ignore")
def multiply(a, b):
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def requantized(op, arithmetic, sums, x, filter, output):
    sums = sums.astype(np.int32).astype(np.int64)
    scales = np.array(filter.channel_scales or [filter.scale], np.float32)
    products = scales * np.float32(x.scale)
    if arithmetic == "xnnpack":
        return np.rint(sums.astype(np.float32) * (products / np.float32(output.scale)))
    if arithmetic != "nnapi" and op != "BATCH_MATMUL":
        products = scales.astype(np.float64) * x.scale
    reals = products.astype(np.float64) / output.scale
    if (op, arithmetic) == ("FULLY_CONNECTED", "litert-reference"):
        return half_away(sums * reals)
    multipliers, shifts = np.array([multiplier_and_shift(real) for real in reals]).T
    channels, upward = sums.shape[-1], False
    if arithmetic == "litert-optimized" and op in ("CONV_2D", "FULLY_CONNECTED"):
        upward = True
    elif arithmetic == "litert-optimized" and op in BY_EIGHTS and x.type == QS8:
        upward = np.arange(channels) < channels - channels % 8
    elif arithmetic == "litert-optimized" and op == "TRANSPOSE_CONV_2D":
        upward = np.arange(sums.size).reshape(sums.shape) < sums.size - sums.size % 16
    product = doubling_high_multiply((sums << np.maximum(shifts, 0)).astype(np.int32), multipliers)
    ties_up = np.floor(product / 2.0 ** np.maximum(-shifts, 0) + 0.5)
    return np.where(upward, ties_up, rescale(sums, multipliers, shifts))


def finished(op, arithmetic, sums, x, filter, activation, output):
    """`sums` include the bias. An `activation` of None does not clamp at all."""
    if x.is_quantized:
        steps = requantized(op, arithmetic, sums, x, filter, output) + output.zero_point
        return output.holding(np.clip(steps, *activation_range(activation or 0, output)))
    if activation is not None:
        sums = np.clip(sums, *ACTIVATION_BOUNDS[activation])
        sums = sums if arithmetic == "xnnpack" else np.clip(sums, -FLOAT32_MAX, FLOAT32_MAX)
    return output.holding(sums)
