"""Mixed traffic at a real server, to show that memory and file descriptors stay level.

python -m benchmarks.soak [--seconds 600]
"""

import argparse
import gzip
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from tests.service import test_grpc as grpc_calls
from tests.service.calls import (
    ABS,
    GRAPHS,
    JSON_LENGTH,
    abs_body,
    assert_abs,
    begin,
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


def soak(server: Server, seconds: float) -> list[str]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        flags = "--workers", 2, "--plan-cache-bytes", 4 * MIB, "--allow-model-changes"
        with Server(*flags, "--grpc-port", 0, "--models", folder) as server:
            faults = soak(server, seconds)
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
