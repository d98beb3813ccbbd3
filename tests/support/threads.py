import numpy as np
import pytest

from core_ops.blocks import recording
from core_ops.runtime import single
from core_ops.runtime.calls import CallCache


@pytest.fixture
def every_launch_splits(monkeypatch):
    """However small it is, and down to single units."""
    monkeypatch.setattr(recording, "THREAD_CYCLES", 1e-6)
    monkeypatch.setattr(recording, "GRAIN_CYCLES", 1e-6)
    monkeypatch.setattr(single, "_CALLS", CallCache(2**20))


def product_graph():
    """A graph that is worth many threads, an input, and its result. Every sum is exact."""
    rng = np.random.default_rng(0)
    x, weights = (rng.integers(-4, 5, (size, 256)).astype(np.float32) for size in (150, 100))
    floats = {"type": "TENSOR_FLOAT32"}
    operands = {
        "x": floats | {"shape": [*x.shape]},
        "weights": floats | {"shape": [*weights.shape], "values": weights.ravel().tolist()},
        "bias": floats | {"shape": [100], "values": [1] * 100},
        "activation": {"type": "INT32", "value": 0},
        "y": floats,
    }
    node = {"op": "FULLY_CONNECTED", "inputs": list(operands)[:4], "outputs": ["y"]}
    graph = {"operands": operands, "operations": [node], "inputs": ["x"], "outputs": ["y"]}
    return graph, x, x @ weights.T + 1
