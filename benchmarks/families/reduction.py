"""Softmax, normalization, reductions, ranking, pooling and resizing.

Images are NHWC for opserve and NCHW for ONNX Runtime: each has the layout it is built for.
"""

from functools import partial

import numpy as np

import core_ops
from benchmarks.onnx_peer import node, onnx_call

_RANDOM = np.random.default_rng(0)


def _floats(*shape):
    return _RANDOM.standard_normal(shape, np.float32)


def _bytes(*shape):
    return _RANDOM.integers(0, 256, shape, np.uint8)


def _quantized(x):
    return core_ops.tensor(x, "TENSOR_QUANT8_ASYMM", scale=0.06, zero_point=128)


def _nchw(x):
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2))


def _job(label, op, inputs, ort, numpy=None):
    x, *rest = inputs
    operands = [_quantized(x) if x.dtype == np.uint8 else x, *rest]
    contestants = {"opserve": partial(core_ops.run, op, operands), "ORT": ort, "NumPy": numpy}
    label = f"{op} {x.dtype} {'×'.join(map(str, x.shape))}{label}"
    return label, {name: call for name, call in contestants.items() if call}


def _ort(op, x, *constants, outputs=("y",), **attributes):
    named = {f"c{i}": value for i, value in enumerate(constants) if value is not None}
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    return onnx_call([node(op, ["x", *names], outputs, **attributes)], {"x": x}, named, outputs)


def _numpy_softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _normalizations():
    x = _floats(1917, 91)
    yield _job("", "SOFTMAX", [x, 1.0], _ort("Softmax", x), partial(_numpy_softmax, x))
    yield _job("", "LOG_SOFTMAX", [x, 1.0, -1], _ort("LogSoftmax", x))
    q = _bytes(64, 1001)
    yield _job("", "SOFTMAX", [q, 1.0], None, lambda: _numpy_softmax(q * np.float32(0.06)))
    x = _floats(256, 512)
    yield _job("", "L2_NORMALIZATION", [x], _ort("LpNormalization", x))
    x = _floats(1, 27, 27, 256)
    ort = _ort("LRN", _nchw(x), size=5, alpha=5e-4, beta=0.75, bias=2.0)
    yield _job("", "LOCAL_RESPONSE_NORMALIZATION", [x, 2, 2.0, 1e-4, 0.75], ort)
    x = _floats(1, 64, 64, 128)
    ort = _ort("InstanceNormalization", _nchw(x), np.ones(128, "f"), np.zeros(128, "f"))
    yield _job("", "INSTANCE_NORMALIZATION", [x, 1.0, 0.0, 1e-5, False], ort)


def _reductions():
    x, q, axes = _floats(1, 28, 28, 240), _bytes(1, 28, 28, 240), np.int32([1, 2])
    ort = _ort("ReduceMean", _nchw(x), np.int64([2, 3]))
    yield _job(", height and width", "MEAN", [x, axes, 1], ort, partial(x.mean, (1, 2)))
    yield _job(", height and width", "MEAN", [q, axes, 1], None, partial(q.sum, (1, 2), np.int32))
    x = _floats(512, 768)
    for name, axis in ("Sum", 1), ("Sum", 0), ("Max", 1), ("Min", 0), ("Prod", 1):
        data = 1 + x / 100 if name == "Prod" else x
        peers = (
            _ort(f"Reduce{name}", data, np.int64([axis])),
            partial(getattr(data, name.lower()), axis),
        )
        yield _job(
            f", axis {axis}", f"REDUCE_{name.upper()}", [data, np.int32([axis]), True], *peers
        )
    truths = x > 4
    yield _job("", "REDUCE_ANY", [truths, np.int32([1]), False], None, partial(truths.any, 1))
    ours = partial(core_ops.run, "CUMSUM", [x, 1, False, False], arithmetic="litert-reference")
    ort = _ort("CumSum", x, np.array(1))
    yield "CUMSUM float32 512×768", {"opserve": ours, "ORT": ort, "NumPy": partial(x.cumsum, 1)}


def _rankings():
    for x in _floats(1, 129, 129, 21), _bytes(1, 129, 129, 21), _floats(64, 1001):
        yield _job("", "ARGMAX", [x, -1], _ort("ArgMax", x, axis=-1), partial(x.argmax, -1))
    for x, k in (_floats(64, 1001), 5), (_floats(1, 20000), 300):
        yield _job(
            f", k {k}", "TOPK_V2", [x, k], _ort("TopK", x, np.int64([k]), outputs=("y", "i"))
        )


def _images():
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    x, q = _floats(1, 112, 112, 64), _bytes(1, 112, 112, 64)
    for op, name, image in [
        ("MAX_POOL_2D", "MaxPool", x),
        ("MAX_POOL_2D", "MaxPool", q),
        ("AVERAGE_POOL_2D", "AveragePool", x),
        ("L2_POOL_2D", "LpPool", x),
    ]:
        yield _job(", 3×3", op, [image, 2, 2, 2, 3, 3, 0], _ort(name, _nchw(image), **window))
    for op, mode in ("RESIZE_BILINEAR", "linear"), ("RESIZE_NEAREST_NEIGHBOR", "nearest"):
        style = {
            "mode": mode,
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        }
        for x in _floats(1, 33, 33, 21), _bytes(1, 33, 33, 21):
            ort = _ort("Resize", _nchw(x), None, None, np.int64([1, 21, 129, 129]), **style)
            yield _job(" to 129×129", op, [x, 129, 129, False], ort)


def jobs():
    for group in _normalizations, _reductions, _rankings, _images:
        yield from group()
