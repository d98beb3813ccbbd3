"""Quantization that is legal, but likely to lose accuracy or to make devices disagree."""

from collections.abc import Iterator, Mapping

import numpy as np

from core_ops.formats.format import Calls
from core_ops.model import Array, Node, Operand
from core_ops.model.source import SourceMap, SourceOperator, SourceTensor
from core_ops.schema import Operation
from core_ops.schema.forms import match

_USUAL_SCALES = 1e-10, 1e4
_WIDEST_RATIO = 256  # a ratio of scales at which one term's whole range is a step of the other


class Parameters:
    """Which of the file's tensors the nodes pass for their operations' parameters."""

    def __init__(self, source: SourceMap, operands: Mapping[str, Operand | None]) -> None:
        self._indices, self.operands = source.indices(), operands

    def of(self, node: Node, call: Operation) -> dict[str, int]:
        arguments = [None if key is None else self.operands[key] for key in node.inputs]
        pairs = zip(match(call.parsed_forms, arguments), node.inputs, strict=True)
        return {p.name: self._indices[key] for p, key in pairs if key in self._indices}


def suspicions(
    source: SourceMap, operator: SourceOperator, calls: Calls, parameters: Parameters
) -> Iterator[str]:
    """Of one operator, by the quantization that the file states."""
    output = source.tensors[operator.outputs[0]] if operator.outputs else None
    if output is None or not output.scales or not (scale := output.scales[0]) > 0:
        return
    bound = [(node, call) for node, call in calls if call]
    if any(call.results[0].type.is_float for node, call in bound if output.key in node.outputs):
        return
    if not _USUAL_SCALES[0] < scale < _USUAL_SCALES[1]:
        yield f"the output's scale is {scale:.3g}, as if calibration never saw a real value here"
    for node, call in bound:
        stated = {name: source.tensors[index] for name, index in parameters.of(node, call).items()}
        inputs = {name: tensor for name, tensor in stated.items() if tensor.scales}
        roles = call.weighted
        if roles and not roles.stacked and {roles.input, roles.weights} <= inputs.keys():
            x, weights = inputs[roles.input], inputs[roles.weights]
            yield from _of_weights(x, weights, getattr(call, roles.weights), scale)
            if roles.bias in inputs:
                bias = inputs[roles.bias]
                yield from _of_bias(x, weights, bias, parameters.operands[bias.key])
        elif call.keeps_quantization and "input" in inputs and output.key in node.outputs:
            x = inputs["input"]
            if (x.scales, x.zero_points) != (output.scales, output.zero_points):
                yield "the output is quantized otherwise than the input, but nothing is rescaled"
        elif call.error.cancels and len(inputs) == 2:
            fine, coarse = sorted(x.scales[0] for x in inputs.values())
            if coarse > _WIDEST_RATIO * fine > 0:
                yield f"one input's scale is {coarse / fine:.3g} times the other's, which it drowns"


def _products(x: SourceTensor, weights: SourceTensor) -> Array:
    return np.multiply(x.scales[0], weights.scales)


def _of_weights(
    x: SourceTensor, weights: SourceTensor, operand: Operand, scale: float
) -> Iterator[str]:
    multipliers = _products(x, weights) / scale
    if (largest := multipliers.max()) >= 1:
        yield f"the multiplier is {largest:.3g}; the output skips steps, and old drivers refuse it"
    if vanishing := np.count_nonzero(multipliers < 2.0**-32):
        yield f"{vanishing} multipliers are under 2^-32, so those channels are constant"
    if operand.type.dtype == np.int8 and any(weights.zero_points):
        yield "the int8 weights have a zero point other than 0, which some runtimes ignore"


def _of_bias(
    x: SourceTensor, weights: SourceTensor, bias: SourceTensor, operand: Operand | None
) -> Iterator[str]:
    if operand is None or operand.type.dtype != np.int32:
        return
    if len(bias.scales) == len(weights.scales):
        error = np.abs(np.array(bias.scales) / _products(x, weights) - 1).max()
        if error > 1e-4:
            yield f"the bias's scale is {error:.2%} off input × weights, which is used instead"
    steps = np.zeros(0) if operand.data is None else np.abs(operand.data.astype(np.int64))
    if huge := np.count_nonzero(steps >= 2**30):
        yield f"{huge} biases are 2^30 or more, so their sums may overflow"
