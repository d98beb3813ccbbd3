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
    Vector,
    absolute,
    convert,
    load_upto,
    select,
    splat,
    sqrt,
    store_upto,
    strided_lanes,
)

_PARTS = 2 * LANES

Pair = tuple[Vector, Vector]  # real parts and imaginary ones


@inline
def _read(x: Any, at: int) -> Pair:
    half = x.size // 2
    return load_upto(x, at, half - at, LANES), load_upto(x, half + at, half - at, LANES)


@inline
def _write(out: Any, at: int, count: int, z: Pair) -> None:
    store_upto(out, at, count, z[0])
    store_upto(out, out.size // 2 + at, count, z[1])


@inline
def _butterfly(a: Pair, b: Pair) -> tuple[Pair, Pair]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inline
def _turned(z: Pair, roots: Any, turn: int) -> Pair:
    cos, sin = roots[0, turn], roots[1, turn]
    return z[0] * cos - z[1] * sin, z[0] * sin + z[1] * cos


@kernel
def stage(
    x: In3[np.float64], roots: In2[np.float64], done: int, radix: int, out: Out3[np.float64]
) -> None:
    """Splits by `radix`, after stages whose radices multiply to `done`.

    `roots[:, k]` is exp(-2 pi i k / length).
    """
    length = x.shape[1]
    count, span = length // (done * radix), done * x.shape[2]
    gap = count * span  # between the terms of one sum
    for p in range(count):
        for i in range(0, span, LANES):
            at, to, left, turn = p * span + i, radix * p * span + i, span - i, p * done
            if radix == 2:
                total, difference = _butterfly(_read(x, at), _read(x, at + gap))
                _write(out, to, left, total)
                _write(out, to + span, left, _turned(difference, roots, turn))
            elif radix == 4:
                a, b = _butterfly(_read(x, at), _read(x, at + 2 * gap))
                c, d = _butterfly(_read(x, at + gap), _read(x, at + 3 * gap))
                (total, second), (first, third) = _butterfly(a, c), _butterfly(b, (d[1], -d[0]))
                _write(out, to, left, total)
                _write(out, to + span, left, _turned(first, roots, turn))
                _write(out, to + 2 * span, left, _turned(second, roots, 2 * turn))
                _write(out, to + 3 * span, left, _turned(third, roots, 3 * turn))
            else:
                for k in range(radix):
                    total = splat(0.0, LANES), splat(0.0, LANES)
                    for j in range(radix):
                        own = (p + j * count) * k * done % length
                        total, _ = _butterfly(total, _turned(_read(x, at + j * gap), roots, own))
                    _write(out, to + k * span, left, total)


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
