"""The float operators that ONNX Runtime's optimizers write, as the standard ones that they fuse."""

import math
from collections.abc import Sequence
from typing import Any

from core_ops.errors import Invalid, quote
from core_ops.formats.onnx.context import OnnxContext, Value, Waiting, translates
from core_ops.model import UNKNOWN, Operand
from core_ops.model.types import I32, I64

_DOMAIN = "com.microsoft"
# An activation's attributes, in the order in which a fused operator lists them.
_ACTIVATIONS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


def _sum(op: OnnxContext, first: Value, *others: Value | None) -> Value:
    for other in filter(None, others):
        first = op.onnx("Add", first, other)
    return first


def _passed_on(op: OnnxContext, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := op.option(name)) not in (None, ())}


def _real(op: OnnxContext, name: str, default: float) -> float:
    if not isinstance(value := op.option(name, default), float):
        raise Invalid(f"its attribute `{name}` must be a float")
    return value


@translates("Gelu", "BiasGelu", "FastGelu", domain=_DOMAIN)
def gelu(op: OnnxContext) -> Value:
    kind = "tanh" if op.name == "FastGelu" else "none"
    return op.onnx("Gelu", _sum(op, op.input(0), op.optional(1)), approximate=kind)


@translates("QuickGelu", domain=_DOMAIN)
def quick_gelu(op: OnnxContext) -> Value:
    x, alpha = op.input(0), _real(op, "alpha", 1.702)
    scaled = x if alpha == 1 else op.onnx("Mul", x, op.tensor(alpha, x))
    return op.onnx("Mul", x, op.onnx("Sigmoid", scaled))


@translates("FusedMatMul", domain=_DOMAIN)
def matmul(op: OnnxContext) -> Value:
    def arranged(x: str, side: str) -> str:
        order = list(range(op.rank(x)))
        if op.flag(f"transBatch{side}") and len(order) > 2:
            order = [*order[1:-1], 0, order[-1]]
        if op.flag(f"trans{side}"):
            order[-2:] = order[:-3:-1]
        return op.transpose(x, order)

    product = op.onnx("MatMul", arranged(op.input(0), "A"), arranged(op.input(1), "B"))
    alpha = _real(op, "alpha", 1.0)
    return product if alpha == 1 else op.onnx("Mul", product, op.tensor(alpha, product))


def _activated(op: OnnxContext, x: Value, values: Sequence[float]) -> Value:
    if (name := op.option("activation")) is None:
        return x
    if not isinstance(name, str) or name not in _ACTIVATIONS:
        raise Invalid(f"its activation {quote(name)} is not supported")
    if not isinstance(values, tuple) or not all(isinstance(value, float) for value in values):
        raise Invalid("its activation's parameters must be floats")
    if name == "Clip":
        return op.onnx(name, x, *(op.tensor(bound, x) for bound in values))
    return op.onnx(name, x, **dict(zip(_ACTIVATIONS[name], values, strict=False)))


@translates("FusedConv", domain=_DOMAIN)
def conv(op: OnnxContext) -> Value:
    window = _passed_on(op, "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
    y = op.onnx("Conv", op.input(0), op.input(1), op.optional(2), **window)
    return _activated(op, _sum(op, y, op.optional(3)), op.option("activation_params", ()))


@translates("FusedGemm", domain=_DOMAIN)
def gemm(op: OnnxContext) -> Value:
    options = _passed_on(op, "alpha", "beta", "transA", "transB")
    y = op.onnx("Gemm", op.input(0), op.input(1), op.optional(2), **options)
    values = _passed_on(op, "activation_alpha", "activation_beta")
    return _activated(op, y, tuple(values.values()))


@translates("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=_DOMAIN)
def skip_normalization(op: OnnxContext) -> list[Value | None]:
    is_centred, epsilon = op.name == "SkipLayerNormalization", _real(op, "epsilon", 1e-12)
    total = _sum(op, op.input(0), op.input(1), op.optional(4 if is_centred else 3))
    if is_centred:
        y = op.onnx("LayerNormalization", total, op.input(2), op.optional(3), epsilon=epsilon)
    else:
        y = op.onnx("RMSNormalization", total, op.input(2), epsilon=epsilon)
    return [y, None, None, total]


@translates("EmbedLayerNormalization", domain=_DOMAIN)
def embed(op: OnnxContext) -> list[Value | None]:
    """Its second output is the length of each sentence."""
    if op.output_count > 3:
        raise Invalid(f"it has {op.output_count} outputs; it may have 3")
    if not op.operand(0).is_shaped:
        vectors = Operand(op.type(2), (UNKNOWN,) * 3)
        raise Waiting([vectors, Operand(I32, (UNKNOWN,)), vectors][: op.output_count])
    batches, length = _sizes(op, op.input(0), 2)
    places = op.optional(8) or op.onnx("Range", *(op.tensor(n, I32) for n in (0, length, 1)))
    pairs = (op.input(2), op.input(0)), (op.input(3), places), (op.optional(4), op.optional(1))
    total = _sum(op, *(op.onnx("Gather", table, ids) for table, ids in pairs if table and ids))
    epsilon = _real(op, "epsilon", 1e-12)
    y = op.onnx("LayerNormalization", total, op.input(5), op.input(6), epsilon=epsilon)
    op.no_effect("mask_index_type")
    if op.has(7):
        return [y, op.onnx("ReduceSum", op.input(7), op.tensor([1], I64), keepdims=0), total]
    return [y, op.onnx("Expand", op.tensor(0, I32), op.tensor([batches], I64)), total]


def _sizes(op: OnnxContext, x: str, rank: int) -> Sequence[int]:
    if op.rank(x) != rank:
        raise Invalid(f"an input has rank {op.rank(x)}, where it must have rank {rank}")
    return op.sizes(x)


@translates("Attention", domain=_DOMAIN)
def attention(op: OnnxContext) -> Value:
    """An encoder's: over one sequence, with no past."""
    batches, length, _ = _sizes(op, op.input(0), 3)
    heads, depth = op.option("num_heads"), _sizes(op, op.input(1), 2)[1] // 3
    if op.has(4) or op.has(6) or op.flag("unidirectional") or op.flag("do_rotary"):
        raise Invalid("a past, `unidirectional` and `do_rotary` are not supported")
    if op.option("qkv_hidden_sizes") not in (None, (), (depth,) * 3):
        raise Invalid("its `qkv_hidden_sizes` must be equal")
    if not isinstance(heads, int) or not 0 < heads <= depth or depth % heads:
        raise Invalid(f"its `num_heads` must divide {depth}")
    joined = _sum(op, op.onnx("MatMul", op.input(0), op.input(1)), op.optional(2))
    parts = op.onnx_outputs("Split", 3, joined, axis=2, num_outputs=3)
    q, k, v = (
        op.transpose(op.reshape(x, [batches, length, heads, depth // heads]), order)
        for x, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scale = op.tensor(_real(op, "scale", 0.0) or 1 / math.sqrt(depth // heads), q)
    scores = _sum(op, op.onnx("MatMul", op.onnx("Mul", q, scale), k), op.optional(5), _mask(op))
    mixed = op.onnx("MatMul", op.onnx("Softmax", scores), v)
    return op.reshape(op.transpose(mixed, [0, 2, 1, 3]), [batches, length, depth])


def _mask(op: OnnxContext) -> Value | None:
    """What is added to the scores, from each sentence's length or from a flag for each token."""
    penalty = op.tensor(_real(op, "mask_filter_value", -10000.0), 0)
    if not op.has(3):
        return None
    mask, (batches, length, _) = op.input(3), op.sizes(0)
    if op.sizes(mask) == (batches,):
        places = op.onnx("Range", *(op.tensor(n, mask) for n in (0, length, 1)))
        is_seen = op.onnx("Less", places, op.reshape(mask, [batches, 1]))
    elif op.sizes(mask) in ((batches, length), (batches, length, length)):
        is_seen = op.onnx("Greater", mask, op.tensor(0, mask))
    else:
        raise Invalid(f"a mask of shape {list(op.sizes(mask))} is not supported")
    added = op.onnx("Where", is_seen, op.tensor(0, 0), penalty)
    return op.reshape(added, [batches, 1, -1, length])


@translates("SimplifiedLayerNormalization")
def simplified_normalization(op: OnnxContext) -> Value:
    """It is in no opset, though it has the standard's domain."""
    options = _passed_on(op, "axis", "epsilon", "stash_type")
    return op.onnx("RMSNormalization", op.input(0), op.input(1), **options)
