"""The integer operator for each float one, and the types with which it may take its place."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from core_ops.formats.onnx.context import OnnxContext, Value
from core_ops.formats.onnx.operators.quantized.scaled import I8, MICROSOFT, U8, Scaled, flipped
from core_ops.model import OperandType
from core_ops.model.types import I32


class Bytes(NamedTuple):
    """A float tensor of the file, as integers."""

    x: Scaled
    # ONNX Runtime makes int8 into uint8 between a QuantizeLinear and its one reader.
    seen_as: OperandType
    axis: int | None = None  # of the scales, if there are several


Inputs = Sequence[Bytes | None]


def _apply(op: OnnxContext, name: str, inputs: Sequence[Value | None], **changes: Any) -> Value:
    """With the attributes of `op`, but for those that are changed. None leaves one out."""
    domain = "" if name in ("QLinearConv", "QLinearMatMul") else MICROSOFT
    names = [f"x{i}" if x else "" for i, x in enumerate(inputs)]
    node = helper.make_node(name, names, ["y"], domain=domain, **changes)
    node.attribute.extend(x for x in op.node.attribute if x.name not in changes)
    keys = [op.key(x) if x else None for x in inputs]
    return str(op.builder.apply(node, keys, {"": 10, MICROSOFT: 1})[0])


def _listed(op: OnnxContext, *tensors: Scaled) -> list[Value]:
    """The data, the scale and the zero point of each."""
    zeros = [x.zero_point or op.tensor(0, x.data) for x in tensors]
    return [own for x, zero in zip(tensors, zeros, strict=True) for own in (x.data, x.scale, zero)]


def _of_one_type(op: OnnxContext, inputs: Inputs, y: Bytes | None) -> list[Scaled]:
    """The inputs and then the output, or nothing."""
    fitting = [
        x.x for x in (*inputs, y) if x and y and x.seen_as is y.seen_as and x.x.is_simple(op)
    ]
    return fitting if len(fitting) == len(inputs) + 1 else []


def _in_type(op: OnnxContext, x: Scaled, type: OperandType) -> Scaled:
    """The quantization that gives the same numbers in that type. Its `data` gives the type."""
    if op.type(x.data) is type:
        return x
    zero_point = op.tensor(flipped(x.zero_points(op).reshape(1)), type)
    return Scaled(zero_point, x.scale, zero_point)


def _converted(op: OnnxContext, x: Scaled, type: OperandType) -> Scaled:
    if (other := _in_type(op, x, type)) is x:
        return x
    data = op.compute("QUANTIZE", x.typed(op), like=other.quantization(op))
    return other._replace(data=other.plain(op, data))


def _elementwise(op: OnnxContext, inputs: Inputs, y: Bytes | None) -> Value | None:
    is_dilated = max(op.option("dilations") or [1]) > 1
    if not y or is_dilated or not (tensors := _of_one_type(op, inputs, y)):
        return None
    *given, out = tensors
    if op.name in ("Add", "Mul", "AveragePool"):  # whose zero points take part in the rounding
        given = [_converted(op, x, y.seen_as) for x in given]
        out = _in_type(op, out, y.seen_as)
    changes = {"opset": op.opset, "axis": op.option("axis")} if op.name == "Softmax" else {}
    listed = _listed(op, *given) + _listed(op, out)[1:]
    data = _apply(op, f"QLinear{op.name}", listed, dilations=None, **changes)
    return _converted(op, out._replace(data=data), op.type(y.x.data)).data


def _concat(op: OnnxContext, inputs: Inputs, y: Bytes | None) -> Value | None:
    if not (tensors := _of_one_type(op, inputs, y)):
        return None
    return _apply(op, "QLinearConcat", _listed(op, tensors[-1], *tensors[:-1])[1:])


def _where(op: OnnxContext, inputs: Inputs, y: Bytes | None) -> Value | None:
    if not (tensors := _of_one_type(op, inputs[1:], y)):
        return None
    listed = _listed(op, *tensors[:2]) + _listed(op, tensors[2])[1:]
    return _apply(op, "QLinearWhere", [op.input(0), *listed])


def _layer(op: OnnxContext, inputs: Inputs, y: Bytes | None) -> Value | None:
    x, w, *others = inputs
    if not x or not w or x.axis is not None or w.seen_as not in (U8, I8):
        return None
    is_signed_gemm = op.name == "Gemm" and x.seen_as is w.seen_as
    if not (x.seen_as is U8 or is_signed_gemm) or (y and y.seen_as is not x.seen_as):
        return None
    has_channels_first = op.name == "Conv" or op.flag("transB")
    if w.axis is not None and w.axis != (0 if has_channels_first else op.rank(1) - 1):
        return None
    listed, out = _listed(op, x.x, w.x), _listed(op, y.x)[1:] if y else []
    if op.name == "MatMul" and not y:
        return _apply(op, "MatMulIntegerToFloat", [listed[i] for i in (0, 3, 1, 4, 2, 5)])
    if op.name == "MatMul":
        return _apply(op, "QLinearMatMul", listed + out)
    bias = None
    if op.has(2) and (bias := _bias(op, x.x, w.x, others[0], may_round=bool(y))) is None:
        return None
    if op.name == "Conv":
        return _apply(op, "QLinearConv", [*listed, *out, bias])
    return _apply(op, "QGemm", [*listed, bias, *out], beta=None)


def _bias(
    op: OnnxContext, x: Scaled, w: Scaled, bias: Bytes | None, may_round: bool
) -> Value | None:
    """In units of the sums."""
    if op.option("beta", 1) != 1 or op.option("alpha", 1) != 1:
        return None
    units = x.scales(op).reshape(-1) * w.scales(op).reshape(-1)
    if bias:
        scales = bias.x.scales(op).reshape(-1)
        fits = bias.seen_as is I32 and (scales.size == units.size or 1 in (scales.size, units.size))
        agrees = fits and np.allclose(scales, units, rtol=1e-2, atol=0)
        return bias.x.data if agrees and not bias.x.zero_points(op).any() else None
    real = op.constant(2)
    if not may_round or real is None or real.ndim != 1 or units.size not in (1, real.size):
        return None
    with np.errstate(all="ignore"):
        steps = np.rint(real / units)
    return op.tensor(steps, I32) if np.all(np.abs(steps) < 2**31) else None


FUSIONS: dict[str, Callable[[OnnxContext, Inputs, Bytes | None], Value | None]] = {
    **dict.fromkeys(("Conv", "MatMul", "Gemm"), _layer),
    **dict.fromkeys(("Add", "Mul", "LeakyRelu", "Sigmoid", "Softmax"), _elementwise),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), _elementwise),
    "Concat": _concat,
    "Where": _where,
}
