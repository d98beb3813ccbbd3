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
