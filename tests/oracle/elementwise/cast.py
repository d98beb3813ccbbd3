"""CAST in Python's exact integers and fractions, one element at a time."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from tests.oracle.tensors import DTYPES


def nearest(value, dtype):
    """An exact number rounded once to a float format, ties to even."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    info, exact = ml_dtypes.finfo(dtype), Fraction(value)
    exponent = abs(exact).numerator.bit_length() - exact.denominator.bit_length()
    spacing = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(abs(exact) / spacing) * spacing
    return math.copysign(math.inf if rounded > float(info.max) else float(rounded), value)


def _element(value, dtype, wrap):
    if dtype == np.bool_:
        return value != 0
    if dtype.kind not in "iu":
        return nearest(value, dtype)
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if isinstance(value, float):
        return 0 if math.isnan(value) else math.trunc(min(max(value, low), high))
    return (value - low) % (high - low + 1) + low if wrap else min(max(value, low), high)


def cast(x, output, wrap=False):
    dtype = DTYPES[output.type]
    if x.data.dtype == dtype:
        return output.holding(x.data)
    if x.data.dtype == np.bool_:
        values = [int(byte != 0) for byte in x.data.tobytes()]
    else:
        with np.errstate(invalid="ignore"):
            values = (
                (x.data if x.data.dtype.kind in "iu" else x.data.astype(float)).ravel().tolist()
            )
    return output.holding(
        np.array([_element(v, dtype, wrap) for v in values], dtype).reshape(x.shape)
    )
