"""Operators that become SCATTER_ND, and StableHLO's gather, which is its scatter's mirror image."""

from collections.abc import Sequence

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints, longs
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.kernels.movement.scattering import Combine
from core_ops.model import Operand, Shape, is_known
from core_ops.model.limits import allocate
from core_ops.model.types import I32, I64

_COMBINING = {f"STABLEHLO_{member.name}": member for member in Combine if member}


@translates("SCATTER_ND")
def _scatter_nd(context: TfliteContext) -> None:
    context.rewrite("the updates are added to a BROADCAST_TO of 0")
    output = context.operand(context.output)
    zero = output.holding(np.zeros((), output.type.dtype))
    zeros = context.compute("BROADCAST_TO", zero, context.input(2), like=output)
    context.emit("SCATTER_ND", zeros, context.input(0), context.input(1), Combine.ADD)


@translates("SPARSE_TO_DENSE")
def _sparse_to_dense(context: TfliteContext) -> None:
    context.no_effect("validate_indices")
    context.rewrite("it becomes a SCATTER_ND onto a BROADCAST_TO of the default")
    indices, like = context.input(0), context.output
    if len(context.shape(0)) < 2:
        indices = context.compute("RESHAPE", indices, ints([-1, 1]), like=indices)
    shape = context.compute("SHAPE", indices, like=I32)
    count = context.compute("SLICE", shape, ints([0]), ints([1]), like=I32)
    values = context.compute("BROADCAST_TO", context.input(2), count, like=context.input(2))
    default = context.compute("RESHAPE", context.input(3), ints([]), like=context.input(3))
    dense = context.compute("BROADCAST_TO", default, context.input(1), like=like)
    context.emit("SCATTER_ND", dense, indices, values)


def _axes(context: TfliteContext, option: str, rank: int, *, rising: bool = True) -> Sequence[int]:
    axes = context.option(option, ())
    distinct = sorted(set(axes) & set(range(rank)))
    if distinct != (list(axes) if rising else sorted(axes)):
        order = " in rising order" * rising
        raise Invalid(f"its option `{option}` must name distinct axes below {rank}{order}")
    return list(axes)


def _starts(context: TfliteContext, option: str) -> str:
    """For each window, its first index on every axis of the operand, along a last axis."""
    rank, vector_axis = len(context.shape(1)), context.option("index_vector_dim")
    if not 0 <= vector_axis <= rank:
        raise Invalid(f"its option `index_vector_dim` must lie from 0 to {rank}")
    starts = context.compute("CAST", context.input(1), like=I64)
    if vector_axis == rank:
        starts, rank = context.compute("EXPAND_DIMS", starts, rank, like=I64), rank + 1
    order = [*range(vector_axis), *range(vector_axis + 1, rank), vector_axis]
    starts = context.compute("TRANSPOSE", starts, ints(order), like=I64)
    axes = range(len(context.shape(0)))
    mapped = _axes(context, option, len(axes), rising=False)
    if is_known(given := context.operand(starts).shape[-1]) and given != len(mapped):
        raise Invalid(f"its option `{option}` must name {given} axes, one for each index")
    # A 0 in front of each vector serves the axes that it leaves out.
    starts = context.compute("PAD", starts, ints([(0, 0)] * (rank - 1) + [(1, 0)]), like=I64)
    places = [mapped.index(axis) + 1 if axis in mapped else 0 for axis in axes]
    return context.compute("GATHER", starts, -1, ints(places), like=I64)


def _result_rank(context: TfliteContext, window_option: str) -> int:
    """Of a gather's output or a scatter's updates."""
    rank = len(context.shape(1))
    batch_axes = rank - 1 if context.option("index_vector_dim") < rank else rank
    return batch_axes + len(context.option(window_option, ()))


def _coordinates(
    context: TfliteContext,
    starts: str,
    window: Shape,
    kept: Sequence[int],
    placed: Sequence[int],
    rank: int,
) -> NodeInput:
    """Of every element of every window. The window's `kept` axes are the result's `placed` ones."""
    if len(kept) != len(placed) or not is_known(window) or min(window, default=0) < 0:
        raise Invalid("its window must have a fixed size on each axis that it keeps")
    sizes = {place: window[axis] for axis, place in zip(kept, placed, strict=True)}
    shape = (*(sizes.get(place, 1) for place in range(rank)), len(window))
    within = allocate(shape, np.int64, "a window's coordinates")
    within.fill(0)
    for axis, place in zip(kept, placed, strict=True):
        np.moveaxis(within[..., axis], place, -1)[...] = np.arange(window[axis])
        starts = context.compute("EXPAND_DIMS", starts, place, like=I64)
    return context.compute("ADD", starts, Operand(I64).holding(within), 0, like=I64)


@translates("STABLEHLO_GATHER")
def _gather_windows(context: TfliteContext) -> None:
    context.no_effect("indices_are_sorted")
    context.rewrite("it becomes a GATHER_ND of each element")
    window, axes = context.option("slice_sizes", ()), range(len(context.shape(0)))
    collapsed = _axes(context, "collapsed_slice_dims", len(axes))
    if len(window) != len(axes) or any(window[axis] != 1 for axis in collapsed):
        raise Invalid("its option `slice_sizes` must have a size for each axis, 1 if it collapses")
    shape = context.compute("SHAPE", context.input(0), like=I64)
    highest = context.compute("SUB", shape, longs(window), 0, like=I64)
    starts = context.compute("MINIMUM", _starts(context, "start_index_map"), highest, like=I64)
    starts = context.compute("MAXIMUM", starts, longs(0), like=I64)
    kept = [axis for axis in axes if axis not in collapsed]
    rank = _result_rank(context, "offset_dims")
    placed = _axes(context, "offset_dims", rank)
    context.emit(
        "GATHER_ND", context.input(0), _coordinates(context, starts, window, kept, placed, rank)
    )


@translates("STABLEHLO_SCATTER")
def _scatter_windows(context: TfliteContext) -> None:
    context.no_effect("indices_are_sorted", "unique_indices")
    context.rewrite("it becomes a SCATTER_ND of each element")
    axes, updates = range(len(context.shape(0))), context.shape(2)
    inserted = _axes(context, "inserted_window_dims", len(axes))
    kept = [axis for axis in axes if axis not in inserted]
    placed = _axes(context, "update_window_dims", len(updates))
    if (rank := _result_rank(context, "update_window_dims")) != len(updates):
        raise Invalid(f"its updates have rank {len(updates)}, not {rank}")
    sizes = {axis: updates[place] for axis, place in zip(kept, placed, strict=False)}
    window = tuple(sizes.get(axis, 1) for axis in axes)
    starts = _starts(context, "scatter_dims_to_operand_dims")
    coordinates = _coordinates(context, starts, window, kept, placed, rank)
    context.emit(
        "SCATTER_ND", context.input(0), coordinates, context.input(2), _combine(context), True
    )


def _combine(context: TfliteContext) -> Combine:
    """LiteRT looks only at the name of the computation's one operator. With none, it replaces."""
    number = context.option("update_computation_subgraph_index")
    if not 0 < number < len(context.subgraphs):
        raise Invalid(f"its computation is subgraph {number}, which the file does not have")
    match [operator.name for operator in context.subgraphs[number].operators]:
        case []:
            return Combine.REPLACE
        case [name] if name in _COMBINING:
            return _COMBINING[name]
    raise Invalid(f"its computation must be empty, or one of {', '.join(_COMBINING)}")
