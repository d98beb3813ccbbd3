import numpy as np

from tests.oracle.tensors import SYMM16, half_away

ONE, HALF = np.float32(1), np.float32(0.5)


def _places(size, outputs, align_corners, half_pixel_centers):
    ends = int(align_corners and outputs > 1)
    scale = np.float32(size - ends) / np.float32(outputs - ends)
    return (np.arange(outputs, dtype=np.float32) + HALF * half_pixel_centers) * scale


def nearest(x, height, width, align_corners, half_pixel_centers):
    data = x.data
    for axis, outputs in (1, height), (2, width):
        places = _places(x.shape[axis], outputs, align_corners, half_pixel_centers)
        whole = half_away(places) if align_corners else np.floor(places)
        data = data.take(whole.astype(int), axis, mode="clip")
    return x.holding(data)


def _neighbours(size, outputs, align_corners, half_pixel_centers):
    places = _places(size, outputs, align_corners, half_pixel_centers) - HALF * half_pixel_centers
    low, high = np.maximum(np.floor(places), 0), np.minimum(np.ceil(places), size - 1)
    return (low.astype(int), ONE - (places - low)), (high.astype(int), places - low)


def _bilinear_words(x, height, width, align_corners, half_pixel_centers):
    """With weights in 1024ths, one axis after the other."""
    data = x.steps()
    for axis, outputs in (1, height), (2, width):
        ends = int(align_corners and outputs > 1)
        step = (1024 * (x.shape[axis] - ends) + (outputs - ends) // 2) // (outputs - ends)
        places = np.arange(outputs) * step + (step // 2 - 512) * half_pixel_centers
        low, weights = np.divmod(np.maximum(places, 0), 1024)
        first, second = (data.take(low + i, axis, mode="clip") for i in (0, 1))
        data = first * 1024 + (second - first) * weights.reshape(-1, *[1] * (3 - axis))
    return x.holding(half_away(data / 2**20))


@np.errstate(all="ignore")
def bilinear(x, height, width, *flags):
    if x.type == SYMM16:
        return _bilinear_words(x, height, width, *flags)
    data = x.data.astype(np.float32)
    terms = [
        data[:, rows][:, :, columns] * down[:, None, None] * along[:, None]
        for columns, along in _neighbours(x.shape[2], width, *flags)
        for rows, down in _neighbours(x.shape[1], height, *flags)
    ]
    total = terms[0] + terms[1] + terms[2] + terms[3]
    return x.holding(np.trunc(total + HALF) if x.is_quantized else total + 0)
