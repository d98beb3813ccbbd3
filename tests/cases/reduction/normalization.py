from tests.cases import Case, case
from tests.oracle.reduction import normalization as oracle
from tests.oracle.tensors import F16


def axis_of(draw, x):
    """An axis, and the inputs that name it: none, half the time, for the last."""
    axis = draw.choice([None, draw.axis(x.data.ndim)])
    return (-1, []) if axis is None else (axis, [axis])


@case("L2_NORMALIZATION")
def l2(draw, types, op):
    x = draw.tensor(types["T"], spread=draw.choice([4, 4, 1e-7]))
    if x.is_quantized and draw.chance(0.3):  # sums of 0 and 1 take a path of their own
        x = x.holding((x.zero_point + (draw.rng.random(x.shape) < 0.1)).clip(*x.range))
    axis, tail = axis_of(draw, x)
    return Case([x, *tail], [oracle.l2(x, axis)], max_ulp=1 if x.type == F16 else 4)


@case("LOCAL_RESPONSE_NORMALIZATION")
def local_response(draw, types, op):
    x = draw.tensor(types["T"])
    radius = draw.choice([0, 2, 5, 20, 2**31 - 1])
    settings = radius, draw.choice([0.0, 1.0, 9.0]), draw.choice([2**-10, 4.0])
    beta = draw.choice([0.5, 0.75, 1.0, 0.0, 0.3125, -0.25])
    axis, tail = axis_of(draw, x)
    expected = oracle.local_response(x, *settings, beta, axis)
    return Case([x, *settings, beta, *tail], [expected], max_ulp=1 if x.type == F16 else 5)


@case("INSTANCE_NORMALIZATION")
def instance(draw, types, op):
    x = draw.tensor(types["T"], draw.shape(4))
    settings = draw.choice([1.0, -2.5]), draw.choice([0.0, 10.0]), draw.choice([2**-14, 0.0])
    y, nchw = oracle.instance(x, *settings), draw.chance()
    if nchw:
        x, y = (image.holding(image.data.transpose(0, 3, 1, 2)) for image in (x, y))
    return Case([x, *settings, nchw], [y])


@case("LAYER_NORMALIZATION")
def layer(draw, types, op):
    x = draw.tensor(types["T"], special=False)
    scale, bias = (draw.tensor(x.type, x.shape[-1:], special=False) for _ in range(2))
    scale, bias = (given if draw.chance(0.7) else None for given in (scale, bias))
    expected = oracle.layer(x, scale, bias, 2**-7)
    return Case([x, scale, bias, 2**-7], [expected], max_ulp=2, absolute=3e-5)
