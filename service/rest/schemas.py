"""JSON Schemas of the bodies, for the OpenAPI document."""

from typing import Any

from core_ops import profiles
from core_ops.wire.operands import OPERAND_MODELS
from service.engine.open_inference.datatypes import DATATYPES

Json = dict[str, Any]

_VECTOR = {"type": "TENSOR_FLOAT32", "shape": [2]}
GRAPH_EXAMPLE = {
    "graph": {
        "operands": {"x": _VECTOR, "magnitude": _VECTOR, "y": _VECTOR},
        "operations": [
            {"op": "ABS", "inputs": ["x"], "outputs": ["magnitude"]},
            {"op": "SQRT", "inputs": ["magnitude"], "outputs": ["y"]},
        ],
        "inputs": ["x"],
        "outputs": ["y"],
    },
    "inputs": {"x": {**_VECTOR, "values": [-4, 9]}},
}


def ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def content(schema: str, example: object = None, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": ref(schema), **({"example": example} if example else {})}}


def takes(request: str, result: str, example: object = None) -> Json:
    """The body and the answer of an operation object, by the names of their schemas."""
    return {
        "requestBody": {"required": True, "content": content(request, example)},
        "responses": {"200": {"description": "Success.", "content": content(result)}},
    }


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _by_name(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def _optional(*schemas: Json) -> Json:
    return {"anyOf": [*schemas, {"type": "null"}]}


def _object(required: Json, optional: Json | None = None, *, closed: bool = True) -> Json:
    properties = {**required, **(optional or {})}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {**schema, "additionalProperties": False} if closed else schema


def components() -> Json:
    text, integer, operand = {"type": "string"}, {"type": "integer"}, ref("Operand")
    arithmetic = {"arithmetic": {"type": "string", "enum": [*profiles.catalogue()]}}
    binary = {"parameters": _object({}, {"binary_data_output": {"type": "boolean"}})}
    options = {**arithmetic, **binary}
    level = {"feature_level": _optional({**integer, "minimum": 1, "maximum": 8})}
    node = _object({"op": text, "inputs": _list(_optional(text)), "outputs": _list(text)})
    graph = {
        "operands": _by_name(operand),
        "operations": _list(node),
        "inputs": _list(text),
        "outputs": _list(text),
    }
    version = {"version": {**integer, "const": 1}}
    parameters = {"parameters": {"type": "object"}}
    tensor = _object(
        {"name": text, "datatype": {**text, "enum": [*DATATYPES]}, "shape": _list(integer)},
        {"data": _list({}), **parameters},
        closed=False,
    )
    wanted = _object({"name": text}, parameters, closed=False)
    return {
        **{type.name: model.model_json_schema() for type, model in OPERAND_MODELS.items()},
        "Operand": {
            "description": "A tensor with `data` (base64) or `values`, a scalar with `value`,"
            " or metadata with none of them.",
            "oneOf": [ref(type.name) for type in OPERAND_MODELS],
        },
        "Inputs": {
            "description": "In order, or by name. null omits an optional input.",
            "anyOf": [_list(_optional(operand)), _by_name(_optional(operand, _list(operand)))],
        },
        "Subgraph": _object(graph, version),
        "Graph": _object(graph, {**version, "subgraphs": _by_name(ref("Subgraph"))}),
        "OperationRequest": _object(
            {"inputs": ref("Inputs")}, {"outputs": _list(_optional(operand)), **options}
        ),
        "GraphRequest": _object({"graph": ref("Graph")}, {"inputs": ref("Inputs"), **options}),
        "ModelRequest": _object({"inputs": ref("Inputs")}, options),
        "OperationResult": _object({"outputs": _list(operand), **level}, closed=False),
        "GraphResult": _object({"outputs": _by_name(operand), **level}, closed=False),
        "InferenceRequest": _object(
            {"inputs": _list(tensor)},
            {"id": text, "outputs": _list(wanted), **parameters},
            closed=False,
        ),
        "InferenceResponse": _object(
            {"model_name": text, "model_version": text, "outputs": _list(tensor)},
            {"id": text},
            closed=False,
        ),
        "Problem": _object(
            {"type": text, "title": text, "status": integer, "detail": text},
            {"operand": text, "rule": text, "operation": integer, "request_id": text},
            closed=False,
        ),
    }
