"""Request bodies and graphs."""

import json
from typing import Annotated, Any

from pydantic import Field, StrictStr
from pydantic_core import from_json

from core_ops.errors import Invalid, Malformed, OpserveError, quote
from core_ops.model import Graph, Node, Operand
from core_ops.model.limits import LIMITS
from core_ops.model.quantization import read_only_copy
from core_ops.wire.operand_model import AnyOperand
from core_ops.wire.operands import parse_operand
from core_ops.wire.strict import CheckedAs, Whole, WireModel, json_kind

GRAPH_FORMAT_VERSION = 1
_OTHER_ITEMS = 2**20  # JSON items allowed beside `values`: ample for 50,000 operations

Inputs = list[Operand | None] | dict[str, Operand | None]
_Names = Annotated[list[StrictStr], Field(fail_fast=True)]


class NodeModel(WireModel):
    op: StrictStr
    inputs: Annotated[list[StrictStr | None], Field(fail_fast=True)]
    outputs: _Names


class SubgraphModel(WireModel):
    version: Whole = 1
    operands: Annotated[dict[str, Any], CheckedAs(dict[str, AnyOperand])]
    operations: Annotated[list[Any], CheckedAs(list[NodeModel])]
    inputs: _Names
    outputs: _Names


class GraphModel(SubgraphModel):
    subgraphs: Annotated[dict[str, Any] | None, CheckedAs(dict[str, SubgraphModel] | None)] = None


def parse_json(body: bytes | bytearray, what: str = "the body") -> Any:
    """JSON in UTF-8, -16 or -32, with or without a byte order mark. Bare NaN is allowed."""
    try:
        return from_json(body, cache_strings="keys")
    except ValueError as error:
        cause = str(error)
    encoding = json.detect_encoding(body)
    if encoding != "utf-8":
        try:
            return from_json(body.decode(encoding), cache_strings="keys")
        except UnicodeError:
            cause = f"it starts as {encoding} but does not go on so"
        except ValueError as error:
            cause = str(error)
    raise Malformed(f"{what} is not JSON: {cause}" if body else f"{what} is empty; give JSON")


def exceeded_item_limit(text: bytes) -> int | None:
    """The limit on JSON items, if the text has more. Parsed, each takes many times its size."""
    most = LIMITS.get().max_values + _OTHER_ITEMS
    if len(text) > most and max(text.count(b","), text.count(b"[") + text.count(b"{")) > most:
        return most
    return None


def parse_inputs(raw: object) -> Inputs:
    """A list of operands, or an object of them by name; null omits one."""
    if isinstance(raw, list):
        return [_optional(item, f"inputs[{index}]") for index, item in enumerate(raw)]
    if isinstance(raw, dict):
        if isinstance(raw.get("type"), str):
            raise Invalid("`inputs` is one operand; put it in a list", operand="inputs")
        named: dict[str, Operand | None] = {}
        for name, item in raw.items():
            # A variadic parameter's list becomes `name.0`, `name.1`...
            is_list = isinstance(item, list) and all(isinstance(x, dict) for x in item) and item
            items = {f"{name}.{i}": x for i, x in enumerate(item)} if is_list else {name: item}
            named |= {key: _optional(x, f"inputs[{quote(key)}]") for key, x in items.items()}
        return named
    raise Invalid(
        f"`inputs` is {json_kind(raw)}; give a list of operands, or an object of them by name",
        operand="inputs",
    )


def parse_outputs(raw: object) -> list[Operand | None] | None:
    """What a caller declares of an operation's outputs; null declares nothing of one."""
    if raw is None:
        return None
    if not isinstance(raw, (list, tuple)):
        raise Invalid(f"`outputs` is {json_kind(raw)}; give a list of metadata", operand="outputs")
    return [_optional(item, f"outputs[{index}]") for index, item in enumerate(raw)]


def _optional(raw: object, name: str) -> Operand | None:
    return None if raw is None else parse_operand(raw, name)


def parse_graph(raw: object) -> Graph:
    version = raw.get("version") if isinstance(raw, dict) else None
    if isinstance(version, int | float) and version != GRAPH_FORMAT_VERSION:
        raise Invalid(
            f"the graph has format version {version}; this opserve reads {GRAPH_FORMAT_VERSION}"
        )
    where = "graph"
    try:
        model = GraphModel.parse(raw)
        subgraphs = {}
        for name, inner in (model.subgraphs or {}).items():
            where = f"subgraph {quote(name)}"
            subgraphs[name] = _to_graph(SubgraphModel.parse(inner), {})
        where = "graph"
        return _to_graph(model, subgraphs)
    except OpserveError as error:
        error.locate(where)
        raise


def _to_graph(model: SubgraphModel, subgraphs: dict[str, Graph]) -> Graph:
    nodes = tuple(_to_node(raw, position) for position, raw in enumerate(model.operations))
    operands = {}
    for name, raw in model.operands.items():
        try:
            operands[name] = _graph_operand(raw, f"operand {quote(name)}")
        except OpserveError as error:
            error.operand = name
            user = next((node for node in nodes if name in node.inputs + node.outputs), None)
            if user:
                error.operation = user.position
                error.locate(f"operation {user.position}")
            raise
    return Graph(operands, nodes, tuple(model.inputs), tuple(model.outputs), subgraphs)


def _graph_operand(raw: Any, name: str) -> Operand:
    """A graph outlives the call that gave it, so it copies what its author could still change."""
    operand = parse_operand(raw, name)
    is_shared = isinstance(raw, Operand) or isinstance(raw.get("data"), bytearray | memoryview)
    if is_shared and operand.data is not None:
        operand.data = read_only_copy(operand.data)
    return operand


def _to_node(raw: object, position: int) -> Node:
    try:
        model = NodeModel.parse(raw)
    except OpserveError as error:
        error.operation = position
        error.locate(f"operation {position}")
        raise
    return Node(model.op, tuple(model.inputs), tuple(model.outputs), position)
