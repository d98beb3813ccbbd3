"""A pydantic model for each operand type, enforcing rules O1 to O7."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, WithJsonSchema, create_model, model_validator

from core_ops.errors import Invalid, OpserveError, either
from core_ops.model import UNKNOWN, Array, Operand, OperandType, Shape
from core_ops.model.limits import MAX_OPERAND_BYTES, MAX_RANK, check_operand_size
from core_ops.model.types import BOOL, I32
from core_ops.wire import elements
from core_ops.wire.strict import WireModel, json_kind


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float | np.integer) and value % 1 == 0 else value


def _real(value: object) -> object:
    if isinstance(value, str):
        return elements.FLOAT_WORDS.get(value, value)
    is_number = isinstance(value, int | np.number) and not isinstance(value, bool)
    return elements.to_float(value) if is_number else value  # type: ignore[arg-type]


Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Real = Annotated[float, Field(strict=True), BeforeValidator(_real)]
_NUMBER = {"anyOf": [{"type": "number"}, {"type": "boolean"}, {"enum": [*elements.FLOAT_WORDS]}]}


class OperandModel(WireModel):
    """What the models of all types share."""

    operand_type: ClassVar[OperandType]

    type: str
    shape: Annotated[list[Whole | None], Field(fail_fast=True)] | None = None
    scale: Real | None = None
    zero_point: Whole | None = None
    channel_scales: Annotated[list[Real], Field(fail_fast=True)] | None = None
    channel_dim: Whole | None = None
    data: Annotated[Any, WithJsonSchema({"type": "string", "contentEncoding": "base64"})] = None
    values: Annotated[Any, WithJsonSchema({"type": "array", "items": {}})] = None
    value: Annotated[Any, WithJsonSchema(_NUMBER)] = None

    @model_validator(mode="after")
    def _obeys_its_type(self) -> "OperandModel":
        self._check_fields()
        self._check_shape()
        self._check_scale()
        self._check_zero_point()
        self._check_channels()
        return self

    def _check_fields(self) -> None:
        type = self.operand_type
        if type.is_tensor and self.value is not None:
            raise Invalid(f"{type} carries `data` or `values`; `value` is for scalars", rule="O6")
        if not type.is_tensor and (self.data is not None or self.values is not None):
            raise Invalid(f"{type} is a scalar and carries `value`, not elements", rule="O6")
        if self.data is not None and self.values is not None:
            raise Invalid("it has both `data` and `values`; give one", rule="O6")

    def _check_shape(self) -> None:
        if self.shape and not self.operand_type.is_tensor:
            raise Invalid(f"{self.operand_type} is a scalar; leave out `shape`", rule="O5")
        for axis, size in enumerate(self.shape or ()):
            if size is not None and size < 0:
                raise Invalid(
                    f"dimension {axis} is negative; use 0 or more, or null for unknown", rule="O5"
                )
            if size is not None and size > MAX_OPERAND_BYTES:
                raise Invalid(f"dimension {axis} exceeds {MAX_OPERAND_BYTES:,}", rule="O7")
        has_data = self.data is not None or self.values is not None
        if has_data and (not self.shape or None in self.shape):
            raise Invalid(
                "a tensor with data needs a `shape` of rank 1 or more with no unknown dimension;"
                " one element has shape [1]",
                rule="O5",
            )

    def _check_scale(self) -> None:
        type = self.operand_type
        scale = _to_float32(self.scale) if self.scale else 0.0
        if type.is_quantized:
            allowed, accepted = 0 < scale < math.inf, "a finite scale above 0"
        elif type is I32:
            allowed, accepted = 0 <= scale < math.inf, "a finite scale of 0 or more"
        else:
            allowed, accepted = scale == 0, "no scale, or 0"
        if not allowed:
            raise Invalid(f"`scale` is {scale:g} as a float32; {type} takes {accepted}", rule="O2")

    def _check_zero_point(self) -> None:
        low, high = self.operand_type.zero_points
        if not low <= (self.zero_point or 0) <= high:
            accepted = f"{low} to {high}" if high else "no zero_point, or 0"
            raise Invalid(
                f"`zero_point` is {self.zero_point}; {self.operand_type} takes {accepted}",
                rule="O3",
            )

    def _check_channels(self) -> None:
        scales, axis, shape = self.channel_scales, self.channel_dim, self.shape or []
        if self.operand_type.kind != "per channel":
            if scales is None and axis is None:
                return
            cause = f"`channel_scales` and `channel_dim` are only for {_PER_CHANNEL}"
        elif scales is None or axis is None:
            cause = f"{_PER_CHANNEL} needs both `channel_scales` and `channel_dim`"
        elif not 0 <= axis < len(shape):
            cause = f"`channel_dim` is {axis}; it must be 0 or more and below the rank {len(shape)}"
        elif not shape[axis]:
            cause = f"dimension {axis} is the `channel_dim`, so it must be known and above 0"
        elif len(scales) != shape[axis]:
            cause = f"there are {len(scales)} `channel_scales`; dimension {axis} has {shape[axis]}"
        elif not all(0 < scale < math.inf for scale in map(_to_float32, scales)):
            cause = "each of `channel_scales` must be finite and above 0 as a float32"
        else:
            return
        raise Invalid(cause, rule="O4")

    def to_operand(self) -> Operand:
        type = self.operand_type
        if not type.is_tensor:
            return Operand(type, (), self._scalar())
        shape: Shape = UNKNOWN
        if self.shape:  # NNAPI writes an unknown rank as rank 0
            shape = tuple([UNKNOWN if size is None else size for size in self.shape])
        metadata = Operand(
            type,
            shape,
            None,
            _to_float32(self.scale) if self.scale else 0.0,
            self.zero_point or 0,
            tuple(map(_to_float32, self.channel_scales or ())),
            self.channel_dim or 0,
        )
        if self.shape and len(shape) <= MAX_RANK and math.prod(filter(None, self.shape)) >= 2**63:
            raise Invalid(f"the size of shape {list(shape)} overflows 64 bits", rule="O7")
        check_operand_size(metadata, "the tensor")
        data = self._elements(shape)
        return metadata if data is None else metadata.holding(data)

    def _elements(self, shape: Shape) -> Array | None:
        if isinstance(self.data, str | elements.Bytes):
            return elements.from_data(self.data, self.operand_type, shape)
        if self.data is not None:
            raise Invalid(
                f"`data` is {json_kind(self.data)}; it takes base64, and `values` a list", rule="O6"
            )
        if isinstance(self.values, list):
            return elements.from_values(self.values, self.operand_type, shape)
        if self.values is not None:
            raise Invalid(f"`values` is {json_kind(self.values)}; it takes a list", rule="O6")
        return None

    def _scalar(self) -> Array | None:
        if self.value is None:
            return None
        if self.operand_type.kind == "subgraph":
            if not isinstance(self.value, str):
                raise Invalid(f"`value` is {json_kind(self.value)}; give a subgraph's name")
            return np.array(self.value, object)
        data = elements.from_numbers([self.value], self.operand_type).reshape(())
        return np.array(bool(self.value)) if self.operand_type is BOOL else data


_PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def _to_float32(value: float) -> float:
    return value * math.inf if abs(value) >= _FLOAT32_OVERFLOW else float(np.float32(value))


def _model_for(type: OperandType) -> "type[OperandModel]":
    low, high = type.zero_points
    name = Annotated[str, WithJsonSchema({"const": type.name, "type": "string"})]
    fields: dict[str, Any] = {
        "type": (name, ...),
        "zero_point": (
            Whole | None,
            Field(None, json_schema_extra={"minimum": low, "maximum": high}),
        ),
    }
    if type.kind == "subgraph":
        fields["value"] = (Annotated[Any, WithJsonSchema({"type": "string"})], None)
    model = create_model(type.name, __base__=OperandModel, **fields)
    model.operand_type = type
    return model


OPERAND_MODELS = {type: _model_for(type) for type in OperandType}


_DATA = str, bytes, bytearray, memoryview, type(None)
_CHECKED: dict[str, Operand] = {}


def _parse(raw: dict[str, Any]) -> Operand:
    """Clients send the same few types and shapes over and over, so each is checked once."""
    text = raw.get("data")
    if "values" in raw or "channel_scales" in raw or not isinstance(text, _DATA):
        return _checked(raw)
    key = repr(raw if text is None else {**raw, "data": ""})
    known = _CHECKED.get(key)
    if known is None:
        operand = _checked(raw)
        if len(_CHECKED) >= 1024:
            _CHECKED.clear()
        if len(key) < 256:
            _CHECKED[key] = operand if text is None else operand.shaped(operand.shape)
        return operand
    if text is None:
        return known
    return known.holding(elements.from_data(text, known.type, known.shape))


def _checked(raw: dict[str, Any]) -> Operand:
    return OPERAND_MODELS[OperandType.named(raw["type"])].parse(raw).to_operand()


def _consistent(operand: Operand) -> Operand:
    """Python callers can make an Operand that no parser has seen, and kernels check no bounds."""
    shape, data, scales = operand.shape, operand.data, operand.channel_scales
    if data is not None and operand.type.is_tensor and data.shape != shape:
        raise Invalid("its `data` is not of its `shape`; make it with core_ops.tensor", rule="O6")
    if operand.type is _PER_CHANNEL and (shape or ())[operand.channel_dim :][:1] != (len(scales),):
        raise Invalid(f"{len(scales)} `channel_scales` do not fit {operand}", rule="O4")
    return operand


def parse_operand(raw: object, name: str) -> Operand:
    """One OPERAND or METADATA of the contract. Errors call it `name`."""
    try:
        if isinstance(raw, Operand):
            return _consistent(raw)
        if not isinstance(raw, dict):
            raise Invalid(
                f"got {json_kind(raw)}; an operand is an object such as"
                ' {"type": "INT32", "value": 2}'
            )
        if "type" not in raw:
            _Untyped.parse(raw)  # names a misspelt field
            raise Invalid(f"the field 'type' is missing; use {either(OperandType)}", rule="O1")
        return _parse(raw)
    except OpserveError as error:
        error.operand = name
        error.locate(name)
        raise


_Untyped = create_model(
    "Operand",
    __base__=WireModel,
    **dict.fromkeys(OperandModel.model_fields, (Any, None)),  # type: ignore[call-overload]
)
