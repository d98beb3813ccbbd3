"""The operations on plain 8-bit tensors that stand for floats."""

import numpy as np

from tests.cases import Case, case
from tests.cases.linear import CHANNELS
from tests.oracle import integers
from tests.oracle.linear import convolve
from tests.oracle.tensors import F32, I32, Tensor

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


def layer_case(draw, types, x, filter, channels, product, activation=0):
    def numbers(type, count, chance=0.7):
        size = draw.choice([1, count])
        return draw.tensor(type, (size,), special=False) if draw.chance(chance) else None

    zero_points = [numbers(x.type, 1), numbers(filter.type, channels)]
    floats = [None] * 3
    if "S" in types:
        floats = [numbers(F32, 1, chance=1), numbers(F32, channels), numbers(F32, channels)]
    given = [None if own is None else own.data for own in zero_points + floats]
    result = integers.layer(product, x.data, filter.data, *given, activation)
    return Case([x, filter, *zero_points, *floats], [Tensor(F32 if "S" in types else I32, result)])


@case("INTEGER_MATMUL")
def matmul(draw, types, op):
    rows, depth, channels = draw.choice([1, 2, 7, 20]), draw.length(), draw.choice(CHANNELS)
    first, second = draw.choice([((), ()), ((2,), ()), ((), (3,)), ((2, 1), (3,)), ((2,), (2,))])
    first, second = (*first, rows, depth), (*second, depth, channels)
    if draw.chance(0.1):
        first = (depth,)
    elif draw.chance(0.1):
        second, channels = (depth,), 1

    is_reduced = types["W"] != U8 and draw.chance()

    def product(x, filter, zero_points):
        return x @ ((filter.clip(-64, 64) if is_reduced else filter) - zero_points)

    x, filter = draw.tensor(types["T"], first), draw.tensor(types["W"], second)
    drawn = layer_case(draw, types, x, filter, channels, product)
    drawn.inputs.append(is_reduced)
    return drawn


@case("INTEGER_CONV_2D")
def convolution(draw, types, op):
    taps, strides, dilations = ([draw.choice([1, 1, 2, 3]) for _ in "yx"] for _ in range(3))
    paddings = [(draw.int(0, 3), draw.int(0, 3)) for _ in "yx"]
    size = [(t - 1) * d + draw.choice([1, 2, 9]) for t, d in zip(taps, dilations, strict=True)]
    groups = draw.choice([1, 1, 2, 9])
    depth, share = (1, 1) if groups > 2 else (draw.choice([1, 3, 8]), draw.choice(CHANNELS))
    x = draw.tensor(types["T"], (draw.int(1, 2), *size, groups * depth))
    filter = draw.tensor(types["W"], (groups * share, *taps, depth))
    activation = draw.int(0, 3) if "S" in types else 0

    def product(x, filter, zero_points):
        filter = filter - np.reshape(zero_points, (-1, 1, 1, 1))
        return convolve(x, filter, paddings, strides, dilations, groups)

    drawn = layer_case(draw, types, x, filter, groups * share, product, activation)
    drawn.inputs += [*paddings[1], *paddings[0], *strides[::-1], groups, activation]
    drawn.inputs += dilations[::-1]
    return drawn
