"""A repeated library call on bare arrays goes straight to its prepared step.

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

_RECENT: BoundedCache[Prepared] = BoundedCache(8 * 2**20)


def _key(op: str, inputs: Any, outputs: Any, arithmetic: str) -> Hashable:
    """Floats are left to the general path, as 0.0 and -0.0 would be one key."""
    arrays = [
        (x.dtype, x.shape, x.strides) if type(x) is np.ndarray else (type(x), x) for x in inputs
    ]
    return op, arithmetic, outputs and tuple([tuple(y.items()) for y in outputs]), *arrays


def run(op: str, inputs: Any, outputs: Any, arithmetic: str) -> list[Operand] | None:
    """The outputs, or None if no such call is remembered."""
    try:
        prepared = (
            _RECENT.get(_key(op, inputs, outputs, arithmetic)) if type(inputs) is list else None
        )
    except (AttributeError, TypeError):  # not hashable, so never remembered
        return None
    try:
        return prepared.run(inputs) if prepared else None
    except OpserveError as error:
        error.locate(op)
        raise


def remember(op: str, inputs: Any, outputs: Any, arithmetic: str, ready: Ready) -> None:
    """Only if each array was taken as it is, and binding read none of their values."""
    if type(inputs) is not list or value_positions(ready.prepared.call.name, len(inputs)):
        return
    pairs = zip(inputs, ready.arrays, strict=True)
    if all(x is array or type(x) in (int, bool) for x, array in pairs):
        with suppress(AttributeError, TypeError):
            key = _key(op, inputs, outputs, arithmetic)
            _RECENT.put(key, ready.prepared, ready.prepared.nbytes)
