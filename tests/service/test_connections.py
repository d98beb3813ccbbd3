"""What a connection can do to `opserve serve`, and cannot do to other clients."""

import http.client
import json
import random
import resource
import socket
import sys
import threading
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from service.rest.splitter import RequestSplitter
from tests.service.calls import (
    ABS,
    abs_body,
    assert_abs,
    begin,
    connect,
    elements,
    fill,
    finish,
    noise,
)
from tests.support.server import Server, wait_until

MIB = 2**20
X = noise(50_000)


def request(body):
    return b"POST %b HTTP/1.1\r\nHost: t\r\nContent-Length: %d\r\n\r\n%b" % (
        ABS.encode(),
        len(body),
        body,
    )


def next_answer(responses):
    assert responses.readline() == b"HTTP/1.1 200 OK\r\n"
    length = int(http.client.parse_headers(responses)["content-length"])
    return elements(json.loads(responses.read(length))["outputs"][0])


@pytest.fixture(scope="module")
def few_files():
    """A server that may open 300 files, once it has raised its limit."""
    limited = "import os, resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 300));"
    launcher = sys.executable, "-c", limited + "os.execv(sys.argv[1], sys.argv[1:])"
    with Server("--workers", "1", launcher=launcher) as server:
        yield server


def test_requests_are_cut_apart_wherever_reads_end():
    chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    heads = [b"GET / HTTP/1.1\r\n\r\n", request(b"123456")[:-6], chunked] * 2
    bodies = [b"", b"\r\n\r\n\r\n", b"4\r\n\r\n\r\n\r\n0\r\nTrailing: 9\r\n\r\n"] * 2
    stream, rng = b"".join(map(bytes.__add__, heads, bodies)), random.Random(0)
    for _ in range(300):
        cuts = [0, *sorted(rng.sample(range(1, len(stream)), rng.randrange(60))), len(stream)]
        splitter, found = RequestSplitter(), []
        for data in map(stream.__getitem__, map(slice, cuts, cuts[1:])):
            start = 0
            while start < len(data):
                if splitter.is_in_body:
                    piece, start = splitter.take_body(data, start)
                    found[-1][2] += piece
                else:
                    head, start = splitter.take_head(data, start)
                    found += [[head, splitter.framing, b""]] * bool(head)
        assert found == 2 * [
            [heads[0], [], b""],
            [
                b"POST /v1/ops/ABS HTTP/1.1\r\nHost: t\r\n\r\n",
                [(b"content-length", b"6")],
                bodies[1],
            ],
            [b"POST / HTTP/1.1\r\n\r\n", [(b"transfer-encoding", b"chunked")], b"\r\n\r\n"],
        ]


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 2\r\nContent-Length: 3",
        "Content-Length: 2\r\nTransfer-Encoding: chunked",
        "Content-Length : 2",
        "Content-Length: -2",
        "Content-Length: 2\r\n 2",
        "Transfer-Encoding: gzip",
        "Transfer-Encoding: chunked",
    ],
)
def test_a_body_whose_end_is_in_doubt_is_refused(few_files, framing):
    connection = connect(few_files)
    connection.sendall(f"POST {ABS} HTTP/1.1\r\nHost: t\r\n{framing}\r\n\r\n{{}}\r\n".encode())
    assert finish(connection)[1]["detail"] == "the request is not valid HTTP/1.1"


def test_a_client_that_waits_to_be_asked_for_its_body_is_asked(few_files):
    body = abs_body(X)
    connection = begin(few_files, ABS, length=len(body), headers="Expect: 100-continue\r\n")
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(body)
    assert finish(connection)[0] == 200


def test_pipelining_leaves_memory_level(few_files):
    x, count = noise(4000), 2000
    one = request(abs_body(x))
    assert_abs(few_files.http.post(ABS, content=abs_body(x)), x)
    wait_until(
        lambda: "inline" in few_files.http.post(ABS, content=abs_body(x)).headers["server-timing"]
    )
    with (
        few_files.watching_memory() as growth,
        connect(few_files) as connection,
        connection.makefile("rb") as responses,
    ):
        threading.Thread(target=connection.sendall, args=[one * count]).start()
        assert all(np.array_equal(next_answer(responses), np.abs(x)) for _ in range(count))
    assert growth.peak < len(one) * count / 4


def test_a_pipelining_client_that_reads_nothing_holds_no_place(few_files):
    one = request(abs_body(noise(4000)))
    with connect(few_files) as connection:
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(10_000):
                connection.sendall(one)
        wait_until(lambda: few_files.metric("opserve_requests_in_flight") == 0, patience=10)


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_client_that_half_closes_gets_every_answer(few_files, is_slow):
    (worker,) = few_files.workers()
    with connect(few_files) as connection, connection.makefile("rb") as responses:
        if is_slow:
            worker.suspend()
        connection.sendall(request(abs_body(X[:10_000])) + request(abs_body(X[:3])) * (not is_slow))
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1, socket.MSG_PEEK)
        worker.resume()
        np.testing.assert_array_equal(next_answer(responses), np.abs(X[:10_000]))
        if not is_slow:
            np.testing.assert_array_equal(next_answer(responses), np.abs(X[:3]))
        assert responses.read() == b""


def test_idle_connections_give_way_and_leave_the_workers_their_descriptors(few_files):
    assert psutil.Process(few_files.process.pid).rlimit(resource.RLIMIT_NOFILE) == (300, 300)
    (worker,) = few_files.workers()
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(few_files)) for _ in range(400)]
        assert finish(begin(few_files, ABS, abs_body(noise(MIB))))[0] == 200
        assert idle[0].recv(1) == b""
        assert few_files.workers() == [worker]
        worker.kill()
        wait_until(lambda: finish(begin(few_files, ABS, abs_body(X)))[0] == 200, "a new worker")
    assert few_files.metric("opserve_worker_restarts_total", reason="failed") == 0


def test_an_upload_is_charged_as_it_arrives(few_files):
    with begin(few_files, ABS, bytes(70_000), 130 * MIB):
        wait_until(lambda: few_files.metric("opserve_bytes_in_flight") == 70_000)
        assert_abs(few_files.http.post(ABS, content=abs_body(X)), X)


def test_an_answer_that_is_not_read_keeps_no_worker(few_files):
    with begin(few_files, "/v1/ops/FILL", json.dumps(fill(26 * 10**6)).encode()) as unread:
        unread.recv(1, socket.MSG_PEEK)
        assert_abs(few_files.http.post(ABS, content=abs_body(X[:10_000])), X[:10_000])
    wait_until(lambda: few_files.metric("opserve_bytes_in_flight") == 0)
