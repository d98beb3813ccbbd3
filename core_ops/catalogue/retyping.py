"""The same call in other types, whose operands stand for the same real numbers or the nearest.

Scales are fitted to the data. Nothing here knows an operation by name: where a declaration does not
say what its rules need, a few arrangements are tried until one binds.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from itertools import product
from typing import Any

import numpy as np

from core_ops.catalogue import type_choices
from core_ops.catalogue.named_call import Call, named
from core_ops.catalogue.type_choices import Types
from core_ops.errors import Invalid, OpserveError
from core_ops.model import UNKNOWN, Array, Operand, OperandType, fitting
from core_ops.model.limits import LIMITS
from core_ops.model.quantization import UNQUANTIZED, Quantization
from core_ops.model.types import F32, I32
from core_ops.profiles import Profile
from core_ops.schema.parameters import Parameter

_CLOSE_ENOUGH = 0.02  # a few steps of 8 bits


def retyped(call: Call, asked: Types, *, may_run: bool = True) -> tuple[Call, Types]:
    """The call in the types that are asked for, and the type of each variable.

    It runs in float32 to fit the outputs' scales, and then to check them; without `may_run` they
    fit the inputs. If only the wider arithmetic has these types, it takes that. A call that broke
    a rule still does.
    """
    if call.operation.example.graph:
        raise Invalid("it exists only inside a graph, and has no types of its own")
    types = type_choices.completed(call.operation, asked, call.types())
    for name, x in call.originals.items():
        if name not in call.inputs or x.data is None or x.shape != call.inputs[name].shape:
            cause = "each of `originals` must have elements, and the shape of the input of its name"
            raise Invalid(cause, operand="originals")
    call = _with_inputs_for(types, call)
    call = replace(call, originals={name: call.original(name) for name in call.inputs})
    is_quantized = any(type.scheme.per for type in types.values())
    conversion = _Conversion(call, types, _float_results(call) if may_run and is_quantized else [])
    for profile in filter(None, (call.profile, call.profile.beyond_nnapi)):
        found = (conversion.first_to_bind(sharing, profile) for sharing in _Sharing)
        if best := conversion.most_faithful(filter(None, found)):
            return best, types
    is_in_nnapi = type_choices.is_in_nnapi(call.operation, types)
    profile = call.profile if is_in_nnapi else call.profile.beyond_nnapi or call.profile
    return conversion.arranged(_Arrangement(), profile), types


def _with_inputs_for(types: Types, call: Call) -> Call:
    """Only some rows have some inputs. Those that the call lacks come from the example."""
    operation, lacking = call.operation, types.keys() - call.types().keys()
    unused = {variable for row in operation.types for variable in row.types} - types.keys()
    example = named(operation, operation.example.inputs) if lacking else {}
    added = {
        name: x
        for name, x in example.items()
        if call.parameter(name).type in lacking and call.parameter(name).default is None
    }
    kept = {name: x for name, x in call.inputs.items() if call.parameter(name).type not in unused}
    return replace(call, inputs=added | kept)


def _float_results(call: Call) -> list[Array]:
    """Empty if it has no float32 row, is refused, or gives more than is worth looking at."""
    for types, _ in type_choices.offered(call.operation):
        if F32 in types.values() and not any(type.scheme.per for type in types.values()):
            with suppress(OpserveError):
                floats, _ = retyped(call, types, may_run=False)
                results = floats.run()
                is_small = sum(y.size for y in results) <= LIMITS.get().max_values
                return list(map(fitting.real_numbers, results)) if is_small else []
    return []


class _Sharing(IntEnum):
    NONE = 0
    BY_VARIABLE = 1  # all tensors of a type variable have one quantization
    SYMMETRIC = 2  # and its zero point is 0, if the type is signed


class _Outputs(Enum):
    KEPT = auto()  # declared as they were
    IMPLIED = auto()  # not declared
    FITTED = auto()


@dataclass(frozen=True)
class _Arrangement:
    sharing: _Sharing = _Sharing.NONE
    outputs: _Outputs = _Outputs.FITTED
    axis: int = 0  # of scales for each channel or block
    scales_int32: bool = False

    def shares(self, one: Parameter[Any], other: Parameter[Any]) -> bool:
        return bool(self.sharing) and isinstance(one.type, str) and one.type == other.type


class _Conversion:
    def __init__(self, call: Call, types: Types, results: list[Array]) -> None:
        self.call, self.types, self.results = call, types, results
        self.numbers = {name: fitting.real_numbers(x) for name, x in call.originals.items()}
        count = len(call.outputs or results or call.operation.output_parameters)
        self.outputs = list(call.outputs or [None] * count)

    def first_to_bind(self, sharing: _Sharing, profile: Profile) -> Call | None:
        has_axis = any(type.scheme.per in ("channel", "block") for type in self.types.values())
        axes = range(max([1, *(x.ndim for x in self.numbers.values() if has_axis)]))
        for scales_int32, axis, outputs in product((False, True), axes, _Outputs):
            call = self.arranged(_Arrangement(sharing, outputs, axis, scales_int32), profile)
            with suppress(Invalid):
                results = enumerate(call.bound().results)
                if all(self._type(call.output_parameter(i), y) is y.type for i, y in results):
                    return call
        return None

    def most_faithful(self, calls: Iterable[Call]) -> Call | None:
        """Some operations accept any scales, but heed only the stored elements."""
        errors = []
        for call in calls:
            if (error := self._error(call)) <= _CLOSE_ENOUGH:
                return call
            errors.append((error, call))
        return min(errors, key=lambda pair: pair[0])[1] if errors else None

    def _error(self, call: Call) -> float:
        """How far its results are from those in float32, as a share of their size."""
        try:
            results = map(fitting.real_numbers, call.run()) if self.results else ()
        except Invalid:
            return math.inf
        errors = [0.0]
        for got, wanted in zip(results, self.results, strict=False):
            if got.shape != wanted.shape:
                return math.inf
            got, wanted = (x[np.isfinite(wanted)].astype(float) for x in (got, wanted))
            errors.append(
                np.abs(got - wanted).max(initial=0) / (np.abs(wanted).max(initial=0) or 1)
            )
        return max(errors)

    def arranged(self, how: _Arrangement, profile: Profile) -> Call:
        inputs = {name: self._input(name, how) for name in self.numbers}
        declared: list[Operand | None] = [None] * len(self.outputs)
        for index, old in enumerate(self.outputs):
            kept = old if how.outputs is _Outputs.KEPT else None
            if kept and kept.type is self._output_type(index):
                declared[index] = kept
            elif how.outputs is _Outputs.FITTED or (kept and not kept.scale):
                declared[index] = self._output(index, inputs, how)
        is_needed = any(declared) or (self.call.outputs and len(declared) > 1)
        call = replace(self.call, inputs=inputs, outputs=declared if is_needed else None)
        counted = {name: self._counted(call, name) for name in inputs}
        return replace(call, inputs=counted, profile=profile)

    def _type(self, parameter: Parameter[Any], old: Operand | None) -> OperandType | None:
        if isinstance(parameter.type, OperandType):
            return old.type if old else parameter.type
        key = parameter.type if isinstance(parameter.type, str) else parameter.name
        return self.types.get(key) or (old.type if old else None)

    def _output_type(self, index: int) -> OperandType | None:
        return self._type(self.call.output_parameter(index), self.outputs[index])

    def _input(self, name: str, how: _Arrangement) -> Operand:
        parameter, original = self.call.parameter(name), self.call.originals[name]
        type, numbers = self._type(parameter, self.call.inputs[name]), self.numbers[name]
        assert type is not None
        # It gives up its own quantization only to share one with a tensor that changes type.
        originals = self.call.originals.items()
        peers = [x for key, x in originals if how.shares(parameter, self.call.parameter(key))]
        if all(x.type is type for x in (original, *(peers if type.is_quantized else ()))):
            return original
        quantization: Quantization = UNQUANTIZED
        if type.is_quantized and parameter.fixed_scale:
            quantization = Quantization(parameter.fixed_scale)
        elif type.is_quantized or (type is I32 and how.scales_int32):
            covered, least = self._covered(name, how), self._least_scale(name)
            is_symmetric = self._is_weights(name) or how.sharing is _Sharing.SYMMETRIC
            quantization = fitting.fitted(type, covered, least, is_symmetric=is_symmetric)
        elif type.scheme.per:
            if not numbers.ndim or not numbers.size:
                raise parameter.refuse(f"cannot become {type}, which needs a filled axis", "O4")
            axis = min(how.axis, numbers.ndim - 1)
            quantization = fitting.fitted_along(type, numbers, axis, self._least_scale(name))
        return fitting.holding_nearest(Operand(type, quantization=quantization), numbers)

    def _covered(self, name: str, how: _Arrangement) -> list[Array]:
        """Its own numbers, and all others that its quantization will have to hold."""
        call, own = self.call, self.call.parameter(name)

        covered = [
            numbers
            for key, numbers in self.numbers.items()
            if key == name or how.shares(own, p := call.parameter(key)) or p.counted_in == (name,)
        ]
        for index, numbers in enumerate(self.results):
            if how.shares(own, output := call.output_parameter(index)) or output.like == own.name:
                covered.append(numbers)
        return covered

    def _is_weights(self, name: str) -> bool:
        weighted = self.call.operation.weighted
        return weighted is not None and name == weighted.weights

    def _least_scale(self, name: str) -> float:
        """Weights whose steps were any finer would leave no room in 32 bits for the bias."""
        weighted = self.call.operation.weighted
        if not weighted or not self._is_weights(name) or weighted.bias not in self.numbers:
            return 0
        step = self._input(weighted.input, _Arrangement()).scale
        bias = np.nan_to_num(np.abs(self.numbers[weighted.bias].real.astype(float)), posinf=0)
        return float(bias.max(initial=0)) / step / 2**30 if step else 0

    def _output(
        self, index: int, inputs: Mapping[str, Operand], how: _Arrangement
    ) -> Operand | None:
        parameter, type = self.call.output_parameter(index), self._output_type(index)
        if type is None:
            return None
        old = self.outputs[index]
        shape = old.shape if old else UNKNOWN if type.is_tensor else ()
        if settled := parameter.fixed.get(type) or parameter.usual.get(type):
            return Operand(type, shape, None, *settled)
        if type.scheme.per in ("channel", "block"):  # only a copy of an input can have these
            return next((x.shaped(x.shape) for x in inputs.values() if x.type is type), None)
        if not type.is_quantized and not (type is I32 and how.scales_int32):
            return Operand(type, shape)
        for name, x in inputs.items():
            own = self.call.parameter(name)
            if x.type is type and (how.sharing or own.name == parameter.like):
                return x.shaped(shape)
        data = [x for name, x in self.numbers.items() if self.call.inputs[name].type.is_tensor]
        covered = self.results[index : index + 1] or data
        return Operand(type, shape, quantization=fitting.fitted(type, covered))

    def _counted(self, call: Call, name: str) -> Operand:
        """An input in the steps of other operands, now that those are settled."""
        operand, unit = call.inputs[name], call.unit(name)
        if unit is None or operand.type.dtype.kind not in "iu":
            return operand
        scale, zero_point = unit
        steps = np.rint(self.numbers[name].real / scale) + zero_point
        elements = np.asarray(fitting.nearest_elements(np.asarray(steps), operand.type))
        is_labelled = operand.type is I32 and not scale.ndim
        label = Quantization(float(np.float32(scale))) if is_labelled else UNQUANTIZED
        return Operand(operand.type, operand.shape, elements, quantization=label)
