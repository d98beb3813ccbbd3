from tests.cases import Case, case
from tests.oracle.elementwise.unary import unary


@case("ABS", "FLOOR", "SQRT", "RSQRT", "EXP", "LOG", "SIN")
def elementwise(draw, types, op):
    x = draw.tensor(types["T"], spread=draw.choice([0.01, 1, 30, 1e4, 1e20]))
    tolerance = {"TENSOR_FLOAT32": 2, "TENSOR_FLOAT16": 1} if op in ("EXP", "LOG", "SIN") else {}
    return Case([x], [unary(op, x, draw.output(x.type))], max_ulp=tolerance.get(x.type, 0))
