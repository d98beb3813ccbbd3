"""A graph as its author gave it, before any check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from core_ops.model.operand import Operand, Shape
from core_ops.profiles import Dialect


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
    format: str = "json"
    dialect: Dialect | None = None  # None leaves it to the profile
    source: Any = None  # how the file numbers its tensors and operators
    warnings: tuple[str, ...] = ()  # the harmless oddities of the file
    usual_shapes: tuple[Shape, ...] = ()  # of the inputs, if the file gives them
    # What the file says of outputs. It describes those that inference cannot, and binds none.
    stated_shapes: Mapping[str, Shape] = field(default_factory=dict)
