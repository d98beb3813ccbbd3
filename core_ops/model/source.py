"""How a model's file lists its tensors and operators, whatever its format.

People, traces and reports refer to these, by index or by name, and never to the graph's nodes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from core_ops.errors import quote


@dataclass(slots=True)
class SourceTensor:
    """As the file states it. The graph may lack its operand, or know more of it."""

    name: str
    type: str  # in the format's words
    shape: tuple[int | str | None, ...] = ()  # a dimension that may vary has a name, or None
    is_constant: bool = False
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    key: str = ""  # its operand's name in the graph: `name`, unless that is empty or taken


@dataclass(slots=True)
class SourceOperator:
    """It runs as the nodes that have its position, of which there may be several."""

    name: str
    inputs: tuple[int | None, ...]  # indices of tensors; None is an omitted one
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)  # numbers, strings and tuples
    is_custom: bool = False  # the format does not define it
    rewrites: list[str] = field(default_factory=list)
    refusal: str | None = None
    fused_into: int | None = None  # the position whose nodes do its work too


@dataclass(slots=True)
class SourceMap:
    tensors: list[SourceTensor]
    operators: list[SourceOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    # Operands that the import made in place of a tensor, such as weights in another layout.
    stand_ins: dict[str, int] = field(default_factory=dict)

    def assign_keys(self) -> None:
        """Give each tensor a key of its own. Inputs and outputs have the first claim to a name."""
        taken: set[str] = set()
        for index in (*self.inputs, *self.outputs, *range(len(self.tensors))):
            tensor = self.tensors[index]
            if not tensor.key:
                tensor.key = tensor.name or f"#{index}"
                while tensor.key in taken:
                    tensor.key += f"#{index}"
                taken.add(tensor.key)

    def indices(self) -> dict[str, int]:
        """The tensor that an operand is or stands for, by the operand's name."""
        return {tensor.key: index for index, tensor in enumerate(self.tensors)} | self.stand_ins

    def describe(self, index: int) -> str:
        return f"tensor {index} ({quote(self.tensors[index].name)})"
