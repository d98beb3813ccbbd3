"""Checking the indices that come from data."""

from collections.abc import Generator

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.errors import Invalid
from core_ops.kernels.movement import gathering
from core_ops.model import Array, Operand, Shape
from core_ops.model.launch import Label, Launch, checked, in_python, jump
from core_ops.schema import Launches, require

FROM_END_DOC = "Whether a negative index counts from the end, as in ONNX."


def require_places(name: str, indices: Operand, places: int) -> None:
    cause = "has elements, but the axis that they index is empty"
    require((places > 0) | (indices.size == 0), name, cause)


def _refuse_index(name: str, indices: Array, limits: Shape, from_end: bool) -> None:
    rows, bounds = indices.reshape(-1, len(limits)), np.array(limits)
    position = int(np.argmax((rows < -bounds * from_end) | (rows >= bounds)))
    place = [int(i) for i in np.unravel_index(position, indices.shape)]
    limit = limits[position % len(limits)]
    cause = f"holds {indices.flat[position]} at {place}; it must lie from {-limit * from_end}"
    raise Invalid(f"`{name}` {cause} to {limit - 1}", operand=name)


def guarded(
    check: Launch,
    name: str,
    indices: Array,
    limits: Shape,
    *,
    refuses: bool = True,
    from_end: bool = False,
) -> Launches:
    """A kernel that finds whether an index is outside its limit, and the refusal."""
    if refuses:
        return (checked(check, in_python(_refuse_index, name, indices, limits, from_end)),)
    onward = Label()
    return checked(check, jump(onward)), onward.here()


def located(
    name: str, indices: Array, limits: Shape, *, refuses: bool = True, from_end: bool = False
) -> Generator[Launch, None, Array]:
    """Each `len(limits)` indices in turn as one row-major position, or -1 if they are outside."""
    rows, bounds = scratch(indices.size // len(limits), np.int64), np.array(limits, np.int64)
    locate = gathering.locate.on(indices.reshape(-1, len(limits)), bounds, from_end, rows)
    yield from guarded(locate, name, indices, limits, refuses=refuses, from_end=from_end)
    return rows
