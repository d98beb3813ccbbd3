"""Where a model's time goes, and how much of the core's arithmetic peak it reaches.

python -m benchmarks.profile [MODEL ...]   # .tflite or .onnx; the large shared models by default
python -m benchmarks.profile --layers      # with a line for each node, as nodes are fused
"""

import argparse
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import core_ops
from benchmarks.timing import best_times, machine, print_table
from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.linear.dense import ROWS
from core_ops.kernels.vector import LANES, load
from core_ops.kernels.vector.dot import GROUP, DotInput
from core_ops.kernels.vector.tile import add_shared_products, keep_rolled, repeated, store_tile
from core_ops.runtime.passes.fuse import Fused
from tests.support.shared import MODELS

LARGE = "mobilenet_v2_1.0_224_quant", "tf2_mobilenet_v2_1.0_224_ptq", "hand_landmark_lite"
STEPS = 100_000  # of a tile, when the peak is measured
STARTS = tuple(range(0, 4 * ROWS, 4))


@inline
def _multiply(x, weights, sums):
    tile = repeated((load(sums, 0, LANES), load(sums, LANES, LANES)), ROWS)
    for _ in range(STEPS):
        keep_rolled()
        tile = add_shared_products(tile, x, STARTS, 0, weights, 0, 1)
    store_tile(sums, 0, 2 * LANES, LANES, tile)


@kernel
def _floats(x: In1[np.float32], weights: In1[np.float32], sums: Out1[np.float32]) -> None:
    _multiply(x, weights, sums)


@kernel
def _bytes(x: In1[DotInput], weights: In1[np.int8], sums: Out1[np.int32]) -> None:
    _multiply(x, weights, sums)


def peak_loops():
    """For each kind of product: a loop of nothing else, and how many it makes."""
    kinds = {
        "float": (_floats, (np.float32,) * 3, 1),
        "8-bit": (_bytes, (DotInput, np.int8, np.int32), GROUP),
    }
    return {
        kind: (partial(loop, *(np.ones(1024, x) for x in types)), STEPS * ROWS * 2 * LANES * group)
        for kind, (loop, types, group) in kinds.items()
    }


def products(call):
    """The multiply-adds that define a call, by kind. An algorithm may need fewer."""
    found = defaultdict(int)
    for own in [member.call for member in call.members] if isinstance(call, Fused) else [call]:
        if not own or not own.is_complete or not own.weighted:
            continue
        x, weights = (getattr(own, name) for name in (own.weighted.input, own.weighted.weights))
        result = own.results[0]
        if own.weighted.stacked:
            count = result.size * x.shape[-2 if getattr(own, "transpose_a", False) else -1]
        else:
            pixels = x if own.name.startswith("TRANSPOSE") else result
            count = pixels.size // pixels.shape[1 if getattr(own, "nchw", False) else -1]
            count *= weights.size
        found["float" if own.row.types["W"][0].is_float else "8-bit"] += count
    return found


def random_inputs(plan):
    rng, inputs = np.random.default_rng(0), []
    for x in plan.usual_inputs:
        shape = [size if isinstance(size, int) else 1 for size in x.shape]
        values = rng.integers(0, 256, shape) if x.type.dtype.itemsize == 1 else rng.random(shape)
        inputs.append(x.shaped(tuple(shape), values.astype(x.type.dtype)))
    return inputs


def node_seconds(schedule, inputs, whole, rounds):
    """Each node's least time within a run, less its share of what observing it adds."""
    least, last = defaultdict(lambda: np.inf), 0.0

    def observe(node, _):
        nonlocal last
        least[node] = min(least[node], time.perf_counter() - last)
        last = time.perf_counter()

    for _ in range(rounds):
        last = time.perf_counter()
        schedule.run(inputs, observe)
    added = max(sum(least.values()) - whole, 0) / len(least)
    return {node: max(seconds - added, 1e-8) for node, seconds in least.items()}


def shape(operand):
    return "x".join(map(str, operand.shape)) if operand and operand.is_shaped else "?"


def report(path, rounds, by_layer):
    """The model's line of the summary."""
    plan, loops = core_ops.load(path)._plan, peak_loops()
    inputs = random_inputs(plan)
    fused, unfused = (plan.schedule(inputs, fused=choice) for choice in (True, False))
    contestants = {"fused": partial(fused.run, inputs), "unfused": partial(unfused.run, inputs)}
    times = best_times(contestants | {kind: loop for kind, (loop, _) in loops.items()}, rounds)
    peaks = {kind: count / times[kind] for kind, (_, count) in loops.items()}

    def cells(calls, seconds):
        counts = [item for call in calls for item in products(call).items()]
        at_peak = sum(count / peaks[kind] for kind, count in counts)
        millions = sum(count for _, count in counts) / 1e6
        return [f"{1e6 * seconds:.1f}", f"{millions:.2f}", f"{at_peak / seconds:.0%}"]

    if by_layer:
        seconds, rows = node_seconds(fused, inputs, times["fused"], rounds), []
        for x in fused.launched:
            name, sides = f"{x.node.position} {x.node.op}", (x.inputs[0], x.results[0])
            rows.append([name, *map(shape, sides), *cells([x.call], seconds[x.node])])
        print_table([path.stem, "from", "to", "µs", "M products", "of the peak"], rows)
    whole = cells([x.call for x in fused.launched], times["fused"])
    gain = f"{times['unfused'] / times['fused']:.2f}x"
    return [path.stem, *whole, gain, *(f"{peak / 1e9:.0f}" for peak in peaks.values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    large = [MODELS / f"{name}.tflite" for name in LARGE]
    parser.add_argument("models", nargs="*", type=Path, default=large)
    parser.add_argument("--rounds", type=int, default=30, help="turns that each contestant takes")
    parser.add_argument("--layers", action="store_true", help="give each node's time too")
    arguments = parser.parse_args()
    print(f"{machine()}\n")
    rows = [report(path, arguments.rounds, arguments.layers) for path in arguments.models]
    peaks = "float peak, G/s", "8-bit peak, G/s"
    print_table(["model", "µs", "M products", "of the peak", "unfused / fused", *peaks], rows)


if __name__ == "__main__":
    main()
