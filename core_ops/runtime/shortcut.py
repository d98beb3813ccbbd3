"""A repeated library call goes straight to its prepared step.

After a large kernel the interpreter runs from cold caches, so converting and looking up the
arguments afresh would cost a fifth of a million-element ABS.
"""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Operand
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.calls import Prepared, value_positions
from core_ops.runtime.single import Ready

_NUMBERS = int, bool, float
_RECENT: BoundedCache[Prepared] = BoundedCache(8 * 2**20)


def _parts(op: str, inputs: Any, outputs: Any, profile: str) -> tuple[Hashable, list[Any]]:
    """All that binding reads, and the inputs' arrays."""
    key = [op, profile, outputs and tuple([tuple(y.items()) for y in outputs])]
    arrays: list[Any] = []
    for x in inputs:
        if type(x) is Operand:
            key.append(x.signature)
            x = x.data
        if type(x) is np.ndarray:
            key.append((x.dtype, x.shape, x.strides))
            arrays.append(x)
        else:
            # The text tells 1 from 1.0 and True, and 0.0 from -0.0. No other kind is remembered.
            key.append(repr(x) if x is None or type(x) in _NUMBERS else type(x))
            arrays.append(None)
    for index in value_positions(op, len(arrays)):
        if (values := arrays[index]) is not None:
            key.append(values.tobytes())
    return tuple(key), arrays


def run(op: str, inputs: Any, outputs: Any, profile: str) -> list[Operand] | None:
    """The outputs, or None if no such call is remembered."""
    if type(inputs) is not list:
        return None
    try:
        key, arrays = _parts(op, inputs, outputs, profile)
        prepared = _RECENT.get(key)
    except (AttributeError, KeyError, TypeError):  # not hashable or not a name: never remembered
        return None
    try:
        return prepared.run(arrays) if prepared else None
    except OpserveError as error:
        error.locate(op)
        raise


def remember(op: str, inputs: Any, outputs: Any, profile: str, ready: Ready) -> None:
    """Only if each input is a plain number or None, or an array that was taken as it is."""
    if type(inputs) is list and all(map(_is_unconverted, inputs, ready.arrays)):
        with suppress(AttributeError, KeyError, TypeError):
            key, _ = _parts(op, inputs, outputs, profile)
            _RECENT.put(key, ready.prepared, ready.prepared.nbytes)


def _is_unconverted(x: Any, array: Any) -> bool:
    if type(x) is Operand:
        return x.type.is_tensor and type(x.data) is np.ndarray
    return x is array or type(x) in _NUMBERS
