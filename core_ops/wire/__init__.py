"""The JSON of the wire contract, to and from plain data. Imports no Numba."""

from core_ops.wire.arrays import as_operand, tensor
from core_ops.wire.encoding import encode_chunks, graph_to_json, operand_to_json
from core_ops.wire.operands import parse_operand
from core_ops.wire.requests import (
    GRAPH_FORMAT_VERSION,
    parse_graph,
    parse_inputs,
    parse_json,
    parse_outputs,
)

__all__ = [
    "GRAPH_FORMAT_VERSION",
    "as_operand",
    "encode_chunks",
    "graph_to_json",
    "operand_to_json",
    "parse_graph",
    "parse_inputs",
    "parse_json",
    "parse_operand",
    "parse_outputs",
    "tensor",
]
