"""Finding the greatest or least elements along an axis."""

from functools import partial

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.memory import scratch
from core_ops.blocks.widening import (
    INT8,
    INT16,
    NARROW_INTEGERS,
    UINT8,
    converting,
    via_wider_integers,
)
from core_ops.kernels.jit import in_python
from core_ops.kernels.reduction import ranking
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import BOOL8, F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.ops.reduction.axes import as_rows, comparable, order_flip
from core_ops.profiles import rules
from core_ops.schema import (
    Axis,
    Elementwise,
    Example,
    Int,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require,
    require_rank,
    rule,
    sample,
)

_SCORES = sample(F32, [[0.1, 0.7, 0.2], [0.5, 0.1, 0.4]])


class _ArgExtreme(Operation):
    input = Tensor("T", "A tensor of rank 1 or more.")
    axis = Axis("The axis to search along.", of="input")
    output = Output("I", "The indices, without that axis.")

    profile_fields = ("nan_rank",)
    error = Elementwise()
    example = Example({"input": _SCORES, "axis": 1})

    @rule
    def indices_fit(self) -> None:
        cause = "is empty along `axis`, so there is no element to find"
        require(self.input.shape[self.axis] > 0, "input", cause)
        _require_int32_indices(self.input, self.axis)

    def implied_output(self, index: int) -> Operand:
        return Operand(I32)

    def shapes(self) -> list[Shape]:
        shape = self.input.shape
        return [(*shape[: self.axis], *shape[self.axis + 1 :])]

    def work(self) -> float:
        return self.input.size


def _require_int32_indices(x: Operand, axis: int) -> None:
    size = x.shape[axis]
    require(size <= 2**31, "input", f"has {size} elements along the axis; 2**31 is the most")


def _prepare_search(call: _ArgExtreme, *, least: bool) -> Step:
    skips_nan = call.profile.nan_rank is rules.NanRank.LAST

    def step(x: Array, out: Array) -> Launches:
        rows = yield from as_rows(comparable(x), call.axis)
        found = out.reshape(-1) if out.dtype == np.int32 else scratch(out.size, np.int32)
        yield ranking.first_greatest.on(rows, order_flip(x, reverse=least), skips_nan, found)
        if out.dtype != np.int32:
            yield converting(found, out)

    return step if call.input.type.dtype.itemsize == 1 else via_wider_integers(step)


def _search_rows(*, least: bool) -> tuple[Row, ...]:
    prepare = partial(_prepare_search, least=least)
    return (
        Row(T=(F32, I32, QU8), I=I32, level=3, prepare=prepare),
        Row(T=F16, I=I32, level=3, prepare=via_float32(prepare)),
        Row(T=QS8, I=I32, level=4, prepare=prepare),
        Row(T=(F32, I32, QU8, QS8), I=I64, level=None, prepare=prepare),
        Row(T=F16, I=I64, level=None, prepare=via_float32(prepare)),
        Row(T=(I64, BOOL8, *NARROW_INTEGERS, SYMM16), I=(I32, I64), level=None, prepare=prepare),
    )


class ArgMax(_ArgExtreme, name="ARGMAX"):
    """Finds the index of the greatest element along an axis.

    Among equal elements the first wins. A line of NaN alone gives 0.
    The output is `TENSOR_INT32` unless it is declared as `TENSOR_INT64`.
    """

    types = _search_rows(least=False)


class ArgMin(_ArgExtreme, name="ARGMIN"):
    """Finds the index of the least element along an axis.

    Among equal elements the first wins. A line of NaN alone gives 0.
    The output is `TENSOR_INT32` unless it is declared as `TENSOR_INT64`.
    """

    types = _search_rows(least=True)


def _prepare_top_k(call: "TopK") -> Step:
    type, count, k = call.input.type, call.input.shape[-1], call.k
    element = {1: np.uint8, 2: np.int16, 4: np.int32}[type.dtype.itemsize]
    infinity = np.array(np.inf, type.dtype).view(element).item() if type.is_float else 0
    nan = -infinity - 1 if call.profile.nan_rank is rules.NanRank.LAST else infinity + 1
    later_first = call.profile.top_k is rules.Ties.LAST

    def step(x: Array, values: Array, indices: Array) -> Launches:
        rows, best = x.view(element).reshape(-1, count), values.view(element).reshape(-1, k)
        settings = order_flip(x), infinity, nan, later_first
        yield ranking.top_k.on(rows, *settings, scratch(k, np.int64), best, indices.reshape(-1, k))

    return step


def _sort_longs(x: Array, later_first: bool, values: Array, indices: Array) -> None:
    """The kernel's keys have no room for 64-bit elements."""
    order = (
        np.argsort(x, kind="stable")[..., ::-1] if later_first else np.argsort(~x, kind="stable")
    )
    indices[...] = order[..., : indices.shape[-1]]
    values[...] = np.take_along_axis(x, indices, -1)


def _prepare_top_longs(call: "TopK") -> Step:
    later_first = call.profile.top_k is rules.Ties.LAST
    return lambda x, values, indices: (in_python(_sort_longs, x, later_first, values, indices),)


class TopK(Operation, name="TOPK_V2"):
    """Finds the k greatest elements along the last axis, greatest first.

    The rule for `top_k` orders equal elements. +0 equals −0. NNAPI leaves the order of NaN
    undefined.
    """

    input = Tensor("T", "A tensor of rank 1 or more.")
    k = Int("How many to take; at most the size of the last axis.", minimum=0)
    values = Output("T", "The elements.", like="input")
    indices = Output(I32, "Their places along the last axis.")

    types = (
        Row(T=(F32, F16, I32, QU8), level=3, prepare=_prepare_top_k),
        Row(T=QS8, level=4, prepare=_prepare_top_k),
        Row(T=(INT8, UINT8, INT16, SYMM16), level=None, prepare=_prepare_top_k),
        Row(T=I64, level=None, prepare=_prepare_top_longs),
    )
    profile_fields = ("top_k", "nan_rank")
    error = Elementwise()
    example = Example({"input": _SCORES, "k": 2})

    @nnapi_rule
    def takes_some(self) -> None:
        require(self.k > 0, "k", f"is {self.k}; it must be 1 or more")

    @rule
    def there_are_k_elements(self) -> None:
        require_rank("input", self.input, 1)
        size = self.input.shape[-1]
        require(
            self.k <= size, "k", f"is {self.k}; it must be {size} or less, the last axis's size"
        )
        _require_int32_indices(self.input, -1)

    def shapes(self) -> list[Shape]:
        return [(*self.input.shape[:-1], self.k)] * 2

    def work(self) -> float:
        return self.input.size * self.k.bit_length()
