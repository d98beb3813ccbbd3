"""Forks again and again while a thread compiles. Exits 0 if every child could compute.

Run it with an empty kernel cache: `python -m tests.kernels.forking`.
"""

import os
import signal
import sys
import threading
import time

import numpy as np

import core_ops
from core_ops.runtime.program import Program
from core_ops.wire import parse_graph

X = np.float32([-1.5, 2.25])
FORKS = 3


# Its plan is made under a lock, and folding the constant then compiles.
GRAPH = {
    "operands": {
        "x": {"type": "TENSOR_FLOAT32", "shape": [2], "values": X.tolist()},
        "y": {"type": "TENSOR_FLOAT32"},
    },
    "operations": [{"op": "FLOOR", "inputs": ["x"], "outputs": ["y"]}],
    "inputs": [],
    "outputs": ["y"],
}


def compute(program):
    floored = program.run([]).outputs["y"]
    (y,) = core_ops.run("ABS", [X])
    return np.asarray(y).tolist() == [1.5, 2.25] and np.asarray(floored).tolist() == [-2, 2]


def main():
    core_ops.validate("ABS", [X])  # no library can be forked halfway through an import
    program = Program(parse_graph(GRAPH))
    thread, children = threading.Thread(target=compute, args=[program]), []
    thread.start()
    for _ in range(FORKS):
        time.sleep(0.05)
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(not compute(program))
        children.append(child)
    thread.join()
    sys.exit(any([os.waitpid(child, 0)[1] for child in children]))  # noqa: C419 (wait for all)


if __name__ == "__main__":
    main()
