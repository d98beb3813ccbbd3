"""Keras's LSTM and GRU layers, as WHILE loops and fused, beside LiteRT's default on one thread.

python -m benchmarks.loops [MODEL.tflite ...]   # further models to time
"""

import sys
from functools import partial
from pathlib import Path

import core_ops
from benchmarks.models import random_inputs
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from tests.cases import recurrent as cases
from tests.oracle.tensors import F32
from tests.support.drawing import Draw
from tests.support.litert import interpreter, invoke
from tests.tflite.loops import keras_layer
from tests.tflite.test_recurrent import as_file

# Steps, batches, inputs and units.
SIZES = (10, 1, 16, 32), (100, 1, 16, 64), (50, 1, 80, 256), (50, 8, 32, 64)


def dynamic_range_lstm(steps, batches, size, units):
    """As the converter fuses a Keras 2 layer."""
    shapes = {name: (units, size if name.startswith("input") else units) for name in cases.MATRICES}
    shapes |= dict.fromkeys(cases.BIASES, (units,)) | dict.fromkeys(cases.STATES, (batches, units))
    x = cases.float_input(Draw(0), F32, (batches, steps, size), special=False)
    named = cases.with_byte_matrices(cases.floats(Draw(0), F32, shapes))
    named |= {"input": x, "activation": 4, "asymmetric": True}
    return as_file("UNIDIRECTIONAL_SEQUENCE_LSTM", named, [x])


def models(paths):
    for cell in "lstm", "gru":
        for size in SIZES:
            for sequences in False, True:
                label = "{} steps of {}x{}, {} units".format(*size) + ", every output" * sequences
                yield (
                    f"{cell.upper()}, {label}",
                    keras_layer(cell, *size, sequences=sequences).build(),
                )
    for size in SIZES:
        yield (
            "Fused 8-bit LSTM, {} steps of {}x{}, {} units".format(*size),
            dynamic_range_lstm(*size).build(),
        )
    for path in map(Path, paths):
        yield path.stem, path.read_bytes()


def main(paths):
    rows, ratios = [], []
    for label, data in models(paths):
        peer, model = interpreter(data, "xnnpack"), core_ops.load(data)
        inputs = random_inputs(peer)
        runs = {"ours": partial(model.run, inputs), "peer": partial(invoke, peer, inputs)}
        times = best_times(runs, rounds=30, seconds=0.001)
        ratios.append(times["peer"] / times["ours"])
        rows.append(
            [label, *(f"{time * 1e6:,.0f}" for time in times.values()), f"{ratios[-1]:.2f}x"]
        )
    print(machine(), end="\n\n")
    print_table(["Model", "opserve, µs", "LiteRT, µs", "Ratio"], rows)
    print(f"Geometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
