"""Working along one axis. Kernels are written for rows; an adapter transposes around them."""

import math
from collections.abc import Generator, Sequence
from typing import Any

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits
from core_ops.kernels.jit import Launch
from core_ops.kernels.movement import transpose
from core_ops.model import Array, Shape
from core_ops.schema import Launches, Prepare, Step


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The sizes before, of and after an axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def reduced_last(x: Array, axes: Sequence[int]) -> Array:
    """A view with these axes behind the others."""
    return x.transpose(*(axis for axis in range(x.ndim) if axis not in axes), *axes)


def as_rows(x: Array, axis: int) -> Generator[Launch, None, Array]:
    """In a step: `rows = yield from as_rows(x, axis)` has a row for each line along the axis."""
    outer, count, inner = around(x.shape, axis)
    if inner == 1:
        return x.reshape(outer, count)
    rows = scratch((outer, inner, count), x.dtype)
    yield transpose.swapping(bits(x).reshape(outer, count, inner), bits(rows))
    return rows.reshape(-1, count)


def via_rows(prepare: Prepare) -> Prepare:
    """For a call with `axis`, whose step maps a matrix to one of the same shape, row by row."""

    def adapted(call: Any) -> Step:
        inner_step: Any = prepare(call)
        outer, count, inner = around(call.input.shape, call.axis)

        def step(x: Array, out: Array) -> Launches:
            rows = yield from as_rows(x, call.axis)
            if inner == 1:
                yield from inner_step(rows, out.reshape(rows.shape))
                return
            results = scratch((outer, inner, count), out.dtype)
            yield from inner_step(rows, results.reshape(rows.shape))
            yield transpose.swapping(bits(results), bits(out).reshape(outer, count, inner))

        return step

    return adapted


def order_flip(x: Array, *, reverse: bool = False) -> int:
    """The bits to flip so that elements sort upward, or downward. Bytes are then unsigned."""
    if x.dtype.kind == "f":
        return reverse << (8 * x.itemsize - 1)
    return (128 if x.dtype == "int8" else 0) ^ -reverse


def comparable(x: Array) -> Array:
    """The elements as kernels compare them, given `order_flip`."""
    return bits(x) if x.itemsize == 1 else x
