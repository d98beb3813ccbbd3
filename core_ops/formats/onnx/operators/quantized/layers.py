"""Convolutions and matrix products of integers."""

from collections.abc import Sequence

import numpy as np

from core_ops.blocks.window import WindowAxis
from core_ops.errors import Invalid
from core_ops.formats.onnx import tensors, windows
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators import convolutions
from core_ops.formats.onnx.operators.quantized.converting import (
    dynamically_quantized,
    quantized,
    stored_weights,
)
from core_ops.formats.onnx.operators.quantized.scaled import (
    I8,
    U8,
    Scaled,
    as_weights,
    fits_kernels,
    microsoft,
    result,
    to_float32,
)
from core_ops.kernels.vector.dot import REDUCED_LIMIT
from core_ops.model import Array, Operand, OperandType, is_known
from core_ops.model.quantization import per_block
from core_ops.model.storage import UINT4
from core_ops.model.types import F32, I32, I64, PLAIN_TYPE_OF

# The scales of the input and the weights, and perhaps a bias. With none, a result is the sums.
Scaling = Sequence[Value | None]


def _listed(op: OnnxContext, numbers: Value | None) -> Value | None:
    """One number, or one for each channel."""
    if numbers is None or op.rank(numbers) <= 1:
        return numbers
    if op.sizes(numbers)[-1] != op.operand(numbers).size:
        raise Invalid("a scale or a zero point varies along another axis than the channels")
    return op.reshape(numbers, [-1])


def _operands(
    op: OnnxContext, given: Sequence[Value | None], scaling: Scaling
) -> list[Value | None]:
    """From an input, weights and their zero points, those of the core's integer operations."""
    x, w, x_zero, w_zero = given
    zeros = w_zero and op.constant(w_zero)
    if w and op.type(w) is I8 and isinstance(zeros, np.ndarray) and not zeros.any():
        w_zero = None  # which saves summing the inputs
    return [x, w, *(_listed(op, own) for own in (x_zero, w_zero, *scaling, None, None, None)[:5])]


def _are_reduced(weights: Array) -> bool:
    """As the quantizer's option `reduce_range` leaves them."""
    return max(-int(weights.min(initial=0)), int(weights.max(initial=0))) <= REDUCED_LIMIT


def multiply(op: OnnxContext, given: Sequence[Value | None], scaling: Scaling = ()) -> str:
    """`given` is as MatMulInteger's inputs."""
    operands = _operands(op, given, scaling)
    w = op.operand(given[1] or op.input(1))
    is_reduced = w.type is I8 and w.data is not None and _are_reduced(w.data)
    return op.compute("INTEGER_MATMUL", *operands, is_reduced, like=F32 if scaling else I32)


def convolve(op: OnnxContext, given: Sequence[Value | None], scaling: Scaling = ()) -> str:
    """`given` is as ConvInteger's inputs, and the attributes are those of `op`."""
    x, w = (op.key(own) for own in given[:2] if own)
    axes, groups = _window(op, x, w)
    images, (rows, columns) = windows.as_images(op, op.channels_last(x), axes)
    filters = windows.as_images(op, op.channels_last(w), axes)[0]
    operands = _operands(op, [images, filters, *given[2:]], scaling)
    window = *windows.explicit(rows, columns), groups, 0, columns.dilation, rows.dilation
    y = op.compute("INTEGER_CONV_2D", *operands, *window, like=F32 if scaling else I32)
    return op.channels_first(windows.from_images(op, y, axes))


def _window(op: OnnxContext, x: Value, w: Value) -> tuple[list[WindowAxis], int]:
    axes, groups = convolutions.window_of(op, x, w)
    if len(axes) > 2:
        raise Invalid("it has more than two spatial axes, which only floats may have")
    return axes, groups


@translates("MatMulInteger", "ConvInteger")
def integer_layer(op: OnnxContext, scaling: Scaling = ()) -> Value:
    layer = convolve if op.name == "ConvInteger" else multiply
    return layer(op, [op.optional(index) for index in range(4)], scaling)


def _bytes_of(x: Scaled, w: Scaled) -> list[Value | None]:
    return [x.data, w.data, x.zero_point, w.zero_point]


def _requantized(op: OnnxContext, sums: Value, x: Scaled, w: Scaled, y: Scaled | None) -> Value:
    """For the layers that `fits_kernels` declines. The weights' scale broadcasts to the sums."""
    if not x.has_one_scale(op) or (y and not y.has_one_scale(op)):
        raise Invalid("only its weights may have more than one scale")

    def one(numbers: Value) -> str:
        return op.reshape(numbers, [])

    factor = op.compute("MUL", one(to_float32(op, x.scale)), to_float32(op, w.scale), 0)
    if y is None:
        return op.compute("MUL", op.cast(sums, F32), factor, 0)
    factor = op.compute("DIV", factor, one(to_float32(op, y.scale)), 0)
    steps = op.compute("MUL", op.cast(sums, F32), factor, 0)
    return quantized(
        op, steps, Scaled(y.data, op.tensor(1, F32), y.zero_point and one(y.zero_point))
    )


def _per_channel(op: OnnxContext, numbers: Value, channels: int, axes_after: int) -> str:
    """Shaped to broadcast to a result."""
    if (size := op.operand(numbers).size) == 1:
        return op.reshape(numbers, [])
    if size != channels:
        raise Invalid(f"it has {size} scales or biases for {channels} channels")
    return op.reshape(_listed(op, numbers) or numbers, [-1, *[1] * axes_after])


@translates("QLinearConv")
def qlinear_conv(op: OnnxContext) -> Value:
    x, w, y, bias = Scaled.at(op, 0), Scaled.at(op, 3), result(op, 6, op.input(0)), op.optional(8)
    axes, groups = _window(op, x.data, w.data)
    channels = op.sizes(w.data)[0]
    if not fits_kernels(op, x, w, y, channels):
        sums = convolve(op, _bytes_of(x, w))
        if bias:
            sums = op.compute("ADD", sums, _per_channel(op, bias, channels, len(axes)), 0)
        w = w._replace(scale=_per_channel(op, w.scale, channels, len(axes)))
        return _requantized(op, sums, x, w, y)

    def typed(filters: Value, axis: int) -> Value:
        return as_weights(op, w, op.value(filters), axis, op.type(x.data))

    images, filters = op.channels_last(x.typed(op)), op.channels_last(w.data)
    layer = images, filters, bias or op.tensor(np.zeros(channels), I32), axes, groups
    return y.plain(
        op, op.channels_first(convolutions.convolve(op, *layer, typed, y.quantization(op)))
    )


def _fully_connected(op: OnnxContext, x: Value, weights: Value, bias: Value, like: Value) -> Value:
    """Along the last axis. Only the reshape waits for sizes, so all shapes share the weights."""
    (units, depth), sizes = op.sizes(weights), op.shape(x)
    if not sizes or (is_known(sizes[-1]) and sizes[-1] != depth):
        raise Invalid(f"its input has the shape {list(sizes)}, and its weights the depth {depth}")
    rows = op.compute("FULLY_CONNECTED", x, weights, bias, 0, like=like)
    plain = op.cast(rows, PLAIN_TYPE_OF[op.type(rows).dtype])
    shape = op.onnx("Concat", op.onnx("Shape", x, end=-1), op.tensor([units], I64), axis=0)
    return op.onnx("Reshape", plain, shape, allowzero=1)


def _dense(op: OnnxContext, x: Scaled, w: Scaled, bias: Value | None, y: Scaled | None) -> Value:
    """`w` is `[..., depth, columns]`, and the bias broadcasts to the result."""
    shape = op.sizes(w.data)
    channels = shape[-1] if len(shape) > 1 else 1
    is_layer = len(shape) == 2 and (bias is None or op.sizes(bias) == (channels,))
    if not (y and is_layer and fits_kernels(op, x, w, y, channels)):
        sums = multiply(op, _bytes_of(x, w))
        sums = op.compute("ADD", sums, bias, 0) if bias else sums
        return _requantized(
            op, sums, x, w._replace(scale=_per_channel(op, w.scale, channels, 0)), y
        )
    weights = as_weights(op, w, np.ascontiguousarray(op.value(w.data).T), 0, op.type(x.data))
    bias = bias or op.tensor(np.zeros(channels), I32)
    return _fully_connected(op, x.typed(op), weights, bias, y.quantization(op))


@translates("QLinearMatMul")
def qlinear_matmul(op: OnnxContext) -> Value:
    return _dense(op, Scaled.at(op, 0), Scaled.at(op, 3), None, result(op, 6, op.input(0)))


@microsoft("QGemm", alpha=float, transA=int, transB=int)
def qgemm(op: OnnxContext) -> Value:
    x, w = Scaled.at(op, 0), Scaled.at(op, 3)
    y = result(op, 7, op.input(0)) if op.has(7) else None
    op.result_type = op.type(y.data) if y else F32
    if (op.rank(x.data), op.rank(w.data)) != (2, 2):
        raise Invalid("its two factors must be matrices")
    alpha = op.tensor(op.option("alpha", 1.0), F32)
    x = x._replace(scale=op.compute("MUL", alpha, to_float32(op, x.scale), 0))
    x, w = (
        own._replace(data=op.transpose(own.data, [1, 0])) if op.flag(name) else own
        for own, name in ((x, "transA"), (w, "transB"))
    )
    return _dense(op, x, w, op.optional(6), y)


@microsoft("MatMulIntegerToFloat")
def matmul_integer_to_float(op: OnnxContext) -> Value:
    op.result_type = F32
    given = op.input(0), op.input(1), op.optional(4), op.optional(5)
    return multiply(op, given, [op.input(2), op.input(3), op.optional(6)])


def multiply_floats(op: OnnxContext, real: Value, w: Scaled, bias: Value | None = None) -> str:
    x = Scaled(*dynamically_quantized(op, real))
    return multiply(op, _bytes_of(x, w), [x.scale, w.scale, bias])


@microsoft("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(op: OnnxContext) -> Value:
    return multiply_floats(op, op.input(0), Scaled.at(op, 1), op.optional(4))


@microsoft("MatMulNBits", K=int, N=int, bits=int, block_size=int)
def matmul_n_bits(op: OnnxContext) -> Value:
    """Each row of the weights is padded to whole blocks, and of the zero points to whole bytes."""
    op.no_effect("accuracy_level")  # the least that it accepts; this is float32
    depth, units, block = (op.option(name, 0) for name in ("K", "N", "block_size"))
    if (bits := op.option("bits", 4)) not in (4, 8) or min(depth, units) < 1 or block < 2:
        raise Invalid("it needs 4 or 8 `bits`, and its `K`, `N` and `block_size`")
    if op.has(4):
        raise Invalid("it has `g_idx`, which opserve does not support")
    blocks = -(-depth // block)

    def rows(index: int, length: int) -> Array:
        data, width = op.value(index), -(-length * bits // 8)
        if op.type(index) is not U8 or data.size != units * width:
            raise Invalid(f"its input {index} must be {units * width} bytes")
        if bits == 4:
            data = UINT4.unpack(data.reshape(-1), (units, 2 * width))
        return data.reshape(units, -1)[:, :length]

    levels, scales = np.ascontiguousarray(rows(1, blocks * block)[:, :depth]), op.value(2)
    if scales.size != units * blocks:
        raise Invalid(f"it has {scales.size} scales; it needs {units * blocks}")
    zero_points = rows(3, blocks) if op.has(3) else np.full((units, blocks), 2 ** (bits - 1), "u1")
    stored = tensors.constant(levels)
    if bits == 4:
        stored = Operand(OperandType.TENSOR_QUANT4_ASYMM, levels.shape, UINT4.pack(levels))
    weights = stored_weights(stored, per_block(scales.reshape(units, -1), block, 1, zero_points))
    real = op.compute("DEQUANTIZE", weights, like=F32)
    bias = op.cast(op.optional(5) or op.tensor(np.zeros(units), F32), F32)
    y = _fully_connected(op, op.cast(op.input(0), F32), real, bias, real)
    return op.cast(y, op.type(0))
