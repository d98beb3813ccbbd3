"""Each case stays within NNAPI, or else uses what only LiteRT takes and says so."""

import numpy as np

from tests.cases import Case
from tests.oracle.tensors import DTYPES, I32, Tensor


def ints(values, type=I32):
    return Tensor(type, np.array(values, DTYPES[type]))


def moved(inputs, like, *results, beyond=False):
    expected = [like.holding(np.atleast_1d(result)) for result in results]
    return Case(inputs, expected, arithmetic="litert-reference" if beyond else "nnapi")


def some_tensor(draw, types, *, empty=False):
    """A tensor, and whether the case may go beyond NNAPI."""
    beyond = draw.chance(0.3)
    shape = draw.shape(draw.int(1, 6 if beyond else 4), empty=empty)
    return draw.tensor(types["T"], shape), beyond


def alike(draw, x, shape):
    return x.holding(draw.tensor(x.type, shape).data)


def some_axis(draw, rank, negative):
    return draw.int(-rank if negative else 0, rank - 1)


def some_scalar(draw, types):
    """A scalar of the row's type, and the element that it makes."""
    value = draw.tensor(types["S"], (1,)).data.reshape(())
    return value.item(), value.astype(DTYPES[types["T"]])
