"""A pydantic model for each operand type, enforcing rules O1 to O7."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Union

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    create_model,
    model_validator,
)
from typing_extensions import TypeAliasType

from core_ops.errors import Invalid, TooLarge, either
from core_ops.model import UNKNOWN, Array, Operand, OperandType, Shape, is_known
from core_ops.model.limits import MAX_OPERAND_BYTES, MAX_RANK, check_operand_size
from core_ops.model.quantization import PerAxis, Quantization, per_block, per_channel
from core_ops.model.types import BOOL, I32
from core_ops.wire import elements
from core_ops.wire.strict import Whole, WireModel, json_kind


def _real(value: object) -> object:
    if isinstance(value, str):
        return elements.FLOAT_WORDS.get(value, value)
    is_number = isinstance(value, int | np.number) and not isinstance(value, bool)
    return elements.to_float(value) if is_number else value  # type: ignore[arg-type]


def _or_array(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """An array of numbers is checked whole, as it may have millions."""
    return value if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" else validate(value)


Real = Annotated[float, Field(strict=True), BeforeValidator(_real)]
Scales = Annotated[list[Real], Field(fail_fast=True), WrapValidator(_or_array)]
ZeroPoints = Annotated[list[Whole], Field(fail_fast=True), WrapValidator(_or_array)]
_NUMBER = {"anyOf": [{"type": "number"}, {"type": "boolean"}, {"enum": [*elements.FLOAT_WORDS]}]}


class OperandModel(WireModel):
    """What the models of all types share."""

    operand_type: ClassVar[OperandType]

    type: str
    shape: Annotated[list[Whole | None], Field(fail_fast=True)] | None = None
    rank: Whole | None = None
    scale: Real | None = None
    zero_point: Whole | None = None
    channel_scales: Scales | None = None
    channel_zero_points: ZeroPoints | None = None
    channel_dim: Whole | None = None
    block_scales: Scales | None = None
    block_zero_points: ZeroPoints | None = None
    block_size: Whole | None = None
    block_dim: Whole | None = None
    data: Annotated[Any, WithJsonSchema({"type": "string", "contentEncoding": "base64"})] = None
    values: Annotated[Any, WithJsonSchema({"type": "array", "items": {}})] = None
    value: Annotated[Any, WithJsonSchema(_NUMBER)] = None

    @model_validator(mode="after")
    def _obeys_its_type(self) -> "OperandModel":
        self._check_fields()
        self._check_rank()
        self._check_shape()
        self._check_scale()
        self._check_zero_point()
        self._check_channels()
        self._check_blocks()
        return self

    def _check_fields(self) -> None:
        type = self.operand_type
        if type.is_tensor and self.value is not None:
            raise Invalid(f"{type} carries `data` or `values`; `value` is for scalars", rule="O6")
        if not type.is_tensor and (self.data is not None or self.values is not None):
            raise Invalid(f"{type} is a scalar and carries `value`, not elements", rule="O6")
        if self.data is not None and self.values is not None:
            raise Invalid("it has both `data` and `values`; give one", rule="O6")

    def _check_rank(self) -> None:
        if self.rank is None:
            return
        if self.rank > MAX_RANK:
            raise TooLarge(f"the tensor has rank {self.rank}; the limit is {MAX_RANK}")
        if self.rank < 0 or (self.shape is not None and len(self.shape) != self.rank):
            cause = f"`rank` is {self.rank}; it must be 0 or more, and the length of any `shape`"
            raise Invalid(cause, rule="O5")

    def _check_shape(self) -> None:
        if (self.shape or self.rank) and not self.operand_type.is_tensor:
            raise Invalid(f"{self.operand_type} is a scalar; leave out `shape`", rule="O5")
        for axis, size in enumerate(self.shape or ()):
            if size is not None and size < 0:
                raise Invalid(
                    f"dimension {axis} is negative; use 0 or more, or null for unknown", rule="O5"
                )
            if size is not None and size > MAX_OPERAND_BYTES:
                raise Invalid(f"dimension {axis} exceeds {MAX_OPERAND_BYTES:,}", rule="O7")
        if self._has_data() and not is_known(self._shape()):
            raise Invalid(
                "a tensor with data needs a `shape` with no unknown dimension;"
                " one element has shape [1]",
                rule="O5",
            )

    def _has_data(self) -> bool:
        return self.data is not None or self.values is not None

    def _shape(self) -> Shape:
        # In metadata, NNAPI writes an unknown rank as an empty shape.
        if self.shape or (self.shape is not None and self._has_data()):
            return tuple([UNKNOWN if size is None else size for size in self.shape])
        shape: Shape = UNKNOWN if self.rank is None else (UNKNOWN,) * self.rank
        return shape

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
        low, high = self.operand_type.zero_points if self.operand_type.is_quantized else (0, 0)
        if not low <= (self.zero_point or 0) <= high:
            accepted = f"{low} to {high}" if high else "no zero_point, or 0"
            raise Invalid(
                f"`zero_point` is {self.zero_point}; {self.operand_type} takes {accepted}",
                rule="O3",
            )

    def _check_channels(self) -> None:
        type, scales, axis = self.operand_type, self.channel_scales, self.channel_dim
        shape = self.shape or []
        if type.scheme.per != "channel":
            if scales is None and axis is None and self.channel_zero_points is None:
                return None
            fields = "`channel_scales`, `channel_zero_points` and `channel_dim`"
            cause = f"{fields} are only for {_types_per('channel')}"
        elif scales is None or axis is None:
            cause = f"{type} needs both `channel_scales` and `channel_dim`"
        elif not 0 <= axis < len(shape):
            cause = f"`channel_dim` is {axis}; it must be 0 or more and below the rank {len(shape)}"
        elif not (count := shape[axis]):
            cause = f"dimension {axis} is the `channel_dim`, so it must be known and above 0"
        else:
            why = f"dimension {axis} has {count}"
            return self._check_each("channel", scales, self.channel_zero_points, (count,), why)
        raise Invalid(cause, rule="O4")

    def _check_blocks(self) -> None:
        type, shape = self.operand_type, self._shape()
        scales, size, axis = self.block_scales, self.block_size, self.block_dim
        if type.scheme.per != "block":
            if scales is None and size is None and axis is None and self.block_zero_points is None:
                return None
            fields = "`block_scales`, `block_zero_points`, `block_size` and `block_dim`"
            cause = f"{fields} are only for {_types_per('block')}"
        elif scales is None or size is None or axis is None:
            cause = f"{type} needs `block_scales`, `block_size` and `block_dim`"
        elif not is_known(shape) or 0 in shape:
            cause = f"{type} needs a `shape` whose dimensions are known and above 0"
        elif not 0 <= axis < len(shape):
            cause = f"`block_dim` is {axis}; it must be 0 or more and below the rank {len(shape)}"
        elif not 0 < size <= MAX_OPERAND_BYTES:
            cause = f"`block_size` is {size}; it must be from 1 to {MAX_OPERAND_BYTES:,}"
        else:
            blocks = _blocks(shape, size, axis)
            why = f"the blocks have shape {list(blocks[:MAX_RANK])}"
            return self._check_each("block", scales, self.block_zero_points, blocks, why)
        raise Invalid(cause, rule="O4")

    def _check_each(
        self, per: str, scales: ArrayLike, zero_points: ArrayLike | None, shape: Shape, why: str
    ) -> None:
        """A scale and perhaps a zero point for each channel or block, flat or in `shape`."""
        arrays = {"scales": _as_float32(scales)}
        if zero_points is not None:
            arrays["zero_points"] = np.asarray(zero_points)
        for name, array in arrays.items():
            if array.shape not in (shape, (math.prod(shape),)):
                count = array.size if array.ndim == 1 else list(array.shape)
                raise Invalid(f"there are {count} `{per}_{name}`; {why}", rule="O4")
        if not ((arrays["scales"] > 0) & (arrays["scales"] < math.inf)).all():
            cause = f"each of `{per}_scales` must be finite and above 0 as a float32"
            raise Invalid(cause, rule="O4")
        low, high = self.operand_type.zero_points
        if not np.isin(arrays.get("zero_points", 0), np.arange(low, high + 1)).all():
            accepted = f"whole numbers from {low} to {high}" if high else "none, or 0"
            raise Invalid(
                f"for `{per}_zero_points`, {self.operand_type} takes {accepted}", rule="O3"
            )

    def _quantization(self, shape: Shape) -> Quantization:
        if self.channel_scales is not None and self.channel_dim is not None:
            scales = _as_float32(self.channel_scales)
            return per_channel(scales, self.channel_dim, _like(scales, self.channel_zero_points))
        if self.block_scales is not None and self.block_size and self.block_dim is not None:
            size, axis = self.block_size, self.block_dim
            scales = _as_float32(self.block_scales).reshape(_blocks(shape, size, axis))
            return per_block(scales, size, axis, _like(scales, self.block_zero_points))
        return Quantization(_to_float32(self.scale) if self.scale else 0.0, self.zero_point or 0)

    def to_operand(self) -> Operand:
        type = self.operand_type
        if not type.is_tensor:
            return Operand(type, (), self._scalar())
        shape = self._shape()
        if self.shape and len(shape) <= MAX_RANK and math.prod(filter(None, self.shape)) >= 2**63:
            raise Invalid(f"the size of shape {list(shape)} overflows 64 bits", rule="O7")
        check_operand_size(Operand(type, shape), "the tensor")
        return Operand(type, shape, self._elements(shape), quantization=self._quantization(shape))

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


def axis_fields(quantization: PerAxis) -> dict[str, Any]:
    """The model's fields that say this, with arrays for lists."""
    per = "channel" if quantization.block_size is None else "block"
    fields = {
        "scales": quantization.scales,
        "zero_points": quantization.zero_points,
        "size": quantization.block_size,
        "dim": quantization.dim,
    }
    return {f"{per}_{name}": value for name, value in fields.items() if value is not None}


def _types_per(per: str) -> str:
    return either(type for type in OperandType if type.scheme.per == per)


def _blocks(shape: Shape, size: int, axis: int) -> Shape:
    return (*shape[:axis], -(-shape[axis] // size), *shape[axis + 1 :])


def _as_float32(scales: ArrayLike) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(scales, np.float32)


def _like(scales: Array, zero_points: ArrayLike | None) -> Array | None:
    return None if zero_points is None else np.asarray(zero_points, np.int16).reshape(scales.shape)


_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def _to_float32(value: float) -> float:
    return value * math.inf if abs(value) >= _FLOAT32_OVERFLOW else float(np.float32(value))


def _model_for(type: OperandType) -> "type[OperandModel]":
    low, high = type.zero_points if type.is_quantized else (0, 0)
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
if TYPE_CHECKING:
    AnyOperand = OperandModel
else:
    AnyOperand = TypeAliasType("Operand", Union[*OPERAND_MODELS.values()])
