import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.oracle.tensors import Tensor
from tests.support.litert import one_operator

ROOT = Path(__file__).parents[2]


def opserve(*arguments):
    command = [sys.executable, "-m", "tests.cli.like_windows", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_the_commands_need_nothing_that_windows_lacks(tmp_path):
    x = Tensor("TENSOR_FLOAT32", np.array([-1.5, 2], np.float32))
    model, data, dump = (tmp_path / name for name in ("abs.tflite", "x.npy", "dump.npz"))
    model.write_bytes(one_operator("ABS", [x], [x]))
    np.save(data, x.data)
    for arguments, said in [
        (["run", model, data], "1.5"),
        (["inspect", model], "ABS"),
        (["trace", model, data, "-o", dump], "dump.npz"),
        (["compare", model, dump], "No fault"),
    ]:
        done = opserve(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
        assert said in done.stdout


def test_serve_points_to_the_image():
    done = opserve("serve")
    assert done.returncode == 2
    assert "On Windows, run the image" in done.stderr
