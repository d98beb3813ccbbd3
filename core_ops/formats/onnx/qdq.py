"""Running DequantizeLinear, an operator and QuantizeLinear as one integer operator.

That changes results by a step here and there, so it is done just where ONNX Runtime does it on
x86-64. It looks at the file's operators, since its choices depend on which of them read a tensor.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from onnx import helper

from core_ops.errors import Invalid
from core_ops.formats.onnx.context import OnnxContext, Value
from core_ops.formats.onnx.operators.quantized.scaled import I8, MICROSOFT, U8, Scaled, flipped
from core_ops.formats.passes import Rewriter
from core_ops.formats.passes.rewriter import Call
from core_ops.model import NotYetKnown, Operand, OperandType
from core_ops.model.source import SourceOperator
from core_ops.model.types import F32, I32

if TYPE_CHECKING:
    from core_ops.formats.onnx.builder import Builder

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
# A quantization spreads through these to the operators beyond, in both directions.
_TRANSPARENT = {"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
# These only move bytes, if they have the same quantization on both sides.
_MOVING = _TRANSPARENT | {"DepthToSpace", "Expand", "Flatten", "Gather", "Resize", "Split", "Tile"}
_FARTHEST = 16  # operators through which a quantization is followed


class _Bytes(NamedTuple):
    """A float tensor of the file, as integers."""

    x: Scaled
    # ONNX Runtime makes int8 into uint8 between a QuantizeLinear and its one reader.
    seen_as: OperandType
    axis: int | None = None  # of the scales, if there are several


class _Operator(NamedTuple):
    op: OnnxContext
    inputs: tuple[int | None, ...]  # tensors of the file
    outputs: tuple[int, ...]


class Groups:
    """A pass."""

    def __init__(self, builder: "Builder") -> None:
        self._builder, self._source = builder, builder.source
        self._copies: dict[int | None, int | None] = {}  # the tensor that each one repeats
        self._writers: dict[int | None, int] = {}
        self._readers: dict[int | None, list[int]] = defaultdict(list)
        for position, operator in enumerate(self._source.operators):
            if self._only_copies(operator):
                self._copies[operator.outputs[0]] = self._original(operator.inputs[0])
                continue
            self._writers.update(dict.fromkeys(operator.outputs, position))
            for index in operator.inputs:
                self._readers[self._original(index)].append(position)
        self._outputs = set(map(self._original, self._source.outputs))
        self._moved: dict[tuple[int, Value], list[str | None]] = {}

    def __call__(self, graph: Rewriter, call: Call) -> None:
        position = call.node.position
        operator = self._source.operators[position]
        if operator.name not in (_Q, "MatMul", "Gemm") or not (last := self._operator(position)):
            return
        if call.output != self._builder.key(operator.outputs[0]):
            return
        self._builder.position, result = position, None
        with suppress(Invalid, NotYetKnown):  # then it runs as the file has it
            result = self._at_quantize(last) if operator.name == _Q else self._to_floats(last)
        if result is None:  # what was added on the way has no reader
            graph.emit(call.op, call.node.inputs, call.node.outputs)
        else:
            graph.emit("CAST", [result], call.node.outputs)

    def _only_copies(self, operator: SourceOperator) -> bool:
        if operator.is_custom or operator.name not in ("Identity", "Cast") or not operator.outputs:
            return False
        tensors = [
            self._source.tensors[i] for i in (*operator.inputs, *operator.outputs) if i is not None
        ]
        return len({self._builder.inferred[x.key].type for x in tensors}) == 1

    def _original(self, index: int | None) -> int | None:
        return self._copies.get(index, index)

    def _operator(self, position: int) -> _Operator | None:
        """Unless it is not the standard operator of its name."""
        builder, operator = self._builder, self._source.operators[position]
        keys = [None if index is None else builder.key(index) for index in operator.inputs]
        op = OnnxContext(builder, builder.listing.nodes[position], keys, builder.opsets)
        is_known = not op.domain or (op.domain == MICROSOFT and op.name in (_Q, _DQ))
        is_replaced = (op.domain, op.name, op.node.overload) in builder.shared.functions
        return (
            _Operator(op, tuple(map(self._original, operator.inputs)), operator.outputs)
            if is_known and not is_replaced
            else None
        )

    def _writer(self, index: int | None) -> _Operator | None:
        return self._operator(self._writers[index]) if index in self._writers else None

    def _has_one_reader(self, index: int | None) -> bool:
        return len(self._readers[index]) == 1 and index not in self._outputs

    def _dequantized(self, index: int | None, reach: int = _FARTHEST) -> _Bytes | None:
        if not reach or not (writer := self._writer(index)):
            return None
        op = writer.op
        if op.name == _DQ:
            x = Scaled.at(op, 0)
            if op.option("block_size") or op.type(x.scale) is not F32:
                return None
            axis = None if x.has_one_scale(op) else op.axis(op.option("axis", 1), op.rank(0))
            return _Bytes(x, self._seen_as(op, writer.inputs[0], x), axis)
        found = _is_transparent(op) and self._dequantized(writer.inputs[0], reach - 1)
        if not found or not found.x.is_simple(op):
            return None
        x = found.x._replace(data=self._move(writer, index, found.x.data))
        is_converted = x.zero_point and self._has_one_reader(index)
        return _Bytes(x, U8 if is_converted else op.type(x.data))

    def _seen_as(self, op: OnnxContext, index: int | None, x: Scaled) -> OperandType:
        """Of a tensor of integers."""
        type, writer, readers = op.type(x.data), self._writer(index), self._readers[index]
        if (
            type is not I8
            or not writer
            or writer.op.name != _Q
            or op.constant(writer.op.input(0)) is not None
        ):
            return type
        reader = self._operator(readers[0]) if self._has_one_reader(index) else None
        if not reader or reader.op.name != _DQ:
            return type
        if any(len(self._readers[output]) > 1 for output in reader.outputs):
            return type
        first, second = (own.op.constant(2) if own.op.has(2) else None for own in (writer, reader))
        is_same = first is not None and second is not None and first.size == 1 == second.size
        return U8 if is_same and first == second else type

    def _move(self, mover: _Operator, index: int | None, data: Value) -> str:
        """One output of an operator, with bytes in place of its first input."""
        op, key = mover.op, (mover.outputs[0], data)
        if key not in self._moved:
            inputs = [op.key(data), *op.given[1:]]
            self._moved[key] = self._builder.apply(op.node, inputs, op.opsets)
        return list(filter(None, self._moved[key]))[mover.outputs.index(index)]

    def _at_quantize(self, last: _Operator) -> Value | None:
        op = last.op
        y = Scaled.at(op, 0)._replace(data=self._builder.key(last.outputs[0]))
        if not y.is_simple(op) or op.type(0) is not F32 or op.option("precision"):
            return None
        return self._quantized(last.inputs[0], _Bytes(y, self._seen_as(op, last.outputs[0], y)))

    def _quantized(self, index: int | None, y: _Bytes, reach: int = _FARTHEST) -> Value | None:
        """A float tensor in the quantization of `y`, if integers alone can give that."""
        if not reach or not (writer := self._writer(index)):
            return None
        op, first = writer.op, writer.inputs[0] if writer.inputs else None
        if _only_moves(op) and (found := self._dequantized(first)) and _are_alike(op, found.x, y.x):
            return self._move(writer, index, found.x.data)
        if not self._has_one_reader(index):
            return None
        if _is_transparent(op):
            before = y._replace(seen_as=U8 if y.x.zero_point else y.seen_as)
            data = self._quantized(first, before, reach - 1)
            return data and self._move(writer, index, data)
        if op.name in ("Relu", "Clip"):
            return self._quantized(first, y, reach - 1) if _is_implied(op, y.x) else None
        return self._fused(writer, y) if op.name in _FUSIONS else None

    def _to_floats(self, last: _Operator) -> Value | None:
        readers = self._readers[last.outputs[0]]
        if any(self._source.operators[position].name == _Q for position in readers):
            return None
        return self._fused(last, None)

    def _fused(self, target: _Operator, y: _Bytes | None) -> Value | None:
        op = target.op
        result = _FUSIONS[op.name](op, [self._dequantized(index) for index in target.inputs], y)
        if result is not None:
            rewrites = self._source.operators[self._writers[target.outputs[0]]].rewrites
            rewrites.append("it runs on the quantized integers, as in ONNX Runtime")
        return result


def _is_transparent(op: OnnxContext) -> bool:
    is_on_floats = op.name == "MaxPool" and (op.opset < 12 or op.wants(1))
    return op.name in _TRANSPARENT and not is_on_floats


def _only_moves(op: OnnxContext) -> bool:
    if op.name == "Resize":
        crops = op.option("coordinate_transformation_mode") == "tf_crop_and_resize"
        return op.option("mode") == "nearest" and not crops
    return _is_transparent(op) if op.name in _TRANSPARENT else op.name in _MOVING


def _are_alike(op: OnnxContext, x: Scaled, y: Scaled) -> bool:
    return x.is_simple(op) and x.quantization(op).signature == y.quantization(op).signature


def _is_implied(op: OnnxContext, y: Scaled) -> bool:
    """Whether quantizing clamps at least as much as this Relu or Clip."""
    bounds = [0.0, np.inf]
    if op.name == "Clip":
        sides = ("min", 1, -np.inf), ("max", 2, np.inf)
        bounds = [op.number(i) if op.has(i) else op.option(name, end) for name, i, end in sides]
    target = y.quantization(op)
    with np.errstate(over="ignore"):
        low, high = (
            np.rint(np.array(bounds, np.float32) / np.float32(target.scale)) + target.zero_point
        )
    return bool(low <= target.type.range[0] and high >= target.type.range[1])


Inputs = Sequence[_Bytes | None]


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


def _of_one_type(op: OnnxContext, inputs: Inputs, y: _Bytes | None) -> list[Scaled]:
    """The inputs and then the output, or nothing."""
    fitting = [
        x.x for x in (*inputs, y) if x and y and x.seen_as is y.seen_as and x.x.is_simple(op)
    ]
    return fitting if len(fitting) == len(inputs) + 1 else []


def _with_other_sign(op: OnnxContext, x: Scaled) -> tuple[Scaled, Operand]:
    """With no data yet, and the core's type for it."""
    zero_point = op.tensor(
        flipped(x.zero_points(op).reshape(1)), U8 if op.type(x.data) is I8 else I8
    )
    other = Scaled(zero_point, x.scale, zero_point)
    return other, other.quantization(op)


def _converted(op: OnnxContext, x: Scaled, type: OperandType) -> Scaled:
    if op.type(x.data) is type:
        return x
    other, like = _with_other_sign(op, x)
    return other._replace(data=other.plain(op, op.compute("QUANTIZE", x.typed(op), like=like)))


def _elementwise(op: OnnxContext, inputs: Inputs, y: _Bytes | None) -> Value | None:
    is_dilated = max(op.option("dilations") or [1]) > 1
    if not y or is_dilated or not (tensors := _of_one_type(op, inputs, y)):
        return None
    *given, out = tensors
    if op.name in ("Add", "Mul", "AveragePool"):  # whose zero points take part in the rounding
        given = [_converted(op, x, y.seen_as) for x in given]
        out = out if op.type(out.data) is y.seen_as else _with_other_sign(op, out)[0]
    changes = {"opset": op.opset, "axis": op.option("axis")} if op.name == "Softmax" else {}
    listed = _listed(op, *given) + _listed(op, out)[1:]
    data = _apply(op, f"QLinear{op.name}", listed, dilations=None, **changes)
    return _converted(op, out._replace(data=data), op.type(y.x.data)).data


def _concat(op: OnnxContext, inputs: Inputs, y: _Bytes | None) -> Value | None:
    if not (tensors := _of_one_type(op, inputs, y)):
        return None
    return _apply(op, "QLinearConcat", _listed(op, tensors[-1], *tensors[:-1])[1:])


def _where(op: OnnxContext, inputs: Inputs, y: _Bytes | None) -> Value | None:
    if not (tensors := _of_one_type(op, inputs[1:], y)):
        return None
    listed = _listed(op, *tensors[:2]) + _listed(op, tensors[2])[1:]
    return _apply(op, "QLinearWhere", [op.input(0), *listed])


def _layer(op: OnnxContext, inputs: Inputs, y: _Bytes | None) -> Value | None:
    x, w, *others = inputs
    if not x or not w or x.axis is not None or w.seen_as not in (U8, I8):
        return None
    is_signed_gemm = op.name == "Gemm" and x.seen_as is w.seen_as
    if not (x.seen_as is U8 or is_signed_gemm) or (y and y.seen_as is not x.seen_as):
        return None
    if w.axis is not None and w.axis != (
        0 if op.name == "Conv" or op.flag("transB") else op.rank(1) - 1
    ):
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
    op: OnnxContext, x: Scaled, w: Scaled, bias: _Bytes | None, may_round: bool
) -> Value | None:
    """In units of the sums."""
    if op.option("beta", 1) != 1 or op.option("alpha", 1) != 1:
        return None
    units = x.scales(op).reshape(-1) * w.scales(op).reshape(-1)
    if bias:
        scales = bias.x.scales(op).reshape(-1)
        agrees = (scales.size == units.size or 1 in (scales.size, units.size)) and np.allclose(
            scales, units, rtol=1e-2, atol=0
        )
        return (
            bias.x.data
            if bias.seen_as is I32 and agrees and not bias.x.zero_points(op).any()
            else None
        )
    real = op.constant(2)
    if not may_round or real is None or real.ndim != 1 or units.size not in (1, real.size):
        return None
    with np.errstate(all="ignore"):
        steps = np.rint(real / units)
    return op.tensor(steps, I32) if np.all(np.abs(steps) < 2**31) else None


_FUSIONS: dict[str, Callable[[OnnxContext, Inputs, _Bytes | None], Value | None]] = {
    **dict.fromkeys(("Conv", "MatMul", "Gemm"), _layer),
    **dict.fromkeys(("Add", "Mul", "LeakyRelu", "Sigmoid", "Softmax"), _elementwise),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), _elementwise),
    "Concat": _concat,
    "Where": _where,
}
