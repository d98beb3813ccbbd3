"""On emulated Arm cores, kernels give the bytes that they give here."""

import json
import sys

import pytest

from tests.arm import emulator

pytestmark = pytest.mark.emulated

BYTE_LAYERS = r"(CONV_2D|DEPTHWISE_CONV_2D|FULLY_CONNECTED|BATCH_MATMUL)-QUANT8_ASYMM.*"
OTHERS = r"(CONV_2D|EXP|SOFTMAX)-FLOAT32.*|(ADD|SOFTMAX)-QUANT8_ASYMM_SIGNED.*"


@pytest.mark.parametrize(
    ("core", "target", "rows"),
    [
        ("neoverse-n1", "arm64-dot", BYTE_LAYERS),
        ("cortex-a53", "arm64", f"{BYTE_LAYERS}|{OTHERS}"),  # where `sdot` would end the process
    ],
    ids=["neoverse-n1", "cortex-a53"],
)
def test_results_equal_this_machines(core, target, rows):
    here, there = (
        json.loads(emulator.run_module(interpreter, "tests.arm.digests", rows))
        for interpreter in (sys.executable, emulator.python(core))
    )
    assert there["target"] == target
    assert len(here["digests"]) >= 10
    assert there["digests"] == here["digests"]
