"""From an ONNX file to a graph."""

from dataclasses import replace
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import FunctionProto, ModelProto

from core_ops.errors import Invalid, Malformed
from core_ops.formats.format import Translation
from core_ops.formats.onnx import schemas
from core_ops.formats.onnx.builder import Builder, Shared
from core_ops.model.limits import Meter, metered

# What any file may cost, and what each of its bytes adds to that.
_NODES, _BYTES_PER_NODE = 5_000, 8
_FOLDED_BYTES, _FOLDED_PER_BYTE = 64 * 2**20, 4


def translate(data: memoryview, folder: Path | None) -> Translation:
    model = _parse(data)
    opsets = schemas.opsets_of(model.opset_import)
    if not schemas.OLDEST <= (version := opsets.get("", schemas.NEWEST)) <= schemas.NEWEST:
        known = f"opserve reads {schemas.OLDEST} to {schemas.NEWEST}"
        advice = "upgrade the package onnx" if version > schemas.NEWEST else "convert the model"
        raise Invalid(f"the model has opset {version}, and {known}; {advice}")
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
        bytes_left=_FOLDED_BYTES + _FOLDED_PER_BYTE * len(data),
    )
    builder = Builder(model.graph, opsets, shared)
    with metered(Meter()):
        translation = builder.translation()
    return replace(translation, graph=translation.graph)


def _parse(data: memoryview) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError:
        cause = "it is cut short, damaged or nested too deeply"
        raise Malformed(f"the file starts as an ONNX model does, but {cause}") from None
    if not model.HasField("graph") or not model.opset_import:
        raise Malformed("the ONNX model has no graph or no opset; it may be cut short")
    return model
