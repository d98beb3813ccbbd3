"""MediaPipe's kernels, on NHWC arrays."""

import numpy as np

LOWEST = np.finfo(np.float32).min


def pool(x, height, width, is_padded):
    if is_padded:
        missing = -x.shape[1] % height, -x.shape[2] % width
        x = np.pad(
            x, [(0, 0), *((n // 2, n - n // 2) for n in missing), (0, 0)], constant_values=LOWEST
        )
    rows, columns = x.shape[1] // height, x.shape[2] // width
    tiles = np.fmax(
        [x[:, i::height, j::width][:, :rows, :columns] for i, j in np.ndindex(height, width)],
        LOWEST,
    )
    return tiles.max(0), tiles.argmax(0) + 0.1


def unpool(x, places, height, width):
    result = np.empty((len(x), x.shape[1] * height, x.shape[2] * width, x.shape[3]), x.dtype)
    for place, (i, j) in enumerate(np.ndindex(height, width)):
        result[:, i::height, j::width] = np.where(np.floor(places) == place, x, 0)
    return result
