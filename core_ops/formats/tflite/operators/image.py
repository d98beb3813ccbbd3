"""Pooling and resizing."""

import struct

from core_ops.errors import Invalid
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import NHWC, fused_activation, window
from core_ops.formats.tflite.operators.retyping import (
    AS_QUANTIZED,
    emit_retyped,
    require_quantization,
)
from core_ops.model.types import I32


@translates("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pooling(context: TfliteContext) -> None:
    filter = context.option("filter_width"), context.option("filter_height")
    if activation := fused_activation(context):
        require_quantization(context, "INT8", "UINT8", "INT16")
    options = *window(context), *filter, activation
    emit_retyped(context, AS_QUANTIZED, context.name, context.input(0), *options)


@translates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(context: TfliteContext) -> None:
    size = context.constant(1)
    if size is None:
        context.decline()
        context.rewrite("the computed size is split into a height and a width")
        height, width = context.temporary(I32), context.temporary(I32)
        context.emit("SPLIT", context.input(1), 0, 2, to=[height, width])
    elif size.size == 2 and context.type(1) is I32:
        height, width = size.reshape(-1).tolist()
    else:
        raise Invalid(f"its size is {context.operand(context.input(1))}, not a height and a width")
    flags = context.flag("align_corners"), context.flag("half_pixel_centers")
    options = NHWC, *(flags if any(flags) else ())
    emit_retyped(context, AS_QUANTIZED, context.name, context.input(0), width, height, *options)


def _mediapipe_tile(context: TfliteContext) -> tuple[int, int, int]:
    """Its width, its height and the padding, from a C struct that numbers that as NNAPI does."""
    if len(context.record.custom_options) < 24:
        raise Invalid("its options are cut short")
    padding, *strides, width, height, activation = struct.unpack_from(
        "<6i", context.record.custom_options
    )
    if strides != [width, height]:
        raise Invalid(f"its strides are {strides}; they must equal its window, {[width, height]}")
    if activation:
        raise Invalid("it has a fused activation, which XNNPACK would leave out; unfuse it")
    return width, height, padding


@translates("MaxPoolingWithArgmax2D", custom=True)
def _pooling_with_places(context: TfliteContext) -> None:
    context.emit("MAX_POOL_WITH_ARGMAX_2D", context.input(0), *_mediapipe_tile(context))


@translates("MaxUnpooling2D", custom=True)
def _unpooling(context: TfliteContext) -> None:
    width, height, _ = _mediapipe_tile(context)
    context.emit("MAX_UNPOOL_2D", context.input(0), context.input(1), width, height)
