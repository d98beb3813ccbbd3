"""Operators that fold, rank or normalize along axes."""

import math
from collections.abc import Callable

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.terms import Term, float_formula, formula
from core_ops.model.types import BOOL8, F32, I32, I64

_FOLDS = {
    "ReduceSum": "REDUCE_SUM",
    "ReduceProd": "REDUCE_PROD",
    "ReduceMean": "MEAN",
    "ReduceMax": "REDUCE_MAX",
    "ReduceMin": "REDUCE_MIN",
}
_OF_TRUTHS = {"ReduceMax": "REDUCE_ANY", "ReduceMin": "REDUCE_ALL"}


def _axes(op: OnnxContext) -> list[int]:
    rank, axes, keeps_all = op.rank(0), op.listed("axes", 1), op.flag("noop_with_empty_axes")
    return [op.axis(axis, rank) for axis in axes or range(0 if keeps_all else rank)]


def _folded(name: str, x: Term) -> Term:
    """Along the axes that the operator names."""
    return x.reduce(name, _axes(x.op), x.op.flag("keepdims"))


@formula(*_FOLDS)
def fold(op: OnnxContext, x: Term, axes: Term | None = None) -> Term:
    return _folded((_OF_TRUTHS if x.type is BOOL8 else _FOLDS)[op.name], x)


@formula("ReduceL1")
def sum_of_magnitudes(op: OnnxContext, x: Term, axes: Term | None = None) -> Term:
    return _folded("REDUCE_SUM", abs(x))


@formula("ReduceSumSquare", "ReduceL2")
def sum_of_squares(op: OnnxContext, x: Term, axes: Term | None = None) -> Term:
    wide = x.cast(F32) if x.type.is_float or op.name == "ReduceL2" else x
    total = _folded("REDUCE_SUM", wide * wide)
    return (total.apply("SQRT") if op.name == "ReduceL2" else total).cast(x.type)


@formula("ReduceLogSum")
def log_of_sum(op: OnnxContext, x: Term, axes: Term | None = None) -> Term:
    return _folded("REDUCE_SUM", x.cast(F32)).apply("LOG").cast(x.type)


@formula("ReduceLogSumExp")
def log_of_sum_of_powers(op: OnnxContext, x: Term, axes: Term | None = None) -> Term:
    wide = x.cast(F32)
    top = wide.reduce("REDUCE_MAX", _axes(op))
    shift = top.where(abs(top) < math.inf, 0)
    total = _folded("REDUCE_SUM", (wide - shift).apply("EXP"))
    return (total.apply("LOG") + _folded("REDUCE_SUM", shift)).cast(x.type)


@formula("ArgMax", "ArgMin")
def search(op: OnnxContext, x: Term) -> Term:
    name, axis = op.name.upper(), op.axis(op.option("axis"), op.rank(0))
    if from_end := op.flag("select_last_index"):
        x = x.move("REVERSE", ints([axis]))
    found = Term(op, op.compute(name, x.carried(name).value, axis, like=I64))
    if from_end:
        found = int(op.shape(0)[axis]) - 1 - found
    return found.move("EXPAND_DIMS", axis) if op.flag("keepdims") else found


@translates("TopK")
def top_k(op: OnnxContext) -> list[Value]:
    op.no_effect("sorted")  # without it, any order will do
    order, k = list(range(op.rank(0))), op.number(1) if op.has(1) else op.option("k")
    axis = op.axis(op.option("axis"), len(order))
    order[axis], order[-1] = order[-1], order[axis]

    def turned(x: Term) -> Term:
        """With the order of the numbers reversed, if the least are wanted."""
        return x if op.option("largest", 1) else -x if x.type.is_float else ~x

    x = turned(Term(op, op.transpose(op.input(0), order)))
    keys = x.carried("TOPK_V2")
    best, places = op.emit("TOPK_V2", keys.value, k, like=[keys.type, I32])
    values = turned(x.restored("TOPK_V2", best)).value
    return [op.transpose(values, order), op.transpose(op.cast(places, I64), order)]


@formula("CumSum")
def running_sum(op: OnnxContext, x: Term, axis: Term) -> Term:
    return x.apply("CUMSUM", op.number(1), op.flag("exclusive"), op.flag("reverse"))


@formula("CumProd")
def running_product(op: OnnxContext, x: Term, _: Term) -> Term:
    """Each round doubles the number of factors that every result has."""
    rank, way = op.rank(0), -1 if op.flag("reverse") else 1
    axis = op.axis(op.number(1), rank)

    def lagging(y: Term, lag: int) -> Term:
        margins = [(way * lag, -way * lag) if own == axis else (0, 0) for own in range(rank)]
        return y.move("DILATE", ints([1] * rank), y.like(1).value, ints(margins))

    product = lagging(x.widened(), 1) if op.flag("exclusive") else x.widened()
    for round in range(max(int(op.shape(0)[axis]) - 1, 0).bit_length()):
        product *= lagging(product, 2**round)
    return product.cast(x.type)


@float_formula("LogSoftmax", "Hardmax")
def along_rows(op: OnnxContext, x: Term) -> Term:
    """Before opset 13, all the axes from `axis` on count as one."""
    axis = op.axis(op.option("axis"), op.rank(0))
    if is_flattened := op.opset < 13 and axis < op.rank(0) - 1:
        shape = op.sizes(0)
        x = Term(op, op.reshape(x.value, [*shape[:axis], math.prod(shape[axis:])]))
    if op.name == "LogSoftmax":
        result = x.apply("LOG_SOFTMAX", 1.0, axis)
    else:
        first = Term(op, op.compute("ARGMAX", x.value, axis, like=I64))
        depth, on, off = int(op.shape(x.value)[axis]), x.like(1).value, x.like(0).value
        result = first.move("ONE_HOT", depth, on, off, axis)
    return Term(op, op.reshape(result.value, op.sizes(0))) if is_flattened else result


def _norm(x: Term, p: int, add: Callable[[Term], Term]) -> Term:
    if p < 1:
        raise Invalid(f"its `p` is {p}; it must be 1 or more")
    return add(x * x).apply("SQRT") if p == 2 else add(abs(x) ** p) ** (1 / p)


@float_formula("LpNormalization")
def unit_norm(op: OnnxContext, x: Term) -> Term:
    axis = op.axis(op.option("axis"), op.rank(0))
    norm = _norm(x, op.option("p"), lambda powers: powers.reduce("REDUCE_SUM", [axis]))
    return x / norm.like(1).where(norm.equals(0), norm)


@float_formula("GlobalLpPool")
def norm_of_image(op: OnnxContext, x: Term) -> Term:
    return _norm(
        x, op.option("p"), lambda powers: powers.reduce("REDUCE_SUM", range(2, op.rank(0)))
    )


@float_formula("LpPool")
def norm_of_windows(op: OnnxContext, x: Term) -> Term:
    names = "kernel_shape", "strides", "dilations", "pads", "auto_pad"
    window = {name: op.option(name) for name in names if op.option(name)}

    def add(powers: Term) -> Term:
        means = Term(op, op.onnx("AveragePool", powers.value, count_include_pad=1, **window))
        return means * float(math.prod(op.option("kernel_shape")))

    return _norm(x, op.option("p"), add)


@float_formula("InstanceNormalization")
def instance_normalization(op: OnnxContext, x: Term, scale: Term, bias: Term) -> Term:
    spatial = range(2, op.rank(0))
    scale, bias = (each.move("RESHAPE", ints([-1, *[1] * len(spatial)])) for each in (scale, bias))
    centred = x - x.reduce("MEAN", spatial)
    variance = (centred * centred).reduce("MEAN", spatial)
    return centred * (scale / (variance + float(op.option("epsilon"))).apply("SQRT")) + bias


@float_formula("LRN")
def local_response(op: OnnxContext, x: Term) -> Term:
    if (size := op.option("size")) < 1:
        raise Invalid(f"its `size` is {size}; it must be 1 or more")
    bias, alpha, beta = (float(op.option(name)) for name in ("bias", "alpha", "beta"))
    if size % 2 == 0:  # the window reaches one further ahead, which the core's cannot
        batches, channels, *sizes = shape = op.sizes(0)
        squares = op.reshape((x * x).value, [batches, 1, channels, math.prod(sizes)])
        window = {"kernel_shape": [size, 1], "pads": [size // 2 - 1, 0, size // 2, 0]}
        means = op.onnx("AveragePool", squares, count_include_pad=1, **window)
        return x / (Term(op, op.reshape(means, shape)) * alpha + bias) ** beta
    settings = size // 2, bias, alpha / size, beta
    pixels = op.compute("LOCAL_RESPONSE_NORMALIZATION", op.channels_last(x.value), *settings)
    return Term(op, op.channels_first(pixels))
