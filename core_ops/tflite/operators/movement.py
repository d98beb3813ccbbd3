"""Operators that move elements, or make them from shapes."""

import numpy as np

from core_ops.errors import Invalid
from core_ops.model import Operand
from core_ops.model.types import I32, I64, QU8
from core_ops.tflite.draft import Source
from core_ops.tflite.operators.common import require_no_activation
from core_ops.tflite.site import Site, ints, translates

_RANK_0 = "a tensor of rank 0 is [1] here"
_LSH_TYPES = {1: 3, 2: 2}  # sparse and dense; NNAPI's 1 is a sparse form that LiteRT has dropped


def _copy(site: Site, x: Source) -> None:
    site.emit("CAST", x)


@translates("SHAPE", "RANGE", "GATHER_ND")
def _same_inputs(site: Site) -> None:
    site.emit(site.name, *site.inputs)


@translates("PAD", "TILE", "TRANSPOSE", "SLICE", "BROADCAST_TO", "SPACE_TO_BATCH_ND")
def _tensor_then_sizes(site: Site) -> None:
    site.emit(site.name, site.input(0), *map(site.indices, range(1, len(site.inputs))))


@translates("RESHAPE")
def _reshape(site: Site) -> None:
    if site.has(1) and len(site.stored(1).shape) == 1 and site.type(1) in (I32, I64):
        shape, is_scalar = site.indices(1), site.stored(1).shape == (0,)
    else:
        site.rewrite("the shape moves from the options to an input")
        sizes = site.option("new_shape", ())
        shape, is_scalar = ints(sizes), sizes in ((), (0,))
    site.emit("RESHAPE", site.input(0), ints(1) if is_scalar else shape)


@translates("SQUEEZE")
def _squeeze(site: Site) -> None:
    axes = site.option("squeeze_dims", ())
    site.emit("SQUEEZE", site.input(0), ints(axes) if axes else None)


@translates("EXPAND_DIMS")
def _expand_dims(site: Site) -> None:
    if site.is_scalar(0):
        site.rewrite(f"{_RANK_0}, so it becomes a RESHAPE")
        site.emit("RESHAPE", site.input(0), ints(1))
    else:
        site.emit("EXPAND_DIMS", site.input(0), site.number(1))


@translates("CONCATENATION")
def _concatenation(site: Site) -> None:
    require_no_activation(site)
    axis = site.option("axis")
    site.emit("CONCATENATION", *site.inputs, axis + len(site.shape(0)) * (axis < 0))


@translates("PACK")
def _pack(site: Site) -> None:
    axis = site.option("axis")
    if site.is_scalar(0):
        site.rewrite(f"{_RANK_0}, so it becomes a CONCATENATION")
        site.emit("CONCATENATION", *site.inputs, 0)
    else:
        site.emit("PACK", axis + (len(site.shape(0)) + 1) * (axis < 0), *site.inputs)


@translates("UNPACK")
def _unpack(site: Site) -> None:
    site.emit("UNPACK", site.input(0), site.option("axis"))


@translates("SPLIT")
def _split(site: Site) -> None:
    site.emit("SPLIT", site.input(1), site.number(0), site.option("num_splits"))


@translates("SPLIT_V")
def _split_unevenly(site: Site) -> None:
    site.emit("SPLIT_V", site.input(0), site.indices(1), site.number(2))


@translates("PADV2")
def _pad_with_value(site: Site) -> None:
    if site.has(2):
        site.emit("PAD_V2", site.input(0), site.indices(1), site.number(2))
    else:
        site.emit("PAD", site.input(0), site.indices(1))


@translates("MIRROR_PAD")
def _mirror_pad(site: Site) -> None:
    site.emit("MIRROR_PAD", site.input(0), site.indices(1), site.option("mode"))


@translates("REVERSE_V2")
def _reverse(site: Site) -> None:
    axes = site.constant(1)
    if axes is None or site.type(1) is not I32:
        site.emit("REVERSE", site.input(0), site.input(1))
    else:
        site.emit("REVERSE", site.input(0), ints(axes + len(site.shape(0)) * (axes < 0)))


@translates("STRIDED_SLICE")
def _strided_slice(site: Site) -> None:
    begin, end, strides = map(site.indices, (1, 2, 3))
    if site.flag("offset"):
        site.rewrite("`offset` becomes an ADD of the beginning to the end")
        end = site.compute("ADD", site.input(1), site.input(2), 0, like=site.input(2))
    masks = [site.option(f"{name}_mask") for name in ("begin", "end", "shrink_axis")]
    extras = [site.option("ellipsis_mask"), site.option("new_axis_mask")]
    if site.is_scalar(0):
        site.rewrite(f"{_RANK_0}, so it becomes a RESHAPE")
        site.emit("RESHAPE", site.input(0), ints([1] * max(int(extras[1]).bit_count(), 1)))
        return
    site.emit(site.name, site.input(0), begin, end, strides, *masks, *extras * any(extras))


@translates("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def _blocks(site: Site) -> None:
    site.emit(site.name, site.input(0), site.option("block_size"))


@translates("BATCH_TO_SPACE_ND")
def _batch_to_space(site: Site) -> None:
    crops = site.constant(2)
    cropping = [False, site.indices(2)] if crops is None or crops.any() else []
    site.emit(site.name, site.input(0), site.indices(1), *cropping)


@translates("GATHER")
def _gather(site: Site) -> None:
    axis, batches = site.option("axis"), site.option("batch_dims")
    batches += len(site.shape(1)) * (batches < 0)
    inputs = site.input(0), axis, site.indices(1), *[batches] * bool(batches)
    if site.is_scalar(1):
        site.rewrite(f"{_RANK_0}, so a SQUEEZE follows")
        site.emit("SQUEEZE", site.compute("GATHER", *inputs, like=site.output), ints(axis))
    else:
        site.emit("GATHER", *inputs)


@translates("EMBEDDING_LOOKUP")
def _embedding_lookup(site: Site) -> None:
    table = site.input(1)
    if site.operand(site.output).type.is_float and not site.type(1).is_float:
        site.rewrite("the quantized table goes through a DEQUANTIZE")
        table = site.compute("DEQUANTIZE", table, like=site.output)
    site.emit("EMBEDDING_LOOKUP", site.input(0), table)


@translates("HASHTABLE_LOOKUP")
def _hashtable_lookup(site: Site) -> None:
    site.rewrite("a CAST gives the hits the file's type")
    (rows, hits), found = site.exactly(2), site.temporary(Operand(QU8, scale=1.0))
    site.emit(site.name, *site.inputs, to=[rows, found])
    site.emit("CAST", found, to=[hits])


@translates("LSH_PROJECTION")
def _lsh_projection(site: Site) -> None:
    if (type := site.option("type")) not in _LSH_TYPES:
        raise Invalid(f"its type is {type}, neither sparse (1) nor dense (2)")
    site.emit(site.name, site.input(0), site.input(1), site.optional(2), _LSH_TYPES[type])


@translates("ONE_HOT")
def _one_hot(site: Site) -> None:
    inputs = site.input(0), site.number(1), site.input(2), site.input(3)
    if site.is_scalar(0):
        site.rewrite(f"{_RANK_0}, so a RESHAPE follows")
        site.emit("RESHAPE", site.compute("ONE_HOT", *inputs, -1, like=site.output), ints(-1))
    else:
        site.emit("ONE_HOT", *inputs, site.option("axis"))


@translates("FILL")
def _fill(site: Site) -> None:
    shape = ints(1) if site.stored(0).shape == (0,) else site.indices(0)
    site.emit("FILL", shape, site.number(1))


@translates("ZEROS_LIKE")
def _zeros_like(site: Site) -> None:
    site.rewrite("it becomes a BROADCAST_TO of 0")
    output = site.operand(site.output)
    zero = output.holding(np.zeros(1, output.type.dtype))
    site.emit("BROADCAST_TO", zero, site.compute("SHAPE", site.input(0), like=I32))


@translates("RANK")
def _rank(site: Site) -> None:
    site.rewrite("the rank is a constant")
    _copy(site, ints(0 if site.is_scalar(0) else len(site.shape(0))))


@translates("DENSIFY")
def _densify(site: Site) -> None:
    site.rewrite("the sparse constant is made dense as it is read")
    _copy(site, site.input(0))
