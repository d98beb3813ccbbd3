"""Reading and writing the places that a tensor's elements name."""

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.movement import counted
from core_ops.formats.onnx.operators.terms import Term, formula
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


def _coordinates(op: OnnxContext, indices: Value, axis: int) -> str:
    """Each element's own coordinates along a new last axis, with the element itself for `axis`."""
    shape = op.sizes(indices)
    if len(shape) != op.rank(0):
        raise Invalid(f"its indices have rank {len(shape)}; they must have its input's")
    axis = op.axis(axis, len(shape))
    columns = [
        op.cast(indices, I64)
        if own == axis
        else counted(op, size, len(shape) - 1 - own).move("BROADCAST_TO", ints(shape)).value
        for own, size in enumerate(shape)
    ]
    return op.compute("PACK", len(shape), *columns)


@translates("GatherElements")
def gather_elements(op: OnnxContext) -> Value:
    places = _coordinates(op, op.input(1), op.option("axis"))
    return op.compute("GATHER_ND", op.input(0), places, 0, True)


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
        counts = combined(
            *(each.like(1).move("BROADCAST_TO", op.onnx("Shape", each.value)) for each in wide)
        )
        result = result / counts if x.type.is_float else result.apply("FLOOR_DIV", counts)
    return x.restored(name, result.value)


@translates("TensorScatter")
def tensor_scatter(op: OnnxContext) -> Value:
    shape, axis = op.sizes(1), op.axis(op.option("axis"), op.rank(1))
    places = counted(op, shape[axis], len(shape) - 1 - axis)
    if op.has(2):
        places += Term(op, op.reshape(op.input(2), [shape[0], *[1] * (len(shape) - 1)]))
    if op.choice("mode", {"linear": False, "circular": True}):
        places = places.apply("FLOOR_MOD", places.like(op.sizes(0)[axis]))
    coordinates = _coordinates(op, places.move("BROADCAST_TO", ints(shape)).value, axis)
    return op.compute("SCATTER_ND", op.input(0), coordinates, op.input(1))


@translates("NonZero")
def non_zero(op: OnnxContext) -> Value:
    return op.compute("TRANSPOSE", op.compute("WHERE", op.input(0)), ints([1, 0]))


@translates("Compress")
def compress(op: OnnxContext) -> Value:
    axis, kept = (
        op.option("axis"),
        op.compute("SQUEEZE", op.compute("WHERE", op.input(1)), ints([1])),
    )
    x = op.reshape(op.input(0), [-1]) if axis is None else op.input(0)
    return op.compute("GATHER", x, axis or 0, kept)
