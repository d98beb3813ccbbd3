import numpy as np

from tests.oracle.tensors import half_away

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


@np.errstate(all="ignore")
def bilinear(x, height, width, *flags):
    data = x.data.astype(np.float32)
    terms = [
        data[:, rows][:, :, columns] * down[:, None, None] * along[:, None]
        for columns, along in _neighbours(x.shape[2], width, *flags)
        for rows, down in _neighbours(x.shape[1], height, *flags)
    ]
    total = terms[0] + terms[1] + terms[2] + terms[3]
    return x.holding(np.trunc(total + HALF) if x.is_quantized else total + 0)
