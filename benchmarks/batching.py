"""What dynamic batching gains: `python -m benchmarks.batching MODEL... [--tokens LOW HIGH]`.

One server has each model twice, with and without `dynamic_batching`. Each client sends one row at
a time. A size that varies is drawn from `--tokens`, as the lengths of sentences would be.
"""

import argparse
import http.client
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import machine, print_table
from tests.service.calls import JSON_LENGTH, TYPES, framed
from tests.support.server import Server

CLIENTS, SAMPLES, ROUNDS, SECONDS = 16, 32, 6, 2.0
CONFIGS = {"apart": "max_batch_size: 16", "batched": "max_batch_size: 16 dynamic_batching {}"}


def requests(server, name, tokens):
    rng = np.random.default_rng(0)
    described = server.http.get(f"/v2/models/{name}").json()["inputs"]
    for length in rng.integers(tokens[0], tokens[1] + 1, SAMPLES).tolist():
        inputs, arrays = [], []
        for x in described:
            shape = [1, *(length if size < 0 else size for size in x["shape"][1:])]
            arrays.append(rng.uniform(0, 2, shape).astype(TYPES[x["datatype"]][1]))
            inputs.append(
                x | {"shape": shape, "parameters": {"binary_data_size": arrays[-1].nbytes}}
            )
        yield framed({"inputs": inputs, "parameters": {"binary_data_output": True}}, *arrays)


def cpu_seconds(server):
    processes = psutil.Process(server.process.pid), *server.workers()
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def counts(server, name):
    (found,) = server.http.get(f"/v2/models/{name}/stats").json()["model_stats"]
    return np.array([found["inference_count"], found["execution_count"]])


def measure(server, name, samples, answers):
    """Requests a second, requests for each of the server's CPU seconds, and the mean batch."""

    def client(seed):
        rng = np.random.default_rng(seed)
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while time.perf_counter() - started < SECONDS:
                index = rng.integers(SAMPLES)
                content, headers = samples[index].values()
                connection.request("POST", f"/v2/models/{name}/infer", content, headers)
                response = connection.getresponse()
                answer = response.read()
                assert response.status == 200, json.loads(answer)["detail"]
                tensors = answer[int(response.headers[JSON_LENGTH]) :]
                assert answers.setdefault(index, tensors) == tensors, "a batch changed an answer"

    before, used, started = counts(server, name), cpu_seconds(server), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    seconds, (rows, runs) = time.perf_counter() - started, counts(server, name) - before
    return rows / seconds, rows / (cpu_seconds(server) - used), rows / runs


def compare(model, tokens, workers):
    with tempfile.TemporaryDirectory() as folder:
        for name, config in CONFIGS.items():
            Path(folder, name, "1").mkdir(parents=True)
            Path(folder, name, "1", f"model{model.suffix}").symlink_to(model.absolute())
            Path(folder, name, "config.pbtxt").write_text(config)
        with Server("--workers", workers, "--models", folder) as server:
            samples, answers = list(requests(server, "apart", tokens)), {}
            rounds = [
                [measure(server, x, samples, answers) for x in CONFIGS] for _ in range(ROUNDS)
            ]
    apart, batched = np.max(rounds, axis=0)
    gains = [
        f"{b:,.0f} / {a:,.0f} = {b / a:.2f}" for a, b in zip(apart[:2], batched[:2], strict=True)
    ]
    return model.name, *gains, f"{batched[2]:.1f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.batching")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--tokens", nargs=2, type=int, default=[16, 16], metavar=("LOW", "HIGH"))
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    print(f"{CLIENTS} clients, batched / apart, best of {ROUNDS}; {machine()}\n")
    rows = [compare(model, options.tokens, options.workers) for model in options.models]
    print_table(["Model", "Requests a second", "A CPU second of the server", "Mean batch"], rows)


main()
