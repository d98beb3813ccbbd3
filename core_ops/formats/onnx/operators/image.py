"""Resizing images, sampling them, and choosing boxes on them."""

from enum import IntEnum

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.terms import Term, float_formula, formula
from core_ops.kernels.image.grid import Border
from core_ops.model.types import F32, I32
from core_ops.ops.image.interpolation import Coordinates, Interpolation, Rounding
from core_ops.ops.image.resample import Fit


def _code(op: OnnxContext, name: str, default: IntEnum) -> int:
    """Of an attribute that names a member in lower case. `default` is for opsets that lack it."""
    return int(op.choice(name, {None: default, **{x.name.lower(): x for x in type(default)}}))


@translates("Resize", "Upsample")
def resize(op: OnnxContext) -> Value:
    rank, mode = op.rank(0), _code(op, "mode", Interpolation.NEAREST)
    x = Term(op, 0).widened().value if mode == Interpolation.NEAREST else op.cast(op.input(0), F32)
    axes = [op.axis(axis, rank) for axis in op.option("axes", range(rank))]
    crop, scales, sizes = map(op.optional, (1, 2, 3))
    if op.opset < 11:
        crop, scales = None, op.optional(1) or op.key(op.tensor(op.option("scales"), F32))
    coordinates = _code(op, "coordinate_transformation_mode", Coordinates.ASYMMETRIC)
    is_cropped = coordinates == Coordinates.TF_CROP_AND_RESIZE
    options: list[NodeInput] = [
        mode,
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


@float_formula("GridSample")
def grid_sample(op: OnnxContext, x: Term, grid: Term) -> Term:
    prefix = "bi" if op.opset < 20 else ""
    mode = op.choice("mode", {"nearest": 0, f"{prefix}linear": 1, f"{prefix}cubic": 2})
    options = mode, _code(op, "padding_mode", Border.ZEROS), op.flag("align_corners")
    samples = op.compute("GRID_SAMPLE", op.channels_last(x.value), grid.value, *options)
    return Term(op, op.channels_first(samples))


@formula("RoiAlign")
def roi_align(op: OnnxContext, x: Term, boxes: Term, images: Term) -> Term:
    conventions = {None: False, "output_half_pixel": False, "half_pixel": True}
    crops = op.compute(
        "CROP_BOXES",
        op.channels_last(x.widened().value),
        (boxes.widened() * op.option("spatial_scale")).value,
        op.compute("CAST", images.value, like=I32),
        *map(op.option, ("output_height", "output_width", "sampling_ratio")),
        op.choice("coordinate_transformation_mode", conventions),
        op.choice("mode", {"avg": False, "max": True}),
    )
    return Term(op, op.channels_first(crops)).cast(x.type)


@float_formula("MaxRoiPool")
def roi_pool(op: OnnxContext, x: Term, rows: Term) -> Term:
    if len(bins := op.option("pooled_shape")) != 2:
        raise Invalid("its `pooled_shape` must have two entries")
    images, boxes = op.emit("SPLIT_V", rows.value, ints([1, 4]), 1, like=[F32, F32])
    scaled = Term(op, boxes) * op.option("spatial_scale")
    images = op.key(op.cast(op.reshape(images, [-1]), I32))
    maps = op.channels_last(x.value)
    pixels = op.compute("ROI_POOLING", maps, scaled.value, images, *bins, 1.0, 1.0, False)
    return Term(op, op.channels_first(pixels))


@translates("NonMaxSuppression")
def suppression(op: OnnxContext) -> Value:
    count, overlap, score = (op.number(i) if op.has(i) else None for i in (2, 3, 4))
    options = min(max(count or 0, 0), I32.range[1]), overlap or 0.0, score
    centred = op.choice("center_point_box", {0: False, 1: True})
    return op.compute("SUPPRESS_BY_CLASS", op.input(0), op.input(1), *options, centred)
