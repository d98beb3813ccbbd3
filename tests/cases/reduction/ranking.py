import numpy as np

from tests.cases import Case, case
from tests.oracle.reduction import ranking as oracle
from tests.oracle.tensors import F16, F32, I32, QS8, QU8


def scores(draw, type):
    """Half the time drawn from a few of their own elements, so that many tie."""
    x = draw.tensor(type, draw.shape(draw.int(1, 5)))
    return x.holding(draw.rng.choice(x.data.ravel()[:5], x.shape)) if draw.chance() else x


@case("ARGMAX", "ARGMIN")
def arg_extreme(draw, types, op):
    x = scores(draw, types["T"])
    axis = draw.choice([draw.axis(x.data.ndim), int(np.argmax(x.shape))])
    found = oracle.arg_extreme(op, x, axis, skips_nan=types["I"] != I32)
    return Case([x, axis], [draw.output(types["I"]).holding(found)])


@case("TOPK_V2")
def top_k(draw, types, op):
    x = scores(draw, types["T"])
    k = min(draw.choice([1, 2, 5, draw.length()]), x.shape[-1])
    return Case([x, k], oracle.top_k(x, k, later_first=x.type in (F32, F16, I32, QU8, QS8)))
