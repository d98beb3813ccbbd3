"""Folding groups of elements: segments that ids name, and sliding windows."""

import math
from collections.abc import Sequence

import numpy as np

from core_ops.blocks.empty import filling
from core_ops.blocks.steps import flat
from core_ops.blocks.widening import NARROW_INTEGERS, via_wider_integers
from core_ops.errors import Invalid
from core_ops.kernels.jit import checked, in_python
from core_ops.kernels.reduction import groups
from core_ops.kernels.reduction.groups import Reducer
from core_ops.model import UNKNOWN, Array, Shape
from core_ops.model.limits import allocate
from core_ops.model.types import F32, I32, I64
from core_ops.schema import (
    Choice,
    Compound,
    Example,
    Int,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require,
    require_equal,
    require_rank,
    rule,
    sample,
)

_REDUCER_DOC = "How two elements are combined."
_MOST_TERMS = 2**34  # of all windows together, as no limit on sizes bounds them


def _refuse_id(ids: Array, count: int) -> None:
    cause = f"has {ids.max()}; each must be less than {count}, the number of segments"
    raise Invalid(f"`ids` {cause}", operand="ids")


def _prepare_segments(call: "SegmentReduce") -> Step:
    type, count = call.input.type, call.segment_count
    limits = np.finfo(type.dtype) if type.is_float else np.iinfo(type.dtype)
    fill = filling((0, 1, limits.min, limits.max)[call.reducer])

    def step(x: Array, ids: Array, out: Array) -> Launches:
        totals = out.reshape(count, -1)
        rows = x.reshape(ids.size, totals.shape[1])
        yield from fill(out)
        fold = groups.segments.on(rows, flat(ids), call.reducer.value, totals)
        yield checked(fold, in_python(_refuse_id, ids, count))

    return via_wider_integers(step, np.int64)


class SegmentReduce(Operation, name="SEGMENT_REDUCE"):
    """Combines the slices that have the same id.

    Slices are taken in order, floats in float32; integers wrap. One whose id is negative is left
    out. A segment starts from 0, from 1, or from the type's lowest or highest finite value, which
    is its result if it has no slice. `MAXIMUM` and `MINIMUM` skip NaN.
    """

    input = Tensor("T", "A tensor whose shape starts with that of `ids`.")
    ids = Tensor(I32, "The segment of each slice, in any order.")
    segment_count = Int("How many segments there are.", minimum=0)
    reducer = Choice(Reducer, _REDUCER_DOC)
    output = Output("T", "One slice for each segment.")

    types = (Row(T=(F32, I32, I64), level=None, prepare=_prepare_segments),)
    error = Compound()
    example = Example(
        {
            "input": sample(F32, [[1, 2], [3, 4], [5, 6]]),
            "ids": sample(I32, [1, 0, 1]),
            "segment_count": 2,
            "reducer": 0,
        }
    )

    @rule
    def ids_lead_the_shape(self) -> None:
        leading = self.input.shape[: len(self.ids.shape)]
        require_equal("ids", "shape", self.ids.shape, leading, "as that of `input` starts")

    def shapes(self) -> list[Shape]:
        return [(self.segment_count, *self.input.shape[len(self.ids.shape) :])]


def _offsets(counts: Sequence[int], steps: Sequence[int], shape: Shape) -> Array:
    """Of a grid within a tensor, in row-major order."""
    table = allocate(tuple(counts), np.int64)
    table[...] = 0
    for axis, (count, step) in enumerate(zip(counts, steps, strict=True)):
        along = np.arange(count) * step * math.prod(shape[axis + 1 :])
        table += along.reshape(-1, *[1] * (len(shape) - axis - 1))
    return table.reshape(-1)


def _prepare_windows(call: "ReduceWindow") -> Step:
    starts = _offsets(call.output.shape, call.strides, call.input.shape)
    settings = starts, _offsets(call.window, call.dilations, call.input.shape), call.reducer.value

    def step(x: Array, initial: Array, out: Array) -> Launches:
        yield groups.windows.on(flat(x), flat(initial), *settings, flat(out))

    return via_wider_integers(step, np.int64)


class ReduceWindow(Operation, name="REDUCE_WINDOW"):
    """Combines the elements of each window, as it slides along every axis.

    There is no padding. Elements are taken in row-major order, floats in float32; integers wrap. As
    in LiteRT, `MAXIMUM` and `MINIMUM` take the next element where either side is NaN. All windows
    together may hold 2³⁴ elements.
    """

    input = Tensor("T", "A tensor of rank 1 or more.")
    initial = Tensor("T", "One element, from which each window starts.")
    window = Ints("Its elements along each axis.")
    strides = Ints("From one window to the next.")
    dilations = Ints("From one element of a window to the next.")
    reducer = Choice(Reducer, _REDUCER_DOC)
    output = Output("T", "One element for each window.")

    types = (Row(T=(F32, I32, I64, *NARROW_INTEGERS), level=None, prepare=_prepare_windows),)
    error = Compound()
    example = Example(
        {
            "input": sample(F32, [1, 5, 2, 4, 3]),
            "initial": sample(F32, [0]),
            "window": sample(I32, [3]),
            "strides": sample(I32, [2]),
            "dilations": sample(I32, [1]),
            "reducer": 0,
        }
    )

    @rule
    def starts_from_one_element(self) -> None:
        require_rank("input", self.input, 1)
        require_equal("initial", "size", self.initial.size, 1)

    @rule
    def each_axis_has_positive_settings(self) -> None:
        for name in "window", "strides", "dilations":
            require_equal(name, "length", self.length_of(name), self.input.rank, "the input's rank")
            require(min(getattr(self, name)) > 0, name, "must hold numbers of 1 or more")
        terms = math.prod(self.window) * math.prod(self.shapes()[0])
        require(terms <= _MOST_TERMS, "window", f"makes {terms} terms in all; 2^34 is the most")

    def shapes(self) -> list[Shape]:
        if any(x is UNKNOWN for x in (self.window, self.strides, self.dilations)):
            return [(UNKNOWN,) * len(self.input.shape)]
        axes = zip(self.input.shape, self.window, self.strides, self.dilations, strict=True)
        return [tuple(max((n - (w - 1) * d - 1) // s + 1, 0) for n, w, s, d in axes)]
