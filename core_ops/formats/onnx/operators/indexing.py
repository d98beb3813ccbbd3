"""Reading and writing the places that a tensor's elements name."""

import math

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.movement import arange, sliced
from core_ops.formats.onnx.operators.terms import Term, formula
from core_ops.formats.onnx.windows import per_axis
from core_ops.kernels.movement.scattering import Combine
from core_ops.model.types import BOOL8, F32, I64

_REDUCTIONS = {
    None: Combine.REPLACE,
    "none": Combine.REPLACE,
    "add": Combine.ADD,
    "mean": Combine.ADD,
    "mul": Combine.MULTIPLY,
    "min": Combine.MINIMUM,
    "max": Combine.MAXIMUM,
}


@translates("Gather")
def gather(op: OnnxContext) -> Value:
    return op.compute("GATHER", op.input(0), op.option("axis"), op.input(1), 0, True)


@translates("GatherND")
def gather_nd(op: OnnxContext) -> Value:
    return op.compute("GATHER_ND", op.input(0), op.input(1), op.option("batch_dims", 0), True)


def _coordinates(op: OnnxContext, indices: Value, axis: int, batch_dims: int = 0) -> str:
    """Each element's own coordinates along a new last axis, with the element itself for `axis`."""
    shape = op.sizes(indices)
    if len(shape) != op.rank(0):
        raise Invalid(f"its indices have rank {len(shape)}; they must have its input's")
    axis = op.axis(axis, len(shape))
    columns = [
        op.cast(indices, I64)
        if own == axis
        else arange(op, size, len(shape) - 1 - own).move("BROADCAST_TO", ints(shape)).value
        for own, size in enumerate(shape)
        if own >= batch_dims
    ]
    if len(columns) == 1:
        return op.reshape(columns[0], [*shape, 1])
    return op.compute("PACK", len(shape), *columns)


@translates("GatherElements")
def gather_elements(op: OnnxContext) -> Value:
    """The leading axes on which the two tensors agree are batches, and need no coordinates."""
    axis = op.axis(op.option("axis"), op.rank(0))
    pairs = zip(op.sizes(0)[:axis], op.sizes(1), strict=False)
    batch_dims = next((i for i, (own, other) in enumerate(pairs) if own != other), axis)
    places = _coordinates(op, op.input(1), axis, batch_dims)
    return op.compute("GATHER_ND", op.input(0), places, batch_dims, True)


@formula("ScatterND", "ScatterElements", "Scatter")
def scatter(op: OnnxContext, x: Term, indices: Term, updates: Term) -> Term:
    places, how = indices.value, op.choice("reduction", _REDUCTIONS)
    if op.name != "ScatterND":
        places = _coordinates(op, places, op.option("axis"))

    def combined(old: Term, new: Term) -> Term:
        return old.move("SCATTER_ND", places, new.value, int(how), False, True)

    if how is Combine.REPLACE or x.type is BOOL8:
        return combined(x, updates)
    name = {Combine.MINIMUM: "MINIMUM", Combine.MAXIMUM: "MAXIMUM"}.get(how, "ADD")
    wide = [each.carried(name).cast(F32 if x.type.is_float else I64) for each in (x, updates)]
    result = combined(*wide)
    if op.option("reduction") == "mean":
        ones = [each.like(1).move("BROADCAST_TO", op.onnx("Shape", each.value)) for each in wide]
        counts = combined(*ones)
        result = result / counts if x.type.is_float else result.apply("FLOOR_DIV", counts)
    return x.restored(name, result.value)


@translates("TensorScatter")
def tensor_scatter(op: OnnxContext) -> Value:
    shape, axis = op.sizes(1), op.axis(op.option("axis"), op.rank(1))
    places = arange(op, shape[axis], len(shape) - 1 - axis)
    if op.has(2):
        places += Term(op, op.reshape(op.input(2), [shape[0], *[1] * (len(shape) - 1)]))
    if op.choice("mode", {"linear": False, "circular": True}):
        places %= op.sizes(0)[axis]
    coordinates = _coordinates(op, places.move("BROADCAST_TO", ints(shape)).value, axis)
    return op.compute("SCATTER_ND", op.input(0), coordinates, op.input(1))


@translates("NonZero")
def non_zero(op: OnnxContext) -> Value:
    return op.compute("TRANSPOSE", op.compute("WHERE", op.input(0)), ints([1, 0]))


@translates("Compress")
def compress(op: OnnxContext) -> Value:
    axis = op.option("axis")
    kept = op.compute("SQUEEZE", op.compute("WHERE", op.input(1)), ints([1]))
    x = op.reshape(op.input(0), [-1]) if axis is None else op.input(0)
    return op.compute("GATHER", x, axis or 0, kept)


@translates("Unique")
def unique(op: OnnxContext) -> list[Value]:
    axis, x = op.option("axis"), Term(op, 0).widened()
    slices = op.reshape(x.value, [-1]) if axis is None else x.value
    like = [x.type, I64, I64, I64]
    found, *lists = op.emit("UNIQUE_SLICES", slices, axis or 0, op.flag("sorted"), like=like)
    return [op.cast(found, op.type(0)), *lists]


@translates("MaxUnpool")
def max_unpool(op: OnnxContext) -> Value:
    batches, channels, *sizes = op.sizes(0)
    rank = len(sizes)
    windows, strides = (per_axis(op, name, rank, 1) for name in ("kernel_shape", "strides"))
    pads = per_axis(op, "pads", 2 * rank, 0)
    spans = [(n - 1) * strides[i] + windows[i] - sum(pads[i::rank]) for i, n in enumerate(sizes)]
    shape = op.integers(2) if op.has(2) else [batches, channels, *spans]
    zeros = op.reshape(op.compute("BROADCAST_TO", op.tensor(0, 0), ints(shape)), [-1])
    places, values = op.reshape(op.input(1), [-1, 1]), op.reshape(op.input(0), [-1])
    return op.reshape(op.compute("SCATTER_ND", zeros, places, values), shape)


@formula("Col2Im")
def columns_to_image(op: OnnxContext, x: Term, *_: Term) -> Term:
    """Each element is added to its pixel of an image that still has its padding."""
    sizes, block, rank = op.integers(1), op.integers(2), len(op.integers(1))
    if op.rank(0) != 3 or len(block) != rank or min([*sizes, *block], default=0) < 1:
        raise Invalid("it needs an input of rank 3, and a size of 1 or more for each axis")
    strides, dilations = (per_axis(op, name, rank, 1) for name in ("strides", "dilations"))
    pads = per_axis(op, "pads", 2 * rank, 0)
    padded = [size + sum(pads[i::rank]) for i, size in enumerate(sizes)]
    pixels = Term(op, op.tensor(0, I64))  # has the block's axes, and then those of its positions
    for i, size in enumerate(padded):
        slack = size - dilations[i] * (block[i] - 1) - 1
        positions = arange(op, slack // strides[i] + 1, rank - 1 - i)
        within = arange(op, block[i], 2 * rank - 1 - i)
        pixels = pixels * size + within * dilations[i] + positions * strides[i]
    (batches, rows, count), area = op.sizes(0), math.prod(block)
    planes, wide = [batches, rows // area], x.widened()
    updates = op.transpose(op.reshape(wide.value, [*planes, area * count]), [2, 0, 1])
    zeros = wide.like(0).move("BROADCAST_TO", ints([math.prod(padded), *planes]))
    places = op.reshape(pixels.value, [-1, 1])
    sums = op.onnx("ScatterND", zeros.value, places, updates, reduction="add")
    image = op.reshape(op.transpose(sums, [1, 2, 0]), [*planes, *padded])
    kept = {2 + i: (pads[i], pads[i] + size, 1) for i, size in enumerate(sizes)}
    return Term(op, sliced(op, image, kept)).cast(x.type)
