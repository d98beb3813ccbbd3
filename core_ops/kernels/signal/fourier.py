"""The discrete Fourier transform in float64, by Stockham's algorithm.

Arrays are `[2, length, columns]`: a plane of real parts and one of imaginary parts. All columns are
transformed at once, so the innermost loops are long whatever the stage.
"""

import math
from typing import Any

import numpy as np

from core_ops.kernels.jit import In2, In3, Out1, Out3, inline, kernel
from core_ops.kernels.vector import (
    LANES,
    absolute,
    convert,
    load_upto,
    select,
    sqrt,
    store_upto,
    strided_lanes,
)

_PARTS = 2 * LANES


@inline
def _run(x: Any, start: int, span: int) -> Any:
    return x[0].reshape(-1)[start : start + span], x[1].reshape(-1)[start : start + span]


@kernel
def stage(
    x: In3[np.float64], roots: In2[np.float64], done: int, radix: int, out: Out3[np.float64]
) -> None:
    """Splits by `radix`, after stages whose radices multiply to `done`.

    `roots[:, k]` is exp(-2 pi i k / length).
    """
    length = x.shape[1]
    count, span = length // (done * radix), done * x.shape[2]
    for p in range(count):
        if radix == 2:
            (a, b), (c, d) = _run(x, p * span, span), _run(x, (p + count) * span, span)
            (e, f), (g, h) = _run(out, 2 * p * span, span), _run(out, (2 * p + 1) * span, span)
            cos, sin = roots[0, p * done], roots[1, p * done]
            for i in range(span):
                e[i], f[i] = a[i] + c[i], b[i] + d[i]
            for i in range(span):
                real, imaginary = a[i] - c[i], b[i] - d[i]
                g[i], h[i] = real * cos - imaginary * sin, real * sin + imaginary * cos
            continue
        for k in range(radix):
            g, h = _run(out, (radix * p + k) * span, span)
            for i in range(span):
                g[i] = h[i] = 0
            for j in range(radix):
                row = p + j * count
                (a, b), turn = _run(x, row * span, span), row * k * done % length
                cos, sin = roots[0, turn], roots[1, turn]
                for i in range(span):
                    g[i] += a[i] * cos - b[i] * sin
                    h[i] += a[i] * sin + b[i] * cos


@kernel
def spread(x: In3[np.float32], height: int, out: Out3[np.float64]) -> None:
    """Each row of each matrix as a column, cropped or padded with zeros to `height` rows.

    The columns of one row of all the matrices stand together.
    """
    matrices = x.shape[0]
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[0, i, j] = out[1, i, j] = 0
        for row in range(min(height, x.shape[1]) * (i < x.shape[2])):
            for matrix in range(matrices):
                out[0, i, row * matrices + matrix] = x[matrix, row, i]


@kernel
def separate(x: In3[np.float32], out: Out3[np.float64]) -> None:
    """From `[columns, rows, 2]` to `[2, rows, columns]`."""
    for row in range(x.shape[1]):
        for column in range(x.shape[0]):
            out[0, row, column], out[1, row, column] = x[column, row, 0], x[column, row, 1]


@kernel
def collect(x: In3[np.float64], out: Out3[np.float32]) -> None:
    """From `[2, rows, columns]` to `[columns, rows, 2]`."""
    for column in range(out.shape[0]):
        for row in range(out.shape[1]):
            out[column, row, 0], out[column, row, 1] = x[0, row, column], x[1, row, column]


@kernel
def magnitudes(x: In2[np.float32], out: Out1[np.float32]) -> None:
    """Of rows of a real and an imaginary part. An infinity outweighs NaN."""
    for i in range(0, out.size, LANES):
        both = convert(load_upto(x, 2 * i, x.size - 2 * i, _PARTS), np.float64)
        real, imaginary = strided_lanes(both, 0, 2, LANES), strided_lanes(both, 1, 2, LANES)
        is_infinite = (absolute(real) == math.inf) | (absolute(imaginary) == math.inf)
        lengths = select(is_infinite, math.inf, sqrt(real * real + imaginary * imaginary))
        store_upto(out, i, out.size - i, convert(lengths, np.float32))
