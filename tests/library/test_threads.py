"""`threads=`, and the team of helpers behind it."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import core_ops
from core_ops.blocks.memory import scratch
from core_ops.blocks.recording import Recorder
from core_ops.kernels.jit import In1, Out1, Own1, Share, checked, in_python, kernel, team
from core_ops.kernels.jit.machine import read, write
from core_ops.model import Operand
from core_ops.model.limits import MAX_THREADS, Limits, limited
from core_ops.model.types import I64
from service import settings
from tests.library.test_graphs import loop
from tests.support.threads import every_launch_splits, product_graph  # noqa: F401 (a fixture)

GRAPH, X, EXPECTED = product_graph()


def result(model):
    return np.asarray(model.run([X])["y"]).tobytes()


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "opserve"]


@pytest.fixture(autouse=True)
def no_teams():
    team.close_idle()
    yield
    team.close_idle()


@kernel
def meet(share: Share, faults: In1[np.int64], own: Own1[np.int64], out: Out1[np.int64]) -> bool:
    """No unit ends before all have begun, so each needs a thread. It gives its scratch's place."""
    write(np.intp(out.ctypes.data) + 8 * share.first, np.intp(own.ctypes.data))
    for unit in range(out.size):
        while not read(np.intp(out.ctypes.data) + 8 * unit):
            pass
    if faults[share.first] > 1:
        raise IndexError
    return faults[share.first] == 1


def meeting(faults):
    """Where each thread's scratch lay, and how often the fault was reported."""
    count, seen, recorder = len(faults), [], Recorder()

    def step(out):
        launch = meet.over(count, 1e9, np.int64(faults), scratch(1000, np.int64), out)
        yield checked(launch, in_python(seen.append, "fault"))

    with limited(Limits(threads=count)):
        recording = recorder.record(step, recorder.output(Operand(I64, (count,))))
    memory, out = np.empty(recording.scratch_bytes, np.uint8), np.zeros(count, np.int64)
    recording.chain.run((memory, out))
    assert (out + 8000 <= memory.ctypes.data + memory.size).all()
    return out - memory.ctypes.data, len(seen)


@pytest.mark.parametrize("threads", [2, 3, 5])
def test_threads_work_at_once_each_on_its_own_scratch(threads):
    for _ in range(2):
        places, faults = meeting([0] * threads)
        assert (places.min() >= 0, np.diff(np.sort(places)).min() >= 8000, faults) == (1, 1, 0)
        time.sleep(0.02)  # the second time, they are asleep


def test_a_helpers_fault_and_its_error_reach_the_caller():
    assert meeting([0, 1, 1])[1] == 1
    with pytest.raises(IndexError):
        meeting([0, 2, 1])
    assert meeting([0, 0, 0])[1] == 0


@pytest.mark.parametrize("threads", [1, 2, 3, 5, np.int64(2), 32])
def test_a_model_and_its_sessions_and_traces_take_threads(threads):
    model = core_ops.load(json.dumps(GRAPH).encode(), threads=threads)
    for run in model.run, model.session().run, model.trace:
        team.close_idle()
        assert np.asarray(run([X])["y"]).tobytes() == EXPECTED.tobytes()
        assert min(threads - 1, 4) <= len(helpers()) < threads


def test_a_single_call_takes_threads_only_if_it_is_large():
    core_ops.run("SOFTMAX", [X[:40], 1.0], threads=4)
    core_ops.run("SOFTMAX", [X, 1.0])
    assert not helpers()
    core_ops.run("SOFTMAX", [np.tile(X, (4, 1)), 1.0], threads=2)
    assert len(helpers()) == 1


@pytest.mark.parametrize("threads", [0, -1, MAX_THREADS + 1, 1.0, "2", True, None])
def test_a_bad_number_is_refused_by_name(threads):
    with pytest.raises(core_ops.Invalid, match="`threads`"):
        core_ops.compile(GRAPH, threads=threads)
    with pytest.raises(core_ops.Invalid, match="`threads`"):
        core_ops.run("ABS", [X], threads=threads)


def test_the_commands_have_the_librarys_limit():
    assert settings.MAX_THREADS == MAX_THREADS


def test_each_threads_scratch_counts_towards_the_limit():
    with limited(Limits(max_bytes=3_000_000)):
        assert result(core_ops.compile(GRAPH, threads=2)) == EXPECTED.tobytes()
        with pytest.raises(core_ops.TooLarge, match="working memory"):
            core_ops.compile(GRAPH, threads=64)


@pytest.mark.usefixtures("every_launch_splits")
def test_a_loop_shares_its_launches_and_keeps_its_limit():
    rows = {"type": "TENSOR_FLOAT32", "shape": [*X.shape]}
    beta = {"type": "FLOAT32", "value": 1}
    raw = loop("ADD a a none > A", "SOFTMAX b beta > B", state="ab", beta=beta, B=rows)
    for graph in raw, *raw["subgraphs"].values():
        graph["operands"]["b"] = rows
    raw["operations"][0]["outputs"] = raw["outputs"] = ["y", "z"]
    raw["operands"]["z"] = rows
    alone, shared = (core_ops.compile(raw, threads=threads) for threads in (1, 3))
    assert np.array_equal(shared.run([[1], X])["z"], alone.run([[1], X])["z"])
    assert len(helpers()) == 2
    with limited(Limits(loop_seconds=0.02)), pytest.raises(core_ops.Invalid, match="limit of"):
        shared.run([[0], X])


def test_callers_at_once():
    models = [core_ops.compile(GRAPH, threads=threads) for threads in (2, 3)]
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(result, models * 30)) == {EXPECTED.tobytes()}
    assert len(helpers()) <= 3 * 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs each thread's own clock")
def test_idle_helpers_sleep():
    result(core_ops.compile(GRAPH, threads=3))
    clocks = [time.pthread_getcpuclockid(thread.ident) for thread in helpers()]
    time.sleep(0.05)
    before = sum(map(time.clock_gettime, clocks))
    time.sleep(0.2)
    assert len(clocks) == 2
    assert sum(map(time.clock_gettime, clocks)) - before < 0.01


def test_a_run_does_without_threads_that_the_system_refuses(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert result(core_ops.compile(GRAPH, threads=3)) == EXPECTED.tobytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_forks_interrupts_and_the_exit():
    command = [sys.executable, "-m", "tests.library.threads_process"]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (outcome.returncode, outcome.stdout) == (0, "done\n"), outcome.stderr
