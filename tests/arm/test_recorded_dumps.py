"""Dumps that were recorded on other back ends are exact under their profiles."""

import pytest

import core_ops
from core_ops import profiles
from tests.support.shared import recorded_dumps


def compared(name):
    path, dump = recorded_dumps()[name]
    return core_ops.compare(core_ops.load(path), dump)


@pytest.mark.shared
@pytest.mark.parametrize("arithmetic", ["litert-optimized-arm64", "xnnpack-arm64", "tflite-micro"])
@pytest.mark.parametrize("model", ["kws_ref_model", "pretrainedResnet_quant"])
def test_a_dump_is_exact_under_its_profile(model, arithmetic):
    report = compared(f"{model}.{arithmetic}")
    assert report["conclusion"] == "no_fault"
    assert arithmetic in report["arithmetic"]


@pytest.mark.shared
def test_the_late_shift_is_named():
    report = compared("depthwise_large_multiplier.litert-optimized-arm64")
    assert report["arithmetic"] == ["litert-optimized-arm64"]
    assert "litert-optimized-arm64's late shift" in report["summary"]


def test_a_known_error_is_not_inherited():
    erring = profiles.named("litert-optimized-arm64")
    assert erring.known_errors
    assert not erring.but(name="new").known_errors
