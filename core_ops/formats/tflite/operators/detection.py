"""Non-maximum suppression, and the custom operator that ends single-shot detectors."""

import struct

from flatbuffers import flexbuffers

from core_ops.errors import Invalid
from core_ops.formats.context import ints, real
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.model import is_known
from core_ops.model.types import F32, I32

# What the reader raises on an offset that leads outside the options, or to another type.
_DAMAGE = struct.error, IndexError, KeyError, TypeError, ValueError, AttributeError, OverflowError
# In the order of DETECTION_POSTPROCESSING's inputs, with the defaults of those that have one.
_OPTIONS = {
    "y_scale": (float, None),
    "x_scale": (float, None),
    "h_scale": (float, None),
    "w_scale": (float, None),
    "use_regular_nms": (bool, False),
    "max_detections": (int, None),
    "max_classes_per_detection": (int, None),
    "detections_per_class": (int, 100),
    "nms_score_threshold": (float, None),
    "nms_iou_threshold": (float, None),
    "num_classes": (int, None),
}


def _read_options(flexbuffer: bytes) -> dict[str, float]:
    """Only numbers are looked up: decoding all of it could follow offsets in circles."""
    options = {}
    for name, (type, default) in _OPTIONS.items():
        try:
            try:
                entry = flexbuffers.GetRoot(flexbuffer).AsMap[name]
            except KeyError:
                options[name] = type(default)
            else:
                options[name] = type(entry.Value if entry.IsNumeric or entry.IsBool else None)
        except _DAMAGE:
            raise Invalid(f"its option `{name}` is missing or damaged") from None
    return options


def _dequantized(context: TfliteContext, index: int) -> str:
    x = context.input(index)
    stored = context.operand(x)
    if not stored.type.is_quantized:
        return x
    if not stored.zero_point:
        return context.compute("DEQUANTIZE", x, like=F32)
    # The operator subtracts first on every back end, and LiteRT's optimized DEQUANTIZE does not.
    steps = context.compute("CAST", x, like=F32)
    steps = context.compute("SUB", steps, real(stored.zero_point), 0, like=F32)
    return context.compute("MUL", steps, real(stored.scale), 0, like=F32)


@translates("TFLite_Detection_PostProcess", custom=True)
def _postprocess(context: TfliteContext) -> None:
    context.operator.options = _read_options(context.record.custom_options)
    *settings, classes = map(context.option, _OPTIONS)
    context.rewrite(
        "it becomes DETECTION_POSTPROCESSING on float32, and its classes and count are cast to"
        " float32"
    )
    deltas, scores, anchors = (_dequantized(context, index) for index in range(3))
    if not context.shape(1):
        raise Invalid("its scores have rank 0; they must have rank 3")
    columns = context.shape(1)[-1]
    if is_known(columns) and columns == classes:
        context.rewrite("a column for the background is put before the scores")
        scores = context.compute("PAD", scores, ints([[0, 0], [0, 0], [1, 0]]), like=F32)
    elif is_known(columns) and columns != classes + 1:
        raise Invalid(f"its scores have {columns} columns for {classes} classes")
    boxes_out, classes_out, scores_out, count_out = context.exactly(4)
    labels, count = context.temporary(I32), context.temporary(I32)
    results = [scores_out, boxes_out, labels, count]
    context.emit("DETECTION_POSTPROCESSING", scores, deltas, anchors, *settings, False, to=results)
    context.emit("CAST", labels, to=[classes_out])
    context.emit("CAST", count, to=[count_out])


@translates("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _suppression(context: TfliteContext) -> None:
    """LiteRT tells the two apart by the number of inputs."""
    inputs = context.input(0), context.input(1), *map(context.number, (2, 3, 4))
    if context.has(5):
        context.emit("NON_MAX_SUPPRESSION_V5", *inputs, context.number(5))
        return
    indices, count = context.exactly(2)
    context.emit(
        "NON_MAX_SUPPRESSION_V5", *inputs, 0.0, to=[indices, context.temporary(F32), count]
    )
