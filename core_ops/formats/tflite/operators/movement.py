"""Operators that move elements, or make them from shapes."""

from collections.abc import Sequence

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import (
    require_count,
    require_no_activation,
    require_output_type,
)
from core_ops.model import Operand
from core_ops.model.types import BOOL8, F16, F32, FLOAT16, I32, I64, QU8

_INT32, _INT64 = 2, 4  # as the schema numbers types
_LSH_TYPES = {1: 3, 2: 2}  # sparse and dense; NNAPI's 1 is a sparse form that LiteRT has dropped


def _copy(context: TfliteContext, x: NodeInput) -> None:
    context.emit("CAST", x)


def indices(context: TfliteContext, index: int) -> NodeInput:
    """An input of positions or sizes, in one of the two types that operations take."""
    if context.type(index).dtype.kind == "i" and context.type(index) not in (I32, I64):
        context.rewrite(f"its input {index} becomes int32")
        return context.compute("CAST", context.input(index), like=I32)
    return context.indices(index)


def _fits_a_scalar(context: TfliteContext, index: int) -> bool:
    """Whether an input is a constant that one of NNAPI's scalars holds. Others stay tensors."""
    value = context.constant(index)
    if value is None or context.type(index) in (F32, F16, BOOL8):
        return value is not None
    return value.dtype.kind in "iu" and bool((value == value.astype(np.int32)).all())


def _adds_axis_to_rank_0(context: TfliteContext, instead: str) -> bool:
    """NNAPI would add the axis to [1], so only another operation has a true feature level."""
    if not context.shape(0):
        context.rewrite(f"NNAPI has no rank 0, so it becomes a {instead}")
    return not context.shape(0)


@translates("SHAPE")
def _shape(context: TfliteContext) -> None:
    require_output_type(context, "out_type")
    context.emit("SHAPE", context.input(0))


@translates(
    "RANGE",
    "BITCAST",
    "BROADCAST_ARGS",
    "MATRIX_DIAG",
    "MATRIX_SET_DIAG",
    "WHERE",
    "DILATE",
    "DYNAMIC_UPDATE_SLICE",
)
def _same_inputs(context: TfliteContext) -> None:
    context.emit(context.name, *context.inputs)


@translates("PAD", "TILE", "TRANSPOSE", "BROADCAST_TO", "SPACE_TO_BATCH_ND", "GATHER_ND")
def _tensor_then_sizes(context: TfliteContext) -> None:
    sizes = [indices(context, index) for index in range(1, len(context.inputs))]
    context.emit(context.name, context.input(0), *sizes)


def _is_moving(context: TfliteContext) -> bool:
    """Whether a slice may begin elsewhere on each round of a loop, and so be prepared for each."""
    return bool(context.builder.name) and context.constant(1) is None


def _is_box_size(context: TfliteContext) -> bool:
    size = context.constant(2)
    return size is not None and size.shape == (len(context.shape(0)),) and bool((size > 0).all())


def _moving_box(context: TfliteContext) -> None:
    context.rewrite("in a subgraph, a box that moves becomes a DYNAMIC_SLICE")
    context.emit("DYNAMIC_SLICE", *context.inputs[:3])


def _indexed_axes(context: TfliteContext, masks: Sequence[int]) -> list[int]:
    """Those that a strided slice takes one index on, as `x[:, i]` does, if the rest are whole."""
    (begin, end, shrink), count = masks, context.operand(context.input(3)).size
    axes = [axis for axis in range(count) if shrink >> axis & 1]
    is_whole = all((begin & end | shrink) >> axis & 1 for axis in range(count))
    return axes if is_whole and not begin & shrink and count <= len(context.shape(0)) else []


def _index_axes(context: TfliteContext, axes: Sequence[int]) -> None:
    context.rewrite("in a subgraph, an index that moves becomes a GATHER")
    x = context.input(0)
    for axis in reversed(axes):
        index = context.compute("GATHER", context.input(1), 0, ints(axis), like=context.input(1))
        result = context.output if axis == axes[0] else context.temporary(x)
        context.emit("GATHER", x, axis, index, 0, True, to=[result])
        x = result


@translates("SLICE")
def _slice(context: TfliteContext) -> None:
    if _is_moving(context) and _is_box_size(context):
        _moving_box(context)
    else:
        _tensor_then_sizes(context)


@translates("RESHAPE")
def _reshape(context: TfliteContext) -> None:
    if context.has(1) and len(context.stored(1).shape) == 1 and context.type(1) in (I32, I64):
        context.no_effect("new_shape")
        shape = context.indices(1)
    else:
        context.rewrite("the shape moves from the options to an input")
        sizes = context.option("new_shape", ())
        shape = ints(() if sizes == (0,) else sizes)  # old converters wrote [0] for rank 0
    context.emit("RESHAPE", context.input(0), shape)


@translates("SQUEEZE")
def _squeeze(context: TfliteContext) -> None:
    axes = context.option("squeeze_dims", ())
    context.emit("SQUEEZE", context.input(0), ints(axes) if axes else None)


@translates("EXPAND_DIMS")
def _expand_dims(context: TfliteContext) -> None:
    if _adds_axis_to_rank_0(context, "RESHAPE"):
        context.emit("RESHAPE", context.input(0), ints([1]))
    else:
        context.emit("EXPAND_DIMS", context.input(0), context.number(1))


@translates("CONCATENATION")
def _concatenation(context: TfliteContext) -> None:
    require_no_activation(context)
    axis = context.option("axis")
    context.emit("CONCATENATION", *context.inputs, axis + len(context.shape(0)) * (axis < 0))


@translates("PACK")
def _pack(context: TfliteContext) -> None:
    require_count(context, "values_count", "inputs", len(context.inputs))
    axis = context.option("axis")
    if _adds_axis_to_rank_0(context, "CONCATENATION"):
        vectors = [context.compute("RESHAPE", x, ints([1]), like=x) for x in context.inputs]
        context.emit("CONCATENATION", *vectors, 0)
    else:
        context.emit("PACK", axis + (len(context.shape(0)) + 1) * (axis < 0), *context.inputs)


@translates("UNPACK")
def _unpack(context: TfliteContext) -> None:
    require_count(context, "num", "outputs", len(context.outputs))
    context.emit("UNPACK", context.input(0), context.option("axis"))


@translates("SPLIT")
def _split(context: TfliteContext) -> None:
    context.emit("SPLIT", context.input(1), context.number(0), context.option("num_splits"))


@translates("SPLIT_V")
def _split_unevenly(context: TfliteContext) -> None:
    require_count(context, "num_splits", "outputs", len(context.outputs))
    context.emit("SPLIT_V", context.input(0), context.indices(1), context.number(2))


@translates("PADV2")
def _pad_with_value(context: TfliteContext) -> None:
    if not context.has(2):
        context.emit("PAD", context.input(0), indices(context, 1))
    elif _fits_a_scalar(context, 2):
        context.emit("PAD_V2", context.input(0), indices(context, 1), context.number(2))
    else:
        context.rewrite("no scalar holds its value, so it becomes a DILATE")
        no_gaps = ints([1] * len(context.shape(0)))
        context.emit("DILATE", context.input(0), no_gaps, context.input(2), indices(context, 1))


@translates("STABLEHLO_PAD")
def _pad_within(context: TfliteContext) -> None:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    before, after, gaps = (context.option(name, ()) for name in names)
    if not len(before) == len(after) == len(gaps):
        raise Invalid("its three lists of paddings must have one length")
    dilations = ints([min(gap, 2**31) + 1 for gap in gaps])
    paddings = ints([*zip(before, after, strict=True)])
    context.emit("DILATE", context.input(0), dilations, context.input(1), paddings)


@translates("MIRROR_PAD")
def _mirror_pad(context: TfliteContext) -> None:
    context.emit("MIRROR_PAD", context.input(0), context.indices(1), context.option("mode"))


@translates("REVERSE_V2")
def _reverse(context: TfliteContext) -> None:
    axes = context.constant(1)
    if axes is None or context.type(1) is not I32:
        context.emit("REVERSE", context.input(0), context.input(1))
    else:
        context.emit("REVERSE", context.input(0), ints(axes + len(context.shape(0)) * (axes < 0)))


@translates("STRIDED_SLICE")
def _strided_slice(context: TfliteContext) -> None:
    masks = [context.option(f"{name}_mask") for name in ("begin", "end", "shrink_axis")]
    ellipsis, new_axes = context.option("ellipsis_mask"), context.option("new_axis_mask")
    offset, steps = context.flag("offset"), context.constant(3)
    is_simple = steps is not None and (steps == 1).all() and not (ellipsis or new_axes)
    is_moving = is_simple and _is_moving(context)
    if _adds_axis_to_rank_0(context, "RESHAPE"):
        context.emit("RESHAPE", context.input(0), ints([1] * int(new_axes).bit_count()))
    elif is_moving and not offset and (axes := _indexed_axes(context, masks)):
        _index_axes(context, axes)
    elif is_moving and offset and not any(masks) and _is_box_size(context):
        _moving_box(context)
    else:
        lists, extras = map(context.indices, (1, 2, 3)), [ellipsis, new_axes, offset]
        context.emit(context.name, context.input(0), *lists, *masks, *extras * any(extras))


@translates("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def _blocks(context: TfliteContext) -> None:
    context.emit(context.name, context.input(0), context.option("block_size"))


@translates("BATCH_TO_SPACE_ND")
def _batch_to_space(context: TfliteContext) -> None:
    crops = context.constant(2)
    cropping = [False, context.indices(2)] if crops is None or crops.any() else []
    context.emit(context.name, context.input(0), context.indices(1), *cropping)


@translates("GATHER")
def _gather(context: TfliteContext) -> None:
    axis, batches = context.option("axis"), context.option("batch_dims")
    batches += len(context.shape(1)) * (batches < 0)
    context.emit("GATHER", context.input(0), axis, indices(context, 1), *[batches] * bool(batches))


@translates("HASHTABLE_LOOKUP")
def _hashtable_lookup(context: TfliteContext) -> None:
    context.rewrite("a CAST gives the hits the file's type")
    (rows, hits), found = context.exactly(2), context.temporary(Operand(QU8, scale=1.0))
    context.emit(context.name, *context.inputs, to=[rows, found])
    context.emit("CAST", found, to=[hits])


@translates("LSH_PROJECTION")
def _lsh_projection(context: TfliteContext) -> None:
    if (type := context.option("type")) not in _LSH_TYPES:
        raise Invalid(f"its type is {type}, neither sparse (1) nor dense (2)")
    context.emit(
        context.name, context.input(0), context.input(1), context.optional(2), _LSH_TYPES[type]
    )


@translates("ONE_HOT")
def _one_hot(context: TfliteContext) -> None:
    inputs = context.input(0), context.number(1), context.input(2), context.input(3)
    context.emit("ONE_HOT", *inputs, context.option("axis"))


@translates("FILL")
def _fill(context: TfliteContext) -> None:
    if _fits_a_scalar(context, 1):
        value = context.number(1)
        if context.type(1) is F16:
            value = Operand(FLOAT16, (), np.array(value, np.float16))
        context.emit("FILL", context.indices(0), value)
    else:
        context.rewrite("no scalar holds its value, so it becomes a BROADCAST_TO")
        context.emit("BROADCAST_TO", context.input(1), context.indices(0))


@translates("REVERSE_SEQUENCE")
def _reverse_sequence(context: TfliteContext) -> None:
    axes = context.option("seq_dim"), context.option("batch_dim")
    context.emit(context.name, context.input(0), context.input(1), *axes)


@translates("UNIQUE")
def _unique(context: TfliteContext) -> None:
    code, positions = context.option("idx_out_type", _INT32), context.exactly(2)[1]
    if {_INT32: I32, _INT64: I64}.get(code) is not context.operand(positions).type:
        raise Invalid("its option `idx_out_type` is not the type of its second output")
    context.emit(context.name, context.input(0))


@translates("ZEROS_LIKE")
def _zeros_like(context: TfliteContext) -> None:
    context.rewrite("it becomes a BROADCAST_TO of 0")
    output = context.operand(context.output)
    zero = output.holding(np.zeros((), output.type.dtype))
    context.emit("BROADCAST_TO", zero, context.compute("SHAPE", context.input(0), like=I32))


@translates("RANK")
def _rank(context: TfliteContext) -> None:
    context.rewrite("the rank is a constant")
    _copy(context, ints(len(context.shape(0))))


@translates("DENSIFY")
def _densify(context: TfliteContext) -> None:
    context.rewrite("the sparse constant is made dense as it is read")
    _copy(context, context.input(0))
