import math

import numpy as np

_FUNCTIONS = {"ERF": np.vectorize(math.erf, [float]), "LOG1P": np.log1p, "EXPM1": np.expm1}


@np.errstate(all="ignore")
def special(op, x):
    return x.holding(_FUNCTIONS[op](x.data.astype(np.float64)))
