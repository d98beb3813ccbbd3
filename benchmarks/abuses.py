"""Ways in which one client could harm the others, for the soak to run all at once.

Each function does its thing once to a server that `staged` has started, checks what it gets for it,
and is called again until the soak ends.
"""

import http.client
import itertools
import json
import os
import queue
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

from tests.service import test_grpc as grpc_calls
from tests.service.calls import (
    ABS,
    GRAPHS,
    abs_body,
    begin,
    connect,
    elements,
    endless_loop,
    fill,
    finish,
    noise,
    one_node_graph,
    tensor,
)
from tests.support.server import ROOT, Server, wait_until
from tests.support.shared import MODELS
from tests.trace.test_archives import declaring, zipped

MIB = 2**20
MEMORY = 4096 * MIB
VECTOR = {"type": "TENSOR_FLOAT32", "shape": [None]}
MOBILENET = MODELS / "mobilenet_v2_1.0_224_quant.tflite"
FILL = "/v1/ops/FILL"
ABUSES = []


@dataclass
class Stage:
    server: Server
    folder: Path
    ended: threading.Event = field(default_factory=threading.Event)


def slow_graph():
    """Tens of milliseconds of work, for a request and an answer of a few bytes."""
    names = ["x", *(f"t{i}" for i in range(30)), "y"]
    operands = dict.fromkeys(names, VECTOR) | {
        "times": {"type": "TENSOR_INT32", "shape": [1], "values": [500_000]},
        "axes": {"type": "TENSOR_INT32", "shape": [1], "values": [0]},
        "keep": {"type": "BOOL", "value": True},
    }
    steps = [{"op": "SIN", "inputs": [a], "outputs": [b]} for a, b in itertools.pairwise(names)]
    steps[0] |= {"op": "TILE", "inputs": ["x", "times"]}
    steps[-1] |= {"op": "REDUCE_MAX", "inputs": [names[-2], "axes", "keep"]}
    return {"operands": operands, "operations": steps, "inputs": ["x"], "outputs": ["y"]}


@contextmanager
def staged(mobilenets):
    """Two workers, an empty kernel cache, 1,024 files, and a link to one of two releases."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for op in "ABS", "FLOOR":
            (folder / op).mkdir()
            graphs = dict.fromkeys(["steady", "abs"], one_node_graph("ABS", VECTOR))
            for model, graph in (
                graphs | {"slow": slow_graph(), "switched": one_node_graph(op)}
            ).items():
                (folder / op / f"{model}.json").write_text(json.dumps(graph))
            for copy in range(mobilenets):
                (folder / op / f"mobilenet{copy}.tflite").symlink_to(MOBILENET)
        (folder / "models").symlink_to("ABS")
        flags = (
            f"--workers 2 --grpc-port 0 --max-memory-bytes {MEMORY} --deadline 15"
            " --loop-timeout 1000 --allow-model-changes"
        )
        places = "--models", folder / "models", "--cache-dir", folder / "kernels"
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most))
        with Server(*flags.split(), *places) as server:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
            yield Stage(server, folder)


def abuse(pause):
    """`pause` is the seconds from one time to the next."""

    def register(function):
        ABUSES.append((function, pause))
        return function

    return register


def read_answer(connection, each_mib=lambda: None):
    """The status, and the size of a body that is not kept. `each_mib` may return True to stop."""
    with connection, http.client.HTTPResponse(connection) as response:
        connection.settimeout(None)
        response.begin()
        size = 0
        while (piece := response.read(MIB)) and not each_mib():
            size += len(piece)
        return response.status, size


def opserve(*arguments):
    command = [sys.executable, "-m", "service", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@abuse(1)
def read_139_mb_slowly(stage):
    connection = begin(stage.server, FILL, json.dumps(fill(26_000_000)).encode())
    return read_answer(connection, lambda: stage.ended.wait(0.5))[0]


@abuse(1)
def upload_130_mib_slowly(stage):
    with begin(stage.server, ABS, length=130 * MIB) as connection, suppress(ConnectionError):
        while not stage.ended.wait(1):
            connection.sendall(bytes(70_000))
        return "left"
    return "refused"


@abuse(5)
def pipeline(stage):
    body, count = abs_body(noise(4000)), 2000
    head = f"POST {ABS} HTTP/1.1\r\nHost: soak\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with connect(stage.server) as connection, ThreadPoolExecutor(1) as sender:
        sender.submit(connection.sendall, (head + body) * count)
        with connection.makefile("rb") as answers:
            for _ in range(count):
                status = answers.readline()
                assert status[9:12] in (b"200", b"429"), status
                answers.read(int(http.client.parse_headers(answers)["content-length"]))
    return "answered"


@abuse(1)
def call_grpc_without_a_message(stage):
    never = queue.Queue()
    with grpc_calls.connect(stage.server) as channel:
        infer = channel.stream_unary(grpc_calls.INFER)
        calls = [infer.future(iter(never.get, None)) for _ in range(8)]
        stage.ended.wait(30)
        for _ in calls:
            never.put(None)
    return "left"


@abuse(1)
def hold_1100_idle_connections(stage):
    with ExitStack() as connections:
        for _ in range(1100):
            connections.enter_context(connect(stage.server))
        stage.ended.wait(30)
    return "left"


@abuse(20)
def fill_1_gb_twice(stage):
    body = json.dumps(fill(250_000_000)).encode()
    with ThreadPoolExecutor(2) as clients:
        answers = list(clients.map(read_answer, [begin(stage.server, FILL, body) for _ in "ab"]))
    assert all(size > 4e9 / 3 if status == 200 else status < 505 for status, size in answers)
    return tuple(status for status, _ in answers)


@cache
def _understated_zip():
    return declaring(100, zipped({"x.bin": bytes(256 * MIB)}, zipfile.ZIP_BZIP2))


@abuse(3)
def compare_an_understated_zip(stage):
    files = {"model": json.dumps(one_node_graph("ABS")), "dump": ("d.zip", _understated_zip())}
    status = stage.server.http.post("/v1/compare", files=files).status_code
    assert status in (400, 429)
    return status


@abuse(45)
def miss_two_deadlines(stage):
    body = json.dumps(endless_loop()).encode()
    return tuple(read_answer(c)[0] for c in [begin(stage.server, GRAPHS, body) for _ in "ab"])


_UNCOMPILED = iter(["LOG", "SQRT", "RSQRT", "EXP", "TANH", "LOGISTIC", "COS", "CEIL", "ROUND"])


@abuse(45)
def freeze_a_compiling_worker(stage):
    if not (op := next(_UNCOMPILED, None)):
        return "nothing left to compile"
    connection = begin(stage.server, f"/v1/ops/{op}", abs_body(noise(10_000)))
    with ThreadPoolExecutor(1) as client:
        answer = client.submit(read_answer, connection)
        while not answer.done():
            for worker in stage.server.workers():
                with suppress(psutil.NoSuchProcess):
                    if any(file.path.endswith(".lock") for file in worker.open_files()):
                        worker.suspend()
                        wait_until(lambda w=worker: not w.is_running(), "its replacement", 30)
                        return "replaced"
            time.sleep(0.05)
    return "not caught"


@abuse(120)
def fork_while_compiling(stage):
    with tempfile.TemporaryDirectory() as kernels:
        environment = {**os.environ, "OPSERVE_CACHE_DIR": kernels}
        command = [sys.executable, "-m", "tests.kernels.forking"]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
    return "ran"


@abuse(60)
def kill_another_server_during_a_put(stage):
    """The two share a temporary folder, which the other one tidies as it starts."""
    body = json.dumps(one_node_graph("ABS")).encode().ljust(60 * MIB)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as client:
        folder, flags = Path(name), ("--workers", 1, "--models", name, "--allow-model-changes")
        with Server(*flags) as other:
            put = client.submit(other.http.put, "/v1/models/m", content=body)
            while not (put.done() or list(folder.glob(".*.draft"))):
                time.sleep(0.002)
            other.process.kill()
        had_draft = bool(list(folder.glob(".*.draft")))
        with Server(*flags):
            assert not list(folder.glob(".*"))
    return "draft removed" if had_draft else "no draft"


@abuse(5)
def switch_the_link(stage):
    link, http = stage.folder / "models", stage.server.http
    op = "FLOOR" if link.readlink().name == "ABS" else "ABS"
    (stage.folder / "next").symlink_to(op)
    (stage.folder / "next").replace(link)
    if (status := http.post("/v2/repository/models/switched/load").status_code) == 200:
        body = {"inputs": [tensor(noise(2) * 0 - 1.5)]}
        outputs = http.post("/v1/models/switched/execute", json=body).json()["outputs"]
        assert elements(outputs["y"])[0] == {"ABS": 1.5, "FLOOR": -2}[op]
    return status


@abuse(45)
def freeze_the_server_under_load(stage):
    def answered():
        return stage.server.metric("opserve_requests_total", target="NEG")

    before, front = answered(), psutil.Process(stage.server.process.pid)
    flags = "--rate 300 --duration 8 --warm-up 0 --timeout 90"
    with opserve("load", "NEG", "--url", stage.server.url, *flags.split()) as load:
        while load.poll() is None and answered() < before + 300:
            time.sleep(0.2)
        front.suspend()
        time.sleep(2.5)
        front.resume()
        assert "stall" in load.communicate()[0]
    return "stall reported"


@abuse(45)
def load_a_name_that_is_both(stage):
    flags = "--concurrency 1 --duration 1 --warm-up 0 --timeout 90"
    with opserve("load", "abs", "--url", stage.server.url, *flags.split()) as load:
        assert "model:abs" in load.communicate()[0]
    return "told"


@abuse(0.1)
def flood_a_slow_model(stage):
    body = json.dumps({"inputs": [tensor(noise(2))]}).encode()
    calls = [begin(stage.server, "/v1/models/slow/execute", body) for _ in range(200)]
    return tuple(sorted({read_answer(call)[0] for call in calls}))


@abuse(1)
def half_close(stage):
    x = noise(50_000)
    connection = begin(stage.server, ABS, abs_body(x))
    connection.shutdown(socket.SHUT_WR)
    status, answer = finish(connection)
    assert status != 200 or (elements(answer["outputs"][0]) == abs(x)).all()
    return status
