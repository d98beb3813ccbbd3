"""Weights in a folder that several programs share."""

import numpy as np
import pytest

from core_ops import formats, tensor
from core_ops.runtime.program import Program
from core_ops.runtime.weights import WeightStore
from tests.oracle.tensors import F32, Tensor
from tests.tflite.models import Fed, Net

RNG = np.random.default_rng(0)
X = RNG.integers(-2, 3, (1, 128)).astype(np.float32)  # small whole numbers, so sums are exact
LAYERS = RNG.integers(-1, 2, (3, 128, 128)).astype(np.float32)


def program(folder, layers=LAYERS, **limit):
    net, like = Net(), Tensor(F32, X)
    x = Fed(like)
    for weights in layers:
        x = net.add("FULLY_CONNECTED", [x, Tensor(F32, weights), None], like, "FullyConnected")
    return Program(formats.read(net.giving(x).build()), WeightStore(folder, **limit))


def assert_right(program, layers=LAYERS):
    (y,) = program.run([tensor(X)]).outputs.values()
    np.testing.assert_array_equal(y.data, np.linalg.multi_dot([X, *(w.T for w in layers)]))


def files(folder):
    return {path: (path.stat().st_ino, path.stat().st_size) for path in folder.iterdir()}


def test_a_second_program_maps_the_first_ones_files_and_other_weights_get_their_own(tmp_path):
    assert_right(program(tmp_path))
    written = files(tmp_path)
    assert len(written) >= len(LAYERS)
    second = program(tmp_path)
    assert_right(second)
    assert files(tmp_path) == written
    assert_right(program(tmp_path, -LAYERS), -LAYERS)
    for path in tmp_path.iterdir():
        path.unlink()
    assert_right(second)


def test_the_folder_stays_within_its_limit(tmp_path):
    assert_right(program(tmp_path, max_bytes=150_000))
    assert 0 < sum(size for _, size in files(tmp_path).values()) <= 150_000


@pytest.mark.parametrize("fault", ["gone", "full"])
def test_weights_that_cannot_be_written_stay_in_memory(tmp_path, monkeypatch, fault):
    def fill_up(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    if fault == "full":
        monkeypatch.setattr("pathlib.Path.write_bytes", fill_up)
    assert_right(program(tmp_path / "gone" if fault == "gone" else tmp_path))
    assert not files(tmp_path)
