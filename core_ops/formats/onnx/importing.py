"""From an ONNX file to a graph."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx import FunctionProto, ModelProto, TensorProto

from core_ops.errors import Invalid, Malformed
from core_ops.formats.format import Translation
from core_ops.formats.onnx import schemas, tensors
from core_ops.formats.onnx.builder import FOLDED_PER_BYTE, Builder, Shared
from core_ops.model import UNKNOWN
from core_ops.model.limits import Meter, metered
from core_ops.model.operand import unknown_as_1

# What any file may cost, and what each of its bytes adds to that.
_NODES, _BYTES_PER_NODE = 5_000, 8
_BYTES = 64 * 2**20
_STORED_PER_BYTE = 16  # a small int64 is stored in one byte

_MAY_HOLD_TENSORS = {"AttributeProto", "FunctionProto", "GraphProto", "NodeProto", "TensorProto"}


def translate(data: memoryview, folder: Path | None) -> Translation:
    model = _parse(data)
    opsets = schemas.opsets_of(model.opset_import)
    if (version := opsets.get("", 1)) > schemas.NEWEST:
        known = f"the package onnx knows them up to {schemas.NEWEST}"
        raise Invalid(f"the model has opset {version}, and {known}; upgrade that package")
    functions = {
        (schemas.domain_of(x.domain), x.name, x.overload): FunctionProto.FromString(
            x.SerializeToString()  # a copy, as a part of the file's message keeps all of it
        )
        for x in model.functions
    }
    shared = Shared(
        folder,
        functions,
        nodes_left=_NODES + len(data) // _BYTES_PER_NODE,
        bytes_left=_BYTES + FOLDED_PER_BYTE * len(data),
        stored_left=_BYTES + _STORED_PER_BYTE * len(data),
    )
    builder = Builder(model.graph, opsets, shared)
    with metered(Meter()):
        translation = builder.translation()
    graph = translation.graph
    shapes = [graph.operands[key].shape for key in graph.inputs if key in graph.operands]
    if graph.refusals or any(shape is UNKNOWN for shape in shapes):
        return translation
    usual = tuple(map(unknown_as_1, shapes))
    return replace(translation, graph=replace(graph, usual_shapes=usual))


def companions(data: memoryview) -> list[str]:
    """The files that a model names for its external data, as it names them."""
    return sorted({tensors.location(x) for x in _stored(_parse(data)) if tensors.is_external(x)})


def _stored(message: Any) -> Iterator[TensorProto]:
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name in _MAY_HOLD_TENSORS:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from [part] if isinstance(part, TensorProto) else _stored(part)


def _parse(data: memoryview) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError:
        cause = "it is cut short, damaged or nested too deeply"
        raise Malformed(f"the file starts as an ONNX model does, but {cause}") from None
    if not model.HasField("graph") or not model.opset_import:
        raise Malformed("the ONNX model has no graph or no opset; it may be cut short")
    return model
