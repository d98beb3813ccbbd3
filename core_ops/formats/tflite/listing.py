"""A graph listed as a file would list it, so that the tools for models take graphs too."""

import numpy as np

from core_ops.formats.tflite.records import Operator, Subgraph, Tensor
from core_ops.model import Graph, Operand
from core_ops.model.types import canonical_name


def listed(graph: Graph) -> Subgraph:
    """A tensor's index is its place among the operands. The graph must have been checked."""
    index = {name: place for place, name in enumerate(graph.operands)}

    def indices(names: tuple[str | None, ...]) -> tuple[int, ...]:
        return tuple(-1 if name is None else index[name] for name in names)

    tensors = [_tensor(name, operand) for name, operand in graph.operands.items()]
    operators = [
        Operator(canonical_name(n.op), False, indices(n.inputs), indices(n.outputs), (), {}, b"")
        for n in graph.nodes
    ]
    return Subgraph(tensors, operators, indices(graph.inputs), indices(graph.outputs))


def _tensor(name: str, operand: Operand) -> Tensor:
    data = operand.data if operand.type.is_tensor else None
    return Tensor(
        name,
        type=operand.type.dtype.name.upper(),
        shape=(),
        signature=(),
        buffer=None if data is None else data.reshape(-1).view(np.uint8),
        scales=operand.channel_scales or (operand.scale,) * bool(operand.scale),
        zero_points=(operand.zero_point,),
        key=name,
    )
