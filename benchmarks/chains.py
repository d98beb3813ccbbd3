"""Chains of elementwise operations: fused, one by one, and in ONNX Runtime, on one thread.

python -m benchmarks.chains
"""

from functools import partial

import numpy as np

import core_ops
from benchmarks.onnx_peer import node, onnx_call
from benchmarks.timing import best_times, machine, print_table

SIZES = {"64K": 2**16, "1M": 2**20, "16M": 2**24}
CHANNELS = 64
FLOATS = {"type": "TENSOR_FLOAT32"}
BYTES = {"type": "TENSOR_QUANT8_ASYMM_SIGNED", "scale": 1 / 256, "zero_point": -128}
JOBS = {
    "Scale, shift, residual, ReLU": (
        FLOATS,
        ["MUL x row > a", "ADD a row > b", "ADD b x > c", "RELU c > y"],
    ),
    "x × sigmoid(a × x)": (FLOATS, ["MUL x row > a", "LOGISTIC a > s", "MUL x s > y"]),
    "x × sigmoid(x), int8": (BYTES, ["LOGISTIC x > s", "MUL x s > y"]),
}


def contestants(type, nodes, size):
    rng, parsed = np.random.default_rng(0), [text.split() for text in nodes]
    inputs = {"x": rng.uniform(-9, 9, (size // CHANNELS, CHANNELS)), "row": rng.random(CHANNELS)}
    inputs = {name: x.astype("f4" if type is FLOATS else "i1") for name, x in inputs.items()}
    operands = {name: type | {"shape": list(x.shape)} for name, x in inputs.items()}
    operands |= {words[-1]: type for words in parsed} | {"none": {"type": "INT32", "value": 0}}
    operations = [
        {"op": op, "inputs": names + ["none"] * (len(names) - 1), "outputs": [output]}
        for op, *names, _, output in parsed
    ]
    graph = {"operands": operands, "operations": operations, "inputs": [*inputs], "outputs": ["y"]}
    plan = core_ops.compile(graph, arithmetic="litert-reference")._plan
    given = [plan.graph.operands[name].holding(x) for name, x in inputs.items()]
    job = {fused: partial(plan.schedule(given, fused=fused).run, given) for fused in (True, False)}
    result = np.asarray(job[True]()[0][0])
    np.testing.assert_array_equal(result, job[False]()[0][0])
    if type is FLOATS:
        kinds = {"LOGISTIC": "Sigmoid"}
        peer = [node(kinds.get(op, op.title()), names, [y]) for op, *names, _, y in parsed]
        job["ORT"] = onnx_call(peer, inputs)
        np.testing.assert_allclose(result, job["ORT"]()[0], 1e-3, 1e-5)
    return job


def row(label, size):
    times = best_times(contestants(*JOBS[label], SIZES[size]), rounds=3 if size == "16M" else 15)
    ratios = [f"{times[x] / times[True]:.2f}x" if x in times else "" for x in (False, "ORT")]
    return [label, size, f"{times[True] * 1e6:,.0f}", *ratios]


if __name__ == "__main__":
    print(machine(), end="\n\n")
    header = ["Chain", "Elements", "µs", "One by one ÷ that", "ORT ÷ that"]
    print_table(header, [row(label, size) for label in JOBS for size in SIZES])
