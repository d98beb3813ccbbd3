"""A working call of any operation, in any of its types and near any size, grown from its example.

Nothing here knows an operation by name: candidates are tried until the library accepts one.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from typing import Any

import numpy as np

import core_ops
from core_ops import profiles
from core_ops.catalogue import example_call
from core_ops.catalogue.retyping import retyped
from core_ops.errors import Invalid, OpserveError, either
from core_ops.model import UNKNOWN, Operand, OperandType
from core_ops.model.limits import check_operand_size
from core_ops.model.operand import unknown_as_1
from core_ops.schema import Operation
from core_ops.schema.forms import by_position
from core_ops.schema.parameters import Input

_MOST_CANDIDATES = 3000


@dataclass(frozen=True)
class ExampleCall:
    operation: type[Operation]
    parameters: Sequence[Input[Any]]
    arguments: list[Any]
    outputs: list[Operand | None] | None
    arithmetic: str

    def run(self) -> list[Operand]:
        name = self.operation.name
        return core_ops.run(name, self.arguments, self.outputs, arithmetic=self.arithmetic)

    def works(self) -> bool:
        with suppress(OpserveError):
            return bool(self.run())
        return False

    @property
    def tensors(self) -> list[int]:
        """The positions of the tensors that are data, not parameters."""
        pairs = enumerate(zip(self.parameters, self.arguments, strict=True))
        return [index for index, (p, x) in pairs if isinstance(x, Operand) and not p.is_value]

    @property
    def size(self) -> int:
        """The elements of the largest input tensor, or of the output if there is none."""
        return max(x.size for x in [self.arguments[i] for i in self.tensors] or self.run())


def example(
    operation: type[Operation], type: OperandType | None, arithmetic: str | None
) -> ExampleCall:
    """Without `arithmetic`, under NNAPI's if NNAPI has the call, and otherwise under LiteRT's."""
    call = example_call(operation)
    if arithmetic:
        call = replace(call, profile=profiles.named(arithmetic))
    if type:
        call, _ = retyped(call, {_variable_for(operation, type): type})
    form, arguments = by_position(operation.parsed_forms, call.inputs)
    parameters, outputs = form.spread(len(arguments)) or (), list(call.outputs or ())
    return ExampleCall(
        operation, parameters, arguments, outputs or None, arithmetic or call.profile.name
    )


def _variable_for(operation: type[Operation], type: OperandType) -> str:
    """The first that may have this type, which is the main tensor's if that may."""
    rows = operation.types
    every = *operation.input_parameters.values(), *operation.output_parameters
    variables = [p.type for p in every if isinstance(p.type, str)]
    for variable in variables:
        if any(type in row.types.get(variable, ()) for row in rows):
            return variable
    offered = {t: None for row in rows for v in variables[:1] for t in row.types.get(v, ())}
    raise Invalid(f"it does not take {type}; use {either(offered or ['no type'])}")


@dataclass(frozen=True)
class _Growth:
    """Repeats tensors along an axis, and multiplies an element of a shape parameter to match."""

    axes: tuple[tuple[int, int], ...]  # (argument, axis)
    element: tuple[int, int] | None = None  # (argument, flat index)

    def apply(self, call: ExampleCall, factor: int) -> ExampleCall:
        arguments = list(call.arguments)
        for index, axis in self.axes:
            operand = arguments[index]
            repeats = [factor if i == axis else 1 for i in range(operand.rank)]
            check_operand_size(operand.shaped((operand.size * factor,)), "the tensor")
            grown = operand.holding(np.tile(operand.data, repeats))
            scales = operand.channel_scales * repeats[operand.channel_dim]
            arguments[index] = replace(grown, channel_scales=scales)
        if self.element:
            index, position = self.element
            values = np.array(arguments[index], np.int64)
            values.flat[position] *= factor
            arguments[index] = core_ops.tensor(values, arguments[index].type)
        outputs = call.outputs and [x and _unshaped(x) for x in call.outputs]
        return replace(call, arguments=arguments, outputs=outputs)


def _unshaped(output: Operand) -> Operand:
    return output.shaped(UNKNOWN) if output.type.is_tensor else output


def _growths(call: ExampleCall) -> Iterator[_Growth]:
    """The likeliest first: the batch of the first tensor, with the tensors shaped like it."""
    shapes = {index: call.arguments[index].shape for index in call.tensors}
    elements = [
        (index, position)
        for index, x in enumerate(call.arguments)
        if isinstance(x, Operand) and x.type.is_tensor and index not in shapes
        for position in range(x.size)
    ]
    for leader, shape in shapes.items():
        for axis, length in enumerate(shape):
            own = ((leader, axis),)
            others = [
                (index, other_axis)
                for index, other in shapes.items()
                for other_axis in range(len(other))
                if index != leader and other[other_axis] == length
            ]
            yield _Growth(tuple((index, axis) for index in shapes if shapes[index] == shape))
            groups = chain.from_iterable(combinations(others, count) for count in range(4))
            yield from (_Growth(own + group) for group in islice(groups, _MOST_CANDIDATES))
            yield from (_Growth(own, element) for element in elements)
    yield from (_Growth((), element) for element in elements)


def resized(call: ExampleCall, size: int) -> ExampleCall:
    """The call with about `size` elements in its largest tensor, and no fewer than its example."""
    if size <= call.size:
        return call
    for growth in _growths(call):
        doubled = growth.apply(call, 2)
        if not doubled.works():
            continue
        start = max((call.arguments[index].size for index, _ in growth.axes), default=call.size)
        grown = growth.apply(call, math.ceil(size / start))
        if grown.works():
            return grown
    raise Invalid(f"its example cannot grow to {size:,} elements; give your own with --input")


def shuffled(call: ExampleCall, rng: np.random.Generator) -> ExampleCall:
    """Other data of the same shape, so that an answer sent to the wrong client shows."""
    for index in call.tensors[:1]:
        operand, arguments = call.arguments[index], list(call.arguments)
        arguments[index] = operand.holding(rng.choice(operand.data.ravel(), operand.shape))
        if (candidate := replace(call, arguments=arguments)).works():
            return candidate
    return call


def random_input(declared: Operand, rng: np.random.Generator) -> Operand:
    """For a model. An unknown dimension is 1, and a plain integer, perhaps an index, 0 or 1."""
    shape, type = unknown_as_1(declared.shape), declared.type
    if type.is_float:
        return declared.holding(np.asarray(rng.random(shape)).astype(type.dtype))
    low, high = type.range if type.dtype.kind in "iu" and type.dtype.itemsize == 1 else (0, 1)
    return declared.holding(np.asarray(rng.integers(low, high + 1, shape)).astype(type.dtype))
