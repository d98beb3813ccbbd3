"""LSTM, GRU and RNN."""

import math

import numpy as np

from core_ops.errors import Invalid, either, quote
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value, translates
from core_ops.formats.onnx.operators.terms import Term
from core_ops.kernels.recurrent.stacked import Function
from core_ops.model.types import F32

# With the default of each coefficient that it takes: those of the operator of the same name.
_FUNCTIONS: dict[str, tuple[Function, tuple[float, ...]]] = {
    "Sigmoid": (Function.SIGMOID, ()),
    "Tanh": (Function.TANH, ()),
    "Relu": (Function.RELU, ()),
    "Softsign": (Function.SOFTSIGN, ()),
    "Softplus": (Function.SOFTPLUS, ()),
    "Elu": (Function.ELU, (1,)),
    "LeakyRelu": (Function.LEAKY_RELU, (0.01,)),
    "ThresholdedRelu": (Function.THRESHOLDED_RELU, (1,)),
    "Affine": (Function.AFFINE, (1, 0)),
    "ScaledTanh": (Function.SCALED_TANH, (1, 1)),
    "HardSigmoid": (Function.HARD_SIGMOID, (0.2, 0.5)),
}
_BY_LOWER_CASE = {name.lower(): entry for name, entry in _FUNCTIONS.items()}


def _activations(op: OnnxContext, directions: int) -> list[NodeInput]:
    """The codes and the coefficients. Only a function that takes one uses up an alpha or a beta."""
    names = op.option("activations")
    given = [iter(op.option(f"activation_{x}", ())) for x in ("alpha", "beta")]
    if not names:
        return [None, None]
    names = names[:directions] if op.name == "RNN" else names  # its default has two
    codes, pairs = [], np.zeros((len(names), 2))
    for name, pair in zip(names, pairs, strict=True):
        if name.lower() not in _BY_LOWER_CASE:
            raise Invalid(f"its activation {quote(name)} must be {either(_FUNCTIONS)}")
        code, defaults = _BY_LOWER_CASE[name.lower()]
        codes.append(int(code))
        pair[: len(defaults)] = list(map(next, given, defaults))
    return [ints(codes), op.tensor(pairs, F32)]


@translates("LSTM", "GRU", "RNN")
def layer(op: OnnxContext) -> list[Value | None]:
    directions = op.choice("direction", {"forward": 1, "reverse": 1, "bidirectional": 2})
    if op.rank(2) != 3 or op.shape(2)[0] != directions:
        raise Invalid(f"its recurrent weights must have rank 3, and {directions} directions")
    if (units := op.option("hidden_size")) is not None and units != op.shape(2)[2]:
        raise Invalid(f"its `hidden_size` is {units}, but its weights have {op.shape(2)[2]} units")
    tensors = [Term(op, i).widened().value if op.has(i) else None for i in range(8)]
    inputs: list[NodeInput] = [*tensors[:6], op.option("direction") == "reverse", op.flag("layout")]
    inputs += [op.option("clip", math.inf), *_activations(op, directions)]
    if op.name == "LSTM":
        inputs += [*tensors[6:], op.flag("input_forget")]
    elif op.name == "GRU":
        inputs.append(op.flag("linear_before_reset"))
    results = op.emit(f"STACKED_{op.name.upper()}", *inputs, like=[F32] * (2 + (op.name == "LSTM")))
    return [op.cast(y, op.type(0)) if op.wants(i) else None for i, y in enumerate(results)]
