"""Every job gives the same bytes on a CPU with fewer lanes, and with NumPy's plainest loops."""

import onnx
import pytest

from core_ops import ops
from core_ops.formats.onnx.operators import catalogue
from core_ops.formats.tflite import flatbuffer
from core_ops.formats.tflite.context import BUILTINS
from core_ops.kernels.vector import LANES
from tests.same_bits import corpus, cpus
from tests.same_bits.jobs import REFUSED
from tests.same_bits.onnx_calls import UNSEEDED
from tests.tflite.type_table import PASSING

pytestmark = pytest.mark.same_bits


def test_all_jobs_on_fewer_lanes():
    differing, here, there = cpus.compare(corpus.jobs(), "avx2" if LANES > 8 else "four-lanes")
    assert here["target"] != there["target"]
    assert not differing
    # A remainder is exact, so every library gives the same one.
    calls = {(kernel, x) for end in (here, there) for kernel, xs in end["libm"].items() for x in xs}
    assert {name for _, name in calls} == {"fmodf"}, calls


def _assert_covered(wanted, jobs_and_operators):
    """Each by a job that is not refused."""
    missing = set(wanted)
    for job, operators in jobs_and_operators:
        if missing & operators and job.digest() != REFUSED:
            missing -= operators
    assert not missing


def test_every_operation_has_a_job():
    jobs = corpus.jobs(corpus.operations)
    wanted = (name for name, op in ops.catalogue().items() if not op.example.graph)
    _assert_covered(wanted, ((job, {job.source["operations"][0]["op"]}) for job in jobs))


def test_every_tflite_operator_has_a_job():
    operators = (
        {flatbuffer.member("BuiltinOperator", x.builtinCode) for x in net.model.operatorCodes}
        for net in corpus.tflite_nets()
    )
    jobs = corpus.jobs(corpus.tflite_operators)
    _assert_covered(BUILTINS.keys() - PASSING, zip(jobs, operators, strict=True))


def test_every_onnx_operator_has_a_job():
    found = (
        (job, {(x.domain, x.op_type) for x in onnx.load_from_string(job.source).graph.node})
        for job in corpus.jobs(corpus.onnx_operators)
    )
    _assert_covered((key for key in catalogue() if key[1] not in UNSEEDED), found)
