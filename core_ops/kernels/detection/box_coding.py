"""Boxes from the offsets that a network predicts."""

import math

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Out3, inline, kernel
from core_ops.kernels.vector import (
    Vector,
    bitcast,
    concatenate,
    convert,
    fma,
    load,
    maximum,
    minimum,
    splat,
    store,
    with_lane,
)

_ROUNDER = 1.5 * 2**52  # adding it leaves a float64's nearest integer in the low bits
_LN2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(n) for n in range(11, -1, -1))


@inline
def precise_exp(x: Vector) -> Vector:
    """exp in float64, rounded once to float32. An error of 1 ULP could move a quantized box."""
    wide = convert(minimum(89.0, maximum(-104.0, x)), np.float64)
    shifted = fma(wide, 1 / _LN2, _ROUNDER)
    r = fma(shifted - _ROUNDER, -_LN2, wide)
    series = r * _TAYLOR[0] + _TAYLOR[1]
    for coefficient in _TAYLOR[2:]:
        series = fma(series, r, coefficient)
    power = bitcast((bitcast(shifted, np.int64) + 1023) << 52, np.float64)
    return convert(series * power, np.float32)


@inline
def pair(first: float, second: float) -> Vector:
    return with_lane(splat(np.float32(first), 2), 1, np.float32(second))


@kernel
def move_corners(
    boxes: In2[np.float32],
    deltas: In3[np.float32],
    batch_index: In1[np.int32],
    image_sizes: In2[np.float32],
    out: Out3[np.float32],
) -> None:
    """Applies [boxes, classes, 4] deltas to corner boxes, and clips. Vectors are (x, y) pairs."""
    classes = deltas.shape[1]
    for box in range(boxes.shape[0]):
        low, high = load(boxes, 4 * box, 2), load(boxes, 4 * box + 2, 2)
        size, centre = high - low, (low + high) * 0.5
        image = batch_index[box]
        bound = pair(image_sizes[image, 1], image_sizes[image, 0])
        for i in range(4 * classes * box, 4 * classes * (box + 1), 4):
            moved = centre + load(deltas, i, 2) * size
            reach = precise_exp(load(deltas, i + 2, 2)) * size * 0.5
            corners = concatenate(moved - reach, moved + reach)
            store(out, i, minimum(concatenate(bound, bound), maximum(0.0, corners)))


@kernel
def decode_anchors(
    anchors: In2[np.float32],
    deltas: In3[np.float32],
    scales: In1[np.float32],
    out: Out3[np.float32],
) -> None:
    """Centre-and-size anchors to corners, in NNAPI's float32. Vectors are (y, x) pairs."""
    count, length = deltas.shape[1:]
    for row in range(deltas.shape[0] * count):
        anchor = 4 * (row % count)
        size = load(anchors, anchor + 2, 2)
        shift = size * load(deltas, row * length, 2) / load(scales, 0, 2)
        centre = load(anchors, anchor, 2) + shift
        reach = size * precise_exp(load(deltas, row * length + 2, 2) / load(scales, 2, 2)) * 0.5
        store(out, 4 * row, concatenate(centre - reach, centre + reach))


@kernel
def decode_anchors_wide(
    anchors: In2[np.float32],
    deltas: In3[np.float32],
    scales: In1[np.float32],
    out: Out3[np.float32],
) -> None:
    """`decode_anchors` as LiteRT does it: the centre and the reach are computed in float64."""
    for image in range(deltas.shape[0]):
        for row in range(deltas.shape[1]):
            for axis in range(2):
                size = np.float64(anchors[row, axis + 2])
                shift = np.float64(deltas[image, row, axis]) / scales[axis] * size
                growth = math.exp(np.float64(deltas[image, row, axis + 2]) / scales[axis + 2])
                centre = np.float32(shift + anchors[row, axis])
                reach = np.float32(0.5 * growth * size)
                out[image, row, axis], out[image, row, axis + 2] = centre - reach, centre + reach
