"""The rules of a graph that need no operation's declaration, and an order to run it in."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from core_ops.errors import Invalid, OpserveError, quote, suggest
from core_ops.model import Graph, Node
from core_ops.model.types import SUBGRAPH


def at_node(error: OpserveError, node: Node, operand: str | None = None) -> OpserveError:
    """Name the operation's position, and the graph's operand."""
    where = f"operation {node.position} ({node.op[:80]})"
    if operand is not None:
        where, error.operand = f"{where}, operand {quote(operand)}", operand
    error.operation = node.position
    error.locate(where)
    return error


def execution_order(graph: Graph) -> list[Node]:
    """The nodes, each after those it reads from: in the given order, if that is such an order."""
    _check_interface(graph)
    writers = _writers(graph)
    _check_everything_is_written(graph, writers)
    needs = {
        index: [writers[name] for name in node.inputs if name in writers]
        for index, node in enumerate(graph.nodes)
    }
    if all(writer < index for index, needed in needs.items() for writer in needed):
        return list(graph.nodes)
    try:
        return [graph.nodes[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        cycle = error.args[1]
    reader = graph.nodes[cycle[1]]
    name = next(name for name in reader.inputs if writers.get(name) == cycle[0])
    path = " -> ".join(str(graph.nodes[index].position) for index in cycle[:12])
    cause = f"it depends on its own result, by a cycle through the operations {path}"
    raise at_node(Invalid(cause), reader, name)


def needed(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    """Those of the nodes, which are in order, that these tensors depend on."""
    wanted: set[str | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _has_any_outputs(graph: Graph) -> bool:
    return graph.dialect is not None and graph.dialect.any_outputs


def _unknown(graph: Graph, name: str) -> str:
    return f"is not among `operands`{suggest(name, list(graph.operands)[:2000])}"


def _check_interface(graph: Graph) -> None:
    if not graph.outputs or not (graph.nodes or _has_any_outputs(graph)):
        raise Invalid("a graph needs at least one operation and one output")
    for side, names in ("input", graph.inputs), ("output", graph.outputs):
        seen = set()
        for name in names:
            operand = graph.operands.get(name)
            if operand is None:
                cause = _unknown(graph, name)
            elif name in seen and not _has_any_outputs(graph):
                cause = "is listed twice"
            elif operand.type is SUBGRAPH:
                cause = "is a SUBGRAPH, which can only be a constant"
            elif operand.data is not None and (side == "input" or not _has_any_outputs(graph)):
                cause = "has data, which makes it a constant; declare it as metadata"
            else:
                seen.add(name)
                continue
            raise Invalid(f"the graph's {side} {quote(name)} {cause}", operand=name)


def _writers(graph: Graph) -> dict[str | None, int]:
    writers: dict[str | None, int] = {}
    inputs = set(graph.inputs)
    for index, node in enumerate(graph.nodes):
        for name in (*node.inputs, *node.outputs):
            if name is not None and name not in graph.operands:
                raise at_node(Invalid(f"it {_unknown(graph, name)}"), node, name)
        for name in node.outputs:
            if name in writers:
                first = graph.nodes[writers[name]].position
                cause = f"it is written twice, first by operation {first}; give each its own"
            elif name in inputs or graph.operands[name].data is not None:
                cause = "it is a constant or an input of the graph, so it cannot be written"
            else:
                writers[name] = index
                continue
            raise at_node(Invalid(cause), node, name)
    return writers


def _check_everything_is_written(graph: Graph, writers: dict[str | None, int]) -> None:
    inputs, outputs = set(graph.inputs), set(graph.outputs)
    for name, operand in graph.operands.items():
        is_given = name in inputs and (_has_any_outputs(graph) or name not in outputs)
        if is_given or name in writers or operand.data is not None:
            continue
        cause = "is never written; give it data, or make it an input or an operation's output"
        for node in graph.nodes:
            if name in node.inputs:
                raise at_node(Invalid(f"it {cause}"), node, name)
        raise Invalid(f"operand {quote(name)} {cause}", operand=name)
