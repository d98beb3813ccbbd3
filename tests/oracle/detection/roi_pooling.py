import math

import numpy as np

from tests.oracle.tensors import half_away


def bins(near, far, stride, size, count, F):
    scale = F(np.float32(1) / np.float32(F(stride)))
    first, last = (int(half_away(F(corner) * scale)) for corner in (near, far))
    step = F(last - first + 1) / F(count)
    edges = [step * F(j) + F(first) for j in range(count + 1)]
    return [
        range(min(math.floor(edges[j]), size), min(math.ceil(edges[j + 1]), size))
        for j in range(count)
    ]


def roi_pooling(x, boxes, images, out_height, out_width, height_stride, width_stride, nchw):
    F = np.float16 if x.data.dtype == np.float16 else np.float32
    data = x.data.transpose(0, 2, 3, 1) if nchw else x.data
    _, height, width, depth = data.shape
    out = np.full((len(boxes.data), out_height, out_width, depth), x.zero_point, data.dtype)
    for box, (x1, y1, x2, y2) in enumerate(boxes.real()):
        for i, rows in enumerate(bins(y1, y2, height_stride, height, out_height, F)):
            for j, columns in enumerate(bins(x1, x2, width_stride, width, out_width, F)):
                pixels = [data[images.data[box], r, c] for r in rows for c in columns]
                for index, pixel in enumerate(pixels):
                    best = out[box, i, j]
                    best[...] = pixel if index == 0 else np.where(pixel > best, pixel, best)
    return x.holding(out.transpose(0, 3, 1, 2) if nchw else out)
