"""A working call of any operation, in any of its types and near any size, grown from its example.

Nothing here knows an operation by name: candidates are tried until the library accepts one.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice, product
from typing import Any

import numpy as np

import core_ops
from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, either
from core_ops.model import UNKNOWN, Operand, OperandType
from core_ops.model.limits import check_operand_size
from core_ops.model.types import I32, PER_CHANNEL, QU8
from core_ops.runtime.catalogue import is_nnapi
from core_ops.schema import Operation, Row
from core_ops.schema.forms import by_position
from core_ops.schema.parameters import Input, Parameter

_SCALE = 0.125  # of a tensor that becomes quantized; NNAPI requires it of boxes
_MOST_CANDIDATES = 3000


@dataclass(frozen=True)
class ExampleCall:
    operation: type[Operation]
    parameters: Sequence[Input[Any]]
    arguments: list[Any]
    outputs: list[Operand] | None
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
    if arithmetic is None and is_nnapi(operation):
        with suppress(Invalid):
            return example(operation, type, profiles.default_for("json").name)
    form, arguments = by_position(operation.parsed_forms, operation.example.inputs)
    parameters = form.spread(len(arguments)) or ()
    outputs = list(operation.example.outputs) or None
    call = ExampleCall(
        operation,
        parameters,
        arguments,
        outputs,
        arithmetic or str(profiles.default_for("json").beyond_nnapi),
    )
    return _retyped(call, type) if type else call


def _retyped(call: ExampleCall, type: OperandType) -> ExampleCall:
    """The call with `type` for its main tensor, and whatever that requires of the others."""
    rows = call.operation.types
    every: list[Parameter[Any]] = [*call.parameters, *call.operation.output_parameters]
    variables = [p.type for p in every if isinstance(p.type, str)]
    main = next((v for v in variables if any(type in row.types.get(v, ()) for row in rows)), None)
    if main is None:
        offered = {t: None for row in rows for v in variables[:1] for t in row.types.get(v, ())}
        raise Invalid(f"it does not take {type}; use {either(offered or ['no type'])}")
    refusal: OpserveError | None = None
    for row in (row for row in rows if type in row.types.get(main, ())):
        for candidate in _in_row(call, row, main, type):
            try:
                candidate.run()
                return candidate
            except OpserveError as error:
                refusal = refusal or error
    raise Invalid(f"its example cannot be made {type} ({refusal}); give your own with --input")


def _in_row(call: ExampleCall, row: Row, main: str, wanted: OperandType) -> Iterator[ExampleCall]:
    def type_for(parameter: Parameter[Any], old: OperandType) -> OperandType | None:
        if not isinstance(parameter.type, str):
            return old
        choices = (wanted,) if parameter.type == main else row.types.get(parameter.type, ())
        return next((type for type in (old, wanted, *choices) if type in choices), None)

    results = call.run()
    # An int32 tensor has a scale if it is a bias; an output may have to be declared.
    for bias_scale, is_declared in product((0.0, _SCALE**2), (False, True)):
        arguments = [
            _converted(x, type_for(parameter, x.type), bias_scale) if isinstance(x, Operand) else x
            for parameter, x in zip(call.parameters, call.arguments, strict=True)
        ]
        declared = []
        for index, result in enumerate(results):
            type = type_for(call.operation().output_parameter(index), result.type) or result.type
            declared.append(_quantized(type) if type is not result.type else _unshaped(result))
        yield replace(call, arguments=arguments, outputs=declared if is_declared else None)


def _quantized(type: OperandType) -> Operand:
    scale = _SCALE if type.is_quantized else 0.0
    return Operand(type, scale=scale, zero_point=128 if type is QU8 else 0)


def _converted(operand: Operand, type: OperandType | None, bias_scale: float) -> Any:
    if type is None or type is operand.type:
        return type and operand
    real = (np.asarray(operand, np.float64) - operand.zero_point) * (operand.scale or 1)
    if not type.is_tensor:
        return real.astype(type.dtype).item()
    new = Operand(type, scale=bias_scale) if type is I32 else _quantized(type)
    if type is PER_CHANNEL:
        new = Operand(type, channel_scales=(_SCALE,) * len(real))
    if not type.is_float:
        real = np.rint(real / (new.scale or 1) + new.zero_point).clip(*type.range)
    return new.holding(real.astype(type.dtype))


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
        outputs = call.outputs and [_unshaped(x) for x in call.outputs]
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
    sizes = (1,) if declared.shape is UNKNOWN else declared.shape
    shape, type = [1 if size is UNKNOWN else size for size in sizes], declared.type
    if type.is_float:
        return declared.holding(np.asarray(rng.random(shape)).astype(type.dtype))
    low, high = type.range if type.dtype.kind in "iu" and type.dtype.itemsize == 1 else (0, 1)
    return declared.holding(np.asarray(rng.integers(low, high + 1, shape)).astype(type.dtype))
