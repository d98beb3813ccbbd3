"""Triton's classification extension: an output's greatest elements, as `VALUE:INDEX:LABEL`."""

import math
from collections.abc import Sequence

import numpy as np

from core_ops.errors import Invalid, TooLarge, quote
from core_ops.model import Array
from core_ops.model.limits import LIMITS, check_bytes


def classify(scores: Array, count: object, labels: Sequence[str], is_batched: bool) -> Array:
    """Strings, of the shape [count], or [rows, count]. Ties keep their order, and NaN is last."""
    if type(count) is not int or count < 1:
        raise Invalid(f"`classification` is {quote(count)}; give a number of classes, 1 or more")
    if scores.dtype == np.bool_:
        raise Invalid("`classification` needs numbers, and it is BOOL")
    leading = scores.shape[:1] if is_batched else ()
    width = math.prod(scores.shape[len(leading) :])
    rows, count = scores.reshape(math.prod(leading), width), min(count, width)
    if len(rows) * count > (most := LIMITS.get().max_values):
        raise TooLarge(f"`classification` would give more than {most:,} classes, the limit")
    check_bytes(16 * rows.size + 128 * len(rows) * count, "the classes")
    is_whole = scores.dtype.kind in "iu"
    rows = rows if is_whole else rows.astype(np.float32)
    best = np.argsort(~rows if is_whole else -rows, axis=1, kind="stable")[:, :count]
    values = np.take_along_axis(rows, best, 1)
    pairs = zip(values.ravel().tolist(), best.ravel().tolist(), strict=True)
    classes = [
        ":".join([str(value) if is_whole else f"{value:f}", str(at), *labels[at : at + 1]])
        for value, at in pairs
    ]
    return np.array(classes, object).reshape(*leading, count)


def as_bytes(strings: Array) -> bytes:
    """A BYTES tensor in binary: each element follows its length."""
    encoded = (string.encode() for string in strings.flat)
    return b"".join(len(each).to_bytes(4, "little") + each for each in encoded)
