"""Constants, and the operators that report or change a shape."""

import math

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, Waiting, translates
from core_ops.formats.onnx.sizes import SizeOf
from core_ops.model import UNKNOWN, NotYetKnown, is_known
from core_ops.model.types import F32, I64

_LITERALS = {"value_float": F32, "value_floats": F32, "value_int": I64, "value_ints": I64}


@translates("Constant")
def constant(op: OnnxContext) -> Value:
    for attribute in op.node.attribute:
        if attribute.name == "value":
            op.no_effect("value")
            return op.builder.shared.constant(attribute.t)
        if attribute.name in _LITERALS and np.asarray(op.option(attribute.name)).dtype.kind in "if":
            return op.tensor(op.option(attribute.name), _LITERALS[attribute.name])
    raise Invalid("its value is not a dense tensor of numbers")


@translates("Identity")
def identity(op: OnnxContext) -> Value:
    return op.input(0)


@translates("Shape")
def shape(op: OnnxContext) -> Value:
    start, end = op.option("start", 0), op.option("end")
    if not start and end is None:
        return op.compute("SHAPE", op.input(0), like=I64)
    if is_known(sizes := op.shape(0)[start:end]):
        return op.tensor(sizes, I64)
    axes = range(op.rank(0))[start:end]
    whole = op.compute("SHAPE", op.input(0), like=I64)
    return op.compute("SLICE", whole, ints([axes.start]), ints([len(axes)]))


@translates("Reshape")
def reshape(op: OnnxContext) -> Value:
    x, zeros_copy = op.input(0), not op.flag("allowzero")
    entries = op.builder.sizes.of(op.input(1)) or op.integers(1)
    stated: list[int] = []  # with 0 for the input's size, and UNKNOWN for another tensor's
    for axis, entry in enumerate(entries):
        is_own = entry == SizeOf(x, axis) and (zeros_copy or 0 not in entries)
        stated.append(0 if is_own else UNKNOWN if isinstance(entry, SizeOf) else entry)
    sizes = list(stated)
    for axis, entry in enumerate(entries):
        if entry == SizeOf(x, axis):
            sizes[axis] = UNKNOWN
        elif entry == 0 and zeros_copy:
            sizes[axis] = op.shape(x)[op.axis(axis, op.rank(x))]
    known = [size for size in sizes if size is not UNKNOWN]
    if len(known) == len(sizes) or (len(known) == len(sizes) - 1 and min(known, default=1) > 0):
        return op.reshape(x, [-1 if size is UNKNOWN else size for size in sizes])
    if op.constant(1) is not None:
        raise NotYetKnown
    if is_known(stated) and (zeros_copy or 0 not in entries):
        return op.onnx("Reshape", x, op.tensor(stated, I64))  # it needs no shape arithmetic
    shape = tuple(size if size is UNKNOWN or size >= 0 else UNKNOWN for size in sizes)
    raise Waiting([op.operand(x).shaped(shape)])


@translates("Flatten")
def flatten(op: OnnxContext) -> Value:
    axis, shape = op.option("axis"), op.shape(0)
    rows, columns = math.prod(shape[:axis]), math.prod(shape[axis:])
    if not is_known(rows) and is_known(columns) and columns:
        rows = -1
    return op.reshape(op.input(0), [int(rows), int(columns)])


@translates("Squeeze")
def squeeze(op: OnnxContext) -> Value:
    axes = op.listed("axes", 1)
    return op.compute("SQUEEZE", op.input(0), ints(axes) if axes else None)


@translates("Unsqueeze")
def unsqueeze(op: OnnxContext) -> Value:
    axes, x = op.listed("axes", 1) or [], op.input(0)
    if min(axes, default=0) < 0:
        axes = [op.axis(axis, op.rank(0) + len(axes)) for axis in axes]
    if len(set(axes)) < len(axes):
        raise Invalid(f"its axes {axes} name one twice")
    for axis in sorted(axes):
        x = op.compute("EXPAND_DIMS", x, axis)
    return x


@translates("Transpose")
def transpose(op: OnnxContext) -> Value:
    return op.transpose(op.input(0), op.option("perm") or range(op.rank(0))[::-1])
