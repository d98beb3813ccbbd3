"""Letting a copy, such as a RESHAPE or a contiguous SLICE, share its input's memory."""

from collections.abc import Iterable, Iterator

from core_ops.runtime.nodes import BoundGraph, BoundNode


def alias(nodes: Iterable[BoundNode], graph: BoundGraph) -> Iterator[BoundNode]:
    """The node stays, for a trace to see, and launches nothing. An output has its own memory."""
    outputs = set(graph.graph.outputs)
    for bound in nodes:
        if bound.call and bound.call.is_complete and (offsets := bound.call.views()):
            source, copies = bound.node.inputs[0], bound.node.outputs
            if source is not None and source not in graph.constants and outputs.isdisjoint(copies):
                owner, start = graph.aliases.get(source, (source, 0))
                for copy, offset in zip(copies, offsets, strict=True):
                    graph.aliases[copy] = owner, start + offset
        yield bound
