import numpy as np

from tests.cases import Case, case
from tests.oracle.reduction import folds as oracle
from tests.oracle.tensors import F16, F32, I32, I64, Tensor


def call(draw, op, x, output=None):
    """The inputs and the expected outputs, for some axes with repeats among them."""
    axes = [draw.axis(x.data.ndim) for _ in range(draw.int(1, 3))]
    keep = draw.chance()
    flag = (draw.choice([1, 2]) if keep else draw.int(-1, 0)) if op == "MEAN" else keep
    expected = oracle.reduce(op, x, axes, keep, output or x)
    return [x, Tensor(I32, np.array(axes, np.int32)), flag], [expected]


def operand(draw, type):
    return draw.tensor(type, draw.shape(draw.int(1, 6 if type in (I32, I64) else 4)))


@case("MEAN", "REDUCE_SUM")
def sums(draw, types, op):
    x = operand(draw, types["T"])
    if x.type in (F32, F16):
        # Eighths add up exactly, in any order.
        finite = np.clip(np.round(x.real().clip(-100, 100) * 8) / 8, -100, 100)
        x = x.holding(np.where(np.isfinite(x.data), finite + 0, x.data))
    output = draw.output(x.type) if x.is_quantized and op == "REDUCE_SUM" else None
    return Case(*call(draw, op, x, output), max_ulp=int(x.type == F16))


@case("REDUCE_PROD")
def products(draw, types, op):
    x = operand(draw, types["T"])
    if x.type in (F32, F16):
        # Near ±1, so that no order of the factors overflows.
        factors = np.copysign(draw.rng.uniform(0.95, 1.05, x.shape), x.data)
        x = x.holding(np.where(np.isfinite(x.data) & (x.data != 0), factors, x.data))
    return Case(*call(draw, op, x), max_ulp=1 if x.type == F16 else 64)


@case("REDUCE_MAX", "REDUCE_MIN")
def extremes(draw, types, op):
    # The allowance is less than any step, and lets +0 stand for -0.
    return Case(*call(draw, op, operand(draw, types["T"])), absolute=1e-60)


@case("REDUCE_ANY", "REDUCE_ALL")
def truths(draw, types, op):
    x = operand(draw, types["T"])
    rare = draw.rng.random(x.shape) < draw.choice([0.01, 0.3])
    return Case(*call(draw, op, x.holding(rare ^ (op == "REDUCE_ALL"))))


@case("CUMSUM")
def cumsum(draw, types, op):
    x = draw.tensor(types["T"], draw.shape(draw.int(1, 5), empty=True))
    options = draw.axis(x.data.ndim), draw.chance(), draw.chance()
    return Case([x, *options], [oracle.cumsum(x, *options) if x.data.size else x])
