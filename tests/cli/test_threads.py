import json
from pathlib import Path

import numpy as np
import pytest

from core_ops.kernels.jit import team
from tests.library.test_threads import EXPECTED, GRAPH, X, helpers


@pytest.mark.parametrize("command", ["run", "trace"])
def test_a_command_takes_threads(opserve, command):
    Path("graph.json").write_text(json.dumps(GRAPH))
    np.save("x.npy", X)
    team.close_idle()
    outcome = opserve(command, "graph.json", "x.npy", "-o", "y.npz", "--threads", "3")
    assert (outcome.status, len(helpers())) == (0, 2), outcome.err
    assert np.array_equal(np.load("y.npz")["y"], EXPECTED)


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "ABS", "[1.0]", "--threads", "0"),
        ("compare", "model.tflite", "dump.npz", "--threads", "two"),
        ("serve", "--threads", "257"),
    ],
)
def test_threads_are_refused_by_name(opserve, arguments):
    outcome = opserve(*arguments)
    assert outcome.status == 2
    assert "--threads" in outcome.err


def test_a_server_has_its_own_threads(opserve, server):
    outcome = opserve("run", "ABS", "[1.0]", "--threads", "2", "--url", server.url)
    assert (outcome.status, "--threads" in outcome.err) == (2, True)
