"""Operands and graphs as the contract's JSON."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pybase64
from pydantic_core import to_json

from core_ops.model import UNKNOWN, Array, Graph, Operand
from core_ops.model.quantization import PerAxis
from core_ops.model.storage import parts
from core_ops.wire.operand_model import axis_fields
from core_ops.wire.requests import GRAPH_FORMAT_VERSION

Json = dict[str, Any]

_CHUNK = 3 * 2**15  # a multiple of 3, so that base64 pieces join without padding


def metadata_to_json(operand: Operand) -> Json:
    json: Json = {"type": operand.type.name}
    if operand.type.is_tensor and operand.shape is not UNKNOWN:
        json["shape"] = [None if size is UNKNOWN else size for size in operand.shape]
        if not operand.shape and operand.data is None:
            json["rank"] = 0  # without data, an empty shape is an unknown rank
    quantization = operand.quantization
    if quantization.scale:
        json["scale"], json["zero_point"] = quantization.scale, quantization.zero_point
    if isinstance(quantization, PerAxis):
        for name, value in axis_fields(quantization).items():
            json[name] = value.ravel().tolist() if isinstance(value, np.ndarray) else value
    return json


def operand_to_json(operand: Operand, *, as_values: bool = False) -> Json:
    """With `as_values`, a tensor carries a nested list in place of base64."""
    json, data = metadata_to_json(operand), operand.data
    if data is None:
        return json
    if not operand.type.is_tensor:
        json["value"] = json_numbers(data.item())
    elif as_values:
        values = np.asarray(operand, float if operand.type.is_float else None)
        json["values"] = json_numbers(parts(values).tolist())
        if not operand.shape:
            json["values"] = [json["values"]]
    else:
        json["data"] = pybase64.b64encode_as_string(raw_bytes(data))
    return json


def encode_chunks(operand: Operand) -> Iterator[bytes]:
    """An operand's JSON text in pieces, so that a large one is never copied whole."""
    if operand.data is None or not operand.type.is_tensor:
        yield to_json(operand_to_json(operand))
        return
    yield to_json(metadata_to_json(operand))[:-1] + b',"data":"'
    raw = raw_bytes(operand.data)
    for start in range(0, len(raw), _CHUNK):
        yield pybase64.b64encode(raw[start : start + _CHUNK])
    yield b'"}'


def raw_bytes(data: Array) -> memoryview:
    return data.reshape(-1).view(np.uint8).data


def json_numbers(value: Any) -> Any:
    """A number or nested lists of them, with strings for the floats that JSON lacks."""
    if isinstance(value, list):
        return [json_numbers(item) for item in value]
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def graph_to_json(graph: Graph) -> Json:
    json = {"version": GRAPH_FORMAT_VERSION, **_body(graph)}
    if graph.subgraphs:
        json["subgraphs"] = {name: _body(inner) for name, inner in graph.subgraphs.items()}
    return json


def _body(graph: Graph) -> Json:
    return {
        "operands": {name: operand_to_json(operand) for name, operand in graph.operands.items()},
        "operations": [
            {"op": node.op, "inputs": list(node.inputs), "outputs": list(node.outputs)}
            for node in graph.nodes
        ],
        "inputs": list(graph.inputs),
        "outputs": list(graph.outputs),
    }
