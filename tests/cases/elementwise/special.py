from tests.cases import Case, case
from tests.oracle.elementwise.special import clamp, special
from tests.oracle.tensors import F32

ULP = {"ERF": 6, "LOG1P": 2, "EXPM1": 3, "SWISH": 5}


@case(*ULP)
def elementwise(draw, types, op):
    x = draw.tensor(types["T"], spread=draw.choice([1e-6, 0.01, 1, 3, 30, 1e20]))
    underflow = 1e-35 * (op == "SWISH")  # its logistic function is 0 before the product is
    return Case([x], [special(op, x)], ULP[op] if x.type == F32 else 1, underflow)


@case("CLAMP")
def clamped(draw, types, op):
    x = draw.tensor(types["T"])
    settings = [draw.choice([-1.5, 0.0, 2.25, float("inf"), float("-inf")]) for _ in range(2)]
    settings += draw.choice([[], [0.2, 0.5], [-3.0, 1.0]])
    return Case([x, *settings], [clamp(x, *settings)])
