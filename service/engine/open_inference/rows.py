"""Whether a model computes each row of a batch exactly as it computes that row alone.

The plan for n rows is compared with the plan for one, node by node. Every tensor that depends on
an input must be n times as long on its first axis, and every node must be one that is listed here,
used so that it never reads across that axis. Whatever is not proved counts as mixing rows.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from core_ops.blocks.quantization.positions import rounds_by_position
from core_ops.model import Operand
from core_ops.runtime.nodes import BoundNode
from core_ops.runtime.plan import Plan

# Takes a bound call, and its tensors that hold the rows.
_Check = Callable[[Any, list[Operand]], bool]


def _same_rank(call: Any, rows: list[Operand]) -> bool:
    """With a lower rank, broadcasting would move the batch axis."""
    return all(x.rank == call.results[0].rank for x in rows)


def _only(parameter: str) -> _Check:
    return lambda call, rows: len(rows) == 1 and rows[0] is getattr(call, parameter)


def _other_axis(call: Any, rows: list[Operand]) -> bool:
    return _only("input")(call, rows) and call.axis % call.input.rank != 0


def _other_axes(parameter: str) -> _Check:
    def check(call: Any, rows: list[Operand]) -> bool:
        axes = getattr(call, parameter)
        return _only("input")(call, rows) and bool(axes) and all(x % rows[0].rank for x in axes)

    return check


def _whole_first_axis(call: Any, rows: list[Operand]) -> bool:
    return _only("input")(call, rows) and call.input.shape[0] == call.results[0].shape[0]


def _strided_slice(call: Any, rows: list[Operand]) -> bool:
    keeps_axes = not (call.new_axis_mask | call.shrink_axis_mask) & 1 and not (
        call.ellipsis_mask and (call.new_axis_mask or len(call.begin) > call.input.rank)
    )
    return _whole_first_axis(call, rows) and keeps_axes and call.strides[0] == 1


def _matrix_product(call: Any, rows: list[Operand]) -> bool:
    if call.results[0].rank == 2:
        return _only("a")(call, rows) and not call.transpose_a
    return _same_rank(call, rows)


def _resample(call: Any, rows: list[Operand]) -> bool:
    first = call.resampled().get(0)
    return _only("input")(call, rows) and (first is None or first.is_unchanged)


def _gather(call: Any, rows: list[Operand]) -> bool:
    is_lookup = _only("indices")(call, rows) and call.axis == 0
    return not call.batch_dims and (is_lookup or _other_axis(call, rows))


_BY_CHECK: dict[str, _Check] = {
    """ABS ADD ATAN2 BITWISE_AND BITWISE_XOR BROADCAST_TO CAST CEIL COS DEQUANTIZE DIV ELU EQUAL ERF
    EXP EXPM1 FLOOR FLOOR_DIV FLOOR_MOD GELU GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU LEFT_SHIFT
    LESS LESS_EQUAL LOG LOG1P LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG
    NOT_EQUAL POW PRELU QUANTIZE RELU RELU1 RELU6 RIGHT_SHIFT ROUND RSQRT SELECT SIGN SIN SQRT
    SQUARE SQUARED_DIFFERENCE SUB TANH""": _same_rank,
    """AVERAGE_POOL_2D CONV_2D CONV_3D DEPTH_TO_SPACE DEPTHWISE_CONV_2D EXPAND_DIMS FULLY_CONNECTED
    GROUPED_CONV_2D INSTANCE_NORMALIZATION L2_POOL_2D MAX_POOL_2D RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR SPACE_TO_DEPTH SQUEEZE TABLE TRANSPOSE_CONV_2D""": _only("input"),
    """ARGMAX ARGMIN CHANNEL_SHUFFLE CUMSUM L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION
    LOG_SOFTMAX SOFTMAX SPLIT SPLIT_V UNPACK""": _other_axis,
    "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_SUM": _other_axes("axes"),
    "RESAMPLE": _resample,
    "REVERSE": _other_axes("axis"),
    "CONCATENATION PACK": lambda call, rows: call.axis % call.results[0].rank != 0,
    "DEQUANTIZE_ROWS EMBEDDING_LOOKUP": _only("lookups"),
    "MIRROR_PAD PAD PAD_V2": lambda c, rows: _whole_first_axis(c, rows) and not any(c.paddings[0]),
    "LAYER_NORMALIZATION": lambda call, rows: _only("input")(call, rows) and call.input.rank > 1,
    "SLICE": _whole_first_axis,
    "TILE": lambda call, rows: _whole_first_axis(call, rows) and _same_rank(call, rows),
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE": lambda call, rows: call.permutation is not None and call.permutation[0] == 0,
    "TOPK_V2": lambda call, rows: call.input.rank > 1,
    "BATCH_MATMUL": _matrix_product,
    "GATHER": _gather,
}
CHECKS = {name: check for names, check in _BY_CHECK.items() for name in names.split()}
# These may hold the batch size, as they say nothing that the shapes of the results do not.
_SIZES = {
    "BROADCAST_TO": "shape",
    "RESHAPE": "shape",
    "SLICE": "size",
    "STRIDED_SLICE": "end",
    "TRANSPOSE_CONV_2D": "shape",
}


def mixes_because(plan: Plan, inputs: Sequence[Operand]) -> str | None:
    """For inputs of these shapes, which have the same number of rows. They need no data."""
    count = inputs[0].shape[0]
    one = plan.schedule([x.shaped((1, *x.shape[1:])) for x in inputs])
    many = plan.schedule(inputs)
    if [x.node for x in one.nodes] != [x.node for x in many.nodes]:
        return "its operations depend on the batch size"
    varying: set[str | None] = set(plan.graph.inputs)
    for alone, batched in zip(one.nodes, many.nodes, strict=True):
        if cause := _node_mixes_because(alone, batched, count, varying):
            return f"operation {batched.node.position} ({batched.operation.name}) {cause}"
        varying.update(batched.node.outputs)
    for name in plan.graph.outputs:
        if name not in varying and not _repeats(one.operand(name), many.operand(name), count):
            return "an output has no rows"
    return None


def _node_mixes_because(
    alone: BoundNode, batched: BoundNode, count: int, varying: set[str | None]
) -> str | None:
    name, call = batched.operation.name, batched.call
    if not (call and call.is_complete and alone.call and alone.call.is_complete):
        return "has shapes that depend on data"
    ends = *batched.inputs[:1], *batched.results
    if call.profile is not alone.call.profile or rounds_by_position(call, ends):
        return f"rounds by an element's position under {call.profile}"
    mixes = "may read across rows"
    pairs = zip(alone.results, batched.results, strict=True)
    if name not in CHECKS or not all(_is_longer(x, y, count) for x, y in pairs):
        return mixes
    for key, parameter in call.input_parameters.items():
        is_setting = parameter.is_value and key != _SIZES.get(name)
        if is_setting and getattr(alone.call, key, None) != getattr(call, key, None):
            return "depends on the batch size"
    rows = []
    for place, tensor in _tensors(call):
        x, y = alone.inputs[place], batched.inputs[place]
        assert x and y
        if batched.node.inputs[place] in varying or _repeats(x, y, count):
            rows.append(tensor)
        elif x is not y and (x.signature != y.signature or _bytes(x) != _bytes(y)):
            return "depends on the batch size"
    return None if rows and CHECKS[name](call, rows) else mixes


def _tensors(call: Any) -> Iterator[tuple[int, Operand]]:
    """Each tensor that the call was given, with its place among the node's inputs."""
    keys = [key for key, parameter in call.input_parameters.items() if not parameter.is_value]
    for key, place in zip(keys, call.sources, strict=True):
        if isinstance(place, list):
            yield from zip(place, getattr(call, key), strict=True)
        elif place is not None and getattr(call, key) is not None:
            yield place, getattr(call, key)


def _is_longer(alone: Operand, batched: Operand, count: int) -> bool:
    return (
        alone.is_shaped
        and batched.is_shaped
        and bool(alone.shape)
        and not batched.type.storage.is_packed
        and batched.signature == alone.shaped((count * alone.shape[0], *alone.shape[1:])).signature
    )


def _repeats(alone: Operand, batched: Operand, count: int) -> bool:
    """Whether a constant that was computed from shapes is one row's, `count` times over."""
    return _is_longer(alone, batched, count) and _bytes(batched) == _bytes(alone) * count


def _bytes(constant: Operand) -> bytes:
    return np.asarray(constant).tobytes()
