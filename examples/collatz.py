"""A WHILE loop with an IF in its body: how many steps a Collatz sequence takes to reach 1."""

import json
from pathlib import Path

import numpy as np

import core_ops
from examples.common import execute, url_argument

GRAPH = json.loads(Path(__file__).with_suffix(".json").read_text())


def count_steps(start, url=None):
    return execute(GRAPH, {"start": np.array([start], np.int32)}, url)["steps"].item()


def main(url=None):
    for start in 1, 6, 27, 0:  # half of 0 is 0, so that loop never ends
        try:
            print(f"{start}: {count_steps(start, url)} steps")
        except core_ops.Invalid as refusal:
            print(f"{start}: {refusal}")


if __name__ == "__main__":
    main(url_argument(__doc__))
