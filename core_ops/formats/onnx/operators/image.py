"""Resizing images, and sampling them."""

from enum import IntEnum

from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.terms import Term
from core_ops.model.types import F32
from core_ops.ops.image.interpolation import Coordinates, Interpolation, Rounding
from core_ops.ops.image.resample import Fit


def _code(op: OnnxContext, name: str, default: IntEnum) -> int:
    """Of an attribute that names a member in lower case. `default` is for opsets that lack it."""
    return int(op.choice(name, {None: default, **{x.name.lower(): x for x in type(default)}}))


@translates("Resize", "Upsample")
def resize(op: OnnxContext) -> Value:
    rank, x = op.rank(0), Term(op, 0).widened().value
    axes = [op.axis(axis, rank) for axis in op.option("axes", range(rank))]
    crop, scales, sizes = (
        (None, op.optional(1), None) if op.opset < 11 else map(op.optional, (1, 2, 3))
    )
    if op.opset < 9:
        scales = op.key(op.tensor(op.option("scales"), F32))
    coordinates = _code(op, "coordinate_transformation_mode", Coordinates.ASYMMETRIC)
    is_cropped = coordinates == Coordinates.TF_CROP_AND_RESIZE
    options: list[NodeInput] = [
        _code(op, "mode", Interpolation.NEAREST),
        coordinates,
        _code(op, "nearest_mode", Rounding.CEIL_IF_SHRINKING),
        _code(op, "keep_aspect_ratio_policy", Fit.STRETCH),
        op.option("cubic_coeff_a", 0.0),
        op.flag("exclude_outside"),
        op.flag("antialias"),
        op.cast(crop, F32) if crop and is_cropped else None,
        op.option("extrapolation_value", 0.0),
    ]
    if rank == 4:  # convolutions have their channels last
        x, axes = op.channels_last(x), [(0, 3, 1, 2)[axis] for axis in axes]
    y = op.compute("RESAMPLE", x, ints(axes), scales, sizes, *options)
    return op.cast(op.channels_first(y) if rank == 4 else y, op.type(0))
