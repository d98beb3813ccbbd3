"""The loader's small models, on each of LiteRT's back ends."""

import json

import numpy as np
import pytest

import core_ops
from tests.support.devices import litert_dump
from tests.support.litert import BACK_ENDS, OPTIMIZED, XNNPACK
from tests.tflite import test_movement, test_recurrent
from tests.tflite.test_models import detector, looping, recurrent_nets
from tests.tflite.test_operators import NETS, name_of

CONSTANT = "SHAPE", "RANK", "ZEROS_LIKE"
BY_KIND = {(name_of(net), net.feed[0].dtype): net for net in NETS if name_of(net) not in CONSTANT}
MISSTATED = "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"
OTHERS = [*recurrent_nets(), detector(True, 4), detector(False, 4), looping(3)]
OTHERS += [*test_recurrent.samples(), *test_movement.samples()]


@pytest.mark.parametrize("net", [*BY_KIND.values(), *OTHERS], ids=name_of)
def test_right_results_pass_and_a_wrong_element_does_not(net):
    data = net.build()
    model, indices = core_ops.load(data), [*net.graph.inputs, *net.graph.outputs]
    for back_end in BACK_ENDS:
        dump = litert_dump(data, net.feed, back_end, indices)
        report = core_ops.compare(model, dump)
        assert not report["faults"], back_end
        # XNNPACK leaves an operator to the optimized kernels if the file misstates its shapes.
        is_declined = back_end == XNNPACK and name_of(net) in MISSTATED
        if report["precision"] is None and not model.warnings:
            assert (OPTIMIZED if is_declined else back_end) in report["arithmetic"]
    index = net.graph.outputs[0]
    result = dump[index] = np.ravel(dump[index])
    if result.dtype.kind == "f":
        result[0] += 1 + np.abs(result).max()
    else:
        result[0] ^= result.dtype.type(64)
    assert json.loads(json.dumps(core_ops.compare(model, dump), allow_nan=False))["faults"]
