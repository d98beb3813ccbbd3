"""Quantization that is legal, but likely to lose accuracy or to make devices disagree."""

from collections.abc import Iterator

import numpy as np

from core_ops.formats.tflite.records import Operator, Subgraph, Tensor

# The places of the input, the weights and the bias.
_WEIGHTED = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}
_COPYING = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "PAD", "PADV2"),
    *("GATHER", "MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
_USUAL_SCALES = 1e-10, 1e4
_LOPSIDED = 256  # a ratio of scales at which one term's whole range is a step of the other


def suspicions(subgraph: Subgraph) -> list[dict[str, object]]:
    return [
        {"position": position, "op": operator.name, "detail": detail}
        for position, operator in enumerate(subgraph.operators)
        for detail in _of_operator(operator, subgraph.tensors)
    ]


def _of_operator(operator: Operator, tensors: list[Tensor]) -> Iterator[str]:
    inputs = {
        at: tensors[i] for at, i in enumerate(operator.inputs) if i >= 0 and tensors[i].scales
    }
    output = tensors[operator.outputs[0]] if operator.outputs else None
    if output is None or output.type == "FLOAT32" or not output.scales or not output.scales[0] > 0:
        return
    scale = output.scales[0]
    if not _USUAL_SCALES[0] < scale < _USUAL_SCALES[1]:
        yield f"the output's scale is {scale:.3g}, as if calibration never saw a real value here"
    if operator.name in _WEIGHTED:
        x, weights, bias = map(inputs.get, _WEIGHTED[operator.name])
        if x and weights:
            with np.errstate(all="ignore"):
                yield from _of_weights(x, weights, bias, scale)
    elif operator.name in _COPYING and (x := inputs.get(0)):
        if (x.scales, x.zero_points) != (output.scales, output.zero_points):
            yield "the output is quantized otherwise than the input, but nothing is rescaled"
    elif operator.name in ("ADD", "SUB") and len(inputs) == 2:
        fine, coarse = sorted(x.scales[0] for x in inputs.values())
        if coarse > _LOPSIDED * fine > 0:
            yield f"one input's scale is {coarse / fine:.3g} times the other's, which it drowns"


def _of_weights(x: Tensor, weights: Tensor, bias: Tensor | None, scale: float) -> Iterator[str]:
    products = x.scales[0] * np.array(weights.scales)
    if (largest := products.max() / scale) >= 1:
        yield f"the multiplier is {largest:.3g}; the output skips steps, and old drivers refuse it"
    if vanishing := np.count_nonzero(products / scale < 2.0**-32):
        yield f"{vanishing} multipliers are under 2^-32, so those channels are constant"
    if weights.type == "INT8" and any(weights.zero_points):
        yield "the int8 weights have a zero point other than 0, which some runtimes ignore"
    if bias is None or bias.type != "INT32":
        return
    if len(bias.scales) == len(products):
        error = np.abs(np.array(bias.scales) / products - 1).max()
        if error > 1e-4:
            yield f"the bias's scale is {error:.2%} off input × weights, which is used instead"
    if bias.buffer is not None and bias.buffer.size % 4 == 0:
        steps = np.abs(np.frombuffer(bias.buffer.tobytes(), np.int32).astype(np.int64))
        if huge := np.count_nonzero(steps >= 2**30):
            yield f"{huge} biases are 2^30 or more, so their sums may overflow"
