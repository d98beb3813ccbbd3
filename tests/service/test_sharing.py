"""What one client takes of the workers, the bytes in flight and the memory, others do not lose."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests.service.calls import (
    ABS,
    abs_body,
    assert_abs,
    assert_problem,
    begin,
    elements,
    endless_loop,
    fill,
    finish,
    noise,
    one_node_graph,
    tensor,
)
from tests.support.server import Server, wait_until

MIB = 2**20
MEMORY = 1024 * MIB
MAX_REQUESTS = 8
FILL = "/v1/ops/FILL"
FAST = {"inputs": [tensor(np.float32([-1, 2]))]}


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "fast.json").write_text(json.dumps(one_node_graph("ABS")))
    (folder / "slow.json").write_text(json.dumps(endless_loop()["graph"]))
    flags = (
        f"--workers 2 --max-memory-bytes {MEMORY} --max-bytes-in-flight {16 * MIB}"
        f" --max-requests {MAX_REQUESTS} --loop-timeout 0.3 --client-timeout 60 --access-log"
    )
    with Server(*flags.split(), "--models", folder) as server:
        wait_until(lambda: server.metric("opserve_workers_ready") == 2)
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    wait_until(lambda: shared_server.metric("opserve_requests_in_flight") == 0)
    assert shared_server.metric("opserve_bytes_in_flight") == 0
    assert shared_server.metric("opserve_worker_restarts_total") == 0


def assert_others_are_served(server, *sizes):
    assert server.http.post("/v1/models/fast/execute", json=FAST).status_code == 200
    for x in map(noise, sizes):
        assert_abs(server.http.post(ABS, content=abs_body(x)), x)


def unread(connection):
    """The connection, once its answer has begun to arrive."""
    connection.recv(1, socket.MSG_PEEK)
    return connection


def test_a_slow_reader_of_a_huge_answer_keeps_nobody_out(server):
    with unread(begin(server, FILL, json.dumps(fill(10 * MIB)).encode())):
        assert server.metric("opserve_bytes_in_flight") > 3 * 16 * MIB
        assert_others_are_served(server, 50_000, 50_001, 50_002, 3 * MIB)


def test_answers_that_find_no_room_wait_without_a_worker_and_come_out_right(server):
    halves = [noise(2 * MIB + seed, seed).astype(np.float16) for seed in range(2)]
    with ExitStack() as stack:
        body = json.dumps(fill(3 * MIB)).encode()
        holders = [stack.enter_context(unread(begin(server, FILL, body))) for _ in range(2)]
        assert_problem(server.http.post(ABS, content=abs_body(noise(2 * MIB))), 429, "bytes")
        # Each body is under 8 MiB, and so gets in; each answer is over.
        outputs = [{"type": "TENSOR_FLOAT32"}]
        casts = [{"inputs": [tensor(x, "TENSOR_FLOAT16")], "outputs": outputs} for x in halves]
        waiting = [begin(server, "/v1/ops/CAST", json.dumps(cast).encode()) for cast in casts]
        wait_until(lambda: server.metric("opserve_queued_requests") == 2)
        assert_others_are_served(server, 50_000)
        assert finish(holders[0])[0] == 200
    for x, connection in zip(halves, waiting, strict=True):
        np.testing.assert_array_equal(elements(finish(connection)[1]["outputs"][0]), x)


def test_a_slow_upload_is_charged_for_what_has_arrived(server):
    with begin(server, ABS, bytes(70_000), 130 * MIB):
        wait_until(lambda: server.metric("opserve_bytes_in_flight") == 70_000)
        assert_others_are_served(server, 50_000, 3 * MIB)


def test_requests_that_do_not_fit_in_memory_together_take_turns(server):
    def answer_size(count):
        connection = begin(server, FILL, json.dumps(fill(count)).encode())
        with connection, http.client.HTTPResponse(connection) as response:
            response.begin()
            return sum(map(len, iter(lambda: response.read(MIB), b"")))

    answer_size(1)
    room = MEMORY - server.metric("opserve_memory_bytes")
    count = int(0.6 * room / (4 + 16 / 3))  # four bytes an element, and as many again in base64
    before = server.memory()
    with server.watching_memory() as growth, ThreadPoolExecutor(2) as clients:
        assert min(clients.map(answer_size, [count] * 2)) > count * 16 / 3
    assert 0.5 * room < growth.peak < room
    wait_until(lambda: server.memory() - before < 64 * MIB, "the memory to be given back")


@pytest.mark.parametrize("count", [100 * MIB, 250 * MIB])
def test_a_request_that_can_never_fit_in_memory_is_refused(server, count):
    before = server.memory()
    with server.watching_memory() as growth:
        assert_problem(server.http.post(FILL, json=fill(count)), 413, "--max-memory-bytes")
    assert before + growth.peak < MEMORY


def test_a_flooded_model_gets_the_refusals_and_another_waits_only_for_a_running_call(server):
    slow = json.dumps({"inputs": endless_loop()["inputs"]}).encode()
    assert finish(begin(server, "/v1/models/slow/execute", slow))[0] == 422
    for worker in server.workers():
        worker.suspend()
    flood = [begin(server, "/v1/models/slow/execute", slow) for _ in range(MAX_REQUESTS)]
    wait_until(lambda: server.metric("opserve_queued_requests") == MAX_REQUESTS - 2)
    assert finish(begin(server, "/v1/models/slow/execute", slow))[0] == 429
    fast = begin(server, "/v1/models/fast/execute", json.dumps(FAST).encode())
    wait_until(lambda: server.metric("opserve_requests_total", target="slow", status="429") == 2)
    logged = len(server.events("request"))
    for worker in server.workers():
        worker.resume()
    assert finish(fast)[0] == 200
    assert sorted(finish(call)[0] for call in flood) == [422] * (MAX_REQUESTS - 1) + [429]
    answered = [r["status"] for r in server.events("request")[logged:] if "execute" in r["path"]]
    assert answered[: answered.index(200)].count(422) <= 2
