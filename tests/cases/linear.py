from dataclasses import replace

import numpy as np

from tests.cases import Case, case
from tests.oracle.linear import (
    convolve,
    convolve_volumes,
    finished,
    integer_layer,
    multiply,
    numbers,
    real_weights,
    same_padding,
    spread,
    spread_volumes,
    through_8_bits,
)
from tests.oracle.tensors import DTYPES, F32, I32, QS8, SYMM16, Tensor

ARITHMETICS = ["nnapi", "litert-reference", "litert-optimized", "xnnpack"]
CHANNELS = [1, 2, 3, 5, 8, 9, 16, 17, 24, 33, 50]


def draw_input(draw, type, shape):
    """Floats hold NaN and infinities, but nothing so large that the order of a sum matters."""
    x = draw.tensor(type, shape, special="FLOAT" not in type)
    if "FLOAT" in type and x.data.size and draw.chance(0.4):
        x.data.flat[draw.rng.integers(0, x.data.size, 2)] = draw.choice([np.inf, -np.inf, np.nan])
    return x


def draw_arithmetic(draw, types, is_nnapi=True):
    is_nnapi &= types["T"] != SYMM16 and "QUANT4" not in types["W"]
    return draw.choice(ARITHMETICS[not is_nnapi or is_dynamic(types["T"], types["W"]) :])


def is_dynamic(input_type, filter_type):
    return input_type == F32 and "QUANT" in filter_type


def draw_filter(draw, type, x, shape, axis):
    if "QUANT" not in type:
        return draw.tensor(type, shape, special="FLOAT" not in type, spread=0.5)
    if "QUANT4" not in type and "PER_" not in type:
        return draw.tensor(type, shape, **{"zero_point": 0} if x.type == F32 else {})
    top = 8 if "QUANT4" in type else 128
    filter = Tensor(type, draw.rng.integers(-top, top, shape, np.int8))
    if "CHANNEL" in type:
        scales = tuple(draw.scale() for _ in range(shape[axis]))
        return replace(filter, channel_scales=scales, channel_dim=axis)
    if "BLOCK" not in type:
        return replace(filter, scale=draw.scale())
    size = draw.choice([3, 8, 32])
    scales = np.float32(draw.rng.uniform(0.1, 1, shape[0] * -(-shape[1] // size)))
    return replace(filter, per_axis={"block_scales": scales, "block_size": size, "block_dim": 1})


def draw_weights(draw, types, x, shape, axis=0):
    """A filter and its bias. Small quantized weights make ties."""
    filter = draw_filter(draw, types["W"], x, shape, axis)
    if not x.is_quantized:
        return filter, draw.tensor(types["B"], (shape[axis],), special=False)
    reach = 3000
    if draw.chance(0.1):
        reach = 2**31 if x.type != SYMM16 else 2**28 if types["B"] == I32 else 2**40
    if draw.chance(0.3) and "QUANT4" not in filter.type:
        near = filter.zero_point + draw.rng.integers(-1, 2, shape)
        filter, reach = filter.holding(np.clip(near, *filter.range)), 30
    bias = draw.rng.integers(-reach, reach, shape[axis]).astype(DTYPES[types["B"]])
    scale = float(np.float32(x.scale * filter.scale)) if types["B"] == I32 else 0.0
    return filter, Tensor(types["B"], bias, scale)


def weighted_case(
    draw, op, product, x, filter, bias, activation, arithmetic, declined=False, ranges=None
):
    """The output and its allowance. `product` sums the products of two arrays.

    What XNNPACK has `declined` is left to LiteRT's optimized kernels. With dynamic range,
    `ranges(arithmetic)` gives the axes that share a range, and whether it is asymmetric.
    """
    falls_back = filter.is_quantized and (declined or x.type == SYMM16) and arithmetic == "xnnpack"
    rules = "litert-optimized" if falls_back else arithmetic
    inputs, weights = numbers(x), numbers(filter)
    if is_dynamic(x.type, filter.type):
        axes, asymmetric = ranges(rules)
        inputs, weights = (
            through_8_bits(x.data, axes, rules, asymmetric),
            real_weights(filter, rules),
        )
    offset = 0 if bias is None else numbers(bias)
    sums, output = product(inputs, weights) + offset, draw.output(x.type)
    if is_dynamic(x.type, filter.type) and axes == (1, 2, 3):  # even where a window is all padding
        sums = sums + 0 * inputs.sum(axes, keepdims=True)
    if x.is_quantized:
        step = x.scale * np.median(filter.channel_scales or filter.scale)
        typical = np.median(np.abs(sums)) if sums.size else 0
        levels = draw.choice([3, 30, 100]) * (100 if x.type == SYMM16 else 1)
        scale = step * max(typical, levels / 100, 1) / levels
        scale = 2 ** np.round(np.log2(scale)) if draw.chance() else scale
        output = replace(output, scale=float(np.float32(scale)))
    result = finished(op, rules, sums, x, filter, activation, output, bias)
    if "FLOAT" not in x.type:
        return Case([], [result], arithmetic=arithmetic)
    # Each addition rounds by up to 2**-24 of the terms' magnitudes; they mostly cancel.
    finite = np.abs(np.nan_to_num(inputs, posinf=0, neginf=0))
    allowance = 2.0**-21 * (product(finite, np.abs(weights)) + np.abs(offset))
    return Case([], [result], max_ulp=1, absolute=allowance, arithmetic=arithmetic)


def in_layout(drawn, nchw):
    if nchw:
        for tensors in drawn.inputs, drawn.expected:
            tensors[0] = tensors[0].holding(tensors[0].data.transpose(0, 3, 1, 2).copy())
        if np.ndim(drawn.absolute):
            drawn.absolute = drawn.absolute.transpose(0, 3, 1, 2)
    return drawn


def draw_batches(draw, op):
    return 0 if op != "GROUPED_CONV_2D" and draw.chance(0.05) else draw.choice([1, 1, 2])


@case("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D")
def convolution(draw, types, op):
    arithmetic, activation, nchw = draw_arithmetic(draw, types), draw.int(0, 3), draw.chance(0.2)
    taps = [1, 1] if draw.chance(0.2) else [draw.choice([1, 2, 3, 3, 5]) for _ in "yx"]
    strides = [draw.choice([1, 1, 2, 3]) for _ in "yx"]
    can_dilate = op != "GROUPED_CONV_2D" or arithmetic != "nnapi"
    dilations = [draw.choice([1, 1, 2, 4]) if can_dilate else 1 for _ in "yx"]
    extents = [(t - 1) * d + 1 for t, d in zip(taps, dilations, strict=True)]
    size, scheme = [draw.choice([1, 2, 5, 8, 13, 30]) for _ in "yx"], draw.int(0, 2)
    if scheme == 1:
        paddings = list(map(same_padding, size, extents, strides))
    else:
        paddings = [[draw.int(0, e - 1) if scheme == 0 else 0 for _ in "ab"] for e in extents]
        size = [max(s, e - sum(p)) for s, e, p in zip(size, extents, paddings, strict=True)]
    groups, depth, channels, extra = 1, draw.choice(CHANNELS), draw.choice(CHANNELS), []
    if op == "DEPTHWISE_CONV_2D":
        groups, depth, channels = depth, 1, draw.choice([1, 1, 1, 2, 3, 9])
        extra = [channels]
    elif op == "GROUPED_CONV_2D":
        groups, depth = draw.int(1, 3), draw.choice(CHANNELS[:6])
        extra = [groups]
    x = draw_input(draw, types["T"], (draw_batches(draw, op), *size, groups * depth))
    axis = 3 if op == "DEPTHWISE_CONV_2D" else 0
    shape = (1, *taps, groups * channels) if axis else (groups * channels, *taps, depth)
    filter, bias = draw_weights(draw, types, x, shape, axis)

    def product(x, filters):
        return convolve(x, filters.swapaxes(0, axis), paddings, strides, dilations, groups)

    def ranges(rules):
        is_pointwise = op == "CONV_2D" and taps == strides == [1, 1] and depth + channels > 2
        asymmetric = op != "CONV_2D" or len(set(filter.channel_scales or ())) > 1
        return (3 if is_pointwise and rules == "xnnpack" else (1, 2, 3)), asymmetric

    declined = "QUANT4" in filter.type or (axis == 3 and x.type == F32)
    drawn = weighted_case(
        draw, op, product, x, filter, bias, activation, arithmetic, declined, ranges
    )
    padding = [scheme] if scheme else [*paddings[1], *paddings[0]]
    drawn.inputs = [x, filter, bias, *padding, *strides[::-1], *extra, activation]
    if dilations != [1, 1]:
        drawn.inputs += [nchw, *dilations[::-1]]
    elif nchw or op == "GROUPED_CONV_2D":
        drawn.inputs += [nchw]
    return in_layout(drawn, nchw)


@case("TRANSPOSE_CONV_2D")
def transposed_convolution(draw, types, op):
    arithmetic, activation, nchw = draw_arithmetic(draw, types), draw.int(0, 3), draw.chance(0.2)
    scheme, axes = draw.int(0, 2), []
    for _ in "yx":
        size, taps, stride = draw.int(1, 6), draw.int(1, 5), draw.int(1, 3)
        full = (size - 1) * stride + taps
        if scheme == 1:
            outputs = size * stride - draw.int(0, stride - 1)
            cropped = same_padding(outputs, taps, stride)[0]
        else:
            cropped = draw.int(0, full) if scheme == 0 else 0
            outputs = max(full - cropped - draw.int(-3, 2), 1) if scheme == 0 else full
        axes.append((size, taps, stride, cropped, full - cropped - outputs, outputs))
    size, taps, strides, before, after, outputs = zip(*axes, strict=True)
    x = draw_input(draw, types["T"], (draw_batches(draw, op), *size, draw.choice(CHANNELS)))
    filter, bias = draw_weights(draw, types, x, (draw.choice(CHANNELS), *taps, x.shape[3]))

    def product(x, filters):
        return spread(x, filters, before, strides, outputs)

    declined = scheme == 1 and np.less(taps, strides).any()
    options = activation, arithmetic, declined, lambda rules: ((1, 2, 3), True)
    drawn = weighted_case(draw, op, product, x, filter, bias, *options)
    drawn.inputs = [x, filter, bias]
    in_layout(drawn, nchw)
    shape = Tensor(I32, np.array(drawn.expected[0].shape, np.int32))
    padding = [shape, scheme] if scheme else [before[1], after[1], before[0], after[0]]
    drawn.inputs += [*padding, *strides[::-1], activation, nchw]
    return drawn


@case("CONV_3D", "TRANSPOSE_CONV_3D")
def volumes(draw, types, op):
    arithmetic, activation, scheme = draw.choice(ARITHMETICS[1:]), draw.int(0, 3), draw.int(1, 2)
    taps, strides, dilations = (np.array([draw.int(1, 3) for _ in "zyx"]) for _ in range(3))
    extents = (taps - 1) * dilations + 1
    size = np.array([draw.int(1, 6) for _ in "zyx"]) + (extents - 1) * (scheme == 2)
    paddings = np.array(list(map(same_padding, size, extents, strides))) * (scheme == 1)
    windows = (size + paddings.sum(1) - extents) // strides + 1
    batches, depth, channels = draw.int(1, 2), draw.choice(CHANNELS), draw.choice(CHANNELS)
    is_transposed = op != "CONV_3D"
    x = draw.tensor(F32, (batches, *(windows if is_transposed else size), depth), special=False)
    shape = (*taps, *(depth, channels)[:: -1 if is_transposed else 1])
    filter, bias = (draw.tensor(F32, own, special=False) for own in (shape, (channels,)))

    def product(x, filters):
        if is_transposed:
            return spread_volumes(x, filters, paddings, strides, dilations, size)
        return convolve_volumes(x, filters, paddings, strides, dilations, windows)

    drawn = weighted_case(draw, op, product, x, filter, bias, activation, arithmetic)
    steps = [Tensor(I32, np.int32(own)) for own in (strides, dilations)]
    drawn.inputs = [x, filter, bias, scheme, *steps, activation]
    drawn.inputs += [Tensor(I32, np.int32(drawn.expected[0].shape))] * is_transposed
    return drawn


@case("FULLY_CONNECTED")
def fully_connected(draw, types, op):
    arithmetic = draw_arithmetic(draw, types, "CHANNEL" not in types["W"])
    rows, depth, activation = (
        draw.choice([0, 1, 1, 2, 7, 9, 19, 150]),
        draw.length(),
        draw.int(0, 3),
    )
    x, units = draw_input(draw, types["T"], (rows, depth)), draw.length()
    weights, bias = draw_weights(draw, types, x, (units, depth))
    is_4_bits, asymmetric = "QUANT4" in weights.type, arithmetic != "nnapi" and draw.chance()

    def product(x, weights):
        return multiply(x, weights.T)

    def ranges(rules):
        is_large = is_4_bits and units >= 4 and depth >= 32 and depth % 2 == 0
        return 1, "BLOCK" in weights.type or (asymmetric and not (is_large and "optim" in rules))

    declined = (weights.type == QS8 and weights.zero_point != 0) or (is_4_bits and depth % 2)
    drawn = weighted_case(
        draw, op, product, x, weights, bias, activation, arithmetic, declined, ranges
    )
    x = x.holding(x.data.reshape(draw.choice([(rows, depth), (1, depth, rows, 1)])))
    drawn.inputs = [x, weights, bias, activation, *[True] * asymmetric]
    return drawn


@case("BATCH_MATMUL")
def batch_matmul(draw, types, op):
    arithmetic, swaps = draw_arithmetic(draw, types), (draw.chance(), draw.chance())
    rows, depth, columns = (draw.choice(CHANNELS) for _ in range(3))
    batches, shapes = [draw.int(1, 3) for _ in range(draw.int(0, 2))], []
    for matrix, swap in zip(((rows, depth), (depth, columns)), swaps, strict=True):
        own = batches
        if arithmetic != "nnapi":
            own = [draw.choice([1, size]) for size in batches[draw.int(0, 1) :]]
        shapes.append((*own, *matrix[:: -1 if swap else 1]))
    a = draw_input(draw, types["T"], shapes[0])
    b = draw_filter(draw, types["W"], a, shapes[1], len(shapes[1]) - 1 - swaps[1])
    asymmetric = arithmetic != "nnapi" and draw.chance()

    def product(*sides):
        return multiply(
            *(m.swapaxes(-1, -2) if s else m for m, s in zip(sides, swaps, strict=True))
        )

    bias = activation = None
    if arithmetic == "xnnpack" and a.type == b.type == "TENSOR_FLOAT32":
        bias, activation = draw.tensor(a.type, (columns,), special=False), draw.int(0, 3)
    options = arithmetic, b.zero_point != 0, lambda rules: (-1 - swaps[0], asymmetric)
    drawn = weighted_case(draw, op, product, a, b, bias, activation, *options)
    drawn.inputs = [
        a,
        b,
        *swaps,
        *([asymmetric, bias, activation] if bias else [True] * asymmetric),
    ]
    return drawn


@case("DEQUANTIZE_ROWS")
def dequantize_rows(draw, types, op):
    type, shape = types["Q"], (draw.int(1, 5), draw.length())
    top = 8 if "QUANT4" in type else 128
    low, high = (-top, top) if "SIGNED" in type or "_SYMM" in type else (0, 2 * top)
    size, per = draw.choice([3, 8, 32]), "block" if "BLOCK" in type else "channel"
    blocks = -(-shape[1] // size) if per == "block" else 1
    counts = (shape[0], blocks) if "PER_" in type else (1, 1)
    scales = np.float32(draw.rng.uniform(0.1, 2, counts))
    zero_points = draw.rng.integers(low, high, counts) * ("ASYMM" in type)
    data = draw.rng.integers(low, high, shape)
    table = Tensor(type, data, float(scales[0, 0]), int(zero_points[0, 0]))
    if "PER_" in type:
        fields = {"scales": scales.ravel(), "dim": int(per == "block")}
        fields |= {"zero_points": zero_points.ravel()} if "ASYMM" in type else {}
        fields |= {"size": size} if per == "block" else {}
        table = Tensor(type, data, per_axis={f"{per}_{name}": x for name, x in fields.items()})
    own = np.arange(shape[1]) // size % counts[1]
    real = np.float32(data - zero_points[:, own]) * scales[:, own]
    lookups = draw.rng.integers(0, shape[0], draw.int(1, 6), np.int32)
    return Case([Tensor(I32, lookups), table], [Tensor(F32, real[lookups])])


def integer_case(draw, types, x, filter, channels, product, activation=0):
    def some(type, count, chance=0.7):
        size = draw.choice([1, count])
        return draw.tensor(type, (size,), special=False) if draw.chance(chance) else None

    zero_points = [some(x.type, 1), some(filter.type, channels)]
    floats = [None] * 3
    if "S" in types:
        floats = [some(F32, 1, chance=1), some(F32, channels), some(F32, channels)]
    given = [None if own is None else own.data for own in zero_points + floats]
    result = integer_layer(product, x.data, filter.data, *given, activation)
    return Case([x, filter, *zero_points, *floats], [Tensor(F32 if "S" in types else I32, result)])


@case("INTEGER_MATMUL")
def integer_matmul(draw, types, op):
    rows, depth, channels = draw.choice([1, 2, 7, 20]), draw.length(), draw.choice(CHANNELS)
    first, second = draw.choice([((), ()), ((2,), ()), ((), (3,)), ((2, 1), (3,)), ((2,), (2,))])
    first, second = (*first, rows, depth), (*second, depth, channels)
    if draw.chance(0.1):
        first = (depth,)
    elif draw.chance(0.1):
        second, channels = (depth,), 1

    is_reduced = types["W"] == "TENSOR_INT8" and draw.chance()

    def product(x, filter, zero_points):
        return x @ ((filter.clip(-64, 64) if is_reduced else filter) - zero_points)

    x, filter = draw.tensor(types["T"], first), draw.tensor(types["W"], second)
    drawn = integer_case(draw, types, x, filter, channels, product)
    drawn.inputs.append(is_reduced)
    return drawn


@case("INTEGER_CONV_2D")
def integer_convolution(draw, types, op):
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

    drawn = integer_case(draw, types, x, filter, groups * share, product, activation)
    drawn.inputs += [*paddings[1], *paddings[0], *strides[::-1], groups, activation]
    drawn.inputs += dilations[::-1]
    return drawn
