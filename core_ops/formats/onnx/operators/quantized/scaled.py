"""Between ONNX's integers with scales beside them, and the core's quantized operands."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto

from core_ops.errors import Invalid
from core_ops.formats.onnx.context import OnnxContext, Translate, Value, translates
from core_ops.model import Array, Operand, OperandType
from core_ops.model.quantization import per_channel
from core_ops.model.types import F32, PER_CHANNEL, QS8, QU8

MICROSOFT = "com.microsoft"
U8, I8 = OperandType.TENSOR_UINT8, OperandType.TENSOR_INT8
QUANTIZED = {U8: QU8, I8: QS8}

_KINDS = {
    int: AttributeProto.INT,
    float: AttributeProto.FLOAT,
    str: AttributeProto.STRING,
    list: AttributeProto.INTS,
}


def microsoft(*names: str, **kinds: type) -> Callable[[Translate], Translate]:
    """Registers operators that have no schema, with the type of each attribute."""

    def register(translate: Translate) -> Translate:
        def checked(op: OnnxContext) -> object:
            for x in op.node.attribute:
                if x.name in kinds and x.type != _KINDS[kinds[x.name]]:
                    raise Invalid(f"its attribute `{x.name}` is no {kinds[x.name].__name__}")
            return translate(op)

        translates(*names, domain=MICROSOFT)(checked)  # type: ignore[arg-type]
        return translate

    return register


class Scaled(NamedTuple):
    """A tensor that stands for `(data - zero_point) * scale`."""

    data: Value
    scale: Value
    zero_point: Value | None

    @classmethod
    def at(cls, op: OnnxContext, index: int) -> "Scaled":
        """Three inputs in a row."""
        return cls(op.input(index), op.input(index + 1), op.optional(index + 2))

    def is_constant(self, op: OnnxContext) -> bool:
        """Whether the scale and the zero point are, and the core can hold them."""
        if self.zero_point and op.constant(self.zero_point) is None:
            return False
        scales = op.constant(self.scale)
        return scales is not None and _are_usable(scales)

    def has_one_scale(self, op: OnnxContext) -> bool:
        sizes = [op.operand(x).size for x in (self.scale, self.zero_point) if x]
        return all(size == 1 for size in sizes)

    def is_simple(self, op: OnnxContext) -> bool:
        """Bytes with one constant scale, which `quantization` takes without waiting."""
        return op.type(self.data) in QUANTIZED and self.is_constant(op) and self.has_one_scale(op)

    def scales(self, op: OnnxContext) -> Array:
        return np.asarray(op.value(self.scale), np.float32)

    def zero_points(self, op: OnnxContext) -> Array:
        if self.zero_point is None:
            return np.zeros(op.sizes(self.scale), op.type(self.data).dtype)
        if op.type(self.zero_point) is not op.type(self.data):
            types = f"{op.type(self.zero_point)}, and its tensor {op.type(self.data)}"
            raise Invalid(f"a zero point is {types}; they must have one type")
        op.value(self.zero_point)
        return np.asarray(op.operand(self.zero_point))  # which unpacks 4-bit ones

    def quantization(self, op: OnnxContext) -> Operand:
        """The core's type for bytes with one scale."""
        if op.type(self.data) not in QUANTIZED:
            raise Invalid(f"a quantized tensor is {op.type(self.data)}; it must be 8-bit")
        scales, zero_points = self.scales(op), self.zero_points(op)
        if (scales.size, zero_points.size) != (1, 1) or not _are_usable(scales):
            raise Invalid("each of its tensors needs one scale above 0, and one zero point")
        type = QUANTIZED[op.type(self.data)]
        return Operand(type, scale=scales.item(), zero_point=zero_points.item())

    def typed(self, op: OnnxContext) -> str:
        """The same bytes, as a quantized operand."""
        return op.compute("CAST", self.data, like=self.quantization(op))

    def plain(self, op: OnnxContext, quantized: Value) -> Value:
        """The bytes of an operand that is quantized like this."""
        return op.cast(quantized, op.type(self.data))


def _are_usable(scales: Array) -> bool:
    if scales.dtype.kind in "iub":
        return False
    wide = np.asarray(scales, np.float32)
    return bool(wide.size and np.all(np.isfinite(wide) & (wide > 0)))


def result(op: OnnxContext, index: int, otherwise: Value) -> Scaled:
    """An output's scale and zero point, which start at that input. Its `data` gives the type."""
    zero_point = op.optional(index + 1)
    return Scaled(zero_point or otherwise, op.input(index), zero_point)


def flipped(data: Array) -> Array:
    """uint8 as int8 or the reverse, 128 lower or higher."""
    return (data.view(np.uint8) ^ np.uint8(128)).view(
        np.int8 if data.dtype == np.uint8 else np.uint8
    )


def as_weights(op: OnnxContext, w: Scaled, data: Array, axis: int, input: OperandType) -> Operand:
    """`data` is the elements of `w` in some order, with the channels on that axis.

    `fits_kernels` must hold.
    """
    scales, zero_points = w.scales(op).reshape(-1), w.zero_points(op).reshape(-1)
    type = QUANTIZED[input] if scales.size == 1 else PER_CHANNEL
    if data.dtype != type.dtype:
        data, zero_points = flipped(data), flipped(zero_points)
    if type is PER_CHANNEL:
        return Operand(type, data.shape, data, quantization=per_channel(scales, axis))
    return Operand(type, data.shape, data, scales.item(), int(zero_points[0]))


def fits_kernels(op: OnnxContext, x: Scaled, w: Scaled, y: Scaled, channels: int) -> bool:
    """Whether the core's quantized layers have types for these."""
    if not (x.is_simple(op) and y.is_simple(op) and op.type(x.data) is op.type(y.data)):
        return False
    if op.type(w.data) not in QUANTIZED or op.constant(w.data) is None or not w.is_constant(op):
        return False
    middle = 128 if op.type(w.data) is U8 else 0
    is_symmetric = set(w.zero_points(op).flat) == {middle}
    return w.has_one_scale(op) or (is_symmetric and w.scales(op).shape == (channels,))


def to_float32(op: OnnxContext, x: Value) -> Value:
    if not op.type(x).is_float:
        raise Invalid(f"a scale is {op.type(x)}; it must be a float")
    return op.cast(x, F32)
