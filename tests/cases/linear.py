from dataclasses import replace

import numpy as np

from tests.cases import Case, case
from tests.oracle.linear import convolve, finished, multiply, numbers, same_padding, spread
from tests.oracle.tensors import I32, PER_CHANNEL, QS8, Tensor

ARITHMETICS = ["nnapi", "litert-reference", "litert-optimized", "xnnpack"]
CHANNELS = [1, 2, 3, 5, 8, 9, 16, 17, 24, 33, 50]


def draw_input(draw, type, shape):
    """Floats hold NaN and infinities, but nothing so large that the order of a sum matters."""
    x = draw.tensor(type, shape, special="FLOAT" not in type)
    if "FLOAT" in type and x.data.size and draw.chance(0.4):
        x.data.flat[draw.rng.integers(0, x.data.size, 2)] = draw.choice([np.inf, -np.inf, np.nan])
    return x


def draw_weights(draw, types, x, shape, axis=0):
    """A filter and its bias. Small quantized weights make ties."""
    options = {"channel_dim": axis} if types["W"] == PER_CHANNEL else {}
    filter = draw.tensor(types["W"], shape, special=x.is_quantized, spread=0.5, **options)
    if not x.is_quantized:
        return filter, draw.tensor(types["B"], (shape[axis],), special=False)
    reach = 2**31 if draw.chance(0.1) else 3000
    if draw.chance(0.3):
        near = filter.zero_point + draw.rng.integers(-1, 2, shape)
        filter, reach = filter.holding(np.clip(near, *filter.range)), 30
    bias = draw.rng.integers(-reach, reach, shape[axis]).astype(np.int32)
    return filter, Tensor(I32, bias, float(np.float32(x.scale * filter.scale)))


def weighted_case(draw, op, product, x, filter, bias, activation, arithmetic, declined=False):
    """The output and its allowance. `product` sums the products of two arrays.

    What XNNPACK has `declined` is left to LiteRT's optimized kernels.
    """
    offset = 0 if bias is None else numbers(bias)
    sums, output = product(numbers(x), numbers(filter)) + offset, draw.output(x.type)
    if x.is_quantized:
        step = x.scale * np.median(filter.channel_scales or filter.scale)
        typical = np.median(np.abs(sums)) if sums.size else 0
        scale = step * max(typical, 1) / draw.choice([3, 30, 100])
        scale = 2 ** np.round(np.log2(scale)) if draw.chance() else scale
        output = replace(output, scale=float(np.float32(scale)))
    falls_back = declined and x.is_quantized and arithmetic == "xnnpack"
    rules = "litert-optimized" if falls_back else arithmetic
    result = finished(op, rules, sums, x, filter, activation, output)
    if "FLOAT" not in x.type:
        return Case([], [result], arithmetic=arithmetic)
    # Each addition rounds by up to 2**-24 of the terms' magnitudes; they mostly cancel.
    finite = np.abs(np.nan_to_num(numbers(x), posinf=0, neginf=0))
    allowance = 2.0**-21 * (product(finite, np.abs(numbers(filter))) + np.abs(offset))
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
    arithmetic, activation, nchw = draw.choice(ARITHMETICS), draw.int(0, 3), draw.chance(0.2)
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

    drawn = weighted_case(draw, op, product, x, filter, bias, activation, arithmetic)
    padding = [scheme] if scheme else [*paddings[1], *paddings[0]]
    drawn.inputs = [x, filter, bias, *padding, *strides[::-1], *extra, activation]
    if dilations != [1, 1]:
        drawn.inputs += [nchw, *dilations[::-1]]
    elif nchw or op == "GROUPED_CONV_2D":
        drawn.inputs += [nchw]
    return in_layout(drawn, nchw)


@case("TRANSPOSE_CONV_2D")
def transposed_convolution(draw, types, op):
    arithmetic, activation, nchw = draw.choice(ARITHMETICS), draw.int(0, 3), draw.chance(0.2)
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
    drawn = weighted_case(draw, op, product, x, filter, bias, activation, arithmetic, declined)
    drawn.inputs = [x, filter, bias]
    in_layout(drawn, nchw)
    shape = Tensor(I32, np.array(drawn.expected[0].shape, np.int32))
    padding = [shape, scheme] if scheme else [before[1], after[1], before[0], after[0]]
    drawn.inputs += [*padding, *strides[::-1], activation, nchw]
    return drawn


@case("FULLY_CONNECTED")
def fully_connected(draw, types, op):
    arithmetic = draw.choice(ARITHMETICS[types["W"] == PER_CHANNEL :])
    rows, depth, activation = (
        draw.choice([0, 1, 1, 2, 7, 9, 19, 150]),
        draw.length(),
        draw.int(0, 3),
    )
    x = draw_input(draw, types["T"], draw.choice([(rows, depth), (1, depth, rows, 1)]))
    weights, bias = draw_weights(draw, types, x, (draw.length(), depth))

    def product(x, weights):
        return multiply(x.reshape(rows, depth), weights.T)

    declined = weights.type == QS8 and weights.zero_point != 0
    drawn = weighted_case(draw, op, product, x, weights, bias, activation, arithmetic, declined)
    drawn.inputs = [x, weights, bias, activation]
    return drawn


@case("BATCH_MATMUL")
def batch_matmul(draw, types, op):
    arithmetic, swaps = draw.choice(ARITHMETICS), (draw.chance(), draw.chance())
    rows, depth, columns = (draw.choice(CHANNELS) for _ in range(3))
    batches, shapes = [draw.int(1, 3) for _ in range(draw.int(0, 2))], []
    for matrix, swap in zip(((rows, depth), (depth, columns)), swaps, strict=True):
        own = batches
        if arithmetic != "nnapi":
            own = [draw.choice([1, size]) for size in batches[draw.int(0, 1) :]]
        shapes.append((*own, *matrix[:: -1 if swap else 1]))
    a = draw_input(draw, types["T"], shapes[0])
    b = draw.tensor(types["T"], shapes[1], special="FLOAT" not in a.type)

    def product(*sides):
        return multiply(
            *(m.swapaxes(-1, -2) if s else m for m, s in zip(sides, swaps, strict=True))
        )

    drawn = weighted_case(draw, op, product, a, b, None, None, arithmetic, b.zero_point != 0)
    drawn.inputs = [a, b, *swaps]
    return drawn
