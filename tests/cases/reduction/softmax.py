from dataclasses import replace

from tests.cases import Case, case
from tests.oracle.reduction import softmax as oracle
from tests.oracle.tensors import F16, SYMM16


@case("SOFTMAX")
def softmax(draw, types, op):
    x = draw.tensor(types["T"], draw.shape(empty=True), special=draw.chance(0.3))
    x = replace(x, scale=x.scale / 512) if x.type == SYMM16 else x
    beta, axis = draw.choice([1.0, 1.0, 0.125, 2.5, 100.0]), draw.axis(x.data.ndim)
    inputs = [x, beta, axis]
    if draw.chance() or not x.shape[axis]:
        inputs, axis = [x, beta], -1
    if not x.data.size:
        quantization = {"scale": 1 / 256, "zero_point": x.range[0]} if x.is_quantized else {}
        quantization = {"scale": 2.0**-15} if x.type == SYMM16 else quantization
        return Case(inputs, [draw.tensor(x.type, x.shape, **quantization)])
    return Case(inputs, [oracle.softmax(x, beta, axis)], max_ulp=1 if x.type == F16 else 8)


@case("QUANTIZED_SOFTMAX")
def quantized_softmax(draw, types, op):
    x, beta = draw.tensor(types["T"]), draw.choice([1.0, 0.125, 2.5])
    axis = draw.axis(x.data.ndim)
    return Case([x, beta, axis], [oracle.quantized_softmax(x, beta, axis, draw.output(types["U"]))])


@case("LOG_SOFTMAX")
def log_softmax(draw, types, op):
    x = draw.tensor(types["T"], draw.shape(draw.int(1, 5)), special=draw.chance(0.3))
    axis = draw.axis(x.data.ndim)
    if x.is_quantized:
        expected = oracle.quantized_log_softmax(x, axis)
        return Case([x, 1.0, axis], [expected], arithmetic="litert-optimized")
    beta = draw.choice([1.0, 0.125, 2.5, 0.0])
    expected = x.holding(oracle.log_softmax(x, beta, axis))
    # The sum is near 1 or more, so its rounding is an absolute error in its logarithm.
    return Case([x, beta, axis], [expected], max_ulp=1 if x.type == F16 else 2, absolute=5e-7)
