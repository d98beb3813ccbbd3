"""The LSTM that ONNX Runtime's dynamic quantization writes."""

from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx import schemas
from core_ops.formats.onnx.context import OnnxContext, Value
from core_ops.formats.onnx.operators.quantized.layers import multiply_floats
from core_ops.formats.onnx.operators.quantized.scaled import MICROSOFT, Scaled, microsoft
from core_ops.model.types import F32

# One step, as operators with their inputs and outputs. The gates are in ONNX's order.
_STEP = (
    ("DynamicQuantizeMatMul", "h weights scale zero_point", "recurrent"),
    ("Add", "projected recurrent", "sums"),
    ("Add", "sums bias", "gates"),
    ("Split", "gates", "i o f g"),
    ("Sigmoid", "i", "input"),
    ("Sigmoid", "o", "output"),
    ("Sigmoid", "f", "forget"),
    ("Tanh", "g", "candidate"),
    ("Mul", "forget c", "kept"),
    ("Mul", "input candidate", "added"),
    ("Add", "kept added", "new_c"),
    ("Tanh", "new_c", "squashed"),
    ("Mul", "output squashed", "new_h"),
    ("Identity", "new_h", "y"),
)
_BACKWARD = {"forward": [0], "reverse": [1], "bidirectional": [0, 1]}


def _step() -> GraphProto:
    options: dict[str, dict[str, Any]] = {
        "DynamicQuantizeMatMul": {"domain": MICROSOFT},
        "Split": {"axis": 1, "num_outputs": 4},
    }
    return GraphProto(
        node=[
            helper.make_node(op, x.split(), y.split(), **options.get(op, {})) for op, x, y in _STEP
        ],
        input=[ValueInfoProto(name=name) for name in ("h", "c", "projected")],
        output=[ValueInfoProto(name=name) for name in ("new_h", "new_c", "y")],
    )


def _direction(op: OnnxContext, index: int, is_backward: int) -> list[str | None]:
    """The last hidden state, the last cell state, and every hidden state."""

    def own(position: int) -> str:
        return op.compute("GATHER", op.input(position), 0, ints(index))

    batches, units = op.sizes(0)[1], op.sizes(2)[1]
    zeros = op.compute("BROADCAST_TO", op.tensor(0, F32), ints([batches, units]))
    states = [own(position) if op.has(position) else zeros for position in (5, 6)]
    bias: Value = op.tensor(0, F32)
    if op.has(3):
        bias = op.compute("REDUCE_SUM", op.reshape(own(3), [2, 4 * units]), ints([0]), False)
    projected = multiply_floats(op, op.input(0), Scaled(own(1), own(8), own(9)))
    scope = {"weights": own(2), "scale": own(10), "zero_point": own(11), "bias": op.key(bias)}
    ways = {f"scan_{side}_directions": [is_backward] for side in ("input", "output")}
    names = ["first_h", "first_c", "all"], ["last_h", "last_c", "all_h"]
    scan = helper.make_node("Scan", *names, body=_step(), num_scan_inputs=1, **ways)  # type: ignore[arg-type]
    return op.builder.apply(scan, [*states, projected], {"": schemas.NEWEST}, scope)


@microsoft("DynamicQuantizeLSTM", direction=str, hidden_size=int, input_forget=int)
def lstm(op: OnnxContext) -> list[Value]:
    """The whole input is quantized at once, and the hidden state at each step."""
    ways = op.choice("direction", _BACKWARD) if op.option("direction") else _BACKWARD["forward"]
    usual = ("Sigmoid", "Tanh", "Tanh") * len(ways)
    if op.has(7) or op.flag("input_forget") or op.option("activations", usual) != usual:
        raise Invalid("it has peepholes, coupled gates or other activations than the usual")
    if (op.rank(0), op.rank(2)) != (3, 3) or op.sizes(2)[0] != len(ways):
        raise Invalid(f"its input and weights must have rank 3, and {len(ways)} directions")
    if op.option("hidden_size", op.sizes(2)[1]) != op.sizes(2)[1]:
        raise Invalid("its `hidden_size` is not that of its weights")
    if op.has(4) and np.any(op.value(4) != op.sizes(0)[0]):
        raise Invalid("its `sequence_lens` must all be the input's length")
    h, c, y = zip(*(_direction(op, *way) for way in enumerate(ways)), strict=True)
    return [
        op.compute("CONCATENATION", *(op.compute("EXPAND_DIMS", x, axis) for x in parts), axis)
        for parts, axis in ((y, 1), (h, 0), (c, 0))
    ]
