import numpy as np

from tests.oracle.fixed_functions import inverse_sqrt
from tests.oracle.fixed_point import rescale
from tests.oracle.tensors import QS8, Tensor


@np.errstate(all="ignore")
def l2(x, axis):
    if x.is_quantized:
        multiplier, shift = inverse_sqrt((x.steps() ** 2).sum(axis, keepdims=True))
        middle = x.range[0] + 128
        if x.type == QS8 and axis in (-1, x.data.ndim - 1):
            steps = rescale(x.steps(), multiplier, shift + 7)
        else:
            steps = rescale(128 * x.steps(), multiplier, shift)
        levels = np.clip(steps + middle, *x.range)
        return Tensor(x.type, x.data, 1 / 128, middle).holding(levels)
    total = (x.real() ** 2).sum(axis, np.float64, keepdims=True)
    return x.holding(x.real() / np.maximum(np.sqrt(total), 1e-6))


@np.errstate(all="ignore")
def local_response(x, radius, bias, alpha, beta, axis):
    lines = np.moveaxis(x.real(), axis, 0)
    windows = (lines[max(i - radius, 0) : i + radius + 1] for i in range(len(lines)))
    sums = np.array([np.cumsum(window**2, 0)[-1] for window in windows]).reshape(lines.shape)
    factors = ((bias + alpha * sums).astype(np.float64) ** -beta).astype(np.float32)
    return x.holding(np.moveaxis(lines * factors, 0, axis))


@np.errstate(all="ignore")
def instance(x, gamma, beta, epsilon):
    """NHWC, in float32 and in the order of the pixels."""
    pixels = x.real().reshape(x.shape[0], -1, x.shape[3])

    def mean(terms):
        return (np.cumsum(terms, 1)[:, -1:] + 0) / np.float32(pixels.shape[1])

    centred = pixels - mean(pixels)
    result = centred * gamma / np.sqrt(mean(centred * centred) + epsilon) + beta
    return x.holding(result.reshape(x.shape))


@np.errstate(all="ignore")
def layer(x, scale, bias, epsilon):
    """In float64."""
    lines = x.real().astype(np.float64)
    centred = lines - lines.mean(-1, keepdims=True)
    standard = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + epsilon)
    return x.holding(standard * (scale.real() if scale else 1) + (bias.real() if bias else 0))
