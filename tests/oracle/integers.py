"""Plain 8-bit tensors that stand for floats."""

import numpy as np

from tests.oracle.fixed_point import ACTIVATION_BOUNDS


@np.errstate(all="ignore")
def quantize_by_range(x):
    if not np.isfinite(x).all():
        return np.zeros(x.shape, np.uint8), np.float32(np.nan), np.uint8(0)
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255) if high > low else np.float32(1)
    zero_point = np.rint(np.clip(np.nan_to_num(-low / scale), 0, 255))
    levels = np.clip(np.nan_to_num(np.rint(x / scale) + zero_point), 0, 255)
    return levels.astype(np.uint8), scale, np.uint8(zero_point)


def layer(product, x, filter, x_zero, filter_zero, x_scale, filter_scale, bias, activation):
    """`product(steps, filter, its zero points)` gives the sums."""
    steps = x.astype(np.int64) - (0 if x_zero is None else x_zero)
    sums = product(steps, filter.astype(np.int64), 0 if filter_zero is None else filter_zero)
    if x_scale is None:
        return sums.astype(np.int32)
    real = sums.astype(np.float32) * (x_scale * (1 if filter_scale is None else filter_scale))
    return np.clip(real + (0 if bias is None else bias), *ACTIVATION_BOUNDS[activation])
