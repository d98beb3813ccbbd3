"""Letting a layer read quantized weights where the graph dequantizes them first."""

from collections.abc import Iterable, Iterator

from core_ops.blocks.steps import array_names, variant
from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.runtime.passes.fold import Recomputed


def weight_only(nodes: Iterable[BoundNode], graph: BoundGraph) -> Iterator[BoundNode]:
    """The layer dequantizes them on each run, so no float copy is packed and kept."""
    return map(_with_quantized_weights, nodes)


def _with_quantized_weights(bound: BoundNode) -> BoundNode:
    call = bound.call
    if not call or not call.is_complete or not call.weighted:
        return bound
    name, inputs = call.weighted.weights, list(bound.inputs)
    index = call.sources[array_names(call).index(name)]
    if not isinstance(index, int) or not isinstance(weights := inputs[index], Recomputed):
        return bound
    quantized = inputs[index] = weights.quantized
    if quantized is None or not call.takes_quantized_weights(quantized):
        return bound
    call = variant(call, **{name: quantized.shaped(quantized.shape)})
    return bound._replace(inputs=inputs, call=call)
