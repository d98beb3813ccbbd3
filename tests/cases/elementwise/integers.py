"""Plain 8-bit tensors that stand for floats."""

import numpy as np

from tests.cases import Case, case
from tests.oracle.elementwise import integers
from tests.oracle.tensors import F32, Tensor

U8 = "TENSOR_UINT8"


@case("TABLE")
def table(draw, types, op):
    x, entries = draw.tensor(types["T"]), draw.tensor(types["U"], (256,))
    return Case([x, entries], [entries.holding(entries.data[x.data.astype(int) % 256])])


@case("DYNAMIC_QUANTIZE")
def dynamic_quantize(draw, types, op):
    x = draw.tensor(types["T"], special=draw.chance(0.3))
    x = x.holding(draw.choice([np.abs, np.rint, np.zeros_like, np.positive, np.positive])(x.data))
    levels, scale, zero_point = integers.quantize_by_range(x.data)
    expected = [Tensor(U8, levels), Tensor(F32, scale[None]), Tensor(U8, zero_point[None])]
    return Case([x], expected)
