"""A file's tensors as operands."""

import math
from collections.abc import Callable

import numpy as np

from core_ops.errors import Invalid, Malformed, quote
from core_ops.formats.tflite.records import Subgraph, Tensor
from core_ops.formats.tflite.sparse import densify
from core_ops.model import UNKNOWN, Array, Operand, OperandType, Shape
from core_ops.model.limits import allocate, check_operand_size
from core_ops.model.types import BOOL8, I32, PER_CHANNEL, QS8, QU8, SYMM16

Warn = Callable[[str], None]

_PLAIN = {
    **{type.name.removeprefix("TENSOR_"): type for type in OperandType if type.kind == "plain"},
    "BOOL": BOOL8,
    "INT4": OperandType.TENSOR_INT8,
}
_QUANTIZED = {"UINT8": QU8, "INT8": QS8, "INT4": QS8, "INT16": SYMM16}
_SMALLEST_SCALE = float(np.finfo(np.float32).tiny)


def assign_keys(subgraph: Subgraph) -> None:
    """Give each tensor a name of its own. Inputs and outputs have the first claim to theirs."""
    taken: set[str] = set()
    for index in (*subgraph.inputs, *subgraph.outputs, *range(len(subgraph.tensors))):
        tensor = subgraph.tensors[index]
        if not tensor.key:
            tensor.key = tensor.name or f"#{index}"
            while tensor.key in taken:
                tensor.key += f"#{index}"
            taken.add(tensor.key)


def declared_shape(tensor: Tensor) -> Shape:
    """With UNKNOWN where a dimension may vary. Rank 0 is [1], as NNAPI has no such tensor."""
    sizes = zip(tensor.shape, tensor.signature, strict=True)
    return tuple(UNKNOWN if min(pair) < 0 else pair[0] for pair in sizes) or (1,)


def to_operand(tensor: Tensor, is_input: bool, warn: Warn) -> Operand:
    """The shapes of what operators write are left to inference, as LiteRT leaves them."""
    operand = _typed(tensor, warn)
    if is_input:
        operand.shape = declared_shape(tensor)
        check_operand_size(operand, "it")
        return operand
    if tensor.buffer is None and not tensor.is_variable and not tensor.sparsity:
        return operand
    if min(tensor.shape, default=0) < 0:
        raise Malformed(f"it is a constant of shape {list(tensor.shape)}")
    operand.shape = tensor.shape or (1,)
    check_operand_size(operand, "it")
    return operand.holding(_elements(tensor, operand))


def describe(index: int, tensor: Tensor) -> str:
    return f"tensor {index} ({quote(tensor.name)})"


def _typed(tensor: Tensor, warn: Warn) -> Operand:
    if tensor.type not in _PLAIN or (tensor.type == "INT4" and tensor.buffer is None):
        raise Invalid(f"{tensor.type} tensors are not supported")
    scales, zero_points = tensor.scales, tensor.zero_points or (0,)
    if tensor.type not in (*_QUANTIZED, "INT32") or not any(scales):
        return Operand(_PLAIN[tensor.type])
    if not all(0 <= scale < math.inf for scale in scales):
        raise Malformed("it has a scale that is negative or not finite")
    if len(scales) > 1:
        return _per_channel(tensor, warn)
    type = _QUANTIZED.get(tensor.type, I32)
    if type is I32:
        return Operand(I32, scale=scales[0])
    low, high = type.zero_points
    if not low <= zero_points[0] <= high:
        raise Invalid(f"{tensor.type} tensors take zero points from {low} to {high}")
    return Operand(type, scale=scales[0], zero_point=zero_points[0])


def _per_channel(tensor: Tensor, warn: Warn) -> Operand:
    axis, shape = tensor.quantized_dimension, tensor.shape
    if len(shape) == 1 and axis:
        warn(f"`quantized_dimension` is {axis} at rank 1, and is read as 0")
        axis = 0
    if tensor.type == "INT32":
        return Operand(I32)  # a bias, whose scales follow from those of its operator's inputs
    if not 0 <= axis < len(shape) or shape[axis] != len(tensor.scales):
        count = len(tensor.scales)
        raise Malformed(f"it has {count} scales along dimension {axis} of the shape {list(shape)}")
    if _QUANTIZED[tensor.type] is not QS8 or any(tensor.zero_points) or tensor.buffer is None:
        raise Invalid("only int8 constants with zero points of 0 may have a scale for each channel")
    if 0 in tensor.scales:
        warn("a channel's scale is 0, and is read as the smallest normal float32")
    scales = tuple(scale or _SMALLEST_SCALE for scale in tensor.scales)
    return Operand(PER_CHANNEL, channel_scales=scales, channel_dim=axis)


def _elements(tensor: Tensor, operand: Operand) -> Array:
    dtype, stored = operand.type.dtype, tensor.buffer
    if tensor.sparsity:
        stored = np.zeros(0, np.uint8) if stored is None else stored
        values = stored[: stored.size - stored.size % dtype.itemsize].view(dtype)
        return densify(values, operand.shape, tensor.sparsity)
    if stored is None:  # state, which starts from 0 on every run
        state = allocate(operand.shape, dtype, "a variable tensor")
        state[...] = operand.zero_point
        return state
    needed = (operand.size + 1) // 2 if tensor.type == "INT4" else operand.nbytes
    if stored.size != needed:
        raise Malformed(
            f"its buffer has {stored.size:,} bytes, but {tensor.type} {list(tensor.shape)}"
            f" takes {needed:,}"
        )
    if tensor.type == "INT4":  # two to a byte, the low half first
        halves = np.stack([stored << 4, stored], axis=1).view(np.int8) >> 4
        return halves.reshape(-1)[: operand.size].reshape(operand.shape)
    return np.require(stored.view(dtype), requirements="A").reshape(operand.shape)
