"""Plain data: operand types, operands, graphs and limits."""

from core_ops.model.graph import Graph, Node
from core_ops.model.operand import Operand, show_shape
from core_ops.model.storage import Array, Shape
from core_ops.model.types import OperandType
from core_ops.model.unknown import UNKNOWN, NotYetKnown, is_known

__all__ = [
    "UNKNOWN",
    "Array",
    "Graph",
    "Node",
    "NotYetKnown",
    "Operand",
    "OperandType",
    "Shape",
    "is_known",
    "show_shape",
]
