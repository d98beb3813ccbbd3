"""Boxes from the offsets that a network predicts.

Exponentials are taken in float64, since an error of 1 ULP could move a quantized box.
"""

from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Out3, inline, kernel
from core_ops.kernels.math.precise import exp, rounded_exp
from core_ops.kernels.vector import (
    Vector,
    concatenate,
    convert,
    load,
    maximum,
    minimum,
    splat,
    store,
    with_lane,
)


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
            reach = rounded_exp(load(deltas, i + 2, 2)) * size * 0.5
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
        reach = size * rounded_exp(load(deltas, row * length + 2, 2) / load(scales, 2, 2)) * 0.5
        store(out, 4 * row, concatenate(centre - reach, centre + reach))


@inline
def _wide(array: Any, at: int) -> Vector:
    return convert(load(array, at, 2), np.float64)


@kernel
def decode_anchors_wide(
    anchors: In2[np.float32],
    deltas: In3[np.float32],
    scales: In1[np.float32],
    out: Out3[np.float32],
) -> None:
    """`decode_anchors` as LiteRT does it: the centre and the reach are computed in float64."""
    count, length = deltas.shape[1:]
    for row in range(deltas.shape[0] * count):
        anchor = 4 * (row % count)
        size = _wide(anchors, anchor + 2)
        shift = _wide(deltas, row * length) / _wide(scales, 0) * size
        growth = exp(_wide(deltas, row * length + 2) / _wide(scales, 2))
        centre = convert(shift + _wide(anchors, anchor), np.float32)
        reach = convert(0.5 * growth * size, np.float32)
        store(out, 4 * row, concatenate(centre - reach, centre + reach))
