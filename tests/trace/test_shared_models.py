"""Real models, with dumps taken from LiteRT."""

from functools import cache

import numpy as np
import pytest

import core_ops
from tests.support.devices import (
    FAULTS,
    Device,
    HalfDevice,
    litert_dump,
    random_inputs,
    with_faults,
)
from tests.support.litert import BACK_ENDS, XNNPACK
from tests.support.shared import MODELS, QUANTIZED_CLASSIFIERS
from tests.trace.conftest import faulty

pytestmark = pytest.mark.shared

DETECTOR = "traffic_model.tflite"
FLOAT_MODELS = [
    f"{name}.tflite"
    for name in (
        "face_detection_short_range",
        "hand_landmark_lite",
        "pretrainedResnet",
        "trained_lstm",
    )
]


@cache
def loaded(name):
    data = (MODELS / name).read_bytes()
    return data, core_ops.load(data)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("name", [*QUANTIZED_CLASSIFIERS, DETECTOR])
def test_every_quantized_tensor_is_predicted_bit_for_bit(name, back_end):
    (data, model), rng = loaded(name), np.random.default_rng(0)
    for _ in range(3):
        inputs = random_inputs(data, rng)
        expected, trace = (
            litert_dump(data, inputs, back_end),
            model.trace(inputs, arithmetic=back_end),
        )
        entries = trace.manifest()["tensors"]
        for entry, tensor in zip(entries, trace.values(), strict=True):
            if "QUANT" in entry["type"]:
                np.testing.assert_array_equal(tensor, expected[entry["index"]], str(entry))


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("name", [*QUANTIZED_CLASSIFIERS, DETECTOR, *FLOAT_MODELS])
def test_a_clean_dump_has_no_fault(name, back_end):
    data, model = loaded(name)
    dump = litert_dump(data, random_inputs(data, np.random.default_rng(1)), back_end)
    report = core_ops.compare(model, dump)
    assert not report["faults"]
    assert all(x["spans"] or x["note"] == "Its result is a constant." for x in report["layers"])
    assert all(back_end in x["exact_under"] for x in report["layers"] if x["unit"] == "steps")
    if name in QUANTIZED_CLASSIFIERS:
        assert back_end in report["arithmetic"]


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_a_float16_device_has_no_fault(name):
    data, model = loaded(name)
    dump = HalfDevice(data, "litert-optimized").run(random_inputs(data, np.random.default_rng(2)))
    report = core_ops.compare(model, dump)
    assert (report["faults"], report["precision"]) == ([], "float16")


@pytest.mark.parametrize("name", QUANTIZED_CLASSIFIERS)
def test_planted_faults(name):
    (data, model), rng = loaded(name), np.random.default_rng(3)
    device = Device(data, "xnnpack")
    clean = device.run(random_inputs(data, rng))
    # These models' output ranges end where their clamps do, so a missing one changes nothing.
    kinds = [kind for kind in FAULTS if kind != "missing clamp"]
    for chosen in *([kind] for kind in kinds), kinds[:2]:
        dump, faults = with_faults(device, clean, chosen, rng)
        report = core_ops.compare(model, dump)
        assert faulty(report) == [fault.position for fault in faults]
        assert XNNPACK in report["arithmetic"]
