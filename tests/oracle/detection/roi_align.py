"""ROI_ALIGN, a sample at a time. F is the float type that every step rounds to."""

import itertools

import numpy as np

from tests.oracle.fixed_point import multiplier_and_shift, rescale
from tests.oracle.tensors import half_away

WEIGHT_SCALE = np.float32(1) / np.float32(255)


def taps(F, low, high, stride, bins, ratio, length):
    """For each bin along one axis, each sample's two (cell, weight)."""
    scale = F(np.float32(1) / np.float32(stride))
    start = F(low) * scale
    step = max(F(high) * scale - start, F(1)) / F(bins)
    count = ratio or int(np.ceil(step))
    gap = step / F(count)

    def around(position):
        if np.floor(position) >= length - 1:
            return (length - 1, F(1)), (length - 1, F(0))
        fraction = position - np.floor(position)
        return (int(position), 1 - fraction), (int(position) + 1, fraction)

    return [
        [around(step * F(i) + start + gap / 2 + gap * F(k)) for k in range(count)]
        for i in range(bins)
    ]


def average(x, image, down, across, output):
    total = 0
    for rows, columns in itertools.product(down, across):
        value = 0
        for (row, by_y), (column, by_x) in itertools.product(rows, columns):
            weight = by_x * by_y
            if x.is_quantized:
                weight = int(half_away(weight / WEIGHT_SCALE))
            value = value + weight * image[row, column]
        total = total + value
    count = len(down) * len(across)
    if not x.is_quantized:
        return total / total.dtype.type(count)
    real = np.float32(x.scale) * WEIGHT_SCALE / np.float32(output.scale) / np.float32(count)
    return np.clip(rescale(total, *multiplier_and_shift(real)) + output.zero_point, *output.range)


@np.errstate(all="ignore")
def roi_align(
    x, boxes, batch_index, height, width, y_stride, x_stride, y_ratio, x_ratio, nchw, output
):
    F = np.float16 if x.data.dtype == np.float16 else np.float32
    maps = x.steps() if x.is_quantized else x.data
    maps = maps.transpose(0, 2, 3, 1) if nchw else maps
    out = np.zeros((len(boxes.data), height, width, maps.shape[3]))
    for box, (x1, y1, x2, y2) in enumerate(boxes.real()):
        rows = taps(F, y1, y2, y_stride, height, y_ratio, maps.shape[1])
        columns = taps(F, x1, x2, x_stride, width, x_ratio, maps.shape[2])
        for i, j in np.ndindex(height, width):
            out[box, i, j] = average(x, maps[batch_index.data[box]], rows[i], columns[j], output)
    return output.holding(np.ascontiguousarray(out.transpose(0, 3, 1, 2) if nchw else out))
