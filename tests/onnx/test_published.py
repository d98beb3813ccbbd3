"""The shared runners: real models against ONNX Runtime, and ONNX's own node tests."""

import subprocess
import sys

import pytest

from tests.onnx.published import FOLDER
from tests.support.shared import CONFORMANCE

pytestmark = pytest.mark.shared


def last_line(runner, *arguments):
    result = subprocess.run(
        [sys.executable, CONFORMANCE / runner, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()[-1]


def test_every_model_gives_onnx_runtimes_answers():
    assert last_line("run_models.py", FOLDER) == "12 passed, 0 failed"


def test_the_node_tests_are_right_or_refused():
    assert int(last_line("run_onnx_nodes.py").split()[0]) >= 1450
