"""A graph as its author gave it, before any check."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from core_ops.model.operand import Operand, Shape


@dataclass(frozen=True, slots=True)
class Node:
    op: str
    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    position: int  # in the request or the model file, where several nodes may share one


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    operands: Mapping[str, Operand]
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    subgraphs: Mapping[str, "Graph"] = field(default_factory=dict)
    # Read from a model file: what NNAPI lacks keeps LiteRT's arithmetic and is not refused.
    imported: bool = False
    usual_shapes: tuple[Shape, ...] = ()  # of the inputs, if the file gives them
    # What the file says of outputs. It describes those that inference cannot, and binds none.
    stated_shapes: Mapping[str, Shape] = field(default_factory=dict)
