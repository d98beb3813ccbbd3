"""Default settings under heavy use."""

import http.client
import json
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.service.calls import (
    ABS,
    GRAPHS,
    abs_body,
    assert_abs,
    assert_problem,
    begin,
    elements,
    endless_loop,
    finish,
    noise,
    scalar,
    tensor,
)
from tests.support.server import PATIENCE, Server, wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def one_worker():
    with Server("--workers", "1") as server:
        yield server


def roi_pooling_body():
    boxes = np.float32([[0, 0, 30, 30]] * 8)
    inputs = [tensor(noise((1, 32, 32, 256))), tensor(boxes)]
    inputs += [tensor(np.zeros(8, np.int32), "TENSOR_INT32"), *[scalar("INT32", 7)] * 2]
    inputs += [*[scalar("FLOAT32", 1)] * 2, scalar("BOOL", False)]
    return json.dumps({"inputs": inputs}).encode()


def test_overload_gets_only_200_and_429_in_bounded_memory(one_worker):
    server, path, body = one_worker, "/v1/ops/ROI_POOLING", roi_pooling_body()
    expected = server.http.post(path, content=body).content
    together = threading.Barrier(300)

    def client(index):
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
        headers, statuses = {"Connection": "close"} if index % 2 else {}, []
        together.wait()
        for _ in range(2):
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            assert (response.read() == expected) == (response.status == 200)
            statuses.append(response.status)
        connection.close()
        return statuses

    with server.watching_memory() as growth, ThreadPoolExecutor(300) as pool:
        clients = [pool.submit(client, index) for index in range(300)]
        while not all(client.done() for client in clients):
            assert server.is_ready()
    statuses = Counter(status for client in clients for status in client.result())
    assert statuses.keys() == {200, 429}
    assert growth.peak < 300e6


def test_a_64_mib_tensor_works_within_5x_its_body_and_its_memory_comes_back(one_worker):
    server, x = one_worker, noise(16 * MIB)
    body = abs_body(x)
    assert_abs(server.http.post(ABS, content=abs_body(x[:MIB])), x[:MIB])
    before = server.memory()
    with server.watching_memory() as growth:
        response = server.http.post(ABS, content=body)
    assert_abs(response, x)
    assert len(body) < growth.peak < 5 * len(body)
    wait_until(lambda: server.memory() - before < 40 * MIB, "the memory to be given back")


def test_idle_connections_keep_nothing_of_their_requests(one_worker):
    body, before = abs_body(noise(MIB)), one_worker.memory()
    with ExitStack() as idle:
        for _ in range(20):
            with http.client.HTTPResponse(
                idle.enter_context(begin(one_worker, ABS, body))
            ) as response:
                response.begin()
                assert len(response.read()) > 4 * MIB
        assert one_worker.memory() - before < 10 * len(body)


def test_no_request_sees_anothers_bytes(server):
    def call(seed):
        x = noise([1, 5000, 100_000, 700][seed % 4] + seed, seed)
        assert_abs(server.http.post(ABS, content=abs_body(x)), x)
        # A body that stops short must not be completed by what an earlier one left behind.
        assert_problem(server.http.post(ABS, content=abs_body(x)[: -4 - seed % 3]), 400)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(call, range(96)))


def test_answers_that_wait_for_slow_readers_are_not_overwritten(one_worker):
    """Each is too large for a socket's buffers, and there are more than a worker has outboxes."""
    arrays, connections = [noise(1_500_000 - seed, seed) for seed in range(5)], []
    for x in arrays:
        connections.append(begin(one_worker, ABS, abs_body(x)))
        connections[-1].recv(1, socket.MSG_PEEK)
    for x, connection in zip(arrays, connections, strict=True):
        np.testing.assert_array_equal(elements(finish(connection)[1]["outputs"][0]), np.abs(x))


def test_an_endless_loop_ends_at_its_limit_and_keeps_its_worker(one_worker):
    workers = one_worker.workers()
    assert_problem(one_worker.http.post(GRAPHS, json=endless_loop()), 422, "WHILE")
    assert one_worker.workers() == workers


def test_workers_are_the_first_choice_of_the_oom_killer(one_worker):
    (worker,) = one_worker.workers()
    assert Path(f"/proc/{worker.pid}/oom_score_adj").read_text() == "1000\n"
