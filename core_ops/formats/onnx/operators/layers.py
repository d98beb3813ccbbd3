"""Matrix products, normalization, GELU and softmax."""

import math

from core_ops.errors import Invalid, quote
from core_ops.formats.context import ints
from core_ops.formats.onnx import functions
from core_ops.formats.onnx.context import OnnxContext, Value, in_float32, translates
from core_ops.model.types import F32


@translates("MatMul")
@in_float32
def matmul(op: OnnxContext) -> Value:
    """A vector is a row on the left and a column on the right, and the result loses that axis."""
    a, b, lost = op.input(0), op.input(1), []
    if op.rank(a) == 1:
        a, lost = op.compute("EXPAND_DIMS", a, 0), [-2]
    if op.rank(b) == 1:
        b, lost = op.compute("EXPAND_DIMS", b, 1), [*lost, -1]
    product = op.compute("BATCH_MATMUL", a, b, False, False)
    return op.compute("SQUEEZE", product, ints(lost)) if lost else product


@translates("Gemm")
@in_float32
def gemm(op: OnnxContext) -> Value:
    def scaled(x: str, name: str) -> str:
        factor = op.option(name)
        if factor % 1 and not op.type(x).is_float:
            raise Invalid(f"its `{name}` is {factor}; for integers it must be whole")
        return x if factor == 1 else op.compute("MUL", x, op.tensor(factor, x), 0)

    flags = op.flag("transA"), op.flag("transB")
    if op.opset >= 29 and op.rank(0) == 1:
        product = op.onnx(
            "MatMul", op.input(0), op.transpose(op.input(1), [flags[1], not flags[1]])
        )
    else:
        product = op.compute("BATCH_MATMUL", op.input(0), op.input(1), *flags)
    product = scaled(product, "alpha")
    if not op.option("beta") or not op.has(2):
        return product
    return op.compute("ADD", product, scaled(op.input(2), "beta"), 0)


@translates("BatchNormalization")
@in_float32
def batch_normalization(op: OnnxContext) -> list[Value]:
    x, rank = op.input(0), op.rank(0)
    scale, bias, mean, variance = (op.cast(op.input(index), F32) for index in range(1, 5))
    momentum, running = op.option("momentum"), []
    if op.flag("training_mode"):
        others, wide = ints([0, *range(2, rank)]), op.cast(x, F32)
        old, mean = (mean, variance), op.compute("MEAN", wide, others, 1)
        squares = op.compute("SQUARED_DIFFERENCE", wide, mean)
        mean, variance = op.reshape(mean, [-1]), op.compute("MEAN", squares, others, 0)
        for before, now in zip(old, (mean, variance), strict=True):
            kept = op.compute("MUL", before, op.tensor(momentum, F32), 0)
            added = op.compute("MUL", now, op.tensor(1 - momentum, F32), 0)
            running.append(op.cast(op.compute("ADD", kept, added, 0), op.type(3)))
    widened = op.compute("ADD", variance, op.tensor(op.option("epsilon"), F32), 0)
    factor = op.compute("DIV", scale, op.compute("SQRT", widened), 0)
    offset = op.compute("SUB", bias, op.compute("MUL", mean, factor, 0), 0)
    shape = [-1, *[1] * (rank - 2)]
    y = op.compute("MUL", op.cast(x, F32), op.reshape(factor, shape), 0)
    return [op.cast(op.compute("ADD", y, op.reshape(offset, shape), 0), op.type(x)), *running]


@translates("LayerNormalization")
@in_float32
def layer_normalization(op: OnnxContext) -> Value | list[str | None]:
    """Of the last axis, with no statistics among the outputs. The standard's body does the rest."""
    x, shape = op.input(0), op.shape(0)
    is_last = op.axis(op.option("axis"), len(shape)) == len(shape) - 1
    lengths = [op.sizes(index) for index in (1, 2) if op.has(index)]
    fits = all(own == lengths[0] and len(own) == 1 for own in lengths)
    if not (is_last and fits and lengths[0][0] == shape[-1]) or op.wants(1) or op.wants(2):
        return functions.expand(op)
    return op.compute("LAYER_NORMALIZATION", x, op.input(1), op.optional(2), op.option("epsilon"))


@translates("Gelu")
@in_float32
def gelu(op: OnnxContext) -> Value:
    if (kind := op.option("approximate")) not in ("none", "tanh"):
        raise Invalid(f"its `approximate` is {quote(kind)}; it must be 'none' or 'tanh'")
    return op.compute("GELU", op.input(0), kind == "tanh")


@translates("Softmax")
@in_float32
def softmax(op: OnnxContext) -> Value:
    """Before opset 13, it runs over all the axes from `axis` on."""
    x, axis = op.input(0), op.option("axis")
    if op.opset >= 13 or axis == -1 or op.axis(axis, op.rank(x)) == op.rank(x) - 1:
        return op.compute("SOFTMAX", x, 1.0, axis)
    shape = op.sizes(x)
    rows = op.reshape(x, [math.prod(shape[:axis]), math.prod(shape[axis:])])
    return op.reshape(op.compute("SOFTMAX", rows, 1.0, -1), shape)
