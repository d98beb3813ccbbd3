"""Operators that make a tensor out of a few values, or at random."""

import math

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx import tensors
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.movement import arange
from core_ops.formats.onnx.operators.terms import Term, formula
from core_ops.model.types import BOOL8, F32, I32, I64


@translates("Size")
def size(op: OnnxContext) -> Value:
    return op.tensor(math.prod(op.sizes(0)), I64)


@translates("ConstantOfShape")
def constant_of_shape(op: OnnxContext) -> Value:
    stated = op.option("value")
    value = op.builder.shared.constant(stated) if stated else op.tensor(0, F32)
    return op.compute("BROADCAST_TO", op.reshape(value, []), op.input(0))


@formula("Range")
def range_(op: OnnxContext, start: Term, limit: Term, delta: Term) -> Term:
    # The core refuses a step that leads away from the limit, where ONNX gives no element.
    reached = limit.maximum(start) if op.number(2) > 0 else limit.minimum(start)
    return start.apply("RANGE", reached, delta)


@formula("EyeLike")
def eye_like(op: OnnxContext, x: Term) -> Term:
    if op.rank(0) != 2:
        raise Invalid("its input must have rank 2")
    (rows, columns), code = op.shape(0), op.option("dtype")
    is_one = (arange(op, columns) - arange(op, rows, 1)).equals(op.option("k"))
    return is_one.cast(tensors.operand_type(code) if code else x.type)


@translates("OneHot")
def one_hot(op: OnnxContext) -> Value:
    depth, indices = op.number(1), Term(op, 0).cast(I64)
    if not 0 <= depth < 2**31:
        raise Invalid(f"its depth is {depth}; it must lie from 0 to 2**31 - 1")
    places = (indices + int(depth)).where(indices < 0, indices).value
    off, on = op.emit("SPLIT", op.input(2), 0, 2, like=[op.type(2)] * 2)
    return op.compute("ONE_HOT", places, int(depth), on, off, op.option("axis"))


@translates("OptionalHasElement")
def has_element(op: OnnxContext) -> Value:
    return op.tensor(op.has(0), BOOL8)


@translates("OptionalGetElement")
def get_element(op: OnnxContext) -> Value:
    return op.input(0)


def _refuse_seed(op: OnnxContext) -> None:
    if op.option("seed") is not None:
        raise Invalid("its `seed` asks for a sequence that each runtime defines for itself")


@translates("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(op: OnnxContext) -> Value:
    _refuse_seed(op)
    code, is_normal = op.option("dtype"), "Normal" in op.name
    shape = op.cast(op.onnx("Shape", op.input(0)), I32) if op.has(0) else ints(op.option("shape"))
    stream = op.tensor([0, 0], I64), op.tensor([0], I64)
    drawn = Term(op, op.emit("RANDOM_FLOATS", *stream, shape, is_normal, like=[F32, I64])[0])
    offset: float = op.option("mean" if is_normal else "low")
    factor: float = op.option("scale") if is_normal else op.option("high") - offset
    return (drawn * factor + offset).cast(tensors.operand_type(code) if code else op.type(0)).value


@translates("Multinomial")
def multinomial(op: OnnxContext) -> Value:
    _refuse_seed(op)
    logits, count = Term(op, 0).widened().value, op.option("sample_size")
    drawn = op.compute("RANDOM_MULTINOMIAL", logits, count, op.tensor([0, 0], I32))
    return op.cast(drawn, tensors.operand_type(op.option("dtype")))
