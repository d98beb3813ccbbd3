"""The compile cache, in processes of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import core_ops
from core_ops.kernels.elementwise import unary
from core_ops.kernels.jit import cache as kernel_cache

# Prints each result, then how many kernels were compiled and not loaded.
PROGRAM = """
import sys, numpy as np
from numba.core import event
from core_ops.kernels.elementwise import unary
with event.install_recorder("numba:compile") as compilations:
    for name in sys.argv[1:]:
        out = np.empty(1, np.float32)
        getattr(unary, name)(np.array([6.25], np.float32), out)
        print(out[0])
print(bool(compilations.buffer))
"""


def start(cache, *kernels, cwd=None, **environment):
    environment = os.environ | {"OPSERVE_CACHE_DIR": str(cache)} | environment
    command = [sys.executable, "-c", PROGRAM, *kernels]
    return subprocess.Popen(command, env=environment, cwd=cwd, stdout=subprocess.PIPE, text=True)


def finish(process):
    *results, compiled = process.communicate()[0].split()
    assert process.returncode == 0
    return [float(result) for result in results], compiled == "True"


def test_processes_that_start_cold_together_never_load_a_siblings_code(tmp_path):
    answers = {"abs_f32": 6.25, "floor_f32": 6.0, "sqrt_f32": 2.5}
    orders = [list(answers), list(answers)[::-1], ["floor_f32", "sqrt_f32", "abs_f32"]]
    for order, process in [(order, start(tmp_path, *order)) for order in orders]:
        assert finish(process)[0] == [answers[name] for name in order]
    assert finish(start(tmp_path, *answers)) == (list(answers.values()), False)


def test_an_edit_to_a_callee_or_a_damaged_entry_compiles_again(tmp_path):
    copy, cache = tmp_path / "copy", tmp_path / "cache"
    shutil.copytree(Path(core_ops.__file__).parent, copy / "core_ops")
    assert finish(start(cache, "sqrt_f32", cwd=copy)) == ([2.5], True)
    callee = copy / "core_ops/kernels/vector/arithmetic.py"
    callee.write_text(callee.read_text().replace('_unary("sqrt")', '_unary("ceil")'))
    assert finish(start(cache, "sqrt_f32", cwd=copy)) == ([7.0], True)
    for entry in cache.glob("*.kernel"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert finish(start(cache, "sqrt_f32")) == ([2.5], True)


def test_a_folder_that_cannot_be_written_falls_back_to_a_private_one(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder below it
    unwritable = tmp_path / "file" / "cache"
    assert finish(start(unwritable, "abs_f32", TMPDIR=str(tmp_path))) == ([6.25], True)
    assert finish(start(unwritable, "abs_f32", TMPDIR=str(tmp_path))) == ([6.25], False)
    (spare,) = tmp_path.glob("opserve-kernels-*")
    spare.chmod(0o777)  # now anyone could have put code there
    assert finish(start(unwritable, "abs_f32", TMPDIR=str(tmp_path))) == ([6.25], True)


def test_a_kernel_refuses_arrays_that_it_was_not_compiled_for():
    x = np.ones(4, np.float32)
    frozen = np.frombuffer(bytes(16), np.float32)
    for arguments in (x.astype(np.int32), x), (x[::2], x[:2]), (x.reshape(2, 2), x), (x, frozen):
        with pytest.raises(TypeError):
            unary.abs_f32(*arguments)


def test_a_lock_that_is_never_released_is_not_waited_for_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "folders", lambda: (tmp_path,))
    monkeypatch.setattr(kernel_cache, "_LONGEST_WAIT", 0.1)
    entry = kernel_cache.Entry("kernel", "sources", ())
    with FileLock(tmp_path / f"{entry.file_name[0]}.lock"), entry.lock() as held:
        assert held is None
    with entry.lock() as held:
        assert held.is_locked


def test_a_child_forked_while_another_thread_compiles_can_compute(tmp_path):
    environment = os.environ | {"OPSERVE_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.kernels.forking"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)
