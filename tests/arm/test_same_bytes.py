"""On emulated Arm cores, jobs give the bytes that they give here.

Compiling is slow there, so these are the kernels with code for Arm, and floats of each kind.
`python -m tests.same_bits.cpus neoverse-n1` runs all jobs.
"""

import pytest

from tests.same_bits import corpus, cpus

pytestmark = pytest.mark.emulated

BYTE_LAYERS = "(CONV_2D|DEPTHWISE_CONV_2D|FULLY_CONNECTED|BATCH_MATMUL)-QUANT8_ASYMM"
BYTE_MODELS = "pretrainedResnet_quant|kws_ref_model"
FLOATS = (
    "(CONV_2D|DEPTHWISE_CONV_2D|EXP|LOG|SIN|RSQRT|POW|MAXIMUM|SOFTMAX|MEAN|SVDF)(-FLOAT32)+ "
    "|CAST-FLOAT32-(INT32|FLOAT16) |pretrainedResnet.tflite|attention"
)


@pytest.mark.parametrize(
    ("core", "target", "names"),
    [
        ("neoverse-n1", "arm64-dot", f"{BYTE_LAYERS}|{BYTE_MODELS}"),
        # Here `sdot` would end the process.
        ("cortex-a53", "arm64", f"{BYTE_LAYERS}|(ADD|SOFTMAX)-QUANT8_ASYMM_SIGNED"),
        ("cortex-a53", "arm64", FLOATS),
    ],
    ids=["neoverse-n1", "cortex-a53", "floats"],
)
def test_results_equal_this_machines(core, target, names):
    jobs = cpus.matching(names, corpus.operations, corpus.networks, corpus.shared_models)
    differing, _, there = cpus.compare(jobs, core)
    assert there["target"] == target
    assert len(jobs) >= 100
    assert not differing
    assert not any(there["libm"].values())
