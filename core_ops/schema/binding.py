"""Checking a call against its declaration, and inferring its outputs and feature level."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from core_ops.errors import Invalid, either
from core_ops.model import UNKNOWN, NotYetKnown, Operand, Shape, is_known, show_shape
from core_ops.model.limits import check_operand_size
from core_ops.model.operand import merge_shapes
from core_ops.model.types import BOOL, FLOAT32, I32, INT32
from core_ops.profiles import Dialect, Profile
from core_ops.schema.forms import Argument, Form, match
from core_ops.schema.operation import Operation
from core_ops.schema.parameters import REQUIRED, Axis, Input, Ints, Output, Parameter, is_rank_0
from core_ops.schema.rows import RowChooser

_SCALAR_OF_KIND = {"f": FLOAT32, "b": BOOL}


def highest(*levels: int | None) -> int | None:
    """The feature level that covers all of these; None is outside NNAPI."""
    return None if None in levels else max(filter(None, levels), default=1)


def bind(
    operation: type[Operation],
    inputs: Sequence[Argument],
    outputs: Sequence[Operand | None] | None,
    profile: Profile,
    *,
    form: Form | None = None,
    dialect: Dialect | None = None,
    run_time: frozenset[int] = frozenset(),
) -> Operation:
    """A checked call. An input's `data` counts as constant; `outputs` is what the caller declares.

    `dialect` is that of the model file that the call is in; by default, the profile's.
    `run_time` has the positions of inputs whose data a graph got only as it ran.
    """
    binder = _Binder(operation, profile, dialect or profile.dialect, run_time)
    call = binder.bind(inputs, outputs, form)
    # Under NNAPI's own dialect only a cast can be outside NNAPI, and it keeps its profile.
    if call.outside_nnapi and profile.beyond_nnapi and not binder.dialect.within_nnapi:
        call.profile = profile.beyond_nnapi
    return call


def scalar(parameter: Input[Any], number: Any, chooser: RowChooser) -> Operand:
    """A Python number as the scalar type that the parameter calls for."""
    accepted = chooser.for_number(parameter, isinstance(number, Integral))
    is_truth = isinstance(number, bool | np.bool_)
    for type in accepted:
        if type.kind != "scalar":
            continue
        if type is BOOL:
            fits = is_truth or (isinstance(number, Integral) and int(number) in (0, 1))
        elif type.is_float:
            fits = not is_truth and not (isinstance(number, int) and number.bit_length() > 1023)
        else:
            fits = not is_truth and type.range[0] <= number <= type.range[1] and number % 1 == 0
        if fits:
            with np.errstate(over="ignore"):
                return Operand(type, (), np.array(number, type.dtype))
    raise parameter.refuse(f"is the number {number}; it must be {either(accepted)}", "G3")


def _is_tensor_for_scalar(parameter: Input[Any], operand: Operand) -> bool:
    return operand.type.is_tensor and parameter.is_value and not isinstance(parameter, Ints)


def _is_default(parameter: Input[Any], operand: Operand, value: Any) -> bool:
    """NNAPI drops such a scalar from the end of a call before it works out the level.

    It keeps one that another input follows, but that input needs as high a level itself.
    """
    is_scalar = parameter.is_value and not operand.type.is_tensor
    return is_scalar and is_known(value) and bool(value == parameter.default)


def _computed_scalar(parameter: Input[Any], tensor: Operand) -> Operand:
    """A model file has no scalars, so one that it computes comes as a tensor of one element."""
    if is_known(tensor.size) and tensor.size != 1:
        raise parameter.refuse(f"is {tensor}; it must have one element")
    type = _SCALAR_OF_KIND.get(tensor.type.dtype.kind, INT32)
    return Operand(type, (), None if tensor.data is None else tensor.data.reshape(()))


def as_operands(
    operation: type[Operation], inputs: Sequence[Argument], form: Form | None = None
) -> list[Operand | None]:
    """The inputs, with each Python number as a scalar operand."""
    chooser = RowChooser(operation.types)
    pairs = list(
        zip(match([form] if form else operation.parsed_forms, inputs), inputs, strict=True)
    )
    for parameter, argument in pairs:
        if isinstance(argument, Operand) and not _is_tensor_for_scalar(parameter, argument):
            chooser.give(parameter, argument.type)
    return [x if x is None or isinstance(x, Operand) else scalar(p, x, chooser) for p, x in pairs]


class _Binder:
    def __init__(
        self,
        operation: type[Operation],
        profile: Profile,
        dialect: Dialect,
        run_time: frozenset[int],
    ) -> None:
        self.call = call = operation()
        call.profile, call.is_complete = profile, True
        call.outside_nnapi, call.list_shapes = [], {}
        self.dialect, self.run_time = dialect, run_time
        self.keeps_rank_0 = dialect.keeps_rank_0
        is_limited = dialect.within_nnapi and not operation.beyond_nnapi
        self.chooser = RowChooser(operation.types, only_nnapi=is_limited)
        self.levels: list[int | None] = []

    def bind(
        self,
        inputs: Sequence[Argument],
        outputs: Sequence[Operand | None] | None,
        form: Form | None,
    ) -> Operation:
        call = self.call
        if outputs and outputs[0]:
            self.chooser.expect(call.output_parameters[0], outputs[0].type)
        self._read_inputs(inputs, form)
        parameters = self._output_parameters(outputs)
        declared = outputs or [None] * len(parameters)
        call.results = [
            self._type_output(index, *pair)
            for index, pair in enumerate(zip(parameters, declared, strict=True))
        ]
        self._set_outputs(parameters)
        call.row = self.chooser.rows[0]
        if call.row.level is None:
            self._outside_nnapi(self._no_such_row())
        if self._run_rules():
            self._infer_shapes(parameters)
        self._set_level()
        return call

    def _outside_nnapi(self, reason: Invalid, *, is_shape: bool = False) -> None:
        if self.dialect.within_nnapi and (is_shape or not self.call.beyond_nnapi):
            wider = self.call.profile.beyond_nnapi
            reason.detail += f" (a limit of NNAPI; the arithmetic {wider} lifts it)"
            raise reason
        # Its traceback would keep every caller's variables alive, such as a model's whole file.
        self.call.outside_nnapi.append(reason.with_traceback(None))

    def _no_such_row(self) -> Invalid:
        rows = [row for row in self.call.types if row.level is not None]
        if not rows:
            return Invalid("NNAPI has no such operation")
        # Choosing again among NNAPI's rows names the operand at fault and what it could be.
        chooser = RowChooser(rows)
        try:
            for parameter, type in self.chooser.given:
                chooser.give(parameter, type)
        except Invalid as error:
            return error
        return Invalid("NNAPI does not have these types together", rule="G3")

    def _read_inputs(self, inputs: Sequence[Argument], form: Form | None) -> None:
        call, declared = self.call, self.call.input_parameters
        parameters = match([form] if form else call.parsed_forms, inputs)
        values: dict[str, Any] = {
            name: None if p.default is REQUIRED else p.default for name, p in declared.items()
        }
        values |= {name: [] for name, parameter in declared.items() if parameter.variadic}
        places: dict[str, Any] = {name: [] if p.variadic else None for name, p in declared.items()}
        # Python numbers come last, as they take their type from the row that the rest chose.
        for index in sorted(range(len(inputs)), key=lambda i: not isinstance(inputs[i], Operand)):
            parameter, argument = parameters[index], inputs[index]
            if argument is None:
                if parameter.default is REQUIRED:
                    raise parameter.refuse(f"(input {index}) is omitted, but required", "G2")
                if not parameter.is_value:  # NNAPI counts a tensor's place, even if it is omitted
                    self.levels.append(parameter.since)
                continue
            if not isinstance(argument, Operand):
                argument = scalar(parameter, argument, self.chooser)
            elif self.dialect.tensors_as_scalars and _is_tensor_for_scalar(parameter, argument):
                argument = _computed_scalar(parameter, argument)
                self._outside_nnapi(parameter.refuse("is a tensor, where NNAPI takes a scalar"))
            value = self._read(parameter, argument)
            if index in self.run_time or not _is_default(parameter, argument, value):
                self._count_toward_level(parameter, argument)
            if parameter.variadic:
                values[parameter.name].append(value)
                places[parameter.name].append(index)
            else:
                values[parameter.name], places[parameter.name] = value, index
        for name, parameter in declared.items():
            if isinstance(parameter, Axis) and values[name] is not None:
                values[name] = parameter.resolve(values[name], values[parameter.of])
        vars(call).update(values)
        call.sources = [places[name] for name, p in declared.items() if not p.is_value]

    def _read(self, parameter: Input[Any], operand: Operand) -> Any:
        self.chooser.give(parameter, operand.type)
        if not is_known(operand.shape):
            self.call.is_complete = False
        if operand.type.is_tensor and operand.shape is not UNKNOWN:
            self._check_nnapi_shape(parameter, operand.shape)
        value = parameter.read(operand)
        if isinstance(parameter, Ints):
            self.call.list_shapes[parameter.name] = (1,) if is_rank_0(operand) else operand.shape
        if value is UNKNOWN:
            self.call.is_complete = False
        return value

    def _check_nnapi_shape(self, parameter: Input[Any], shape: Shape) -> None:
        if not shape:
            self._admit_rank_0(parameter)
        if any(is_known(size) and size == 0 for size in shape):
            asks_for_rank_0 = isinstance(parameter, Ints)
            self.keeps_rank_0 |= asks_for_rank_0
            if not (self.call.nnapi_empty or (asks_for_rank_0 and self.dialect.rank_0_has_level)):
                cause = f"has shape {list(shape)}; no dimension may be 0"
                self._outside_nnapi(parameter.refuse(cause, "G4"), is_shape=True)
        limit = getattr(parameter, "nnapi_rank", None)
        if limit and len(shape) > limit:
            cause = f"has rank {len(shape)}; it may have rank {limit} at most"
            self._outside_nnapi(parameter.refuse(cause, parameter.rule))

    def _admit_rank_0(self, parameter: Parameter[Any]) -> None:
        self.keeps_rank_0 = True
        if not self.dialect.rank_0_has_level:
            cause = "has rank 0; a tensor has rank 1 or more, and one element has shape [1]"
            self._outside_nnapi(parameter.refuse(cause, "O5"), is_shape=True)

    def _count_toward_level(self, parameter: Input[Any], operand: Operand) -> None:
        self.levels += parameter.since, operand.type.level
        if parameter.since is None:
            self._outside_nnapi(parameter.refuse("is not an input that NNAPI has"))

    def _output_parameters(self, outputs: Sequence[Operand | None] | None) -> list[Output]:
        declared = len(outputs) if outputs else None
        try:
            count = self.call.output_count(declared)
        except NotYetKnown:
            count = UNKNOWN
        if count is UNKNOWN:
            if declared is None:
                raise Invalid("the number of outputs is not known; declare `outputs`", rule="G1")
            count = declared
        parameters = self.call.output_parameters
        if outputs is not None and len(outputs) != count:
            names = ", ".join(parameter.name for parameter in parameters)
            cause = f"got {len(outputs)} outputs; it has {count}: {names}"
            raise Invalid(cause, operand="outputs", rule="G1")
        return [self.call.output_parameter(index) for index in range(count)]

    def _type_output(self, index: int, parameter: Output, declared: Operand | None) -> Operand:
        if declared is not None and declared.data is not None:
            raise parameter.refuse("is an output, so declare it without data")
        if declared and is_rank_0(declared):
            self._admit_rank_0(parameter)
        declared = declared or self.call.implied_output(index)
        accepted = [declared.type] if declared else self.chooser.accepted(parameter)
        if len(accepted) != 1:
            choices = either(accepted) if len(accepted) < 8 else "any tensor type"
            raise parameter.refuse(f"needs a type ({choices}); declare it in `outputs`", "G3")
        type = accepted[0]
        self.chooser.give(parameter, type)
        model = getattr(self.call, parameter.like) if parameter.like else None
        model = model[0] if isinstance(model, list) else model
        implied = None
        if type in parameter.fixed:
            implied = Operand(type, UNKNOWN, None, *parameter.fixed[type])
        elif model is not None and model.type is type and (type.is_quantized or type is I32):
            implied = model.shaped(UNKNOWN)
        if declared is None:
            if implied is None and type.scheme.per:
                cause = f"is {type}, so declare it in `outputs` with its scale and zero_point"
                raise parameter.refuse(cause, "O2")
            return implied or Operand(type, UNKNOWN if type.is_tensor else ())
        if implied and type.is_quantized and declared.quantization != implied.quantization:
            source = "" if type in parameter.fixed else f", as `{parameter.like}` has"
            error = parameter.refuse(
                f"has scale {declared.scale:.9g} and zero_point {declared.zero_point}; it must"
                f" have scale {implied.scale:.9g} and zero_point {implied.zero_point}{source}",
                parameter.rule,
            )
            if type in parameter.fixed or self.call.beyond_nnapi:
                raise error
            self._outside_nnapi(error)
        return declared

    def _set_outputs(self, parameters: list[Output]) -> None:
        for parameter in self.call.output_parameters:
            own = [r for p, r in zip(parameters, self.call.results, strict=True) if p is parameter]
            setattr(self.call, parameter.name, own if parameter.variadic else own[0])

    def _run_rules(self) -> bool:
        """Whether none had to be postponed."""
        are_done = True
        for check in self.call.rules:
            try:
                check(self.call)
            except NotYetKnown:
                if self.call.is_complete:
                    raise
                are_done = False
            except Invalid as error:
                if not check.only_nnapi:  # type: ignore[attr-defined]
                    raise
                self._outside_nnapi(error)
        return are_done

    def _infer_shapes(self, parameters: list[Output]) -> None:
        call = self.call
        try:
            shapes = call.shapes()
        except NotYetKnown:
            if call.is_complete:
                raise
            return
        for index, (parameter, shape) in enumerate(zip(parameters, shapes, strict=True)):
            result = call.results[index]
            is_lifted = shape is not UNKNOWN and not shape and not self.keeps_rank_0
            own = (1,) if is_lifted and result.type.is_tensor else shape
            call.results[index] = settle(parameter.name, result, own)
        self._set_outputs(parameters)

    def _set_level(self) -> None:
        call = self.call
        try:
            extra = call.extra_level()
        except NotYetKnown:
            extra = 1
        types = [operand.type.level for operand in call.results]
        level = highest(call.row.level, 1 if extra is UNKNOWN else extra, *self.levels, *types)
        call.level = None if call.outside_nnapi else level


def settle(name: str, declared: Operand, shape: tuple[int, ...]) -> Operand:
    """An output with its computed shape, which must agree with what was declared (rule G5)."""
    merged = merge_shapes(declared.shape, shape)
    if merged is None:
        raise Invalid(
            f"`{name}` is declared as {show_shape(declared.shape)}, but comes out as"
            f" {show_shape(shape)}; declare that, or leave the shape out",
            operand=name,
            rule="G5",
        )
    result = declared.shaped(merged)
    check_operand_size(result, f"`{name}`")
    return result
