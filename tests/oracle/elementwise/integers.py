"""Plain 8-bit tensors that stand for floats."""

import numpy as np


@np.errstate(all="ignore")
def quantize_by_range(x):
    if not np.isfinite(x).all():
        return np.zeros(x.shape, np.uint8), np.float32(np.nan), np.uint8(0)
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255) if high > low else np.float32(1)
    zero_point = np.rint(np.clip(np.nan_to_num(-low / scale), 0, 255))
    levels = np.clip(np.nan_to_num(np.rint(x / scale) + zero_point), 0, 255)
    return levels.astype(np.uint8), scale, np.uint8(zero_point)
