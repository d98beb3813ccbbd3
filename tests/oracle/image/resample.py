"""ONNX's Resize, an output at a time: places in float32, and sums in float64."""

import math

import numpy as np

from tests.oracle.tensors import half_away

f = np.float32


def place(i, n, m, s, coordinates, crop):
    i, (start, end), span = f(i), map(f, crop), f(n - 1)
    centred = (i + f(0.5)) / s
    return [
        lambda: centred - f(0.5),
        lambda: n / 2 * (1 - m / (s * n)) + centred - f(0.5),
        lambda: centred - f(0.5) if m > 1 else 0,
        lambda: i * span / f(m - 1) if m > 1 else 0,
        lambda: i / s,
        lambda: centred,
        lambda: (
            start * span + i * (end - start) * span / f(m - 1)
            if m > 1
            else (start + end) * span / 2
        ),
    ][coordinates]()


def nearest(at, s, rounding):
    low = math.floor(at)
    up = [at - low > 0.5, half_away(at) > low, False, at > low, at > low and s < 1][rounding]
    return low + int(up)


def cubic(d, a):
    if d <= 1:
        return (a + 2) * d**3 - (a + 3) * d**2 + 1
    return a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a


def weights(at, n, s, mode, a, exclude_outside, antialias):
    width = 1 / min(float(s), 1) if antialias else 1
    around = range(math.floor(at - mode * width), math.ceil(at + mode * width) + 1)
    distances = {j: abs(j - float(at)) / width for j in around if 0 <= j < n or not exclude_outside}
    found = {j: 1 - d if mode == 1 else cubic(d, a) for j, d in distances.items() if d < mode}
    return {j: weight / (sum(found.values()) or 1) for j, weight in found.items()}


def along(x, axis, m, s, crop, mode, coordinates, rounding, a, exclude_outside, antialias):
    """The result, and which of its slices lie outside a crop's input."""
    x, n = np.moveaxis(x, axis, 0), x.shape[axis]
    out, outside = np.zeros((m, *x.shape[1:]), x.dtype), np.zeros(m, bool)
    for i in range(m):
        at = place(i, n, m, s, coordinates, crop)
        outside[i] = coordinates == 6 and not 0 <= at <= n - 1
        if mode == 0:
            out[i] = x[np.clip(nearest(at, s, rounding), 0, n - 1)]
        else:
            for j, weight in weights(at, n, s, mode, a, exclude_outside, antialias).items():
                out[i] += weight * x[np.clip(j, 0, n - 1)]
    return np.moveaxis(out, 0, axis), outside
