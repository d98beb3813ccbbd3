"""Lost workers, deadlines, slow and absent clients, and limits, on a server with tight settings.

A worker is held still with SIGSTOP, so that no test depends on how long work takes.
"""

import gzip
import json
import os
import select
import signal
import time

import psutil
import pytest

from tests.service.calls import (
    ABS,
    GRAPHS,
    abs_body,
    assert_abs,
    assert_problem,
    begin,
    connect,
    endless_loop,
    fill,
    finish,
    noise,
)
from tests.support.server import Server, wait_until

X = noise(16)
MAX_BODY = 4 * 2**20


@pytest.fixture(scope="module")
def tight_server():
    flags = (
        f"--workers 1 --no-inline --deadline 3 --loop-timeout 1000 --max-requests 3"
        f" --max-body-bytes {MAX_BODY} --max-bytes-in-flight 1000000 --max-values 1000"
        " --client-timeout 1.5 --idle-timeout 2"
    )
    with Server(*flags.split()) as server:
        yield server


@pytest.fixture
def tight(tight_server):
    """After each test the server must be whole again."""
    yield tight_server
    tight_server.wait_ready()
    in_flight(tight_server, 0)
    assert_abs(tight_server.http.post(ABS, content=abs_body(X)), X)
    assert tight_server.metric("opserve_bytes_in_flight") == 0
    assert len(tight_server.workers()) == 1


def in_flight(server, count):
    wait_until(lambda: server.metric("opserve_requests_in_flight") == count)


def occupy(server):
    """The worker, stopped, and the connection of the request that it has been given."""
    (worker,) = server.workers()
    worker.suspend()
    connection = begin(server, ABS, abs_body(X))
    in_flight(server, 1)
    return worker, connection


@pytest.mark.parametrize(
    ("how", "reason"), [(signal.SIGKILL, "killed"), (signal.SIGSEGV, "crashed")]
)
def test_a_lost_worker_fails_only_its_own_request(tight, how, reason):
    worker, doomed = occupy(tight)
    worker.rlimit(psutil.RLIMIT_CORE, (0, 0))
    queued = begin(tight, ABS, abs_body(X))
    in_flight(tight, 2)
    worker.send_signal(how)
    if how != signal.SIGKILL:
        worker.resume()
    status, problem = finish(doomed)
    assert (status, reason in problem["detail"]) == (503, True)
    assert_problem(tight.http.get("/v2/health/ready"), 503, "no worker")
    assert tight.http.get("/v2/health/live").json() == {"live": True}
    assert finish(queued)[0] == 200
    assert tight.metric("opserve_worker_restarts_total", reason=reason) == 1


def test_a_worker_out_of_memory_is_replaced(tight):
    assert tight.http.post("/v1/ops/FILL", json=fill(2)).status_code == 200
    (worker,) = tight.workers()
    room = worker.memory_info().vms + 64 * 2**20
    worker.rlimit(psutil.RLIMIT_AS, (room, room))
    assert_problem(tight.http.post("/v1/ops/FILL", json=fill(2**27)), 503, "memory")
    assert not worker.is_running()


def test_a_request_past_its_deadline_loses_its_worker_and_leaks_nothing(tight):
    def shared_files():
        folder = f"/proc/{tight.process.pid}/fd"
        with os.scandir(folder) as entries:
            links = [os.path.realpath(entry.path) for entry in entries]
        return sum("pipe:" in link for link in links), len(tight.shared_memory())

    (worker,), before = tight.workers(), shared_files()
    assert_problem(tight.http.post(GRAPHS, json=endless_loop()), 504, "3 s")
    assert not worker.is_running()
    tight.wait_ready()
    assert shared_files() == before


def test_work_whose_client_has_gone_is_skipped(tight):
    worker, running = occupy(tight)
    abandoned = begin(tight, "/v1/ops/FLOOR", abs_body(noise(100_000)))
    wait_until(lambda: tight.metric("opserve_queued_requests") == 1)
    abandoned.close()
    in_flight(tight, 1)
    assert tight.metric("opserve_queued_requests") == 0
    worker.resume()
    assert finish(running)[0] == 200
    assert tight.metric("opserve_requests_total", target="FLOOR", status="499") == 1


def test_requests_are_admitted_by_count_before_their_bodies_are_read(tight):
    holders = [begin(tight, ABS, length=100) for _ in range(3)]
    in_flight(tight, 3)
    assert finish(begin(tight, ABS, length=100))[0] == 429
    assert_problem(tight.http.post(ABS, content=abs_body(X)), 429, "3 requests")
    assert tight.is_ready()
    for holder in holders:
        holder.close()


def test_requests_are_admitted_by_bytes_and_small_ones_still_pass(tight):
    large = abs_body(noise(50_000))
    with begin(tight, ABS, length=2_000_000) as holder:
        in_flight(tight, 1)
        assert tight.http.post(ABS, content=large).status_code == 200  # it has only declared them
        holder.sendall(bytes(1_500_000))
        wait_until(lambda: tight.metric("opserve_bytes_in_flight") == 1_500_000)
        assert_problem(tight.http.post(ABS, content=large), 429, "bytes")
        assert_problem(tight.http.post(ABS, content=iter([large])), 429, "bytes")
        assert_abs(tight.http.post(ABS, content=abs_body(X)), X)


def test_slow_clients_lose_their_places(tight):
    silent, half_a_head = connect(tight), connect(tight)
    half_a_head.sendall(b"POST /v1/ops")
    never_reads = begin(tight, "/v1/ops/FILL", json.dumps(fill(2**23)).encode())
    trickle = begin(tight, ABS, length=60_000)
    while not select.select([trickle], [], [], 0.4)[0]:
        trickle.sendall(b" ")
    assert finish(trickle)[0] == 408
    with silent, half_a_head, never_reads:
        assert silent.recv(1) == half_a_head.recv(1) == b""
        in_flight(tight, 0)


def test_a_sender_that_stalls_or_leaves_within_a_large_body_loses_its_place(tight):
    stalled, leaving = (begin(tight, ABS, bytes(100_000), 400_000) for _ in range(2))
    in_flight(tight, 2)
    leaving.close()
    assert finish(stalled)[0] == 408


def test_a_slow_but_steady_sender_is_served(tight):
    body = abs_body(noise(90_000))
    connection = begin(tight, ABS, length=len(body))
    for start in range(0, len(body), 70_000):
        time.sleep(0.3)
        connection.sendall(body[start : start + 70_000])
    assert finish(connection)[0] == 200


def test_the_limit_on_bodies_holds_however_they_come(tight):
    limit, spaces = f"{MAX_BODY:,}", b" " * (MAX_BODY + 1)
    assert finish(begin(tight, ABS, length=2**40, headers="Expect: 100-continue\r\n"))[0] == 413
    assert_problem(tight.http.post(ABS, content=spaces), 413, limit)
    assert_problem(tight.http.post(ABS, content=iter([spaces])), 413, limit)
    headers = {"content-encoding": "gzip"}
    assert_problem(tight.http.post(ABS, content=gzip.compress(spaces), headers=headers), 413, limit)
    assert_abs(tight.http.post(ABS, content=abs_body(X).ljust(MAX_BODY)), X)


def test_the_limits_on_what_a_body_holds(tight):
    def post(shape, values):
        operand = {"type": "TENSOR_INT32", "shape": shape, "values": values}
        return tight.http.post(ABS, json={"inputs": [operand]})

    assert post([1000], [0] * 1000).status_code == 200
    assert_problem(post([1001], [0] * 1001), 413, "1,000")
    assert_problem(post([1], [[]] * 1_100_000), 413, "JSON items")
    assert_problem(post([1] * 33, [0]), 413, "rank")
    assert_problem(tight.http.post(ABS, content=b"[" * 100_000), 400, "recursion")
    assert_problem(tight.http.post("/v1/ops/FILL", json=fill(2**20, 2**20)), 413, "limit")
    assert_problem(tight.http.post("/v1/ops/FILL", json=fill(2**29)), 413, "limit")


def test_endless_headers_are_cut_off(tight):
    connection = connect(tight)
    connection.sendall(b"GET / HTTP/1.1\r\nX-Long: ")
    while not select.select([connection], [], [], 0.2)[0]:
        connection.sendall(b"a" * 40_000)
    assert finish(connection)[0] == 431
