"""Negation, signs, squares, whole numbers and the cosine."""

import math
from typing import TypeVar

import numpy as np

from core_ops.kernels import vector
from core_ops.kernels.elementary import sin
from core_ops.kernels.jit import inline
from core_ops.kernels.maps import WIDTH, elementwise
from core_ops.kernels.vector import Vector, absolute, any_lane, convert, lane, select, with_lane

Number = TypeVar("Number", np.float32, np.int32, np.int64)
Word = TypeVar("Word", np.float32, np.int32)

_FAR = 2.0**17  # beyond this, 2 pi in one double is not enough


@inline
def _negate(x: Vector) -> Vector:
    return -x


@inline
def _sign(x: Vector) -> Vector:
    return select(x > 0, 1, select(x < 0, -1, x + 0))  # adding 0 turns -0 into +0


@inline
def _square(x: Vector) -> Vector:
    return x * x


@inline
def _cos(x: Vector) -> Vector:
    """The sine of what lacks to a right angle, taken in float64 so that zeros stay accurate."""
    wide = convert(x, np.float64)
    angle = wide - vector.rint(wide * (1 / math.tau)) * math.tau
    result = sin(convert(math.pi / 2 - absolute(angle), np.float32))
    if any_lane(absolute(x) > _FAR):
        for i in range(WIDTH):
            if abs(lane(x, i)) > _FAR:
                result = with_lane(result, i, math.cos(lane(wide, i)))
    return result


@inline
def _ceil(x: Vector) -> Vector:
    return vector.ceil(x)


@inline
def _round(x: Vector) -> Vector:
    return select(x < 0.0, vector.rint(x) + 0.0, vector.rint(x))


negate, sign = elementwise(_negate, Number), elementwise(_sign, Word)
square, cos = elementwise(_square, np.float32), elementwise(_cos, np.float32)
ceil, round_to_even = elementwise(_ceil, np.float32), elementwise(_round, np.float32)
