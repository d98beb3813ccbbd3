"""A real server over time, in two parts.

python -m benchmarks.soak [--seconds 300] [--only level|abuse] [--mobilenets 200]

`level` sends mixed traffic, and fails if memory or file descriptors grow. `abuse` runs all of
`benchmarks.abuses` at once, and fails if a steady client sees an error or a wrong answer.
"""

import argparse
import gzip
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np
import psutil

import core_ops
from benchmarks import abuses
from benchmarks.timing import print_table
from tests.service import test_grpc as grpc_calls
from tests.service.calls import (
    ABS,
    GRAPHS,
    JSON_LENGTH,
    abs_body,
    assert_abs,
    begin,
    elements,
    noise,
    one_node_graph,
    tensor,
)
from tests.support.server import Server, wait_until

MIB = 2**20
CLIENTS = 4
PHASES = 12
ALLOWED_GROWTH = 24 * MIB  # the allocator's slack
EXPECTED = {200, 201, 400, 404, 429, "hung up", "OK"}
RAW = {JSON_LENGTH: "0"}


def one_request(server: Server, rng: random.Random) -> int | str:
    http, kind = server.http, rng.random()
    x = noise(rng.choice([16, 16, 16, rng.randrange(1, 4000), 50_000]), rng.randrange(100))
    if kind < 0.002:
        x = noise(3 * MIB)
    if kind < 0.6:
        response = http.post(ABS, content=abs_body(x))
        if response.status_code == 200:
            assert_abs(response, x)
    elif kind < 0.65:
        body = gzip.compress(abs_body(x), 1)
        response = http.post(ABS, content=body, headers={"content-encoding": "gzip"})
    elif kind < 0.75:
        graph = one_node_graph("ABS", {"type": "TENSOR_FLOAT32", "shape": [len(x)]})
        response = http.post(GRAPHS, json={"graph": graph, "inputs": [tensor(x)]})
    elif kind < 0.78:
        response = http.post("/v2/models/soaked/infer", content=x.tobytes(), headers=RAW)
    elif kind < 0.81:
        with grpc_calls.connect(server) as channel:
            call = channel.unary_unary(grpc_calls.INFER).future
            return call(grpc_calls.request(x, "soaked").SerializeToString()).code().name
    elif kind < 0.85:
        response = http.post("/v1/models/soaked/execute", json={"inputs": [tensor(x)]})
    elif kind < 0.853:
        response = put_model(server)
    elif kind < 0.9:
        response = http.post(ABS, content=abs_body(x)[:-7])
    elif kind < 0.95:
        response = http.get(rng.choice(["/metrics", f"/v1/ops/{rng.random()}"]))
    else:
        body = abs_body(x)
        begin(server, ABS, body[: rng.choice([5, len(body)])], len(body)).close()
        return "hung up"
    return response.status_code


def put_model(server: Server):
    graph = one_node_graph("ABS", {"type": "TENSOR_FLOAT32", "shape": [None]})
    return server.http.put("/v1/models/soaked", json=graph)


def traffic(server: Server, seed: int, until: float) -> Counter:
    rng, statuses = random.Random(seed), Counter()
    while time.monotonic() < until:
        statuses[one_request(server, rng)] += 1
    return statuses


def descriptors(server: Server) -> int:
    return sum(p.num_fds() for p in (psutil.Process(server.process.pid), *server.workers()))


def stays_level(server: Server, seconds: float) -> list[str]:
    """Prints a row after each phase, and returns what went wrong."""
    statuses, memory, files = Counter(), [], []
    put_model(server)
    print("| Seconds | Requests | Memory, MiB | Descriptors |\n|--:|--:|--:|--:|")
    for phase in range(1, PHASES + 1):
        until = time.monotonic() + seconds / PHASES
        with ThreadPoolExecutor(CLIENTS) as pool:
            seeds = range(phase * CLIENTS, (phase + 1) * CLIENTS)
            statuses += sum(
                pool.map(traffic, [server] * CLIENTS, seeds, [until] * CLIENTS), Counter()
            )
        wait_until(lambda: server.metric("opserve_requests_in_flight") == 0, "an idle server")
        memory.append(server.memory())
        files.append(descriptors(server))
        row = f"{statuses.total():,} | {memory[-1] / MIB:.0f} | {files[-1]}"
        print(f"| {phase * seconds / PHASES:.0f} | {row} |", flush=True)
    print(dict(statuses))

    def growth(samples: list[int]) -> float:
        """From the middle third to the last; in the first, caches fill."""
        third = PHASES // 3
        return median(samples[-third:]) - median(samples[third:-third])

    faults = {
        "memory grew": growth(memory) > ALLOWED_GROWTH,
        "descriptors grew": growth(files) > CLIENTS,
        "a status was unexpected": statuses.keys() - EXPECTED,
        "a worker was lost": server.metric("opserve_worker_restarts_total"),
    }
    return [fault for fault, happened in faults.items() if happened]


def steady_calls(server: Server, mobilenets: int) -> list:
    """Each makes a call, and checks the answer against NumPy's or the library's."""
    image = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    (scores,) = core_ops.load(abuses.MOBILENET).run([image]).values()
    channel = grpc_calls.connect(server)

    def execute(name, x, type, expected):
        response = server.http.post(
            f"/v1/models/{name}/execute", json={"inputs": [tensor(x, type)]}
        )
        assert response.status_code == 200, response.text
        (y,) = response.json()["outputs"].values()
        assert (elements(y, x.dtype) == expected).all()

    def small_model(seed):
        x = noise([4, 40_000][seed % 2], seed)
        execute("steady", x, "TENSOR_FLOAT32", abs(x))

    def mobilenet(seed):
        execute(f"mobilenet{seed * 37 % mobilenets}", image, "TENSOR_UINT8", np.asarray(scores))

    def operation(seed):
        x = noise([4, 40_000][seed % 2], seed)
        assert_abs(server.http.post(ABS, content=abs_body(x)), x)

    def over_grpc(seed):
        x = noise(1000, seed)
        message = grpc_calls.request(x, "steady").SerializeToString()
        assert channel.unary_unary(grpc_calls.INFER)(message).endswith(abs(x).tobytes())

    return [small_model, mobilenet, operation, over_grpc]


def harms_nobody(stage: abuses.Stage, seconds: float, mobilenets: int) -> list[str]:
    """Prints what each client got, and returns what went wrong."""
    server, faults, latencies, peak = stage.server, [], [], 0
    calls = steady_calls(server, mobilenets)
    for call in calls:  # so that none of its kernels is being compiled when a worker is frozen
        call(1)

    def repeat(function, pause: float) -> Counter:
        outcomes = Counter()
        while not stage.ended.is_set():
            try:
                outcomes[function(stage)] += 1
            except Exception as error:
                faults.append(f"{function.__name__}: {error!r:.300}")
            stage.ended.wait(pause)
        return outcomes

    def steady_client(_) -> str:
        seed, index = divmod(next(turns), len(calls))
        started = time.perf_counter()
        calls[index](seed)
        latencies.append(time.perf_counter() - started)
        return "right"

    turns, clients = itertools.count(), [(steady_client, 0.02), *abuses.ABUSES]
    with ThreadPoolExecutor(len(clients)) as pool:
        outcomes = {
            client.__name__: pool.submit(repeat, client, pause) for client, pause in clients
        }
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            peak = max(peak, server.proportional_memory())
            time.sleep(0.5)
        stage.ended.set()
    print_table(["Client", "Got"], [[name, str(dict(o.result()))] for name, o in outcomes.items()])
    typical, slow, slowest = np.percentile(latencies, [50, 99, 100])
    print(f"The steady client's median, p99 and worst: {typical:.3f}, {slow:.1f}, {slowest:.1f} s")
    print(f"Peak PSS: {peak / MIB:.0f} of {abuses.MEMORY // MIB} MiB")
    losses = Counter(record["reason"] for record in server.events("worker lost"))
    print(f"Workers lost: {dict(losses)}")
    others = {
        "the memory budget was passed": peak > abuses.MEMORY,
        "a healthy worker was lost": losses.keys() - {"deadline", "stalled"},
        "the log has a bug": server.events("bug"),
    }
    return faults + [fault for fault, happened in others.items() if happened]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="for each part")
    parser.add_argument("--only", choices=["level", "abuse"])
    parser.add_argument("--mobilenets", type=int, default=200, help="stored beside the abuses")
    options, faults = parser.parse_args(), []
    if options.only != "abuse":
        with tempfile.TemporaryDirectory() as folder:
            flags = "--workers", 2, "--plan-cache-bytes", 4 * MIB, "--allow-model-changes"
            with Server(*flags, "--grpc-port", 0, "--models", folder) as server:
                faults += stays_level(server, options.seconds)
    if options.only != "level":
        with abuses.staged(options.mobilenets) as stage:
            faults += harms_nobody(stage, options.seconds, options.mobilenets)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
