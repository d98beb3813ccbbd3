"""Operations that fold a tensor along some of its axes, and the running sum."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from core_ops.blocks.empty import or_filled
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits, copying
from core_ops.blocks.unary import Unary
from core_ops.kernels.jit import Kernel, in_python
from core_ops.kernels.reduction import folds, means
from core_ops.model import Array, Shape
from core_ops.model.types import BOOL8, F16, F32, I32, I64, QS8, QU8
from core_ops.ops.reduction.axes import around, comparable, order_flip
from core_ops.ops.reduction.quantized_sums import finish_mean, finish_sum
from core_ops.schema import (
    Axis,
    Bool,
    Compound,
    Elementwise,
    Example,
    Int,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    nnapi_rule,
    require,
    rule,
    sample,
)

_MATRIX = sample(F32, [[1, 2, 3], [4, 5, 9]])
_TRUTHS = sample(BOOL8, [[True, False], [True, True]])


class _Reduction(Operation):
    input = Tensor("T", "A tensor.", nnapi_rank=4)
    axes = Ints("The axes to reduce. Negative ones count from the end, and repeats are ignored.")
    keep_dims: Any = Bool("Whether the reduced axes stay, with size 1.")
    output = Output("T", "The result.", like="input")

    example = Example({"input": _MATRIX, "axes": sample(I32, [1]), "keep_dims": False})

    @rule
    def axes_exist(self) -> None:
        rank = self.input.rank or 1  # as in NumPy, a tensor of rank 0 takes the axes 0 and -1
        for axis in self.axes:
            cause = f"has {axis}; each must lie from {-rank} to {rank - 1}"
            require(-rank <= axis < rank, "axes", cause)

    @nnapi_rule
    def some_axis_is_given(self) -> None:
        require(self.length_of("axes") > 0, "axes", "is empty; give one axis or more", "G4")

    @property
    def reduced(self) -> set[int]:
        return {axis % self.input.rank for axis in self.axes if self.input.rank}

    @property
    def count(self) -> int:
        """Of the elements behind each result."""
        return self.input.size // self.output.size

    def shapes(self) -> list[Shape]:
        reduced, sizes = self.reduced, list(enumerate(self.input.shape))
        if self.keep_dims > 0:
            return [tuple(1 if axis in reduced else size for axis, size in sizes)]
        return [tuple(size for axis, size in sizes if axis not in reduced)]

    def work(self) -> float:
        return self.input.size


def _passes(call: _Reduction) -> Iterator[Shape]:
    """An (outer, count, inner) for each run of reduced axes, the longest first."""
    reduced = call.reduced
    marked = [(axis in reduced, size) for axis, size in enumerate(call.input.shape) if size > 1]
    runs = [(key, math.prod(n for _, n in run)) for key, run in groupby(marked, lambda m: m[0])]
    sizes = [size for _, size in runs]
    chosen = [index for index, (is_reduced, _) in enumerate(runs) if is_reduced]
    if not chosen:
        yield 1, 1, call.input.size
    for index in sorted(chosen, key=lambda index: -runs[index][1]):
        outer, count, inner = around(tuple(sizes), index)
        if 1 < inner < 128 and count >= 1024:
            # Narrow rows fill few lanes, so several are first folded as one.
            group = max(size for size in range(1, 512 // inner + 1) if count % size == 0)
            yield outer, count // group, group * inner
            count = group
        yield outer, count, inner
        sizes[index] = 1


def _fold(
    passes: list[Shape], kernel: Kernel, start: float, flip: int, x: Array, out: Array
) -> Launches:
    for index, (outer, count, inner) in enumerate(passes, 1):
        result = out.reshape(-1) if index == len(passes) else scratch(outer * inner, out.dtype)
        source = x.reshape(outer, count, inner)
        if x.dtype == out.dtype:
            yield kernel.on(source, start, flip, flip, result)
        else:
            yield folds.byte_sums.on(bits(source), start, order_flip(x), 0, result)
        x = result


def _prepare_sum(call: _Reduction) -> Step:
    return partial(_fold, list(_passes(call)), folds.sums, 0, 0)


def _prepare_product(call: _Reduction) -> Step:
    return partial(_fold, list(_passes(call)), folds.products, 1, 0)


def _prepare_mean(call: _Reduction) -> Step:
    add, count = _prepare_sum(call), call.count
    divide = means.divide_floats if call.input.type.is_float else means.divide_integers
    return lambda x, out: (*add(x, out), divide.on(out.reshape(-1), count))


def _summing_bytes(call: _Reduction, finish: Step) -> Step:
    add = _prepare_sum(call)

    def step(x: Array, out: Array) -> Launches:
        sums = scratch(out.size, np.int32)
        yield from add(x, sums)
        yield from finish(sums, bits(out.reshape(-1)))

    return step


def _prepare_quantized_mean(call: _Reduction) -> Step:
    is_spatial = call.input.rank == 4 and call.keep_dims > 0 and call.reduced == {1, 2}
    return _summing_bytes(call, finish_mean(call, call.count, is_spatial))


def _prepare_quantized_sum(call: _Reduction) -> Step:
    return _summing_bytes(call, finish_sum(call, call.count))


def _prepare_extreme(call: _Reduction, *, least: bool, start: float = 0) -> Step:
    """`start` is the lowest element, as the kernel compares them."""
    passes = list(_passes(call))

    def step(x: Array, out: Array) -> Launches:
        flip = order_flip(x, reverse=least)
        return _fold(passes, folds.maxima, start, flip, comparable(x), comparable(out))

    return step


def _prepare_truth(call: _Reduction, *, least: bool) -> Step:
    extreme = _prepare_extreme(call, least=least)
    return lambda x, out: (*extreme(x, out), in_python(np.not_equal, bits(out), 0, out))


def _truth_rows(*, least: bool) -> list[Row]:
    row = Row(T=BOOL8, level=3, prepare=partial(_prepare_truth, least=least))
    return or_filled([row], lambda _: least)


def _integer_rows(prepare: Callable[[_Reduction], Step]) -> tuple[Row, Row]:
    def via_int64(call: _Reduction) -> Step:
        inner = prepare(call)

        def step(x: Array, out: Array) -> Launches:
            source, result = scratch(x.shape, np.int64), scratch(out.shape, np.int64)
            return copying(x, source), *inner(source, result), copying(result, out)

        return step

    return Row(T=I32, level=None, prepare=via_int64), Row(T=I64, level=None, prepare=prepare)


def _extreme_rows(*, least: bool) -> list[Row]:
    def starting(start: float) -> Callable[[_Reduction], Step]:
        return partial(_prepare_extreme, least=least, start=start)

    def start(call: _Reduction) -> Any:
        type = call.input.type
        highest = np.finfo(type.dtype).max if type.is_float else None
        return ((-highest, highest) if highest else type.range)[least]

    rows = (
        Row(T=F32, level=3, prepare=starting(float(np.finfo(np.float32).min))),
        Row(T=F16, level=3, prepare=via_float32(starting(float(np.finfo(np.float16).min)))),
        Row(T=QU8, level=3, prepare=starting(0)),
        Row(T=QS8, level=4, prepare=starting(0)),
        *_integer_rows(starting(I64.range[0])),
    )
    return or_filled(rows, start)


class Mean(_Reduction, name="MEAN"):
    """Computes the mean along some axes.

    Floats are added in float32, in no fixed order, and divided by their number n. Integers are
    added in 64 bits, and the quotient is rounded toward zero. The mean of no elements is NaN, or
    else a stored 0, as in LiteRT.

    Quantized elements are added as they are stored, to a sum S of 32 bits, which can wrap beyond
    2²³ elements. Outside NNAPI the output may have a scale and zero point of its own; `TRUNCATED`
    then gives way to `FIXED_POINT`.

    With `FIXED_POINT`, the multiplier of the ratio of the scales is first divided by n and
    truncated. There are two roundings, the second with ties away from zero. `SPATIAL` differs only
    over the height and width of a rank-4 tensor with `keep_dims`; there ties also go upward in each
    whole block of 16 channels.
    """

    keep_dims = Int("If above 0, the reduced axes stay, with size 1.")
    types = or_filled(
        [
            *float_rows(_prepare_mean, level=2),
            Row(T=QU8, level=2, prepare=_prepare_quantized_mean),
            Row(T=QS8, level=4, prepare=_prepare_quantized_mean),
            *_integer_rows(_prepare_mean),
        ],
        lambda call: math.nan if call.input.type.is_float else 0,
    )
    profile_fields = ("mean",)
    error = SumOfProducts(steps=2)
    example = Example({"input": _MATRIX, "axes": sample(I32, [1]), "keep_dims": 0})


class ReduceSum(_Reduction, name="REDUCE_SUM"):
    """Adds the elements along some axes.

    Floats are added in float32, in no fixed order. float16 is rounded once, at the end, where
    NNAPI's CPU code rounds each partial sum. Integers wrap. The sum of no elements is 0.

    Quantized elements are added in 32 bits and rescaled to the output by the rule for `sum`.
    """

    types = or_filled(
        [
            *float_rows(_prepare_sum, level=3),
            Row(T=(QU8, QS8), level=None, prepare=_prepare_quantized_sum),
            *_integer_rows(_prepare_sum),
        ],
        lambda call: call.output.zero_point if call.output.type.is_quantized else 0,
    )
    profile_fields = ("sum",)
    error = SumOfProducts(steps=2)


class ReduceProd(_Reduction, name="REDUCE_PROD"):
    """Multiplies the elements along some axes.

    Floats are multiplied in float32, in no fixed order; float16 is rounded once, at the end. As in
    NNAPI, a zero among the factors gives +0, even beside an infinity or NaN. Integers wrap. The
    product of no elements is 1.
    """

    types = or_filled(
        [*float_rows(_prepare_product, level=3), *_integer_rows(_prepare_product)], lambda _: 1
    )
    error = Compound()


class _Extreme(_Reduction):
    @rule
    def quantization_is_kept(self) -> None:
        x, y = self.input, self.output
        cause = f"must have scale {x.scale:.9g} and zero_point {x.zero_point}, as `input` has"
        require(not x.type.is_quantized or x.quantization == y.quantization, "output", cause)


class ReduceMax(_Extreme, name="REDUCE_MAX"):
    """Takes the greatest element along some axes.

    As in NNAPI, the search starts from the type's lowest finite value and skips NaN, so that value
    is the result where there is only NaN or −∞, or no element. Of +0 and −0 it takes either.
    """

    types = _extreme_rows(least=False)
    error = Elementwise()


class ReduceMin(_Extreme, name="REDUCE_MIN"):
    """Takes the least element along some axes.

    As in NNAPI, the search starts from the type's highest finite value and skips NaN, so that value
    is the result where there is only NaN or +∞, or no element. Of +0 and −0 it takes either.
    """

    types = _extreme_rows(least=True)
    error = Elementwise()


class _Logical(_Reduction):
    error = Elementwise()
    example = Example({"input": _TRUTHS, "axes": sample(I32, [1]), "keep_dims": False})


class ReduceAny(_Logical, name="REDUCE_ANY"):
    """Tells whether any element along some axes is true.

    Any byte but 0 is true. The result is 0 or 1, and 0 for no elements.
    """

    types = _truth_rows(least=False)


class ReduceAll(_Logical, name="REDUCE_ALL"):
    """Tells whether all elements along some axes are true.

    Any byte but 0 is true. The result is 0 or 1, and 1 for no elements.
    """

    types = _truth_rows(least=True)


def _prepare_running_sum(call: "Cumsum") -> Step:
    shape = around(call.input.shape, call.axis)
    return lambda x, out: (
        folds.running_sums.on(x.reshape(shape), call.exclusive, call.reverse, out.reshape(shape)),
    )


class Cumsum(Unary, name="CUMSUM"):
    """Computes the running sum along an axis.

    This is LiteRT's operator; NNAPI has none. Elements are added one after another, floats in
    float32. Integers wrap.
    """

    axis = Axis("The axis to add along.", of="input")
    exclusive = Bool("Whether each sum leaves out its own element, so that the first is 0.")
    reverse = Bool("Whether the sum starts from the end of the axis.")

    types = (
        Row(T=(F32, I32, I64), level=None, prepare=_prepare_running_sum),
        Row(T=F16, level=None, prepare=via_float32(_prepare_running_sum)),
    )
    error = Compound()
    example = Example({"input": _MATRIX, "axis": 1, "exclusive": False, "reverse": False})
