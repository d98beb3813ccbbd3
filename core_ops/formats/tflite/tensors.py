"""A file's tensors as operands."""

from collections.abc import Callable

import numpy as np

from core_ops.errors import Invalid, Malformed
from core_ops.formats.tflite.records import Blocks, Tensor
from core_ops.formats.tflite.sparse import densify
from core_ops.model import UNKNOWN, Array, Operand, OperandType, Shape
from core_ops.model.limits import allocate
from core_ops.model.quantization import Scheme, per_block, per_channel
from core_ops.model.storage import INT4, INT8, UINT8
from core_ops.model.types import BOOL8, I32, PER_CHANNEL, QS8, QU8, SYMM16, WEIGHT_TYPES
from core_ops.wire import elements
from core_ops.wire.operands import checked

Warn = Callable[[str], None]

_PLAIN = {
    **{type.name.removeprefix("TENSOR_"): type for type in OperandType if type.kind == "plain"},
    "BOOL": BOOL8,
    "INT4": OperandType.TENSOR_INT8,
}
_QUANTIZED = {"UINT8": QU8, "INT8": QS8, "INT16": SYMM16}
_QUANTIZED["INT4"] = OperandType.TENSOR_QUANT4_ASYMM_SIGNED
_WEIGHTS = {(type.storage, type.scheme): type for type in (*WEIGHT_TYPES, QS8)}
_STORAGES = {"INT4": INT4, "INT8": INT8, "UINT8": UINT8}
_SMALLEST_SCALE = float(np.finfo(np.float32).tiny)


def declared_shape(tensor: Tensor) -> Shape:
    """With UNKNOWN where a dimension may vary."""
    sizes = zip(tensor.shape, tensor.signature, strict=True)
    return tuple(UNKNOWN if min(pair) < 0 else pair[0] for pair in sizes)


def to_operand(tensor: Tensor, is_input: bool, warn: Warn) -> Operand:
    """The shapes of what operators write are left to inference, as LiteRT leaves them."""
    operand = _typed(tensor, warn)
    if is_input:
        return _checked(tensor, operand.shaped(declared_shape(tensor)))
    if tensor.buffer is None and not tensor.is_variable and not tensor.sparsity:
        return _checked(tensor, operand)
    operand = _checked(tensor, operand.shaped(tensor.shape))
    return operand.holding(_elements(tensor, operand, warn))


def unpacked(operand: Operand) -> Operand:
    """With 4-bit elements widened to 8, for the operations that take no packed ones."""
    if not operand.type.storage.is_packed:
        return operand
    type = _WEIGHTS[INT8, operand.type.scheme]
    if operand.channel_scales and getattr(operand.quantization, "zero_points", None) is None:
        type = PER_CHANNEL
    return Operand(type, quantization=operand.quantization).holding(np.asarray(operand))


def _checked(tensor: Tensor, operand: Operand) -> Operand:
    """The operand model's verdict, in the file's terms. What no writer writes is malformed."""
    try:
        return checked(operand)
    except Invalid as error:
        match error.rule:
            case "O2":
                raise Malformed("it has a scale that is negative or not finite") from None
            case "O3":
                low, high = operand.type.zero_points
                cause = f"{tensor.type} tensors take zero points from {low} to {high}"
                raise Invalid(cause) from None
            case "O4":
                where = f"dimension {operand.channel_dim} of the shape {list(tensor.shape)}"
                cause = f"it has {len(tensor.scales)} scales along {where}: {error}"
                raise Malformed(cause) from None
            case "O5":
                raise Malformed(f"it is a constant of shape {list(tensor.shape)}") from None
        raise


def _typed(tensor: Tensor, warn: Warn) -> Operand:
    if tensor.type not in _PLAIN or (tensor.type == "INT4" and tensor.buffer is None):
        raise Invalid(f"{tensor.type} tensors are not supported")
    if tensor.blocks:
        return _per_block(tensor, tensor.blocks, warn)
    scales, zero_points = tensor.scales, tensor.zero_points or (0,)
    if tensor.type not in (*_QUANTIZED, "INT32") or not any(scales):
        return Operand(_PLAIN[tensor.type])
    if len(scales) > 1:
        return _per_channel(tensor, warn)
    type = _QUANTIZED.get(tensor.type, I32)
    if type is SYMM16 and zero_points[0]:
        type = OperandType.TENSOR_QUANT16_ASYMM_SIGNED
    return Operand(type, scale=scales[0], zero_point=0 if type is I32 else zero_points[0])


def _per_channel(tensor: Tensor, warn: Warn) -> Operand:
    axis, shape = tensor.quantized_dimension, tensor.shape
    if len(shape) == 1 and axis:
        warn(f"`quantized_dimension` is {axis} at rank 1, and is read as 0")
        axis = 0
    if tensor.type == "INT32":  # a bias, whose scales follow from those of its operator's inputs
        for extreme in np.min(tensor.scales), np.max(tensor.scales):
            _checked(tensor, Operand(I32, scale=float(extreme)))
        return Operand(I32)
    type = _weight_type(tensor, Scheme.ASYMMETRIC_PER_CHANNEL)
    zero_points = tensor.zero_points if any(tensor.zero_points) else None
    if tensor.type == "INT8" and zero_points is None:
        type = PER_CHANNEL
    scales = _above_zero(np.array(tensor.scales, np.float32), "channel", warn)
    return Operand(type, quantization=per_channel(scales, axis, zero_points))


def _per_block(tensor: Tensor, blocks: Blocks, warn: Warn) -> Operand:
    type = _weight_type(tensor, Scheme.ASYMMETRIC_PER_BLOCK)
    stored = blocks.scales
    shape = tensor.shape
    if blocks.has_zero_points:
        raise Invalid("it has zero points for its blocks, which LiteRT would leave out")
    if stored.type != "FLOAT16" or stored.buffer is None or stored.sparsity:
        raise Invalid(f"the scales of its blocks are {stored.type}, not a FLOAT16 constant")
    if len(shape) != 2 or blocks.size < 1 or shape[1] % blocks.size or tensor.quantized_dimension:
        raise Invalid(f"blocks of {blocks.size} must tile the rows of a matrix, not {list(shape)}")
    counts = shape[0], shape[1] // blocks.size
    if min(counts) < 0 or stored.buffer.size != 2 * counts[0] * counts[1]:
        cause = f"{stored.buffer.size // 2:,} scales for {list(counts)} blocks"
        raise Malformed(f"it has {cause}")
    scales = _above_zero(stored.buffer.view(np.float16).reshape(counts), "block", warn)
    return Operand(type, quantization=per_block(scales, blocks.size, 1))


def _weight_type(tensor: Tensor, scheme: Scheme) -> OperandType:
    if tensor.type not in _STORAGES or tensor.buffer is None:
        raise Invalid(f"only 4-bit and 8-bit constants may have a scale for each {scheme.per}")
    return _WEIGHTS[_STORAGES[tensor.type], scheme]


def _above_zero(scales: Array, each: str, warn: Warn) -> Array:
    if not scales.all():
        warn(f"a {each}'s scale is 0, and is read as the smallest normal float32")
    return np.where(scales == 0, np.float32(_SMALLEST_SCALE), scales)


def _elements(tensor: Tensor, operand: Operand, warn: Warn) -> Array:
    dtype, stored = operand.type.dtype, tensor.buffer
    if tensor.sparsity:
        if tensor.type == "INT4":
            raise Invalid("sparse INT4 tensors are not supported")
        stored = np.zeros(0, np.uint8) if stored is None else stored
        values = stored[: stored.size - stored.size % dtype.itemsize].view(dtype)
        return densify(values, operand.shape, tensor.sparsity)
    if stored is None:  # LiteRT starts a variable from its zero point only if it is int8
        state = allocate(operand.shape, dtype, "a variable tensor")
        state[...] = operand.zero_point * (dtype == np.int8)
        return state
    is_widened = tensor.type == "INT4" and not operand.type.storage.is_packed  # it has no scale
    type = _QUANTIZED["INT4"] if is_widened else operand.type
    needed = type.storage.nbytes(operand.size)
    if stored.size > needed:
        warn("its buffer is longer than its shape takes, and the rest is left out, as in LiteRT")
    try:
        data = elements.from_bytes(stored[:needed].data, type, operand.shape)
    except Invalid:
        raise Malformed(
            f"its buffer has {stored.size:,} bytes, but {tensor.type} {list(tensor.shape)}"
            f" takes {needed:,}"
        ) from None
    return type.storage.unpack(data, operand.shape) if is_widened else data
