"""Subgraphs rewritten so that no operator has a side effect.

A variable's value is a tensor, and each assignment makes a new one. The variables that a subgraph
*carries* are its last inputs and its last outputs. Any other is a constant, of its initial value.
New tensors follow the file's, and operators keep their positions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from core_ops.formats.tflite.records import Operator, Subgraph, Tensor
from core_ops.formats.tflite.variables import Uses, Variables, callees
from core_ops.model import Array


def starting_from_zero(values: Sequence[Tensor]) -> Tensor:
    """A variable with these values, as a variable tensor."""
    if values[0].is_variable:
        return values[0]
    # A file writes an unknown rank as 0.
    return _as_variable(values, max((x.shape for x in values), key=len), None)


def holding(values: Sequence[Tensor], initial: Array) -> Tensor:
    """The same, starting from these elements."""
    content = initial.reshape(-1).view(np.uint8)
    return _as_variable(values, initial.shape, content if content.size else None)


def _as_variable(values: Sequence[Tensor], shape: tuple[int, ...], buffer: Array | None) -> Tensor:
    """A dimension may vary unless all of the values agree on it."""
    stated = [x.signature for x in values if len(x.shape) == len(shape)]
    signature = tuple(
        size if all(other[axis] == size for other in stated) else -1
        for axis, size in enumerate(shape)
    )
    return replace(
        values[0], shape=shape, signature=signature, buffer=buffer, sparsity=None, is_variable=True
    )


class StateRewriter:
    """For one entry, and the subgraphs that it calls."""

    def __init__(
        self,
        variables: Variables,
        initial: Mapping[str, Tensor],
        entry: int,
        carried: Sequence[str],
    ) -> None:
        """`initial` has each variable as a variable tensor, and `carried` is for the entry."""
        self._variables, self._initial, self._entry = variables, initial, entry
        inner = variables.uses[entry].used_by_callees & {*variables.mutable, *carried}
        self._carried, self._passed = carried, [name for name in initial if name in inner]

    def subgraph(self, number: int) -> Subgraph:
        original, uses = self._variables.subgraphs[number], self._variables.uses.get(number)
        is_entry = number == self._entry
        carried = self._carried if is_entry else self._passed
        if not uses or not (uses.handles or uses.tensors or uses.refusals or self._passed):
            return original
        values = _Values(original, uses, self._initial)
        inputs = *values.without_handles(original.inputs), *map(values.renew, carried)
        operators = [
            replace(operator, refusal=uses.refusals[position])
            if position in uses.refusals
            else self._operator(operator, values)
            for position, operator in enumerate(original.operators)
        ]
        outputs = original.outputs if is_entry else values.without_handles(original.outputs)
        returned = () if number in self._variables.conditions else map(values.of, carried)
        return Subgraph(values.tensors, operators, inputs, (*values.latest(outputs), *returned))

    def _operator(self, operator: Operator, values: "_Values") -> Operator:
        inputs, outputs = values.latest(operator.inputs), operator.outputs
        match None if operator.is_custom else operator.name:
            case "VAR_HANDLE":
                outputs = ()
            case "READ_VARIABLE":
                inputs = (values.of(values.handles[inputs[0]]),)
            case "ASSIGN_VARIABLE":
                inputs, outputs = inputs[1:], (values.renew(values.handles[inputs[0]]),)
            case _ if callees(operator):
                # LiteRT resets a subgraph's variable tensors for each call, but not for each round.
                for name in self._passed:
                    if self._variables.tensors.get(name) in callees(operator).values():
                        values.reset(name)
                inputs = *values.without_handles(inputs), *map(values.of, self._passed)
                outputs = *values.without_handles(outputs), *map(values.renew, self._passed)
        return replace(operator, inputs=inputs, outputs=outputs)


class _Values:
    """Which tensor holds each variable, as the rewrite goes through a subgraph."""

    def __init__(self, subgraph: Subgraph, uses: Uses, initial: Mapping[str, Tensor]) -> None:
        self.tensors, self.handles = list(subgraph.tensors), uses.handles
        self._variable_tensors, self._initial = uses.tensors, initial
        self._current = {name: index for index, name in uses.tensors.items()}

    def of(self, name: str) -> int:
        return (
            self._current[name] if name in self._current else self._add(name, self._initial[name])
        )

    def reset(self, name: str) -> None:
        self._current.pop(name, None)

    def renew(self, name: str) -> int:
        """A tensor for the variable's next value."""
        return self._add(name, replace(self._initial[name], buffer=None, is_variable=False))

    def _add(self, name: str, tensor: Tensor) -> int:
        self._current[name] = len(self.tensors)
        self.tensors.append(replace(tensor, name=f"state/{name}"))
        return self._current[name]

    def latest(self, indices: Sequence[int]) -> tuple[int, ...]:
        names = self._variable_tensors
        return tuple(self._current[names[i]] if i in names else i for i in indices)

    def without_handles(self, indices: Sequence[int]) -> tuple[int, ...]:
        return tuple(index for index in indices if index not in self.handles)
