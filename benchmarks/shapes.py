"""What a change of shape costs: 100 dense layers over batch sizes 32 to 95, beside size 64.

python -m benchmarks.shapes
"""

import time

import numpy as np

import core_ops
from benchmarks.timing import machine, print_table

LAYERS, WIDTH, SIZES, USUAL = 100, 128, range(32, 96), 64
ROUNDS = 7


def stack():
    rng, rows = np.random.default_rng(0), {"type": "TENSOR_FLOAT32", "shape": [None, WIDTH]}
    operands = {"t0": rows, "relu": {"type": "INT32", "value": 1}}
    operations = []
    for i in range(LAYERS):
        weights = rng.normal(0, (2 / WIDTH) ** 0.5, (WIDTH, WIDTH)).astype(np.float32)
        operands[f"w{i}"] = core_ops.tensor(weights)
        operands[f"b{i}"] = core_ops.tensor(np.zeros(WIDTH, np.float32))
        operands[f"t{i + 1}"] = rows
        inputs = [f"t{i}", f"w{i}", f"b{i}", "relu"]
        operations.append({"op": "FULLY_CONNECTED", "inputs": inputs, "outputs": [f"t{i + 1}"]})
    sides = {"inputs": ["t0"], "outputs": [f"t{LAYERS}"]}
    return {"operands": operands, "operations": operations, **sides}


def seconds(model, sizes):
    inputs = [np.ones((size, WIDTH), np.float32) for size in sizes]
    start = time.thread_time()
    for x in inputs:
        model.run([x])
    return time.thread_time() - start


def measure():
    model = core_ops.compile(stack())
    seconds(model, [USUAL])
    return seconds(model, [USUAL] * len(SIZES)), seconds(model, SIZES), seconds(model, SIZES)


if __name__ == "__main__":
    times = np.min([measure() for _ in range(ROUNDS)], axis=0)
    names = "one size", "64 sizes, each for the first time", "those sizes again"
    print(machine(), end="\n\n")
    rows = [
        [n, f"{t * 1e3:.0f}", f"{t / times[0]:.2f}x"] for n, t in zip(names, times, strict=True)
    ]
    print_table(["64 runs of", "CPU ms", "against one size"], rows)
