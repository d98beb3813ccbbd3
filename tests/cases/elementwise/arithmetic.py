from dataclasses import replace

import numpy as np

from tests.cases import Case, case
from tests.oracle.elementwise import arithmetic as oracle
from tests.oracle.tensors import BOOL8, C64, F16, F32, I32, I64


def broadcasting_shapes(draw, count=2, *, rank=None, empty=False):
    """Equal shapes, a scalar, a short or long last axis, or any dimensions stretched."""
    if draw.chance(0.25):
        rows, depth = draw.int(40, 300), draw.int(2, 40)
        shapes = [(2, rows, depth)] * (count - 1) + [draw.choice([(depth,), (2, 1, depth), (1,)])]
        return shapes[:: draw.choice([1, -1])]
    full, stretch = draw.shape(rank, empty=empty), draw.choice([0, 0.3, 0.5])
    shapes = [tuple(1 if draw.chance(stretch) else n for n in full) for _ in range(count)]
    return [s[draw.int(0, len(s) - 1) :] if draw.chance(stretch) else s for s in shapes]


def pair(draw, type, *, rank=None, empty=False, **options):
    shapes = broadcasting_shapes(draw, rank=rank, empty=empty)
    return [draw.tensor(type, shape, **options) for shape in shapes]


def with_ties(draw, tensor):
    """Few distinct values, so that equal pairs occur."""
    if draw.chance():
        return tensor
    few = tensor.holding(draw.rng.integers(0, 4, tensor.shape))
    return (
        replace(few, scale=draw.choice([0.25, 0.5]), zero_point=int("ASYMM" in few.type))
        if few.is_quantized
        else few
    )


@case("ADD", "SUB", "MUL", "DIV")
def arithmetic(draw, types, op):
    type = types["T"]
    a, b = pair(draw, type, rank=6 if type == I64 else None, empty=True)
    activation, output = 0 if type in (I32, C64) else draw.int(0, 3), draw.output(type)
    if op == "MUL" and a.is_quantized:
        scale = a.scale * b.scale * draw.choice([1.01, 2, 37.3, 64, 200])
        output = replace(output, scale=float(np.float32(scale)))
    expected = oracle.arithmetic(op, a, b, activation, output, truncating=type != I32)
    return Case([a, b, activation], [expected])


@case(*oracle.COMPARISONS)
def comparison(draw, types, op):
    a, b = (with_ties(draw, x) for x in pair(draw, types["T"], rank=draw.int(1, 6)))
    return Case([a, b], [oracle.comparison(op, a, b)])


@case("MAXIMUM", "MINIMUM")
def extreme(draw, types, op):
    a, b = (with_ties(draw, x) for x in pair(draw, types["T"], rank=draw.int(1, 6)))
    output = draw.output(a.type)
    if draw.chance():
        b, output = a.holding(b.data), a
    return Case([a, b], [oracle.extreme(op, a, b, output)])


@case("POW", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "PRELU", "ATAN2")
@case("BITWISE_AND", "BITWISE_XOR")
def binary(draw, types, op):
    a, b = pair(draw, types["T"], rank=draw.int(1, 6))
    if types.get("A", b.type) != b.type:
        b = draw.tensor(types["A"], b.shape)
    if op == "POW" and draw.chance():
        b = b.holding(
            draw.rng.integers(-3, 9, b.shape) if draw.chance(0.7) else np.full(b.shape, 2)
        )
    is_inexact = op in ("POW", "ATAN2") and a.type in (F32, F16)
    return Case([a, b], [oracle.binary(op, a, b, draw.output(a.type))], max_ulp=int(is_inexact))


@case("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def logical(draw, types, op):
    inputs = pair(draw, BOOL8, rank=draw.int(1, 6))[: 1 if op == "LOGICAL_NOT" else 2]
    return Case(inputs, [inputs[0].holding(getattr(np, op.lower())(*(x.data for x in inputs)))])


@case("SELECT")
def select(draw, types, op):
    type = types["T"]
    broadcasts = "QUANT" not in type and draw.chance()
    shapes = broadcasting_shapes(draw, 3) if broadcasts else [draw.shape(draw.int(1, 6))] * 3
    inputs = [draw.tensor(*typed) for typed in zip((BOOL8, type, type), shapes, strict=True)]
    expected = oracle.select(*inputs, inputs[1] if draw.chance() else draw.output(type))
    return Case(inputs, [expected], arithmetic="litert-reference" if broadcasts else "nnapi")


@case("LEFT_SHIFT", "RIGHT_SHIFT")
def shift(draw, types, op):
    a, b = pair(draw, types["T"])
    b = b.holding(draw.rng.integers(-2, 8 * b.data.itemsize + 2, b.shape))
    return Case([a, b], [oracle.shift(op, a, b)])


@case("BUCKETIZE")
def bucketize(draw, types, op):
    x = with_ties(draw, draw.tensor(types["T"]))
    boundaries = draw.output(F32).holding(np.sort(draw.rng.integers(-6, 7, draw.int(0, 9)) / 2))
    buckets = np.searchsorted(boundaries.data, x.data.astype(np.float32), "right")
    return Case([x, boundaries], [draw.output(I32).holding(buckets)])
