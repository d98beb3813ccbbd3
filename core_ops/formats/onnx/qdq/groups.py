"""Finding the integers on both sides of an operator."""

from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.onnx.context import OnnxContext, Value
from core_ops.formats.onnx.operators.quantized.scaled import I8, MICROSOFT, U8, Scaled
from core_ops.formats.onnx.qdq.fusions import FUSIONS, Bytes
from core_ops.formats.passes import Rewriter
from core_ops.formats.passes.rewriter import Call
from core_ops.model import NotYetKnown, OperandType
from core_ops.model.source import SourceOperator
from core_ops.model.types import F32

if TYPE_CHECKING:
    from core_ops.formats.onnx.builder import Builder

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
# A quantization spreads through these to the operators beyond, in both directions.
_TRANSPARENT = {"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
# These only move bytes, if they have the same quantization on both sides.
_MOVING = _TRANSPARENT | {"DepthToSpace", "Expand", "Flatten", "Gather", "Resize", "Split", "Tile"}
_FUSED = "it runs on the quantized integers, as in ONNX Runtime"
_FARTHEST = 16  # operators through which a quantization is followed


class _Operator(NamedTuple):
    op: OnnxContext
    inputs: tuple[int | None, ...]  # tensors of the file
    outputs: tuple[int, ...]


class Groups:
    """A pass, which looks back from each QuantizeLinear, and from each matrix product."""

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
        self._builder.position, start, result = position, len(self._builder.calls), None
        with suppress(Invalid, NotYetKnown):  # then it runs as the file has it
            result = self._at_quantize(last) if operator.name == _Q else self._to_floats(last)
        if result is not None:
            graph.emit("CAST", [result], call.node.outputs)
        elif len(self._builder.calls) > start:  # nodes that nothing reads, and no replacement
            graph.emit(call.op, call.node.inputs, call.node.outputs)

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
        if is_replaced or not is_known:
            return None
        return _Operator(op, tuple(map(self._original, operator.inputs)), operator.outputs)

    def _writer(self, index: int | None) -> _Operator | None:
        return self._operator(self._writers[index]) if index in self._writers else None

    def _has_one_reader(self, index: int | None) -> bool:
        return len(self._readers[index]) == 1 and index not in self._outputs

    def _dequantized(self, index: int | None, reach: int = _FARTHEST) -> Bytes | None:
        if not reach or not (writer := self._writer(index)):
            return None
        op = writer.op
        if op.name == _DQ:
            x = Scaled.at(op, 0)
            if op.option("block_size") or op.type(x.scale) is not F32:
                return None
            axis = None if x.has_one_scale(op) else op.axis(op.option("axis", 1), op.rank(0))
            return Bytes(x, self._seen_as(op, writer.inputs[0], x), axis)
        found = _is_transparent(op) and self._dequantized(writer.inputs[0], reach - 1)
        if not found or not found.x.is_simple(op):
            return None
        x = found.x._replace(data=self._move(writer, index, found.x.data))
        is_converted = x.zero_point and self._has_one_reader(index)
        return Bytes(x, U8 if is_converted else op.type(x.data))

    def _seen_as(self, op: OnnxContext, index: int | None, x: Scaled) -> OperandType:
        """Of a tensor of integers."""
        type, writer, readers = op.type(x.data), self._writer(index), self._readers[index]
        is_constant = op.constant(x.data) is not None
        if type is not I8 or is_constant or not writer or writer.op.name != _Q:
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
        return self._quantized(last.inputs[0], Bytes(y, self._seen_as(op, last.outputs[0], y)))

    def _quantized(self, index: int | None, y: Bytes, reach: int = _FARTHEST) -> Value | None:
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
        return self._fused(writer, y) if op.name in FUSIONS else None

    def _to_floats(self, last: _Operator) -> Value | None:
        readers = self._readers[last.outputs[0]]
        if any(self._source.operators[position].name == _Q for position in readers):
            return None
        return self._fused(last, None)

    def _fused(self, target: _Operator, y: Bytes | None) -> Value | None:
        op = target.op
        result = FUSIONS[op.name](op, [self._dequantized(index) for index in target.inputs], y)
        rewrites = self._source.operators[self._writers[target.outputs[0]]].rewrites
        if result is not None and _FUSED not in rewrites:
            rewrites.append(_FUSED)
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
