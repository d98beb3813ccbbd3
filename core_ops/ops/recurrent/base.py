"""Tensors whose dimensions have names, and the one rule that makes those agree."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from core_ops.model import UNKNOWN, Array, Operand
from core_ops.model.types import SYMM8
from core_ops.schema import Bool, Operation, OptionalTensor, Tensor, require, require_elements, rule
from core_ops.schema.parameters import Input, TypeSpec

Parameters = dict[str, Input[Any]]  # in a class body, `vars().update(...)` declares them in order
Arrays = Mapping[str, Array]  # a step's arrays by parameter; omitted ones are left out

_CELL_SIZES = "units", "output_size", "filters"  # with any prefix


class Sized(Tensor):
    def __init__(self, type: TypeSpec, dimensions: str, doc: str, **options: Any) -> None:
        self.dimensions = dimensions.split()
        super().__init__(type, _with_shape(doc, dimensions), rank=len(self.dimensions), **options)


class OptionalSized(OptionalTensor):
    def __init__(self, type: TypeSpec, dimensions: str, doc: str, **options: Any) -> None:
        self.dimensions = dimensions.split()
        super().__init__(type, _with_shape(doc, dimensions), rank=len(self.dimensions), **options)


def _with_shape(doc: str, dimensions: str) -> str:
    return f"{doc}: `[{dimensions.replace(' ', ', ')}]`."


class Recurrent(Operation):
    """An operation whose tensors are all `Sized` or `OptionalSized`."""

    input: Sized
    sizes: dict[str, int]  # of each named dimension, once the rules have run

    def dimensions(self, declared: Sequence[str]) -> Sequence[str]:
        """The names that a tensor's dimensions have in this call."""
        return declared

    @rule
    def sizes_agree(self) -> None:
        self.sizes = {}
        self._origins: dict[str, str] = {}
        for name, parameter in self.input_parameters.items():
            if not isinstance(parameter, Sized | OptionalSized) or not self.has(name):
                continue
            dimensions, shape = self.dimensions(parameter.dimensions), self.tensor(name).shape
            for dimension, size in zip(dimensions, shape, strict=True):
                if self.sizes.get(dimension, UNKNOWN) is UNKNOWN:
                    self.sizes[dimension], self._origins[dimension] = size, name
                elif size is not UNKNOWN and size != self.sizes[dimension]:
                    raise parameter.refuse(
                        f"has shape {list(shape)}; it must be [{', '.join(dimensions)}], and"
                        f" {dimension} is {self.sizes[dimension]} in `{self._origins[dimension]}`"
                    )

    @rule
    def cells_are_whole(self) -> None:
        """A call without any cell has no result to compute, but one with half a cell would."""
        own = {name: size for name, size in self.sizes.items() if name.endswith(_CELL_SIZES)}
        if any(own.values()):
            for name, size in own.items():
                require(size > 0, self._origins[name], f"makes {name} 0; it must be 1 or more")

    def has(self, name: str) -> bool:
        """Whether the operation has this input, and the call gives it."""
        return vars(self).get(name) is not None

    def tensor(self, name: str) -> Operand:
        operand: Operand = vars(self)[name]
        return operand

    def require_together(self, names: Sequence[str], what: str) -> None:
        """All of these inputs are given, or none."""
        if given := [name for name in names if self.has(name)]:
            for name in names:
                cause = f"is omitted, but `{given[0]}` is given; give all {what}, or none"
                require(self.has(name), name, cause)

    def by_name(self, arrays: Sequence[Any]) -> Arrays:
        """The inputs among a step's arguments."""
        names = [name for name, p in self.input_parameters.items() if not p.is_value]
        return {name: x for name, x in zip(names, arrays, strict=False) if x is not None}

    def work(self) -> float:
        rows = math.prod(self.input.shape[:-1])
        given = [vars(self)[name] for name in self.input_parameters]
        return rows * sum(operand.size for operand in given if isinstance(operand, Operand))


class MaybeDynamic(Recurrent):
    """A layer whose matrices, of type W, may be 8-bit beside float32."""

    asymmetric: Bool
    profile_fields = ("dynamic_range", "dynamic_scaling")

    @rule
    def has_a_range_to_quantize(self) -> None:
        if self.row.types["W"] == (SYMM8,):
            for name in filter(self.has, ("input", "aux_input")):
                require_elements(name, self.tensor(name))
