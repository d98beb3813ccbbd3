"""A signature: a subgraph whose inputs and outputs have names and an order of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from core_ops.errors import Invalid, quote
from core_ops.formats.tflite.records import Signature
from core_ops.model import Graph

Item = TypeVar("Item")


def as_signature(graph: Graph, signature: Signature) -> Graph:
    """`graph` is its subgraph."""
    source = graph.source
    inputs = _places(signature.inputs, source.inputs, "input")
    outputs = _places(signature.outputs, source.outputs, "output")
    if sorted(inputs) != list(range(len(source.inputs))):
        raise Invalid(f"it must name each of its subgraph's {len(source.inputs)} inputs once")
    names = tuple(name for name, _ in signature.inputs), tuple(x for x, _ in signature.outputs)

    def reordered(graph: Graph) -> Graph:
        file = replace(
            graph.source,
            inputs=_picked(source.inputs, inputs, len(source.inputs)),
            outputs=_picked(source.outputs, outputs, len(source.outputs)),
        )
        return replace(
            graph,
            inputs=_picked(graph.inputs, inputs, len(source.inputs)),
            outputs=_picked(graph.outputs, outputs, len(source.outputs)),
            usual_shapes=_picked(graph.usual_shapes, inputs, len(source.inputs)),
            names=names,
            file=file,
            stepping=graph.stepping and reordered(graph.stepping),
        )

    return reordered(graph)


def _places(named: Sequence[tuple[str, int]], indices: Sequence[int], side: str) -> list[int]:
    places, seen = {index: place for place, index in enumerate(indices)}, set()
    for name, index in named:
        if index not in places:
            raise Invalid(f"its {side} {quote(name)} is tensor {index}, no {side} of its subgraph")
        if name in seen:
            raise Invalid(f"it has two {side}s called {quote(name)}")
        seen.add(name)
    return [places[index] for _, index in named]


def _picked(items: Sequence[Item], places: Sequence[int], count: int) -> tuple[Item, ...]:
    """The carried variables, which follow the first `count`, stay last."""
    return *(items[place] for place in places), *items[count:]
