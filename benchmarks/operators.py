"""The operators between a model's convolutions, beside LiteRT with XNNPACK, on one thread.

python -m benchmarks.operators [OP...]

opserve's time is a whole `core_ops.run`, under `litert-reference`. LiteRT's is `invoke` alone.
"""

import sys
from functools import partial

import numpy as np

import core_ops
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from tests.oracle.tensors import F32, I32, QS8, Tensor
from tests.support.comparing import argument, metadata
from tests.support.drawing import Draw
from tests.support.litert import interpreter, invoke, one_operator

DRAW = Draw(0)


def _ints(values):
    return Tensor(I32, np.array(values, np.int32))


def _tensor(type, shape, scale=0.0377):
    quantization = {"scale": scale, "zero_point": -3} if type == QS8 else {}
    return DRAW.tensor(type, shape, special=False, **quantization)


def _job(op, inputs, output, fed=1, constants=(), options=None, **fields):
    """The first `fed` inputs are LiteRT's too; its others are `constants`."""
    arguments, declared = list(map(argument, inputs)), [metadata(output)]
    ours = partial(core_ops.run, op, arguments, declared, arithmetic="litert-reference")
    result = output.holding(ours(arithmetic="xnnpack")[0].data)
    tensors = [*inputs[:fed], *constants]
    model = one_operator(op, tensors, [result], options, variable=range(fed), **fields)
    litert = interpreter(model, "xnnpack")
    (theirs,) = invoke(litert, [x.data for x in inputs[:fed]])
    np.testing.assert_allclose(result.data, theirs, 1e-4, 1e-4)
    label = f"{op} {result.data.dtype} {'×'.join(map(str, inputs[0].shape))}"
    return label, {"opserve": ours, "XNNPACK": litert.invoke}


def _elementwise(type):
    x, y = _tensor(type, (1, 56, 56, 64)), _tensor(type, (1, 56, 56, 64), 0.0213)
    channels, out = _tensor(type, (1, 1, 1, 64), 0.0051), _tensor(type, (1,), 0.0461)
    yield partial(_job, "ADD", [x, y, 0], out, 2, options="AddOptions")
    yield partial(_job, "MUL", [x, channels, 0], out, 2, options="MulOptions")
    yield partial(_job, "PRELU", [x, channels], out, constants=[channels])
    yield partial(_job, "HARD_SWISH", [x], out)
    yield partial(_job, "LOGISTIC", [x], _probabilities(type))
    for shape in (1917, 91), (129 * 129, 21), (128 * 128, 2):
        inputs = [_tensor(type, shape), 1.0]
        yield partial(
            _job, "SOFTMAX", inputs, _probabilities(type), 1, (), "SoftmaxOptions", beta=1
        )


def _probabilities(type):
    return DRAW.output(type, **({"scale": 1 / 256, "zero_point": -128} if type == QS8 else {}))


def _images(type):
    for op, shape, taps, stride in [
        ("MAX_POOL_2D", (1, 112, 112, 64), 3, 2),
        ("MAX_POOL_2D", (1, 64, 64, 24), 2, 2),
        ("AVERAGE_POOL_2D", (1, 35, 35, 192), 3, 1),
        ("AVERAGE_POOL_2D", (1, 7, 7, 1280), 7, 1),
    ]:
        x = _tensor(type, shape)
        fields = {"strideH": stride, "strideW": stride, "filterHeight": taps, "filterWidth": taps}
        inputs = [x, 2, stride, stride, taps, taps, 0]
        yield partial(_job, op, inputs, x, options="Pool2DOptions", padding=1, **fields)
    for shape in (1, 7, 7, 1280), (1, 56, 56, 72):
        x, axes = _tensor(type, shape), _ints([1, 2])
        yield partial(_job, "MEAN", [x, axes, 1], x, 1, [axes], "ReducerOptions", keepDims=True)
    for op, shape, side in [
        ("RESIZE_BILINEAR", (1, 33, 33, 21), 257),
        ("RESIZE_BILINEAR", (1, 32, 32, 96), 64),
        ("RESIZE_NEAREST_NEIGHBOR", (1, 32, 32, 96), 64),
    ]:
        x, options = _tensor(type, shape), op.title().replace("_", "") + "Options"
        yield partial(_job, op, [x, side, side, False], x, 1, [_ints([side, side])], options)
    for shape, margins in ((1, 112, 112, 96), [0, 1, 1, 0]), ((1, 64, 64, 24), [0, 0, 0, 4]):
        x, paddings = _tensor(type, shape), _ints([[0, after] for after in margins])
        yield partial(_job, "PAD", [x, paddings], x, 1, [paddings])
    x, y = _tensor(type, (1, 56, 56, 24)), _tensor(type, (1, 56, 56, 64))
    yield partial(_job, "CONCATENATION", [x, y, 3], x, 2, (), "ConcatenationOptions", axis=3)


def main(chosen):
    rows, ratios = [], []
    for job in [job for type in (F32, QS8) for job in (*_elementwise(type), *_images(type))]:
        if not chosen or job.args[0] in chosen:
            label, contestants = job()
            ours, theirs = best_times(contestants).values()
            ratios.append(theirs / ours)
            rows.append([label, f"{ours * 1e6:,.0f}", f"{theirs * 1e6:,.0f}", f"{ratios[-1]:.2f}x"])
    print(machine(), end="\n\n")
    print_table(["Job", "opserve, µs", "LiteRT with XNNPACK, µs", "Ratio"], rows)
    print(f"Geometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
