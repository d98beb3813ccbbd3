"""The variables that a graph carries, in one block of memory.

A streaming model has many small ones. A step reads one block and writes another, so that its cost
in Python does not grow with their number.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from core_ops.model import Array, Operand, OperandType, Shape
from core_ops.model.limits import ALIGNMENT, allocate, round_up
from core_ops.model.quantization import Quantization


class Layout(NamedTuple):
    """Where variables lie in a block. It can be a cache key."""

    names: tuple[str, ...]
    signatures: tuple[tuple[OperandType, Shape, Quantization], ...]
    offsets: tuple[int, ...]
    nbytes: int

    @classmethod
    def of(cls, variables: Mapping[str, Operand]) -> "Layout":
        sizes = (round_up(x.nbytes, ALIGNMENT) for x in variables.values())
        *offsets, nbytes = accumulate(sizes, initial=0)
        signatures = tuple((x.type, x.shape, x.quantization) for x in variables.values())
        return cls(tuple(variables), signatures, tuple(offsets), nbytes)

    def metadata(self, index: int) -> Operand:
        type, shape, quantization = self.signatures[index]
        return Operand(type, shape, quantization=quantization)


@dataclass(slots=True, eq=False)
class Variables(Mapping[str, Operand]):
    """Each is a view of the block, which nothing changes once it is filled."""

    layout: Layout
    block: Array

    @classmethod
    def of(cls, values: Mapping[str, Operand]) -> "Variables":
        """A copy of these."""
        layout = Layout.of(values)
        variables = cls(layout, allocate(layout.nbytes, np.uint8, "the state"))
        for index, value in enumerate(values.values()):
            variables._array(index)[...] = value.data
        return variables

    def __getitem__(self, name: str) -> Operand:
        if name not in self.layout.names:
            raise KeyError(name)
        index = self.layout.names.index(name)
        return self.layout.metadata(index).holding(self._array(index))

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.names)

    def __len__(self) -> int:
        return len(self.layout.names)

    def _array(self, index: int) -> Array:
        x = self.layout.metadata(index)
        return np.ndarray(x.array_shape, x.type.dtype, self.block, self.layout.offsets[index])


NO_VARIABLES = Variables.of({})
