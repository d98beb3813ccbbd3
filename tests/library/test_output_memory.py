"""A large output's memory serves again, but only once nothing can reach the output."""

import pickle

import numpy as np
import pytest

import core_ops
from core_ops.model.limits import Limits, limited
from core_ops.runtime import memory, single
from core_ops.runtime.calls import CallCache

X = np.arange(2**18, dtype=np.float32).reshape(512, 512)


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    monkeypatch.setattr(memory, "_idle", [])
    monkeypatch.setattr(memory, "_dropped", {})
    monkeypatch.setattr(memory, "_WORTH_RECYCLING", X.nbytes)
    monkeypatch.setattr(single, "_CALLS", CallCache(2**20))


def absolute(x):
    return np.asarray(core_ops.run("ABS", [x])[0])


def test_a_dropped_output_serves_the_next_call():
    address = absolute(X).ctypes.data
    assert list(memory._dropped) == [X.nbytes]
    y = absolute(-X - 1)
    assert y.ctypes.data == address and y.flags.writeable and not memory._dropped
    np.testing.assert_array_equal(y, X + 1)


@pytest.mark.parametrize(
    "hold",
    [
        lambda y: y,
        lambda y: y[3:][::2].T,
        lambda y: y.view(np.uint8).reshape(-1),
        lambda y: np.ndarray(y.shape, y.dtype, y),
        lambda y: np.frombuffer(y),
        memoryview,
        pickle.PickleBuffer,
        np.from_dlpack,
        np.ctypeslib.as_ctypes,
    ],
)
def test_whatever_holds_an_output_keeps_its_elements(hold):
    held = hold(absolute(X))
    before = np.array(held)
    absolute(X + 1)
    np.testing.assert_array_equal(np.asarray(held), before)


def test_dropped_outputs_and_arenas_share_the_limit():
    with limited(Limits(plan_cache_bytes=X.nbytes - 1)):
        absolute(X)
    assert not memory._dropped
    with limited(Limits(plan_cache_bytes=X.nbytes + 1000)):
        arena = memory.borrow(2000)
        absolute(X)
        assert memory._dropped
        memory.give_back(arena)
        absolute(X)
    assert memory._idle and not memory._dropped


def test_another_size_frees_what_was_kept():
    absolute(X)
    y = absolute(np.tile(X, 2))
    assert y.nbytes > X.nbytes and not memory._dropped
