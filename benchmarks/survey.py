"""Every shared .tflite model beside LiteRT's default on one thread, the slowest first.

python -m benchmarks.survey [MODEL.tflite ...]   # by default all of them, and one generated

Both sides take their inputs, run, and hand back new outputs. A model with state is stepped.
LiteRT is timed twice: with its tensors' indices at hand, and asking for them in each call, as the
other benchmarks do. That costs it 10 to 25 µs, which is more than the smallest models take.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import core_ops
from benchmarks.models import random_inputs
from benchmarks.networks import anomaly_detector
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from tests.support.litert import interpreter, invoke
from tests.support.shared import MODELS


def peer_call(litert, arrays):
    """With the tensors' indices looked up beforehand."""
    fed = [(x["index"], array) for x, array in zip(litert.get_input_details(), arrays, strict=True)]
    results = [y["index"] for y in litert.get_output_details()]

    def call():
        for index, array in fed:
            litert.set_tensor(index, array)
        litert.invoke()
        return [litert.get_tensor(index) for index in results]

    return call


def seconds(data, rounds):
    """For one call: ours, LiteRT's, and LiteRT's with the look-ups."""
    peer, model = interpreter(data, "xnnpack"), core_ops.load(data)
    inputs = random_inputs(peer)
    ours = partial((model.session() if model.state else model).run, inputs)
    calls = {"ours": ours, "peer": peer_call(peer, inputs), "usual": partial(invoke, peer, inputs)}
    return list(best_times(calls, rounds, 0.001).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=15, help="turns that each contestant takes")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    files = {x.stem: x.read_bytes() for x in arguments.models or sorted(MODELS.rglob("*.tflite"))}
    if not arguments.models:
        files["anomaly detector (generated)"] = anomaly_detector().build()
    times = {}
    for name, data in files.items():
        try:
            times[name] = seconds(data, arguments.rounds)
        except RuntimeError:
            print(f"LiteRT cannot run {name}")
    ratios = {name: [x / ours for x in peers] for name, (ours, *peers) in times.items()}
    rows = [
        [name, *(f"{1e6 * x:,.1f}" for x in times[name][:2]), *(f"{x:.2f}x" for x in ratios[name])]
        for name in sorted(ratios, key=ratios.get)
    ]
    columns = list(zip(*ratios.values(), strict=True))
    rows.append(["Geometric mean", "", "", *(f"{geometric_mean(x):.2f}x" for x in columns)])
    rows.append([f"Under 1x, of {len(times)}", "", "", *(sum(x < 1 for x in c) for c in columns)])
    print(f"{machine()}\n")
    print_table(["Model", "opserve, µs", "LiteRT, µs", "LiteRT ÷ ours", "with look-ups"], rows)


if __name__ == "__main__":
    main()
