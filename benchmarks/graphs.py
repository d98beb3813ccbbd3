"""What a graph costs beyond its kernels, and how checking and compiling grow with its size.

python -m benchmarks.graphs
"""

import time
from functools import partial

import numpy as np

import core_ops
from benchmarks.onnx_peer import node, onnx_call
from benchmarks.timing import best_times, machine, print_table

X = np.ones(4, np.float32)
OPS = ["ABS", "ADD", "SQRT", "MUL"]


def reads(index):
    return [f"t{index}"] + ["t0"] * (OPS[index % 4] in ("ADD", "MUL"))


def chain(count):
    """Nodes on four elements, so that nearly all their time is overhead."""
    operands = {f"t{i}": {"type": "TENSOR_FLOAT32", "shape": [4]} for i in range(count + 1)}
    operations = [
        {"op": OPS[i % 4], "inputs": reads(i) + ["none"] * (i % 2), "outputs": [f"t{i + 1}"]}
        for i in range(count)
    ]
    operands["none"] = {"type": "INT32", "value": 0}
    sides = {"inputs": ["t0"], "outputs": [f"t{count}"]}
    return {"operands": operands, "operations": operations, **sides}


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def row(count):
    graph = chain(count)
    _, checking = seconds(core_ops.validate, graph)
    model, compiling = seconds(core_ops.compile, graph)
    nodes = [node(OPS[i % 4].title(), reads(i), [f"t{i + 1}"]) for i in range(count)]
    peer, loading = seconds(onnx_call, nodes, {"t0": X}, outputs=[f"t{count}"])
    np.testing.assert_allclose(model.run([X])[f"t{count}"], peer()[0], 1e-6)
    runs = best_times({"opserve": partial(model.run, [X]), "ORT": peer}).values()
    per_node = [f"{time / count * 1e6:.2f}" for time in runs]
    return [f"{count:,}", *per_node, *(f"{t * 1e3:,.0f}" for t in (checking, compiling, loading))]


if __name__ == "__main__":
    row(8)  # loads the kernels
    print(machine(), end="\n\n")
    header = ["Nodes", "µs a node", "ORT, µs a node", "Check, ms", "Compile, ms", "ORT's load, ms"]
    print_table(header, [row(1000), row(10_000)])
