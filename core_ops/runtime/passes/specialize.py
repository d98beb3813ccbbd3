"""Making the constants that control flow is given into constants of its subgraphs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Operand
from core_ops.model.types import SUBGRAPH
from core_ops.runtime.nodes import BoundGraph, BoundNode

_MOST_NODES = 64  # as each one checks its subgraphs again


def specialize(nodes: Iterable[BoundNode], graph: BoundGraph) -> Iterator[BoundNode]:
    """Weights that come as a loop's values are then packed once, not on every round.

    Only the top graph is rewritten: below it, the copies would multiply at every level.
    """
    left = _MOST_NODES if graph.graph.subgraphs else 0
    for bound in nodes:
        passed = bound.call.passed_unchanged() if bound.call and left else {}
        constants = {
            index: operand
            for index, position in passed.items()
            if position in bound.constants and (operand := bound.inputs[position])
        }
        left -= bool(constants)
        yield _specialized(bound, constants, graph) if constants else bound


def _specialized(bound: BoundNode, constants: dict[int, Operand], graph: BoundGraph) -> BoundNode:
    names = list(bound.node.inputs)
    for position, operand in enumerate(bound.inputs):
        if operand and operand.type is SUBGRAPH and operand.data is not None:
            holder, name = np.empty((), object), f"{names[position]}@{bound.node.position}"
            try:
                holder[()] = operand.data.item().given(constants)
            except OpserveError:
                return bound  # it is refused if and when it runs
            while name in graph.operands:
                name += "'"
            graph.operands[name], names[position] = operand.holding(holder), name
            graph.constants.add(name)
    return next(graph.rebind([bound._replace(node=replace(bound.node, inputs=tuple(names)))]))
