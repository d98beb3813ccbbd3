"""A dump that shows too little is never called clean, and low precision hides no fault."""

import numpy as np
import pytest

import core_ops
from examples.faulty_device import picture
from tests.oracle.tensors import Tensor
from tests.support.devices import BfloatDevice, with_bias_moved
from tests.support.litert import one_operator
from tests.support.shared import MODELS, recorded_dumps
from tests.trace.conftest import faulty


def keeping(small, positions):
    kept = {small.outputs[position] for position in positions}
    return {i: x for i, x in small.clean.items() if i in kept or i not in small.outputs}


@pytest.mark.parametrize("positions", [range(24), [*range(0, 24, 2), 23]])
def test_a_whole_or_fused_dump_is_clean(small, positions):
    report = core_ops.compare(small.model, keeping(small, positions))
    assert (report["conclusion"], report["unjudged"], report["dump_next"]) == ("no_fault", [], [])
    assert report["summary"].startswith("No fault")


def test_the_first_layers_alone_say_nothing_of_the_rest(small):
    report = core_ops.compare(small.model, keeping(small, range(3)))
    assert (report["conclusion"], report["unjudged"]) == ("inconclusive", list(range(3, 24)))
    assert report["summary"].startswith("Inconclusive: 3 of 24 operations were checked")


def test_an_output_of_another_class_is_not_clean(small):
    dump, last = keeping(small, [23]), small.outputs[23]
    report = core_ops.compare(small.model, dump | {last: np.roll(dump[last], 1)})
    assert report["conclusion"] in ("fault", "inconclusive")


def test_it_says_which_tensors_to_dump_next(small):
    dump, last = keeping(small, [23]), small.outputs[23]
    nudged = dump[last] - (dump[last] == dump[last].max()).astype(dump[last].dtype)
    report = core_ops.compare(small.model, dump | {last: nudged})
    wanted = [tensor["index"] for tensor in report["dump_next"]]
    assert report["conclusion"] == "inconclusive"
    assert f"and {wanted[-1]} next" in report["summary"]
    more = dump | {index: small.clean[index] for index in wanted}
    assert core_ops.compare(small.model, more)["conclusion"] == "no_fault"


def test_unrelated_layers_suggest_another_model(small):
    rng = np.random.default_rng(0)
    dump = {i: rng.permuted(x.ravel()).reshape(x.shape) for i, x in small.clean.items()}
    report = core_ops.compare(small.model, dump)
    assert report["summary"].startswith("The dump seems to be of another model")


def test_a_bfloat16_device_is_clean_but_for_its_faults(small):
    dump = BfloatDevice(small.data, "xnnpack").run([picture()])
    assert len(faulty(core_ops.compare(small.model, dump, precision="float32"))) >= 3
    report = core_ops.compare(small.model, dump)
    assert (report["conclusion"], report["precision"]) == ("no_fault", "bfloat16")
    altered, position = with_bias_moved(small.data, dump, np.random.default_rng(0))
    assert faulty(core_ops.compare(altered, dump)) == [position]


def test_faults_in_an_exact_device_are_not_taken_for_bfloat16(small):
    dump = dict(small.clean)
    for position in 1, 3, 5, 6:
        y = dump[small.outputs[position]].copy()
        y.flat[np.abs(y.astype(int)).argmin()] += 2
        dump = small.device.resume(dump | {small.outputs[position]: y}, position + 1)
    assert faulty(core_ops.compare(small.model, dump)) == [1, 3, 5, 6]


@pytest.mark.parametrize(("offset", "faults"), [(0, []), (0.05, [0])])
def test_float16_with_subnormal_weights_flushed(offset, faults):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 4, (32, 64)).astype(np.float16).astype(np.float32)
    weights = rng.normal(0, 0.01, (8, 64)).astype(np.float16).astype(np.float32)
    weights[3] = 2.0**-15
    y = (x @ np.where(np.abs(weights) < 2.0**-14, 0, weights).T).astype(np.float16)
    y[:, 3] += offset
    arrays = x, weights, np.zeros(8, np.float32), y.astype(np.float32)
    *inputs, output = (Tensor("TENSOR_FLOAT32", array) for array in arrays)
    model = one_operator("FULLY_CONNECTED", inputs, [output], "FullyConnectedOptions")
    report = core_ops.compare(model, {0: x, 3: y})
    assert faulty(report) == faults
    assert ("float16 rounding, with subnormals flushed" in report["summary"]) == (not faults)


@pytest.mark.shared
def test_recorded_dumps_are_clean_until_a_bias_moves():
    rng = np.random.default_rng(0)
    for name, (model, dump) in recorded_dumps().items():
        if name.startswith("depthwise_large_multiplier"):
            continue
        report = core_ops.compare(model, dump)
        is_whole = not name.startswith("face_detection")
        assert report["conclusion"] == ("no_fault" if is_whole else "inconclusive"), name
        altered, position = with_bias_moved(model.read_bytes(), dump, rng)
        assert faulty(core_ops.compare(altered, dump)) == [position], name


@pytest.mark.shared
def test_a_quantized_dump_with_the_float_model():
    _, dump = recorded_dumps()["pretrainedResnet_quant.tosa-reference"]
    summary = core_ops.compare(MODELS / "pretrainedResnet.tflite", dump)["summary"]
    assert summary.startswith("The dump seems to be of another model")
    assert "integers where this model has floats" in summary


def test_one_back_ends_known_error_hides_no_fault():
    """TFLite Micro's RELU6 would leave these elements as they are; the others halve them."""
    steps = np.arange(100, 200, dtype=np.uint8) // 2 * 2
    x = Tensor("TENSOR_QUANT8_ASYMM", steps, scale=0.02)
    y = Tensor("TENSOR_QUANT8_ASYMM", steps // 2, scale=0.04)
    model, wrong = one_operator("RELU6", [x], [y]), y.data.copy()
    wrong[0] += 20
    assert faulty(core_ops.compare(model, {0: steps, 1: y.data})) == []
    assert faulty(core_ops.compare(model, {0: steps, 1: wrong})) == [0]
