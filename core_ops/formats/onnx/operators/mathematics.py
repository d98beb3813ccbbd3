"""Functions of one real number, activations among them.

Those that the standard defines by a function body, such as Celu and Swish, are left to it.
"""

from core_ops.formats.onnx.context import OnnxContext
from core_ops.formats.onnx.operators.terms import Term, float_formula, formula
from core_ops.kernels.math.precise import LN2

_DIRECT = {
    "Ceil": "CEIL",
    "Cos": "COS",
    "Erf": "ERF",
    "Exp": "EXP",
    "Expm1": "EXPM1",
    "Floor": "FLOOR",
    "HardSwish": "HARD_SWISH",
    "Log": "LOG",
    "Log1p": "LOG1P",
    "Round": "ROUND",
    "Sigmoid": "LOGISTIC",
    "Sin": "SIN",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
}
_HUGE = 2.0**24  # from here on, adding 1 to a float32 changes nothing


@float_formula(*_DIRECT)
def direct(op: OnnxContext, x: Term) -> Term:
    return x.apply(_DIRECT[op.name])


@float_formula("Reciprocal")
def reciprocal(op: OnnxContext, x: Term) -> Term:
    return 1 / x


@formula("Relu")
def relu(op: OnnxContext, x: Term) -> Term:
    return x.apply("RELU") if x.type.is_float else x.maximum(0)


@formula("PRelu")
def prelu(op: OnnxContext, x: Term, slope: Term) -> Term:
    return x.apply("PRELU", slope) if x.type.is_float else (x * slope).where(x < 0, x)


@float_formula("LeakyRelu")
def leaky_relu(op: OnnxContext, x: Term) -> Term:
    return x.apply("LEAKY_RELU", op.option("alpha"))


@float_formula("Elu", "Selu")
def elu(op: OnnxContext, x: Term) -> Term:
    result = (x.apply("EXPM1") * float(op.option("alpha"))).where(x < 0, x)
    return result * float(op.option("gamma")) if op.name == "Selu" else result


@float_formula("HardSigmoid")
def hard_sigmoid(op: OnnxContext, x: Term) -> Term:
    return x.apply("CLAMP", 0.0, 1.0, op.option("alpha"), op.option("beta"))


@float_formula("Softplus", "Mish")
def softplus(op: OnnxContext, x: Term) -> Term:
    """The standard's bodies overflow from 89 on, or need float64."""
    soft = x.apply("RELU") + (-abs(x)).apply("EXP").apply("LOG1P")
    return x * soft.apply("TANH") if op.name == "Mish" else soft


@float_formula("Tan")
def tan(op: OnnxContext, x: Term) -> Term:
    return x.apply("SIN") / x.apply("COS")


@float_formula("Asin", "Acos")
def asin_or_acos(op: OnnxContext, x: Term) -> Term:
    other = ((1 - x) * (1 + x)).apply("SQRT")
    return x.apply("ATAN2", other) if op.name == "Asin" else other.apply("ATAN2", x)


@float_formula("Atan")
def atan(op: OnnxContext, x: Term) -> Term:
    return x.apply("ATAN2", x.like(1))


def _cosh(x: Term) -> Term:
    root = (abs(x) * 0.5).apply("EXP")  # exp(|x|) overflows before the result does
    rising = root * 0.5 * root
    return rising + 0.25 / rising


@float_formula("Cosh")
def cosh(op: OnnxContext, x: Term) -> Term:
    return _cosh(x)


@float_formula("Sinh")
def sinh(op: OnnxContext, x: Term) -> Term:
    return _cosh(x) * x.apply("TANH")


def _unless_huge(size: Term, result: Term) -> Term:
    """asinh and acosh tend to log(2x), while their formulas overflow."""
    return result.where(size < _HUGE, size.apply("LOG") + LN2)


@float_formula("Asinh")
def asinh(op: OnnxContext, x: Term) -> Term:
    size, square = abs(x), x * x
    result = (size + square / (1 + (1 + square).apply("SQRT"))).apply("LOG1P")
    return _unless_huge(size, result) * x.apply("SIGN")


@float_formula("Acosh")
def acosh(op: OnnxContext, x: Term) -> Term:
    above = x - 1
    return _unless_huge(x, (above + above.apply("SQRT") * (x + 1).apply("SQRT")).apply("LOG1P"))


@float_formula("Atanh")
def atanh(op: OnnxContext, x: Term) -> Term:
    return (x.apply("LOG1P") - (-x).apply("LOG1P")) * 0.5
