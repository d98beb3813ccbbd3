"""A call with its inputs by name, and the real numbers that they stand for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from core_ops.catalogue.type_choices import Types
from core_ops.model import Array, Operand, fitting
from core_ops.model.types import F32
from core_ops.profiles import Profile
from core_ops.runtime import single
from core_ops.schema import Operation, Output
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import by_position, match
from core_ops.schema.parameters import REQUIRED, Input, Parameter


@dataclass(frozen=True)
class Call:
    """`inputs` are by name, and those of a list are `name.0`, `name.1`...

    `originals` are what inputs were before they were first converted, so that rounding never adds
    up, and going back to a type gives back its very elements.
    """

    operation: type[Operation]
    inputs: Mapping[str, Operand]
    outputs: Sequence[Operand | None] | None
    profile: Profile
    originals: Mapping[str, Operand] = field(default_factory=dict)

    def parameter(self, name: str) -> Input[Any]:
        return self.operation.input_parameters[name.partition(".")[0]]

    def output_parameter(self, index: int) -> Output:
        return self.operation().output_parameter(index)

    def bound(self) -> Operation:
        return single.validate(self.operation, self.inputs, self.outputs, self.profile)

    def run(self) -> list[Operand]:
        return single.Ready(self.operation, self.inputs, self.outputs, self.profile).run()

    def types(self) -> Types:
        outputs = [(self.output_parameter(i), y) for i, y in enumerate(self.outputs or ()) if y]
        inputs = [(self.parameter(name), x) for name, x in self.inputs.items()]
        pairs: list[tuple[Parameter[Any], Operand]] = [*outputs, *inputs]
        return {p.type: x.type for p, x in pairs if isinstance(p.type, str)}

    def unit(self, name: str) -> tuple[Array, int] | None:
        """The scale and zero point of integers that count in others' steps, as a bias does."""
        names = counted_in(self.operation, self.parameter(name))
        declared = {self.output_parameter(i).name: y for i, y in enumerate(self.outputs or ())}
        others = [x for key in names if (x := self.inputs.get(key) or declared.get(key))]
        if not others or not all(x.type.scheme.per in ("tensor", "channel") for x in others):
            return None
        scales = np.array(math.prod(np.array(x.channel_scales or x.scale) for x in others))
        if scales.ndim and scales.shape != self.inputs[name].shape:
            return None
        return scales, others[0].zero_point if len(others) == 1 else 0

    def numbers(self, name: str) -> Array:
        """What an input stands for."""
        operand, unit = self.inputs[name], self.unit(name)
        if unit is None or operand.type.dtype.kind not in "iu":
            return fitting.real_numbers(operand)
        return np.asarray((np.asarray(operand, np.float64) - unit[1]) * unit[0])

    def original(self, name: str) -> Operand:
        """It says by itself what it stands for."""
        if name in self.originals:
            return self.originals[name]
        if self.unit(name) is None:
            return self.inputs[name]
        return fitting.holding_nearest(Operand(F32), self.numbers(name))

    def rounding(self) -> dict[str, float]:
        """For each input that is no longer its original, the most that a number has moved."""
        moved = {}
        for name in self.inputs.keys() & self.originals.keys():
            new, old = self.numbers(name).ravel(), fitting.real_numbers(self.originals[name])
            # Python's own numbers, which compare 64-bit integers exactly.
            pairs = zip(new.tolist(), old.ravel().tolist(), strict=True)
            gaps = [abs(a - b) for a, b in pairs if a != b and (a == a or b == b)]
            if gaps:
                moved[name] = float(max(math.inf if math.isnan(gap) else gap for gap in gaps))
        return moved


def counted_in(operation: type[Operation], parameter: Input[Any]) -> tuple[str, ...]:
    weighted = operation.weighted
    if weighted and parameter.name == weighted.bias:
        return weighted.input, weighted.weights
    return parameter.counted_in


def named(operation: type[Operation], inputs: single.Arguments) -> dict[str, Operand]:
    """Inputs as a `Call` has them."""
    forms = operation.parsed_forms
    form, arguments = by_position(forms, inputs) if isinstance(inputs, Mapping) else (None, inputs)
    parameters, found = match([form] if form else forms, arguments), {}
    for index, x in enumerate(as_operands(operation, arguments, form)):
        parameter = parameters[index]
        if x is None and parameter.default is not REQUIRED:
            continue
        if x is None or x.data is None:
            raise parameter.refuse("has no elements to convert", "O6")
        place = f".{index - parameters.index(parameter)}" if parameter.variadic else ""
        found[parameter.name + place] = x
    return found
