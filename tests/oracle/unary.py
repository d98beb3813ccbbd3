import numpy as np

from tests.oracle.tensors import half_away


def _correctly_rounded(function):
    return lambda x: function(x.astype(np.float64)).astype(np.float32)


ON_FLOAT32 = {
    "ABS": np.abs,
    "FLOOR": np.floor,
    "SQRT": np.sqrt,
    "RSQRT": lambda x: np.float32(1) / np.sqrt(x),
    "EXP": _correctly_rounded(np.exp),
    "LOG": _correctly_rounded(np.log),
    "SIN": _correctly_rounded(np.sin),
}


@np.errstate(all="ignore")
def unary(op, x, output):
    if x.data.dtype == np.int32:
        return output.holding(np.abs(x.data.astype(np.int64)))
    result = ON_FLOAT32[op](x.real())
    if not x.is_quantized:
        return output.holding(result)
    steps = half_away(result / np.float32(output.scale)) + output.zero_point
    low, high = output.range
    return output.holding(np.where(np.isnan(steps), high, np.clip(steps, low, high)))
