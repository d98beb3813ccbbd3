from dataclasses import replace

import numpy as np

from tests.cases import Case, case
from tests.oracle.elementwise import activation as oracle
from tests.oracle.tensors import DTYPES, F16, F32, I32, PER_CHANNEL, SYMM16, Tensor

# In float32: ULP, and an absolute allowance.
TOLERANCES = {
    "LOGISTIC": (3, 2.0**-128),
    "TANH": (2, 0),
    "COS": (3, 1e-10),
    "ELU": (1, 3e-7),
    "GELU": (4, 2e-7),
}


def _input(draw, type, *, empty=False):
    spread = draw.choice([0.01, 1, 4, 30, 1e4, 1e20])
    return draw.tensor(type, draw.shape(empty=empty), spread=spread)


def _case(op, x, output, *parameters):
    max_ulp, absolute = TOLERANCES.get(op, (0, 0))
    max_ulp = {F32: max_ulp, F16: min(max_ulp, 1)}.get(x.type, 0)
    expected = oracle.function(op, x, output, *parameters)
    return Case([x, *parameters], [expected], max_ulp=max_ulp, absolute=absolute)


@case("RELU", "RELU1", "RELU6")
def relu(draw, types, op):
    x = _input(draw, types["T"], empty=True)
    return Case([x], [oracle.relu(op, x)])


@case("LOGISTIC", "TANH")
def sigmoid(draw, types, op):
    x = _input(draw, types["T"], empty=True)
    if not x.is_quantized:
        return _case(op, x, x)
    times = draw.choice([2**-11, 2**-6] if x.type == SYMM16 else [1 / 64, 1, 1, 16])
    x = replace(x, scale=x.scale * times)
    return Case([x], [oracle.quantized_sigmoid(op, x)])


@case("HARD_SWISH")
def hard_swish(draw, types, op):
    x = _input(draw, types["T"], empty=True)
    output = draw.output(x.type)
    output = replace(output, scale=max(output.scale, x.scale / 64))
    return Case([x], [oracle.hard_swish(x, output)])


@case("ELU", "LEAKY_RELU", "GELU")
def with_a_parameter(draw, types, op):
    x, output = _input(draw, types["T"]), draw.output(types["T"])
    if op == "GELU":
        return _case(op, x, output, draw.chance())
    if op == "ELU":
        return _case(op, x, output, 1.0 if x.is_quantized else draw.choice([1.0, 0.5, 1.75, -1.0]))
    alpha = float(np.float32(draw.choice([0, 0.01, 0.2, 0.5, 1.5, -0.3])))
    if x.is_quantized:
        return Case([x, alpha], [oracle.quantized_leaky_relu(x, alpha, output)])
    return _case(op, x, output, alpha)


@case("NEG", "SIGN", "SQUARE", "CEIL", "ROUND", "COS")
def pointwise(draw, types, op):
    x = _input(draw, types["T"])
    return _case(op, x, x)


@case("QUANTIZE")
def quantize(draw, types, op):
    x, output = _input(draw, types["T"], empty=True), draw.output(types["Q"])
    x, output = (replace(t, scale=draw.scale()) if t.type == I32 else t for t in (x, output))
    if x.data.dtype.kind == "f" and draw.chance():
        x = x.holding(draw.rng.integers(-520, 520, x.shape) / 2 * output.scale)
    return Case([x], [oracle.quantize(x, output)])


def _weights(draw, type):
    """Of a type that NNAPI lacks."""
    count, shape = 16 if "QUANT4" in type else 256, draw.shape()
    low, dtype = (-count // 2, np.int8) if "SIGNED" in type else (0, np.uint8)
    data = draw.rng.integers(low, low + count, shape).astype(dtype)
    if "_PER_" not in type:
        return Tensor(type, data, draw.scale(), draw.int(low, low + count - 1))
    dim = draw.int(0, len(shape) - 1)
    per, fields, each = "channel", {"dim": dim}, shape[dim]
    if type.endswith("BLOCK"):
        per, fields["size"] = "block", draw.choice([1, 2, 3, 16, 32, 1000])
        each = (*shape[:dim], -(-shape[dim] // fields["size"]), *shape[dim + 1 :])
    fields["scales"] = draw.rng.uniform(0.01, 2, each).astype(np.float32)
    fields["zero_points"] = draw.rng.integers(low, low + count, each) * draw.chance(0.8)
    return Tensor(type, data, per_axis={f"{per}_{name}": x for name, x in fields.items()})


@case("DEQUANTIZE")
def dequantize(draw, types, op):
    if types["Q"] not in DTYPES:
        x = _weights(draw, types["Q"])
        return Case([x], [oracle.dequantize(x, draw.output(types["T"]))])
    is_per_channel = types["Q"] == PER_CHANNEL
    shape = draw.shape(empty=not is_per_channel)
    axis = {"channel_dim": draw.int(0, len(shape) - 1)} if is_per_channel else {}
    x = draw.tensor(types["Q"], shape, **axis)
    return Case([x], [oracle.dequantize(x, draw.output(types["T"]))])
