"""One layer with the device's inputs, as a request."""

from dataclasses import replace
from typing import Any

from core_ops import profiles
from core_ops.errors import Invalid
from core_ops.model import Graph
from core_ops.profiles import Profile
from core_ops.runtime.program import Program
from core_ops.trace.dump import read_dump
from core_ops.trace.files import Files
from core_ops.trace.layer import subgraph
from core_ops.trace.network import Network
from core_ops.wire import graph_to_json, operand_to_json


def reproduce(
    network: Network,
    dump: Files,
    operation: int,
    arithmetic: str | None = None,
    precision: str | None = None,
    layout: str | None = None,
) -> dict[str, Any]:
    """A body for POST /v1/graphs/execute, which answers with what the layer should have given.

    Layers before it that the dump lacks are part of the graph.
    """
    layer = next((layer for layer in network.layers if layer.position == operation), None)
    if layer is None:
        cause = f"the model has no operation {operation} that depends on its inputs"
        raise Invalid(cause, operand="operation")
    profile = profiles.named(arithmetic) if arithmetic else network.profile
    span = network.span(layer, read_dump(network, dump, layout, precision == "float16").values)
    nodes = [node for member in span.layers for node in member.graph.nodes]
    graph = subgraph(network.graph, network.operands, nodes, layer.graph.outputs)
    if any(inner.specialize for inner in graph.subgraphs.values()):
        cause = "its nodes depend on sizes or values that the model computes"
        raise Invalid(f"operation {operation} cannot be written as a graph: {cause}")
    graph = _without_rank_0(graph, profile)
    inputs = {key: graph.from_caller(key, span.given[key]) for key in graph.inputs}
    return {
        "graph": graph_to_json(graph),
        "inputs": {key: operand_to_json(operand) for key, operand in inputs.items()},
        "arithmetic": profile.name,
    }


def _without_rank_0(graph: Graph, profile: Profile) -> Graph:
    """NNAPI refuses rank 0 in a request, so it becomes [1] unless that changes a result's shape."""
    operands = {key: graph.to_caller(operand) for key, operand in graph.operands.items()}
    widened = replace(graph, operands=operands, dialect=None)
    try:
        Program(widened).plan(profile)
    except Invalid:
        return graph
    return widened
