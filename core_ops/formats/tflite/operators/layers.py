"""Operators with weights: convolutions, matrix products and embeddings."""

import math
import struct

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.tflite import flatbuffer
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import NHWC, fused_activation, padding, window
from core_ops.model import UNKNOWN, Operand, OperandType, is_known
from core_ops.model.limits import allocate
from core_ops.model.quantization import per_channel
from core_ops.model.types import F32, I32, I64, PER_CHANNEL, QS8, QU8, SYMM16

_TANH = 4  # as a fused activation


def _dimension(context: TfliteContext, index: int, axis: int, rank: int = 4) -> int:
    shape = context.shape(index)
    if len(shape) != rank:
        raise Invalid(f"its input {index} has rank {len(shape)}, not {rank}")
    return shape[axis]


def _is_dynamic(context: TfliteContext, x: int = 0) -> bool:
    return context.type(x).is_float and not context.type(1).is_float


def _as_signed(context: TfliteContext) -> str:
    """Old converters stored the int8 weights of a float layer in a UINT8 tensor."""
    weights = context.operand(context.input(1))
    if weights.data is None:
        raise Invalid("its UINT8 weights, which stand for int8 ones, are not a constant")
    context.rewrite("its UINT8 weights are read as int8, as LiteRT reads them")
    context.decline()
    return context.stand_in(
        1, Operand(QS8, scale=weights.scale).holding(weights.data.view(np.int8))
    )


def _weights(context: TfliteContext, x: int = 0, *, reads_zero_point: bool = True) -> str:
    """Input 1, as LiteRT's kernels read it beside the input at `x`."""
    weights, is_dynamic = context.operand(context.input(1)), _is_dynamic(context, x)
    context.decline(weights.data is None and not weights.type.is_float)
    if is_dynamic and weights.type is QU8 and not weights.zero_point:
        return _as_signed(context)
    is_ignored = not is_dynamic and (not reads_zero_point or bool(weights.channel_scales))
    if not (is_ignored and weights.type.dtype == np.int8 and any(context.stored(1).zero_points)):
        return context.input(1)
    if weights.data is None:
        raise Invalid("its weights have a zero point, which LiteRT would leave out")
    context.warn("the zero point of its weights is ignored, as LiteRT ignores it")
    context.decline()
    symmetric = Operand(QS8, scale=weights.scale)
    if weights.channel_scales:
        scales = per_channel(weights.channel_scales, weights.channel_dim)
        symmetric = Operand(PER_CHANNEL, quantization=scales)
    return context.stand_in(1, symmetric.holding(weights.data))


def _bias_type(context: TfliteContext, index: int, x: int) -> OperandType:
    """LiteRT goes by an option to choose the width of a 16-bit layer's bias, and of its sums."""
    code, input = context.option("quantized_bias_type"), context.type(x)
    if input is not SYMM16:
        return I32 if input.is_quantized else input
    stated = flatbuffer.member("TensorType", code) if code else "INT64"
    if not code and context.name == "FULLY_CONNECTED":
        is_wide = context.has(index) and context.type(index) is I64
        stated = "INT64" if is_wide and context.type(1) is not SYMM16 else "INT32"
    stored = context.stored(index).type if context.has(index) else stated
    if stated not in ("INT32", "INT64") or stored != stated:
        raise Invalid(f"its bias is {stored}, but by `quantized_bias_type` LiteRT reads {stated}")
    return I64 if stated == "INT64" else I32


def _bias(context: TfliteContext, index: int, x: int, channels: int) -> NodeInput:
    """The bias beside the input at `x` and the weights at 1, with the scale that NNAPI asks for."""
    input, weights = context.operand(context.input(x)), context.operand(context.input(1))
    type, scale = _bias_type(context, index, x), 0.0
    if type is I32 and weights.type.is_quantized:
        with np.errstate(over="ignore"):
            scale = float(np.float32(input.scale * weights.scale))
    if not context.has(index):
        if channels is UNKNOWN:
            raise Invalid("it has no bias, and its number of output channels is not fixed")
        context.rewrite("a bias of zeros is added, as NNAPI requires one")
        zeros = allocate(channels, type.dtype, "a bias")
        zeros[...] = 0
        return Operand(type, scale=scale).holding(zeros)
    name = context.input(index)
    bias = context.operand(name)
    context.decline(bias.data is None and not bias.type.is_float)
    if is_flattened := len(context.shape(index)) != 1:
        context.rewrite("its bias is flattened")
    if bias.data is None:
        return context.compute("RESHAPE", name, ints([-1]), like=name) if is_flattened else name
    if bias.type is not I32 or abs(bias.scale - scale) <= 5e-7 * scale:
        return context.stand_in(index, bias.holding(bias.data.ravel())) if is_flattened else name
    if scale:
        context.rewrite(f"the bias's scale {bias.scale:.9g} becomes {scale:.9g}, input × weights")
        if abs(bias.scale - scale) > 0.02 * context.operand(context.output).scale:
            context.warn("the scale of its bias is far from input × weights, and is ignored")
    return context.stand_in(index, Operand(I32, scale=scale).holding(bias.data.ravel()))


def _asymmetric(context: TfliteContext) -> list[bool]:
    """The optional input of a matrix product, if it needs it."""
    return [True] if context.flag("asymmetric_quantize_inputs") and _is_dynamic(context) else []


def _dilations(context: TfliteContext) -> list[int]:
    dilations = [context.option("dilation_w_factor", 1), context.option("dilation_h_factor", 1)]
    return [] if dilations == [1, 1] else dilations


def _layout(context: TfliteContext) -> list[int]:
    """The optional inputs of a convolution, if it needs them."""
    return [NHWC, *_dilations(context)] if _dilations(context) else []


@translates("CONV_2D")
def _convolution(context: TfliteContext) -> None:
    depth, group_depth = _dimension(context, 0, 3), _dimension(context, 1, 3)
    bias = _bias(context, 2, 0, _dimension(context, 1, 0))
    common = [context.input(0), _weights(context), bias, *window(context)]
    activation = fused_activation(context)
    if is_known((depth, group_depth)) and 0 < group_depth < depth and depth % group_depth == 0:
        context.rewrite(f"a filter of depth {group_depth} on {depth} channels is GROUPED_CONV_2D")
        groups = depth // group_depth
        context.emit("GROUPED_CONV_2D", *common, groups, activation, NHWC, *_dilations(context))
    else:
        context.emit("CONV_2D", *common, activation, *_layout(context))


@translates("DEPTHWISE_CONV_2D")
def _depthwise_convolution(context: TfliteContext) -> None:
    depth, channels = _dimension(context, 0, 3), _dimension(context, 1, 3)
    multiplier = stated = context.option("depth_multiplier")
    if is_known((depth, channels)) and depth:
        multiplier = channels // depth  # LiteRT goes by the shapes too
    if multiplier != stated:
        context.rewrite(f"`depth_multiplier` {stated} becomes {multiplier}, as the shapes have it")
    context.decline(stated < 1 or (is_known(channels) and channels % stated != 0))
    weights = _weights(context, reads_zero_point=False)
    tensors = context.input(0), weights, _bias(context, 2, 0, channels)
    options = *window(context), multiplier, fused_activation(context), *_layout(context)
    context.emit("DEPTHWISE_CONV_2D", *tensors, *options)


@translates("TRANSPOSE_CONV")
def _transposed_convolution(context: TfliteContext) -> None:
    context.decline(context.constant(0) is None)
    weights = _weights(context, 2, reads_zero_point=False)
    tensors = context.input(2), weights, _bias(context, 3, 2, _dimension(context, 1, 0))
    options = context.indices(0), *window(context), fused_activation(context), NHWC
    context.emit("TRANSPOSE_CONV_2D", *tensors, *options)


def _volume_options(context: TfliteContext) -> list[NodeInput]:
    strides = ints([context.option(f"stride_{axis}") for axis in "dhw"])
    dilations = ints([context.option(f"dilation_{axis}_factor", 1) for axis in "dhw"])
    return [padding(context), strides, dilations, fused_activation(context)]


@translates("CONV_3D")
def _volume_convolution(context: TfliteContext) -> None:
    bias = _bias(context, 2, 0, _dimension(context, 1, 4, rank=5))
    context.emit("CONV_3D", context.input(0), context.input(1), bias, *_volume_options(context))


@translates("CONV_3D_TRANSPOSE")
def _transposed_volume_convolution(context: TfliteContext) -> None:
    bias = _bias(context, 3, 2, _dimension(context, 1, 3, rank=5))
    inputs = context.input(2), context.input(1), bias, *_volume_options(context)
    context.emit("TRANSPOSE_CONV_3D", *inputs, context.indices(0))


@translates("Convolution2DTransposeBias", custom=True)
def _mediapipe_transposed_convolution(context: TfliteContext) -> None:
    """Its options are a C struct: the padding, as NNAPI numbers it, and the strides."""
    if len(context.record.custom_options) < 12:
        raise Invalid("its options are cut short")
    window = struct.unpack_from("<3i", context.record.custom_options)
    context.exactly(1)
    shape = ints(context.tensors[context.operator.outputs[0]].shape)
    context.rewrite("MediaPipe's custom operator becomes TRANSPOSE_CONV_2D")
    context.emit("TRANSPOSE_CONV_2D", *map(context.input, range(3)), shape, *window, 0, NHWC)


@translates("FULLY_CONNECTED")
def _fully_connected(context: TfliteContext) -> None:
    if context.option("weights_format"):
        raise Invalid("its weights are stored shuffled; convert the model without that option")
    shape, units = context.shape(0), _dimension(context, 1, 0, rank=2)
    is_tanh = _is_dynamic(context) and context.option("fused_activation_function") == _TANH
    context.decline(is_tanh)
    tensors = context.input(0), _weights(context), _bias(context, 2, 0, units)
    activation = 0 if is_tanh else fused_activation(context)
    op, inputs = "FULLY_CONNECTED", [*tensors, activation, *_asymmetric(context)]
    if is_tanh:
        context.rewrite("the fused activation becomes a TANH of the result")
        op, inputs = "TANH", [context.compute(op, *inputs, like=F32)]
    if not context.flag("keep_num_dims") or len(shape) == 2:
        context.emit(op, *inputs)
        return
    context.rewrite("`keep_num_dims` becomes a RESHAPE of the result")
    rows = context.compute(op, *inputs, like=context.output)
    sizes = [-1 if size is UNKNOWN else size for size in (*shape[:-1], units)]
    target: NodeInput = ints(sizes)
    if sizes.count(-1) > 1:
        whole = context.compute("SHAPE", tensors[0], like=I32)
        leading = context.compute("SLICE", whole, ints([0]), ints([len(shape) - 1]), like=I32)
        target = context.compute("CONCATENATION", leading, ints(sizes[-1:]), 0, like=I32)
    context.emit("RESHAPE", rows, target)


@translates("BATCH_MATMUL")
def _batch_matmul(context: TfliteContext) -> None:
    if context.type(0).dtype == np.int8 and context.operand(context.output).type is I32:
        context.no_effect("asymmetric_quantize_inputs")
        context.rewrite("the stored elements are cast to int32, as LiteRT ignores zero points here")
        sides = (context.compute("CAST", context.input(side), like=I32) for side in (0, 1))
        context.emit("BATCH_MATMUL", *sides, context.flag("adj_x"), context.flag("adj_y"))
        return
    b = _weights(context) if _is_dynamic(context) else context.input(1)
    options = context.flag("adj_x"), context.flag("adj_y"), *_asymmetric(context)
    context.emit("BATCH_MATMUL", context.input(0), b, *options)


@translates("EMBEDDING_LOOKUP")
def _embedding_lookup(context: TfliteContext) -> None:
    name, output = context.input(1), context.operand(context.output)
    table = context.operand(name)
    if table.type.is_float or not output.type.is_float:
        context.emit("EMBEDDING_LOOKUP", context.input(0), name)
        return
    if table.type.storage.is_packed and math.prod(table.shape[1:]) % 2:
        raise Invalid("its 4-bit rows have an odd length, which LiteRT misreads")
    if table.channel_scales and any(context.stored(1).zero_points):
        raise Invalid("its rows have zero points, which LiteRT would leave out")
    if table.type is QU8 and not table.zero_point:
        name = _as_signed(context)
    context.rewrite("a quantized table makes it DEQUANTIZE_ROWS")
    if output.type is F32:
        context.emit("DEQUANTIZE_ROWS", context.input(0), name)
    else:
        context.emit("CAST", context.compute("DEQUANTIZE_ROWS", context.input(0), name, like=F32))
