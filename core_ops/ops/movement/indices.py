"""Checking the indices that come from data."""

from collections.abc import Generator

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.errors import Invalid
from core_ops.kernels.movement import gathering
from core_ops.model import Array, Operand, Shape
from core_ops.model.launch import Label, Launch, checked, in_python, jump
from core_ops.schema import Launches, require


def require_places(name: str, indices: Operand, places: int) -> None:
    cause = "has elements, but the axis that they index is empty"
    require((places > 0) | (indices.size == 0), name, cause)


def _refuse_index(name: str, indices: Array, limits: Shape) -> None:
    rows = indices.reshape(-1, len(limits))
    position = int(np.argmax((rows < 0) | (rows >= np.array(limits))))
    place = [int(i) for i in np.unravel_index(position, indices.shape)]
    highest = limits[position % len(limits)] - 1
    cause = f"holds {indices.flat[position]} at {place}; it must lie from 0 to {highest}"
    raise Invalid(f"`{name}` {cause}", operand=name)


def guarded(
    check: Launch, name: str, indices: Array, limits: Shape, *, refuses: bool = True
) -> Launches:
    """A kernel that finds whether an index is negative or reaches its limit, and the refusal."""
    if refuses:
        return (checked(check, in_python(_refuse_index, name, indices, limits)),)
    onward = Label()
    return checked(check, jump(onward)), onward.here()


def located(
    name: str, indices: Array, limits: Shape, *, refuses: bool = True
) -> Generator[Launch, None, Array]:
    """Each `len(limits)` indices in turn as one row-major position, or -1 if they are outside."""
    rows = scratch(indices.size // len(limits), np.int64)
    locate = gathering.locate.on(indices.reshape(-1, len(limits)), np.array(limits, np.int64), rows)
    yield from guarded(locate, name, indices, limits, refuses=refuses)
    return rows
