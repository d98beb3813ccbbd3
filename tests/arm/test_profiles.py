"""Run here, the Arm profiles give the bits that LiteRT gives on emulated cores."""

import os
import pickle
from functools import cache

import pytest

from tests.arm import emulator
from tests.tflite.byte_layers import KINDS, WEIGHTED, drawn, mismatches

pytestmark = pytest.mark.emulated

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "8"))
DEVICES = {  # the core, and whether XNNPACK is on
    "litert-optimized-arm64": ("neoverse-n1", False),
    "xnnpack-arm64": ("neoverse-n1", True),
    "xnnpack-cortex-a53": ("cortex-a53", True),
}


@cache
def layers(kind):
    return drawn(*kind, DRAWS * (3 if kind[0] in WEIGHTED else 1))


@pytest.fixture(scope="module")
def results_on(tmp_path_factory):
    """Each core runs all of its layers in one process, since starting one is slow."""

    @cache
    def run(core):
        modes = [is_delegated for own, is_delegated in DEVICES.values() if own == core]
        path = tmp_path_factory.mktemp(core) / "jobs.pickle"
        path.write_bytes(pickle.dumps({(x, kind): layers(kind) for x in modes for kind in KINDS}))
        emulator.run_module(emulator.python(core), "tests.arm.device", path)
        return pickle.loads(path.read_bytes())

    return run


@pytest.mark.parametrize("kind", KINDS, ids=" ".join)
@pytest.mark.parametrize("arithmetic", DEVICES)
def test_equals_litert(arithmetic, kind, results_on):
    core, is_delegated = DEVICES[arithmetic]
    assert not mismatches(layers(kind), results_on(core)[is_delegated, kind], arithmetic)
