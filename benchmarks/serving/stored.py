"""python -m benchmarks.serving.stored [--encoder MINILM.onnx]: stored models, beside Triton.

`opserve load --protocol v2` sends both servers the same bytes, in turns: first from clients that
wait for their answers, and then at a steady 70% of Triton's peak. Figures are medians of rounds.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.serving.calls import Model, Tensor, in_binary
from benchmarks.serving.jobs import mobilenet
from benchmarks.serving.peers.functions import OnnxRuntime
from benchmarks.serving.servers import ROOT, Servers
from benchmarks.timing import machine, print_table
from service.engine.host import usable_cpus

CLIENTS, SHARE = 8, 0.7


def encoder(path, tokens):
    """Both servers must be close to ONNX Runtime in this process."""
    function = OnnxRuntime(path)
    names = function.names
    words = np.random.default_rng(0).integers(1000, 20_000, (1, tokens))
    arrays = [words if x == "input_ids" else np.full_like(words, "mask" in x) for x in names]
    inputs = [Tensor(name, "INT64", [-1, -1]) for name in names]
    output = Tensor(function.session.get_outputs()[0].name, "FP32", [-1, -1, -1])
    model = Model("encoder", path, inputs, output)
    call = in_binary(model, arrays, function(*arrays), tolerance=1e-3)
    return f"{path.name}, {tokens} tokens", model, arrays, {"opserve": call, "Triton": call}


def classifier():
    job = mobilenet()
    image = np.random.default_rng(0).integers(0, 256, job.model.inputs[0].shape, np.uint8)
    return job.title, job.model, [image], {entry.server: entry.call for entry in job.entries}


def turn(url, model, inputs, load, seconds):
    report = inputs.with_name("report.json")
    command = sys.executable, "-m", "service", "load", model.name, "--protocol", "v2", "--url", url
    options = "--input", inputs, *load, "--duration", seconds, "--warm-up", 1, "--json", report
    subprocess.run(
        list(map(str, (*command, *options))), cwd=ROOT, check=True, stdout=subprocess.DEVNULL
    )
    return json.loads(report.read_text())["stages"][0]


def measure(urls, model, inputs, rounds, seconds):
    def turns(*load):
        each = [
            [turn(url, model, inputs, load, seconds) for url in urls.values()]
            for _ in range(rounds)
        ]
        return dict(zip(urls, zip(*each, strict=True), strict=True))

    busy = turns("--concurrency", CLIENTS)
    peaks = {name: median(x["throughput"] for x in busy[name]) for name in urls}
    steady = turns("--rate", SHARE * peaks["Triton"])
    for name, peak in peaks.items():
        p50, p99 = (median(x["latency_ms"][p] for x in steady[name]) for p in ("p50", "p99"))
        errors = sum(sum(x["errors"].values()) for x in busy[name] + steady[name])
        ratio = f"{peak / peaks['Triton']:.2f}x"
        yield name, f"{peak:,.1f}", ratio, f"{p50:.1f}", f"{p99:.1f}", errors


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.serving.stored", description=__doc__)
    parser.add_argument("--encoder", type=Path, help="a float text encoder, such as MiniLM")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="of each turn")
    arguments = parser.parse_args()
    jobs = [classifier()]
    if arguments.encoder:
        jobs.append(encoder(arguments.encoder.absolute(), arguments.tokens))
    with Servers([model for _, model, _, _ in jobs]) as servers:
        urls = {"opserve": servers.opserve(), "Triton": servers.triton()}
        print(f"{machine()}; the client and the server share {usable_cpus()} CPUs\n")
        for title, model, arrays, calls in jobs:
            for name, url in urls.items():
                calls[name].check(url)
            inputs = servers.folder / "inputs.npz"
            np.savez(inputs, **{x.name: a for x, a in zip(model.inputs, arrays, strict=True)})
            at = f"ms at {SHARE:.0%}"
            header = title, "peak req/s", "of Triton's", f"p50 {at}", f"p99 {at}", "errors"
            rows = measure(urls, model, inputs, arguments.rounds, arguments.seconds)
            print_table(header, list(rows))


main()
