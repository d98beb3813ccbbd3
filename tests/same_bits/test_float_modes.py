"""The calling thread's floating-point modes change no result, and are left as they were."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np
import pytest

import core_ops
from tests.onnx.building import model, node

LIBM = ctypes.CDLL("libm.so.6")
# The word of fenv_t that has the modes, and their bits: in MXCSR, or in Arm's FPCR.
WORD, FLUSH, UPWARD = (7, 0x8040, 0x4000) if platform.machine() == "x86_64" else (0, 2**24, 2**22)
A, B = np.float32([1e-40, 1]), np.float32([2e-40, 1e-9])


@contextmanager
def modes(bits):
    saved, changed = (ctypes.c_uint32 * 16)(), (ctypes.c_uint32 * 16)()
    for environment in saved, changed:
        LIBM.fegetenv(environment)
    changed[WORD] |= bits
    LIBM.fesetenv(changed)
    try:
        yield
    finally:
        LIBM.fesetenv(saved)


@pytest.mark.parametrize("bits", [FLUSH, UPWARD])
def test_sums_of_small_numbers(bits):
    expected, adding = (A + B).tobytes(), [node("Add", ["a", "b"], ["y"])]
    given, folded = (
        model(adding, {"a": A}, ["y"], {"b": B}),
        model(adding, {}, ["y"], {"a": A, "b": B}),
    )
    with modes(bits):
        loaded = core_ops.load(given)
        results = [*core_ops.run("ADD", [A, B, 0]), core_ops.load(folded).run([])["y"]]
        results += [call([A])["y"] for call in (loaded.run, loaded.trace, loaded.session().run)]
        assert (A + B).tobytes() != expected
    assert [np.asarray(y).tobytes() for y in results] == [expected] * 5
