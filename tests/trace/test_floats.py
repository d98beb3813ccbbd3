"""Verdicts on float layers."""

import json

import numpy as np
import pytest

import core_ops
from tests.oracle.tensors import F32, I32, Tensor
from tests.support.devices import Device, HalfDevice
from tests.support.litert import BACK_ENDS, ModelBuilder, one_operator
from tests.trace.conftest import faulty

IMAGE = np.random.default_rng(0).random((1, 8, 8, 3), np.float32)


def float_model(rounded=False):
    """Operation 1 adds up 576 products. `rounded` passes the weights through float16."""
    builder, rng = ModelBuilder(), np.random.default_rng(1)

    def tensor(*shape):
        return Tensor(F32, np.zeros(shape, np.float32))

    def weights(*shape):
        values = rng.normal(0, 1.4 / np.sqrt(np.prod(shape[1:])), shape)
        return builder.constant(Tensor(F32, np.float32(np.float16(values) if rounded else values)))

    def layer(op, inputs, shape, options=None, **fields):
        builder.operator(op, inputs, [y := builder.tensor(tensor(*shape))], options, **fields)
        return y

    x = builder.input(Tensor(F32, IMAGE))
    for depth, channels, size, activation in (3, 64, 3, 1), (64, 16, 3, 0), *[(16, 16, 1, 3)] * 2:
        previous, inputs = x, [x, weights(channels, size, size, depth), weights(channels)]
        options = {"strideH": 1, "strideW": 1, "fusedActivationFunction": activation}
        x = layer("CONV_2D", inputs, (1, 8, 8, channels), "Conv2DOptions", **options)
    x = layer("SUB", [previous, x], (1, 8, 8, 16), "SubOptions")
    x = layer("TANH", [x], (1, 8, 8, 16))
    x = layer(
        "MEAN", [x, builder.constant(Tensor(I32, np.int32([1, 2])))], (1, 16), "ReducerOptions"
    )
    builder.graph.outputs = [layer("SOFTMAX", [x], (1, 16), "SoftmaxOptions", beta=1.0)]
    return builder.build()


MODEL = float_model()


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_float32_devices(back_end):
    device = Device(MODEL, back_end)
    dump = device.run([IMAGE])
    report = core_ops.compare(MODEL, dump)
    assert (report["faults"], report["precision"]) == ([], "float32")
    assert max(layer["allowed"] for layer in report["layers"]) < 1e-4
    ends = {index: dump[index] for index in (0, device.outputs[-1])}
    assert not core_ops.compare(MODEL, ends)["faults"]


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("op", ["LOGISTIC", "TANH", "ELU", "GELU", "HARD_SWISH"])
def test_curves_whose_results_are_all_tiny(op, back_end):
    for x in np.float32([[-9.2], [-17], [-90], [-1e-5], [-2.99999]]):
        model = one_operator(op, [Tensor(F32, x)], [Tensor(F32, x)], "GeluOptions" * (op == "GELU"))
        assert not core_ops.compare(model, Device(model, back_end).run([x]))["faults"], x


def test_a_device_that_adds_up_in_float16():
    device = HalfDevice(MODEL, "litert-reference")
    dump = device.run([IMAGE])
    report = core_ops.compare(MODEL, dump)
    assert (report["faults"], report["precision"], report["arithmetic"]) == ([], "float16", [])
    short, long = (report["layers"][position]["allowed"] for position in (2, 1))
    assert short < long < 0.1
    assert len(core_ops.compare(MODEL, dump, precision="float32")["faults"]) > 5
    for step in 2, 3:
        kept = {index: np.float16(dump[index]) for index in device.outputs[::step]}
        assert not core_ops.compare(MODEL, kept | {0: IMAGE})["faults"]


@pytest.mark.parametrize("strength", [1, 0.01], ids=["bright", "mostly bias"])
def test_headerless_nchw(strength):
    dump = Device(MODEL, "xnnpack").run([IMAGE * np.float32(strength)])
    files = {f"{index}.raw": np.moveaxis(x, -1, 1).tobytes() for index, x in dump.items()}
    report = core_ops.compare(MODEL, files)
    assert not report["faults"]
    assert "NCHW" in report["assumptions"][0]


def test_float16_weights_with_float32_results():
    report = core_ops.compare(MODEL, Device(float_model(rounded=True), "xnnpack").run([IMAGE]))
    assert (report["faults"], report["precision"]) == ([], "float16")
    assert "held to float16" in report["assumptions"][0]


@pytest.mark.parametrize(("kind", "offset"), [(Device, 1e-3), (HalfDevice, 0.25)])
def test_a_wrong_bias(kind, offset):
    device = kind(MODEL, "litert-optimized")
    dump, index = device.run([IMAGE]), device.outputs[1]
    dump[index][..., 3] += np.float32(offset * 1.001)
    report = core_ops.compare(MODEL, device.resume(dump, 2) if kind is Device else dump)
    assert faulty(report) == [1]
    fault = report["layers"][1]["fault"]
    assert (fault["kind"], fault["channels"]) == ("bias", [3])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(value):
    device = Device(MODEL, "litert-reference")
    dump = device.run([IMAGE])
    dump[device.outputs[4]][0, 2, 2, 5] = value
    report = json.loads(
        json.dumps(core_ops.compare(MODEL, device.resume(dump, 5)), allow_nan=False)
    )
    assert faulty(report) == [4]
    assert report["layers"][4]["fault"]["kind"] == "not_finite"
