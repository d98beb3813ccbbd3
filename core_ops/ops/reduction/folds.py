"""Means, sums and products along axes, and the running sum."""

import math
from functools import partial

import numpy as np

from core_ops.blocks.empty import or_filled
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import quantize
from core_ops.blocks.unary import Unary
from core_ops.blocks.widening import via_wider_integers
from core_ops.kernels.reduction import folds, means
from core_ops.model import Array, is_known
from core_ops.model.types import F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.ops.reduction.axes import around
from core_ops.ops.reduction.base import MATRIX, Reduction, fold, fold_passes, integer_row
from core_ops.ops.reduction.quantized_products import product_factor, quantized_product_step
from core_ops.ops.reduction.quantized_sums import finish_mean, finish_sum
from core_ops.profiles import rules
from core_ops.schema import (
    Axis,
    Bool,
    Compound,
    Example,
    Int,
    Launches,
    Row,
    Step,
    SumOfProducts,
    rule,
    sample,
)


def _prepare_sum(call: Reduction) -> Step:
    return partial(fold, list(fold_passes(call)), folds.sums, 0, 0)


def _prepare_product(call: Reduction) -> Step:
    zero_wins = call.input.type.is_float and call.profile.product is rules.Product.ZERO_WINS
    kernel = folds.products_or_zero if zero_wins else folds.products
    return partial(fold, list(fold_passes(call)), kernel, 1, 0)


def _prepare_mean(call: Reduction) -> Step:
    add, count = _prepare_sum(call), call.count
    divide = means.divide_floats if call.input.type.is_float else means.divide_integers
    return lambda x, out: (*add(x, out), divide.on(out.reshape(-1), count))


def _summing_quantized(call: Reduction, finish: Step) -> Step:
    add = (
        via_wider_integers(_prepare_sum(call)) if call.input.type is SYMM16 else _prepare_sum(call)
    )

    def step(x: Array, out: Array) -> Launches:
        sums = scratch(out.size, np.int32)
        yield from add(x, sums)
        yield from finish(sums, out.reshape(-1))

    return step


def _prepare_quantized_mean(call: Reduction) -> Step:
    is_spatial = call.input.rank == 4 and call.keep_dims > 0 and call.reduced == {1, 2}
    return _summing_quantized(call, finish_mean(call, call.count, is_spatial))


def _prepare_quantized_sum(call: Reduction) -> Step:
    return _summing_quantized(call, finish_sum(call, call.count))


class Mean(Reduction, name="MEAN"):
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
    whole block of 16 channels. 16-bit tensors always follow `FIXED_POINT`.
    """

    keep_dims = Int("If above 0, the reduced axes stay, with size 1.")
    types = or_filled(
        [
            *float_rows(_prepare_mean, level=2),
            Row(T=QU8, level=2, prepare=_prepare_quantized_mean),
            Row(T=QS8, level=4, prepare=_prepare_quantized_mean),
            Row(T=SYMM16, level=None, prepare=_prepare_quantized_mean),
            integer_row(_prepare_mean),
        ],
        lambda call: math.nan if call.input.type.is_float else 0,
    )
    profile_fields = ("mean", "multiply_add")
    error = SumOfProducts(steps=2)
    example = Example({"input": MATRIX, "axes": sample(I32, [1]), "keep_dims": 0})


class ReduceSum(Reduction, name="REDUCE_SUM"):
    """Adds the elements along some axes.

    Floats are added in float32, in no fixed order. float16 is rounded once, at the end, where
    NNAPI's CPU code rounds each partial sum. Integers wrap. The sum of no elements is 0;
    with `FIXED_POINT` a stored 0, as in LiteRT.

    Quantized elements are added in 32 bits and rescaled to the output by the rule for `sum`. For
    16-bit tensors, `FLOAT32_EVEN` gives way to `FLOAT32_AWAY`.
    """

    types = or_filled(
        [
            *float_rows(_prepare_sum, level=3),
            Row(T=(QU8, QS8, SYMM16), level=None, prepare=_prepare_quantized_sum),
            integer_row(_prepare_sum),
        ],
        lambda call: 0 if call.profile.sum is rules.Sum.FIXED_POINT else call.output.zero_point,
    )
    profile_fields = ("sum", "multiply_add")
    error = SumOfProducts(steps=2)


class ReduceProd(Reduction, name="REDUCE_PROD"):
    """Multiplies the elements along some axes.

    Floats are multiplied in float32, in no fixed order; float16 is rounded once, at the end.
    Integers wrap. The product of no elements is 1.

    n quantized elements are multiplied in order, as in LiteRT. Each partial product, and then the
    last, is rescaled by `input.scale / output.scale^(1/n)`, which is held in 15 bits and must be
    under 2¹⁴.
    """

    types = or_filled(
        [
            *float_rows(_prepare_product, level=3),
            integer_row(_prepare_product),
            Row(T=(QS8, SYMM16), level=None, prepare=quantized_product_step),
        ],
        lambda call: (
            quantize(np.ones((), np.float32), call.output) if call.output.type.is_quantized else 1
        ),
    )
    profile_fields = ("product",)
    error = Compound()

    @rule
    def scales_are_usable(self) -> None:
        if self.input.type.is_quantized and is_known(self.input.shape) and self.input.size:
            product_factor(self)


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
    example = Example({"input": MATRIX, "axis": 1, "exclusive": False, "reverse": False})
