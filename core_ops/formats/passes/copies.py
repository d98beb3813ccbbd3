"""Leaving out nodes that only copy, or only round."""

from core_ops.blocks.window import Windowed
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import is_known
from core_ops.model.types import F16, F32

_CONVOLUTIONS = "CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D"


def skip_copies(graph: Rewriter, call: Call) -> None:
    """Read the source of a CAST that changes nothing."""

    def source(key: str | None) -> str | None:
        if key is None or not (copy := graph.writer(key, "CAST")):
            return key
        before, after = graph.operand(copy.input(0)), graph.operand(key)
        is_same = (before.type, before.quantization) == (after.type, after.quantization)
        return copy.input(0) if is_same else key

    if (inputs := tuple(map(source, call.node.inputs))) != call.node.inputs:
        graph.emit(call.op, inputs, call.node.outputs)


def skip_roundings(graph: Rewriter, call: Call) -> None:
    """Between operators that compute float16 in float32, stay in float32, as ONNX Runtime does.

    A CAST that states its policy is the file's own, and keeps its effect.
    """
    rounding = graph.writer(call.input(0), "CAST") if call.op == "CAST" else None
    if rounding and len(rounding.node.inputs) == 1:
        keys = rounding.input(0), rounding.output, call.output
        if [graph.operand(key).type for key in keys] == [F32, F16, F32]:
            graph.emit("CAST", [keys[0]], [call.output])
            graph.report(call, "it reads a float16 input before that is rounded")


def absorb_padding(graph: Rewriter, call: Call) -> None:
    """A convolution adds its zeros by itself."""
    conv, pad = call.bound, graph.writer(call.input(0), "PAD", "PAD_V2")
    if call.op not in _CONVOLUTIONS or not pad or not isinstance(conv, Windowed):
        return
    margins = graph.constant(pad.input(1))
    is_zero = pad.op == "PAD" or graph.number(pad.input(2)) == 0
    if margins is None or margins[[0, 3]].any() or not is_zero or conv.padding or conv.nchw:
        return
    if not conv.input.type.is_float or not is_known(conv.window()):
        return
    changes: dict[str, int] = {}
    sides = ("padding_top", "padding_bottom"), ("padding_left", "padding_right")
    for axis, (before, after), names in zip(conv.window_axes(), margins[1:3], sides, strict=True):
        amounts = axis.before + int(before), axis.after + int(after)
        if max(amounts) >= axis.extent:
            return
        changes |= dict(zip(names, amounts, strict=True))
    graph.emit(call.op, graph.changed(call, input=pad.input(0), **changes), [call.output])
