"""Verdicts on dynamic-range and 16x8 layers, with LiteRT as the device."""

import numpy as np
import pytest

import core_ops
from tests.oracle.linear import convolve, real_weights
from tests.support.devices import Device, random_inputs, with_faults
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS
from tests.tflite.models import by_channel, f32, single
from tests.tflite.weighted import KINDS, Layer
from tests.trace.conftest import faulty

WINDOW = {"strideH": 1, "strideW": 1}


def three_convolutions(kind):
    net = Layer(Draw(0), KINDS[kind])
    like = net.draw.tensor(net.kind.input, (1, 8, 8, 16), special=False)
    scale = net.input_scale = like.scale
    x = net.input(like)
    for taps in 3, 1, 3:
        weights = net.weights((16, taps, taps, 16), 0, per_channel=True)
        fields = {"fusedActivationFunction": 1, **WINDOW}
        inputs = [x, weights, net.bias(16)]
        scale = net.input_scale = scale * 4 * taps
        x = net.add(
            "CONV_2D",
            inputs,
            net.draw.tensor(like.type, like.shape, scale=scale),
            "Conv2D",
            **fields,
        )
    return net.giving(x).build()


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("kind", ["dynamic", "16x8"])
def test_planted_faults_are_found(kind, back_end):
    data, rng = three_convolutions(kind), np.random.default_rng(0)
    model, device = core_ops.load(data), Device(data, back_end)
    clean = device.run(random_inputs(data, rng))
    for kinds in [], ["bias"], ["missing clamp"], ["padding side"], ["swapped channels"]:
        dump, faults = with_faults(device, clean, kinds, rng)
        assert faulty(core_ops.compare(model, dump)) == [fault.position for fault in faults]


def test_a_device_that_leaves_the_input_in_floats_has_no_fault():
    """As GPUs run such a model."""
    x, filter, bias = f32(1, 8, 8, 16), by_channel(16, 3, 3, 16), f32(16)
    net = single("CONV_2D", [x, filter, bias], None, "Conv2D", **WINDOW)
    sums = convolve(np.float64(x.data), real_weights(filter, ""), [(1, 1)] * 2, (1, 1), (1, 1), 1)
    dump = {0: x.data, net.graph.outputs[0]: np.float32(sums + bias.data)}
    assert core_ops.compare(net.build(), dump)["layers"][0]["verdict"] == "rounding"
    dump[net.graph.outputs[0]][..., 3] += 0.1 * sums.std()
    assert faulty(core_ops.compare(net.build(), dump)) == [0]
