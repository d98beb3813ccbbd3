import numpy as np

from tests.oracle.elementwise import words
from tests.oracle.elementwise.arithmetic import times
from tests.oracle.tensors import SYMM16, half_away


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
    if x.data.dtype.kind == "i" and not x.is_quantized:
        return output.holding(np.abs(x.data.astype(np.int64)))
    if x.type == SYMM16 and op in ("RSQRT", "EXP", "LOG"):
        undefined = np.float32(output.scale) * {"RSQRT": 2**15 - 1, "LOG": -(2**15), "EXP": 0}[op]

        def function(y):
            return ON_FLOAT32[op](y) if y > 0 or op == "EXP" else undefined

        return output.holding(words.interpolate(function, x.data, x.scale, output.scale))
    result = ON_FLOAT32[op](x.real())
    if not x.is_quantized:
        return output.holding(result)
    scale = np.float32(output.scale)
    if op == "RSQRT":
        steps = np.nan_to_num(half_away(result / scale), nan=np.inf)
    elif op == "ABS":
        steps = times(np.abs(x.steps()), x.scale / output.scale)
    elif op == "SQRT":
        steps = np.nan_to_num(np.trunc(result / scale))
    else:
        steps = np.nan_to_num(half_away(result * (1 / scale)), nan=-np.inf)
    return output.holding(np.clip(steps + output.zero_point, *output.range))
