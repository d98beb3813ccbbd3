"""`opserve serve --threads`."""

import numpy as np
import pytest

from service.client import Client
from service.engine import host
from service.engine.pool.pool import Pool
from service.settings import Settings
from tests.support.server import Server
from tests.support.threads import product_graph


@pytest.mark.parametrize(
    ("threads", "workers", "expected"), [(1, None, 8), (3, None, 2), (16, None, 1), (4, 5, 5)]
)
def test_the_default_workers_are_the_cpus_divided_by_the_threads(
    monkeypatch, threads, workers, expected
):
    monkeypatch.setattr(host, "usable_cpus", lambda: 8)
    assert Pool(Settings(threads=threads, workers=workers)).size == expected


def test_a_worker_shares_a_request_among_its_threads():
    graph, x, expected = product_graph()
    settings = {"OPSERVE_THREADS": "3"}
    with Server("--workers", "1", env=settings) as server, Client(server.url) as client:
        (worker,) = server.workers()
        before = worker.num_threads()
        assert np.array_equal(client.run_graph(graph, {"x": x})["y"], expected)
        assert worker.num_threads() == before + 2
