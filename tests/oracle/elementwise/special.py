import math

import numpy as np

_FUNCTIONS = {"ERF": np.vectorize(math.erf, [float]), "LOG1P": np.log1p, "EXPM1": np.expm1}
_FUNCTIONS["SWISH"] = lambda x: x / (1 + np.exp(-x))


@np.errstate(all="ignore")
def special(op, x):
    return x.holding(_FUNCTIONS[op](x.data.astype(np.float64)))


@np.errstate(all="ignore")
def clamp(x, low, high, slope=1, offset=-0.0):
    line = x.real() * np.float32(slope) + np.float32(offset)
    raised = np.where(line < low, np.float32(low), line)
    return x.holding(np.where(raised > high, np.float32(high), raised))
