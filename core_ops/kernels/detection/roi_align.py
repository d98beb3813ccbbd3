"""Averaging bilinear samples over the bins of each box."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.detection.box_coding import pair
from core_ops.kernels.elementwise.maps import Lanewise
from core_ops.kernels.jit import In1, In2, In3, In4, Kernel, Out1, Out4, inline, kernel
from core_ops.kernels.math.rounding import clamp, half_away_lanes, rescale
from core_ops.kernels.vector import (
    LANES,
    Vector,
    concatenate,
    convert,
    float_to_half,
    floor,
    half_to_float,
    interleave,
    lane,
    load,
    load_upto,
    splat,
    store,
    store_upto,
)

Byte = TypeVar("Byte", np.uint8, np.int8)

WIDTH = 2 * LANES  # `sums` has this many spare elements
WEIGHT_SCALE = np.float32(1) / np.float32(255)

# A box's grid has these rows, each an (x, y) pair.
_START, _BIN, _SPACING = range(3)

Corners = tuple[int, int, int, int]
Quantization = tuple[int, int, int, int]  # the two zero points, then the output's range


@inline
def _neighbours(cell: float, fraction: float, last: int) -> tuple[int, int, np.float32]:
    """The two cells around a position, and the share of the second. NaN counts as past the end."""
    if 0 <= cell < last:
        return int(cell), int(cell) + 1, np.float32(fraction)
    return last, last, np.float32(0)


@inline
def _channels(x: In4[Any], offset: int) -> Vector:
    """Lanes past the last channel read on into the next pixel, and are never used."""
    return load_upto(x, offset, x.size - offset, WIDTH)


def _aligner(
    rounded: Lanewise, add: Callable[..., None], average: Callable[..., None], element: Any
) -> Kernel:
    """`rounded` narrows each step of the geometry; `add` and `average` do a bin's channels."""
    total = np.float32 if element is np.float32 else np.int32

    def align(
        x: In4[element],
        batch_index: In1[np.int32],
        grids: In3[np.float32],
        factors: In2[np.int64],  # samples across and down, then the multiplier and the shift
        quantization: Quantization,
        sums: Out1[total],  # type: ignore[valid-type]
        out: Out4[element],
    ) -> None:
        _, height, width, depth = x.shape
        for box in range(out.shape[0]):
            grid, top = grids[box], batch_index[box] * height
            spacing = load(grid, 2 * _SPACING, 2)
            for i, j in np.ndindex(out.shape[1:3]):
                corner = rounded(load(grid, 2 * _BIN, 2) * rounded(pair(j, i)))
                corner = rounded(corner + load(grid, 2 * _START, 2))
                first = rounded(corner + rounded(spacing * 0.5))
                for k in range(depth):
                    sums[k] = 0
                for down, across in np.ndindex((factors[box, 1], factors[box, 0])):
                    point = rounded(first + rounded(spacing * rounded(pair(across, down))))
                    cell = floor(point)
                    x1, x2, dx = _neighbours(lane(cell, 0), lane(point - cell, 0), width - 1)
                    y1, y2, dy = _neighbours(lane(cell, 1), lane(point - cell, 1), height - 1)
                    by_x = rounded(pair(np.float32(1) - dx, dx))
                    by_y = rounded(pair(np.float32(1) - dy, dy))
                    weights = rounded(concatenate(by_x, by_x) * interleave(by_y, by_y))
                    upper, lower = (top + y1) * width, (top + y2) * width
                    pixels = upper + x1, upper + x2, lower + x1, lower + x2
                    add(x, pixels, weights, quantization, sums)
                average(sums, factors[box], quantization, out[box, i, j])

    return kernel(align)


def _float_aligner(rounded: Lanewise) -> Kernel:
    @inline
    def add(
        x: In4[Any], pixels: Corners, weights: Vector, _: Quantization, sums: Out1[Any]
    ) -> None:
        depth = x.shape[3]
        for k in range(0, depth, WIDTH):
            value = rounded(_channels(x, pixels[0] * depth + k) * lane(weights, 0))
            for corner in range(1, 4):
                term = _channels(x, pixels[corner] * depth + k) * lane(weights, corner)
                value = rounded(value + rounded(term))
            store(sums, k, rounded(load(sums, k, WIDTH) + value))

    @inline
    def average(sums: In1[Any], factors: In1[Any], _: Quantization, out: Out1[Any]) -> None:
        samples = rounded(splat(np.float32(factors[0] * factors[1]), WIDTH))
        for k in range(0, out.size, WIDTH):
            store_upto(out, k, out.size - k, load(sums, k, WIDTH) / samples)

    return _aligner(rounded, add, average, np.float32)


@inline
def _as_is(x: Vector) -> Vector:
    return x


@inline
def _to_half(x: Vector) -> Vector:
    return half_to_float(float_to_half(x))


@inline
def _add_quantized(
    x: In4[Any], pixels: Corners, weights: Vector, quantization: Quantization, sums: Out1[Any]
) -> None:
    depth, steps = x.shape[3], half_away_lanes(weights / WEIGHT_SCALE)
    offset = (lane(steps, 0) + lane(steps, 1) + lane(steps, 2) + lane(steps, 3)) * quantization[0]
    for k in range(0, depth, WIDTH):
        value = splat(np.float32(-offset), WIDTH)  # whole numbers this small are exact in float32
        for corner in range(4):
            pixel = convert(_channels(x, pixels[corner] * depth + k), np.int32)
            value += convert(pixel, np.float32) * lane(steps, corner)
        store(sums, k, load(sums, k, WIDTH) + convert(value, np.int32))


@inline
def _average_quantized(
    sums: In1[Any], factors: In1[Any], quantization: Quantization, out: Out1[Any]
) -> None:
    _, zero_point, low, high = quantization
    multiplier, shift = factors[2], factors[3]
    for k in range(out.size):
        out[k] = clamp(rescale(np.int64(sums[k]), multiplier, shift) + zero_point, low, high)


align_floats = _float_aligner(_as_is)
align_widened_halves = _float_aligner(_to_half)
align_quantized = _aligner(_as_is, _add_quantized, _average_quantized, Byte)
