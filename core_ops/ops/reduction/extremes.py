"""The greatest and the least elements along axes, and their logical forms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from core_ops.blocks.empty import or_filled
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.steps import bits
from core_ops.kernels.jit import checked, in_python
from core_ops.kernels.reduction import folds
from core_ops.model import Array
from core_ops.model.types import BOOL8, F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.ops.reduction.axes import comparable, order_flip, reduced_last
from core_ops.ops.reduction.base import Reduction, fold, fold_passes, integer_row
from core_ops.profiles import rules
from core_ops.schema import (
    Elementwise,
    Example,
    Launches,
    Row,
    Step,
    require,
    rule,
    sample,
)

_TRUTHS = sample(BOOL8, [[True, False], [True, True]])


def _prepare_extreme(call: Reduction, *, least: bool, start: float = 0) -> Step:
    """`start` is the lowest element, as the kernel compares them."""
    passes = list(fold_passes(call))

    def step(x: Array, out: Array) -> Launches:
        flip = order_flip(x, reverse=least)
        return fold(passes, folds.maxima, start, flip, comparable(x), comparable(out))

    return step


def _prepare_float_extreme(call: Reduction, *, least: bool, lowest: float) -> Step:
    rule, axes = call.profile.search, sorted(call.reduced)
    is_whole = len(axes) == call.input.rank
    if rule is rules.Search.FINITE or (rule is rules.Search.WHOLE_FROM_FIRST and not is_whole):
        return _prepare_extreme(call, least=least, start=lowest)
    search = _prepare_extreme(call, least=least, start=-math.inf)

    def step(x: Array, out: Array) -> Launches:
        yield from search(x, out)
        if rule is rules.Search.RESTARTING:
            suspects, repair = x.reshape(-1), in_python(_after_last_nan, x, axes, least, out)
        elif rule is rules.Search.NAN_PASSES:
            suspects, repair = x.reshape(-1), in_python(_pass_nan, x, axes, out)
        else:
            suspects, repair = x.reshape(-1)[:1], in_python(np.copyto, out, math.nan)
        yield checked(folds.has_nan.on(suspects), repair)

    return step


def _pass_nan(x: Array, axes: list[int], out: Array) -> None:
    np.copyto(out, math.nan, where=np.isnan(x).any(axis=tuple(axes)).reshape(out.shape))


def _after_last_nan(x: Array, axes: list[int], least: bool, out: Array) -> None:
    """The rows without a NaN keep their results. Unlike max, argmax is sure of a zero's sign."""
    rows = reduced_last(x, axes).reshape(out.size, -1)[:, ::-1]
    is_cut = np.logical_or.accumulate(np.isnan(rows), axis=1)
    places = np.where(is_cut, -math.inf, -rows if least else rows).argmax(axis=1, keepdims=True)
    np.copyto(out.reshape(-1, 1), np.take_along_axis(rows, places, 1), where=is_cut[:, -1:])


def _prepare_truth(call: Reduction, *, least: bool) -> Step:
    extreme = _prepare_extreme(call, least=least)
    return lambda x, out: (*extreme(x, out), in_python(np.not_equal, bits(out), 0, out))


def _truth_rows(*, least: bool) -> list[Row]:
    row = Row(T=BOOL8, level=3, prepare=partial(_prepare_truth, least=least))
    return or_filled([row], lambda _: least)


def _extreme_rows(*, least: bool) -> list[Row]:
    def starting(start: float) -> Callable[[Reduction], Step]:
        return partial(_prepare_extreme, least=least, start=start)

    def floats(dtype: type[np.floating[Any]]) -> Callable[[Reduction], Step]:
        return partial(_prepare_float_extreme, least=least, lowest=float(np.finfo(dtype).min))

    def start(call: Reduction) -> Any:
        type = call.input.type
        highest = np.finfo(type.dtype).max if type.is_float else None
        if highest and call.profile.clamp is rules.Clamp.INFINITE:
            return (-math.inf, math.inf)[least]
        return ((-highest, highest) if highest else type.range)[least]

    rows = (
        Row(T=F32, level=3, prepare=floats(np.float32)),
        Row(T=F16, level=3, prepare=via_float32(floats(np.float16))),
        Row(T=QU8, level=3, prepare=starting(0)),
        Row(T=QS8, level=4, prepare=starting(0)),
        integer_row(starting(I64.range[0]), SYMM16),
    )
    return or_filled(rows, start)


_SEARCH = """The rule for `search` says what NaN and infinities give; XNNPACK's own answer for NaN
    depends on the CPU. Of +0 and −0 it takes either. No element gives the type's last finite value
    on the other side, or the infinity there if the rule for `clamp` allows it."""


class _Extreme(Reduction):
    profile_fields = ("search", "clamp")

    @rule
    def quantization_is_kept(self) -> None:
        x, y = self.input, self.output
        cause = f"must have scale {x.scale:.9g} and zero_point {x.zero_point}, as `input` has"
        require(not x.type.is_quantized or x.quantization == y.quantization, "output", cause)


class ReduceMax(_Extreme, name="REDUCE_MAX"):
    __doc__ = f"""Takes the greatest element along some axes.

    {_SEARCH}
    """

    types = _extreme_rows(least=False)
    error = Elementwise()


class ReduceMin(_Extreme, name="REDUCE_MIN"):
    __doc__ = f"""Takes the least element along some axes.

    {_SEARCH}
    """

    types = _extreme_rows(least=True)
    error = Elementwise()


class _Logical(Reduction):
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
