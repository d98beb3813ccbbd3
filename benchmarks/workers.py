"""One worker against two, over HTTP: `python -m benchmarks.workers [MODEL.tflite]`.

The front process and the clients need some CPU too, so two cores cannot quite give 2x.
"""

import http.client
import json
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.timing import machine, print_table
from tests.service.calls import TYPES, framed
from tests.support.server import Server
from tests.support.shared import MODELS

DEFAULT = MODELS / "tf2_mobilenet_v2_1.0_224_ptq.tflite"
CLIENTS = 6
ROUNDS, SECONDS = 5, 2.0


def request(server):
    """Random inputs as binary tensors, with a batch of 1."""
    inputs, arrays, rng = [], [], np.random.default_rng(0)
    for x in server.http.get("/v2/models/model").json()["inputs"]:
        shape = [abs(size) for size in x["shape"]]
        arrays.append(rng.uniform(0, 100, shape).astype(TYPES[x["datatype"]][1]))
        inputs.append({**x, "shape": shape, "parameters": {"binary_data_size": arrays[-1].nbytes}})
    return framed({"inputs": inputs, "parameters": {"binary_data_output": True}}, *arrays)


def requests_a_second(server, content, headers, answers):
    """With the standard library's client, which takes little of the CPU."""

    def client(_):
        count = 0
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while time.perf_counter() - started < SECONDS:
                connection.request("POST", "/v2/models/model/infer", content, headers)
                response = connection.getresponse()
                answer = response.read()
                assert response.status == 200, json.loads(answer)["detail"]
                answers.add(answer)
                count += 1
        return count

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(client, range(CLIENTS))) / (time.perf_counter() - started)


def main():
    model = Path(sys.argv[1]) if sys.argv[1:] else DEFAULT
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        shutil.copy(model, Path(folder, f"model{model.suffix}"))
        servers = {
            n: stack.enter_context(Server("--workers", n, "--models", folder)) for n in (1, 2)
        }
        arguments, best, answers = request(servers[1]), dict.fromkeys(servers, 0.0), set()
        for _ in range(ROUNDS):
            for n, server in servers.items():
                best[n] = max(best[n], requests_a_second(server, **arguments, answers=answers))
    assert len(answers) == 1, "the workers' answers differ"
    print(f"{model.name}, {CLIENTS} clients, best of {ROUNDS}; {machine()}\n")
    rows = [[n, f"{rate:.0f}", f"{rate / best[1]:.2f}x"] for n, rate in best.items()]
    print_table(["Workers", "Requests a second", "Against one"], rows)


if __name__ == "__main__":
    main()
