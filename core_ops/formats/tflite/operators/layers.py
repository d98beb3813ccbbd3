"""Operators with weights: convolutions, matrix products and embeddings."""

import struct

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import (
    NHWC,
    fused_activation,
    only_for_int16,
    refuse_hybrid,
    window,
)
from core_ops.model import UNKNOWN, Operand, is_known
from core_ops.model.limits import allocate
from core_ops.model.types import I32, PER_CHANNEL


def _dimension(context: TfliteContext, index: int, axis: int, rank: int = 4) -> int:
    shape = context.shape(index)
    if len(shape) != rank:
        raise Invalid(f"its input {index} has rank {len(shape)}, not {rank}")
    return shape[axis]


def _bias(context: TfliteContext, index: int, x: int, channels: int) -> NodeInput:
    """The bias beside the input at `x` and the weights at 1, with the scale that NNAPI asks for."""
    input, weights = context.operand(context.input(x)), context.operand(context.input(1))
    only_for_int16(context, "quantized_bias_type", x)
    scale = 0.0
    if input.type.is_quantized and weights.type is not PER_CHANNEL:
        with np.errstate(over="ignore"):
            scale = float(np.float32(input.scale * weights.scale))
    if not context.has(index):
        if channels is UNKNOWN:
            raise Invalid("it has no bias, and its number of output channels is not fixed")
        context.rewrite("a bias of zeros is added, as NNAPI requires one")
        type = I32 if input.type.is_quantized else input.type
        zeros = allocate(channels, type.dtype, "a bias")
        zeros[...] = 0
        return Operand(type, scale=scale).holding(zeros)
    bias = context.operand(context.input(index))
    if bias.data is None or bias.type is not I32 or abs(bias.scale - scale) <= 5e-7 * scale:
        return context.input(index)
    if scale:
        context.rewrite(f"the bias's scale {bias.scale:.9g} becomes {scale:.9g}, input × weights")
        if abs(bias.scale - scale) > 0.02 * context.operand(context.output).scale:
            context.warn("the scale of its bias is far from input × weights, and is ignored")
    return context.stand_in(index, Operand(I32, scale=scale).holding(bias.data))


def _dilations(context: TfliteContext) -> list[int]:
    dilations = [context.option("dilation_w_factor", 1), context.option("dilation_h_factor", 1)]
    return [] if dilations == [1, 1] else dilations


def _layout(context: TfliteContext) -> list[int]:
    """The optional inputs of a convolution, if it needs them."""
    return [NHWC, *_dilations(context)] if _dilations(context) else []


@translates("CONV_2D")
def _convolution(context: TfliteContext) -> None:
    refuse_hybrid(context, 1)
    depth, group_depth = _dimension(context, 0, 3), _dimension(context, 1, 3)
    bias = _bias(context, 2, 0, _dimension(context, 1, 0))
    common, activation = (
        [context.input(0), context.input(1), bias, *window(context)],
        fused_activation(context),
    )
    if is_known((depth, group_depth)) and 0 < group_depth < depth and depth % group_depth == 0:
        context.rewrite(f"a filter of depth {group_depth} on {depth} channels is GROUPED_CONV_2D")
        groups = depth // group_depth
        context.emit("GROUPED_CONV_2D", *common, groups, activation, NHWC, *_dilations(context))
    else:
        context.emit("CONV_2D", *common, activation, *_layout(context))


@translates("DEPTHWISE_CONV_2D")
def _depthwise_convolution(context: TfliteContext) -> None:
    refuse_hybrid(context, 1)
    depth, channels = _dimension(context, 0, 3), _dimension(context, 1, 3)
    multiplier = stated = context.option("depth_multiplier")
    if is_known((depth, channels)) and depth:
        multiplier = channels // depth  # LiteRT goes by the shapes too
    if multiplier != stated:
        context.rewrite(f"`depth_multiplier` {stated} becomes {multiplier}, as the shapes have it")
    tensors = context.input(0), context.input(1), _bias(context, 2, 0, channels)
    options = *window(context), multiplier, fused_activation(context), *_layout(context)
    context.emit("DEPTHWISE_CONV_2D", *tensors, *options)


@translates("TRANSPOSE_CONV")
def _transposed_convolution(context: TfliteContext) -> None:
    refuse_hybrid(context, 1, input=2)
    tensors = context.input(2), context.input(1), _bias(context, 3, 2, _dimension(context, 1, 0))
    options = context.indices(0), *window(context), fused_activation(context), NHWC
    context.emit("TRANSPOSE_CONV_2D", *tensors, *options)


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
    refuse_hybrid(context, 1)
    if context.option("weights_format"):
        raise Invalid("its weights are stored shuffled; convert the model without that option")
    shape, units = context.shape(0), _dimension(context, 1, 0, rank=2)
    inputs = (
        context.input(0),
        context.input(1),
        _bias(context, 2, 0, units),
        fused_activation(context),
    )
    if not context.flag("keep_num_dims") or len(shape) == 2:
        context.emit("FULLY_CONNECTED", *inputs)
        return
    context.rewrite("`keep_num_dims` becomes a RESHAPE of the result")
    rows = context.compute("FULLY_CONNECTED", *inputs, like=context.output)
    sizes = [-1 if size is UNKNOWN else size for size in (*shape[:-1], units)]
    target: NodeInput = ints(sizes)
    if sizes.count(-1) > 1:
        whole = context.compute("SHAPE", inputs[0], like=I32)
        leading = context.compute("SLICE", whole, ints([0]), ints([len(shape) - 1]), like=I32)
        target = context.compute("CONCATENATION", leading, ints(sizes[-1:]), 0, like=I32)
    context.emit("RESHAPE", rows, target)


@translates("BATCH_MATMUL")
def _batch_matmul(context: TfliteContext) -> None:
    refuse_hybrid(context, 1)
    context.emit(
        "BATCH_MATMUL",
        context.input(0),
        context.input(1),
        context.flag("adj_x"),
        context.flag("adj_y"),
    )


@translates("EMBEDDING_LOOKUP")
def _embedding_lookup(context: TfliteContext) -> None:
    table = context.input(1)
    if context.operand(context.output).type.is_float and not context.type(1).is_float:
        context.rewrite("the quantized table goes through a DEQUANTIZE")
        table = context.compute("DEQUANTIZE", table, like=context.output)
    context.emit("EMBEDDING_LOOKUP", context.input(0), table)
