"""What a large model adds to a server, and what an idle worker keeps.

python -m benchmarks.memory   # it reads pretrainedResnet.tflite from the shared models
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.timing import machine, print_table
from tests.oracle.tensors import F32, Tensor
from tests.service.calls import elements, noise, scalar, tensor
from tests.support.server import Server, wait_until
from tests.support.shared import MODELS
from tests.tflite.models import Fed, Net

MIB = 2**20
WIDTH = 1024  # so that a layer's weights take 4 MiB
MOST_FILES = 2.0
MOST_KEPT = 400 * MIB


def layers(count):
    return [noise((WIDTH, WIDTH), seed) / np.float32(WIDTH**0.5) for seed in range(count)]


def as_tflite(weights):
    net, like = Net(), Tensor(F32, np.zeros((1, WIDTH), np.float32))
    x = Fed(like)
    for w in weights:
        x = net.add("FULLY_CONNECTED", [x, Tensor(F32, w), None], like, "FullyConnected")
    return net.giving(x).build()


def as_json(weights):
    operands = {"bias": tensor(np.zeros(WIDTH, np.float32)), "none": scalar("INT32", 0)}
    row, count = {"type": "TENSOR_FLOAT32", "shape": [1, WIDTH]}, len(weights)
    operands |= {f"x{i}": row for i in range(count + 1)}
    operands |= {f"w{i}": tensor(w) for i, w in enumerate(weights)}
    operations = [
        {
            "op": "FULLY_CONNECTED",
            "inputs": [f"x{i}", f"w{i}", "bias", "none"],
            "outputs": [f"x{i + 1}"],
        }
        for i in range(count)
    ]
    ends = {"inputs": ["x0"], "outputs": [f"x{count}"]}
    return json.dumps({"operands": operands, "operations": operations, **ends}).encode()


def serve_and_check(server, name, weights):
    """With enough calls at once to reach every worker."""
    assert server.http.post(f"/v2/repository/models/{name}/load").status_code == 200
    x = noise((1, WIDTH))
    expected = np.linalg.multi_dot([x, *(w.T for w in weights)])

    def call(_):
        answer = server.http.post(f"/v1/models/{name}/execute", json={"inputs": [tensor(x)]})
        (y,) = answer.json()["outputs"].values()
        np.testing.assert_allclose(elements(y), expected, atol=1e-3)

    with ThreadPoolExecutor(12) as clients:
        list(clients.map(call, range(120)))
    time.sleep(1.5)


def added_by_a_model(suffix, encode, count):
    """The file's size, and the growth in PSS on three workers. A small twin loads the kernels."""
    flags = "--workers", 3, "--allow-model-changes", "--models"
    with tempfile.TemporaryDirectory() as folder, Server(*flags, folder) as server:
        wait_until(lambda: server.metric("opserve_workers_ready") == 3)
        for name, weights in ("small", layers(1)), ("large", layers(count)):
            size = Path(folder, name + suffix).write_bytes(encode(weights))
            before = server.proportional_memory()
            serve_and_check(server, name, weights)
        return size, server.proportional_memory() - before


def kept_by_an_idle_worker():
    with tempfile.TemporaryDirectory() as folder:
        for copy in range(4):
            Path(folder, f"{copy}.tflite").symlink_to(MODELS / "pretrainedResnet.tflite")
        with Server("--workers", 1, "--models", folder, "--plan-cache-bytes", 64 * MIB) as server:
            (worker,) = server.workers()
            before = worker.memory_info().rss
            for batch in range(200, 208):
                body = {"inputs": [tensor(noise((batch, 32, 32, 3)))]}
                for copy in range(4):
                    server.http.post(f"/v1/models/{copy}/execute", json=body).raise_for_status()
            time.sleep(1.5)
            return worker.memory_info().rss - before


def main():
    rows, is_met = [], True
    # Base64 takes a third more, so the graph has fewer layers in a file of the same size.
    for suffix, encode, count in (".tflite", as_tflite, 24), (".json", as_json, 18):
        size, added = added_by_a_model(suffix, encode, count)
        job = f"A `{suffix}` model of {size / MIB:.0f} MiB on three workers, all processes (PSS)"
        rows.append([job, f"+{added / MIB:.0f} MiB, {added / size:.2f}x", f"{MOST_FILES:g}x"])
        is_met &= added <= MOST_FILES * size
    kept = kept_by_an_idle_worker()
    job = "An idle worker after batch sizes 200 to 207 on four ResNets (RSS)"
    rows.append([job, f"+{kept / MIB:.0f} MiB", f"+{MOST_KEPT // MIB} MiB"])
    print(machine(), end="\n\n")
    print_table(["Job", "Memory", "At most"], rows)
    if not is_met or kept > MOST_KEPT:
        sys.exit("a target is missed")


if __name__ == "__main__":
    main()
