"""Convolutions, matrix products, pooling, resizing and normalization."""

import struct

import numpy as np

from core_ops.errors import Invalid
from core_ops.model import UNKNOWN, Operand, is_known
from core_ops.model.limits import allocate
from core_ops.model.types import I32, PER_CHANNEL, QS8, QU8
from core_ops.tflite.draft import Source
from core_ops.tflite.operators.common import (
    fused_activation,
    padding,
    refuse_hybrid,
    require_no_activation,
)
from core_ops.tflite.site import Site, ints, translates

NHWC = False


def _dimension(site: Site, index: int, axis: int, rank: int = 4) -> int:
    shape = site.shape(index)
    if len(shape) != rank:
        raise Invalid(f"its input {index} has rank {len(shape)}, not {rank}")
    return shape[axis]


def _bias(site: Site, index: int, x: int, channels: int) -> Source:
    """The bias beside the input at `x` and the weights at 1, with the scale that NNAPI asks for."""
    input, weights = site.operand(site.input(x)), site.operand(site.input(1))
    scale = 0.0
    if input.type.is_quantized and weights.type is not PER_CHANNEL:
        with np.errstate(over="ignore"):
            scale = float(np.float32(input.scale * weights.scale))
    if not site.has(index):
        if channels is UNKNOWN:
            raise Invalid("it has no bias, and its number of output channels is not fixed")
        site.rewrite("a bias of zeros is added, as NNAPI requires one")
        type = I32 if input.type.is_quantized else input.type
        zeros = allocate(channels, type.dtype, "a bias")
        zeros[...] = 0
        return Operand(type, scale=scale).holding(zeros)
    bias = site.operand(site.input(index))
    if bias.data is None or bias.type is not I32 or abs(bias.scale - scale) <= 5e-7 * scale:
        return site.input(index)
    if scale:
        site.rewrite(f"the bias's scale {bias.scale:.9g} becomes {scale:.9g}, input × weights")
        if abs(bias.scale - scale) > 0.02 * site.operand(site.output).scale:
            site.warn("the scale of its bias is far from input × weights, and is ignored")
    return Operand(I32, scale=scale).holding(bias.data)


def _window(site: Site) -> list[int]:
    return [padding(site), site.option("stride_w"), site.option("stride_h")]


def _dilations(site: Site) -> list[int]:
    dilations = [site.option("dilation_w_factor", 1), site.option("dilation_h_factor", 1)]
    return [] if dilations == [1, 1] else dilations


def _layout(site: Site) -> list[int]:
    """The optional inputs of a convolution, if it needs them."""
    return [NHWC, *_dilations(site)] if _dilations(site) else []


@translates("CONV_2D")
def _convolution(site: Site) -> None:
    refuse_hybrid(site, 1)
    depth, group_depth = _dimension(site, 0, 3), _dimension(site, 1, 3)
    bias = _bias(site, 2, 0, _dimension(site, 1, 0))
    common, activation = (
        [site.input(0), site.input(1), bias, *_window(site)],
        fused_activation(site),
    )
    if is_known((depth, group_depth)) and 0 < group_depth < depth and depth % group_depth == 0:
        site.rewrite(f"a filter of depth {group_depth} on {depth} channels is GROUPED_CONV_2D")
        groups = depth // group_depth
        site.emit("GROUPED_CONV_2D", *common, groups, activation, NHWC, *_dilations(site))
    else:
        site.emit("CONV_2D", *common, activation, *_layout(site))


@translates("DEPTHWISE_CONV_2D")
def _depthwise_convolution(site: Site) -> None:
    refuse_hybrid(site, 1)
    depth, channels = _dimension(site, 0, 3), _dimension(site, 1, 3)
    multiplier = stated = site.option("depth_multiplier")
    if is_known((depth, channels)) and depth:
        multiplier = channels // depth  # LiteRT goes by the shapes too
    if multiplier != stated:
        site.rewrite(f"`depth_multiplier` {stated} becomes {multiplier}, as the shapes have it")
    tensors = site.input(0), site.input(1), _bias(site, 2, 0, channels)
    options = *_window(site), multiplier, fused_activation(site), *_layout(site)
    site.emit("DEPTHWISE_CONV_2D", *tensors, *options)


@translates("TRANSPOSE_CONV")
def _transposed_convolution(site: Site) -> None:
    refuse_hybrid(site, 1, input=2)
    tensors = site.input(2), site.input(1), _bias(site, 3, 2, _dimension(site, 1, 0))
    options = site.indices(0), *_window(site), fused_activation(site), NHWC
    site.emit("TRANSPOSE_CONV_2D", *tensors, *options)


@translates("Convolution2DTransposeBias", custom=True)
def _mediapipe_transposed_convolution(site: Site) -> None:
    """Its options are a C struct: the padding, as NNAPI numbers it, and the strides."""
    if len(site.operator.custom_options) < 12:
        raise Invalid("its options are cut short")
    window = struct.unpack_from("<3i", site.operator.custom_options)
    site.exactly(1)
    shape = ints(site.draft.subgraph.tensors[site.operator.outputs[0]].shape)
    site.rewrite("MediaPipe's custom operator becomes TRANSPOSE_CONV_2D")
    site.emit("TRANSPOSE_CONV_2D", *map(site.input, range(3)), shape, *window, 0, NHWC)


@translates("FULLY_CONNECTED")
def _fully_connected(site: Site) -> None:
    refuse_hybrid(site, 1)
    if site.option("weights_format"):
        raise Invalid("its weights are stored shuffled; convert the model without that option")
    shape, units = site.shape(0), _dimension(site, 1, 0, rank=2)
    inputs = site.input(0), site.input(1), _bias(site, 2, 0, units), fused_activation(site)
    if not site.flag("keep_num_dims") or len(shape) == 2:
        site.emit("FULLY_CONNECTED", *inputs)
        return
    site.rewrite("`keep_num_dims` becomes a RESHAPE of the result")
    rows = site.compute("FULLY_CONNECTED", *inputs, like=site.output)
    sizes = [-1 if size is UNKNOWN else size for size in (*shape[:-1], units)]
    target: Source = ints(sizes)
    if sizes.count(-1) > 1:
        whole = site.compute("SHAPE", inputs[0], like=I32)
        leading = site.compute("SLICE", whole, ints(0), ints(len(shape) - 1), like=I32)
        target = site.compute("CONCATENATION", leading, ints(sizes[-1]), 0, like=I32)
    site.emit("RESHAPE", rows, target)


@translates("BATCH_MATMUL")
def _batch_matmul(site: Site) -> None:
    refuse_hybrid(site, 1)
    site.emit("BATCH_MATMUL", site.input(0), site.input(1), site.flag("adj_x"), site.flag("adj_y"))


@translates("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pooling(site: Site) -> None:
    filter = site.option("filter_width"), site.option("filter_height")
    site.emit(site.name, site.input(0), *_window(site), *filter, fused_activation(site))


@translates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(site: Site) -> None:
    size = site.constant(1)
    if size is None:
        site.rewrite("the computed size is split into a height and a width")
        height, width = site.temporary(I32), site.temporary(I32)
        site.emit("SPLIT", site.input(1), 0, 2, to=[height, width])
    elif size.size == 2 and site.type(1) is I32:
        height, width = size.reshape(-1).tolist()
    else:
        raise Invalid(f"its size is {site.operand(site.input(1))}, not a height and a width")
    flags = site.flag("align_corners"), site.flag("half_pixel_centers")
    site.emit(site.name, site.input(0), width, height, NHWC, *(flags if any(flags) else ()))


@translates("SOFTMAX")
def _softmax(site: Site) -> None:
    inputs, output = (site.input(0), float(site.option("beta"))), site.operand(site.output)
    standard = Operand(output.type, scale=1 / 256, zero_point=output.type.range[0])
    if output.type not in (QU8, QS8) or output.quantization == standard.quantization:
        site.emit("SOFTMAX", *inputs)
        return
    site.warn("SOFTMAX writes it in steps of 1/256 from the type's minimum, whatever it declares")
    site.rewrite("the output is computed with scale 1/256, and a CAST gives it the file's")
    site.emit("CAST", site.compute("SOFTMAX", *inputs, like=standard))


@translates("LOG_SOFTMAX")
def _log_softmax(site: Site) -> None:
    site.emit("LOG_SOFTMAX", site.input(0), 1.0, -1)


@translates("L2_NORMALIZATION")
def _l2_normalization(site: Site) -> None:
    require_no_activation(site)
    site.emit(site.name, site.input(0))


@translates("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(site: Site) -> None:
    factors = (float(site.option(name)) for name in ("bias", "alpha", "beta"))
    site.emit(site.name, site.input(0), site.option("radius"), *factors)
