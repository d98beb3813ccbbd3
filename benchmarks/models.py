"""Whole models beside LiteRT: speed on one thread and on two, load time and memory.

python -m benchmarks.models [MODEL.tflite ...]   # the shared models by default
python -m benchmarks.models --dynamic-range      # the published ones, and three generated
"""

import argparse
import gc
import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import core_ops
from benchmarks.networks import NETWORKS
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from core_ops import formats
from tests.support.litert import interpreter, invoke
from tests.support.shared import MODELS

HEADLINE = "mobilenet_v2", "hand_landmark"
LOADING = """
import sys, time
start = time.perf_counter()
import core_ops
core_ops.load(sys.argv[1])
print(time.perf_counter() - start)
"""


def random_inputs(litert):
    rng, arrays = np.random.default_rng(0), []
    for details in litert.get_input_details():
        dtype, shape = np.dtype(details["dtype"]), details["shape"]
        # Wider integers are mostly indices, for which only 0 is sure to be valid.
        values = rng.integers(0, 256, shape) if dtype.itemsize == 1 else rng.random(shape)
        arrays.append(values.astype(dtype))
    return arrays


def reference_seconds(data, inputs):
    """Timed apart: it is slow, and would empty the others' caches. NaN if it lacks an operator."""
    try:
        run = partial(invoke, interpreter(data, "litert-reference"), inputs)
        return best_times({"reference": run}, rounds=3)["reference"]
    except RuntimeError:
        return math.nan


def speeds(path, rounds):
    """Seconds for a run. All three copy their inputs in and their outputs out."""
    data = path.read_bytes()
    peer, model = interpreter(data, "xnnpack"), core_ops.load(data)
    inputs = random_inputs(peer)
    ours = partial(model.run, inputs)
    times = best_times({"ours": ours, "xnnpack": partial(invoke, peer, inputs)}, rounds)
    times["litert-reference"] = reference_seconds(data, inputs)
    shared = {"alone": ours, "shared": partial(core_ops.load(data, threads=2).run, inputs)}
    times |= best_times(shared, rounds // 2 + 1, seconds=0.05)
    return times, two_thread_gain(ours, times["ours"], rounds // 10 + 1)


def two_thread_gain(run, seconds, rounds):
    """The throughput of two threads that share a model, over that of one."""
    count = max(int(0.1 / seconds), 2)

    def work(_):
        for _ in range(count):
            run()

    with ThreadPoolExecutor(2) as pool:
        jobs = {n: lambda n=n: list(pool.map(work, range(n))) for n in (1, 2)}
        times = best_times(jobs, rounds)
    return 2 * times[1] / times[2]


def load_seconds(path):
    """In a new process, imports included, once the kernels are in the cache."""
    command = [sys.executable, "-c", LOADING, path]
    return min(float(subprocess.check_output(command)) for _ in range(2))


def memory(path):
    """The bytes that one more loaded model keeps, and those that it may: 4 × file + arena."""
    data = path.read_bytes()
    inputs, arena = (
        random_inputs(interpreter(data, "xnnpack")),
        formats.inspect(data)["arena_bytes"],
    )
    gc.collect()
    tracemalloc.start()
    model = core_ops.load(path)
    model.run(inputs)
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return kept, 4 * len(data) + arena


def report_speed(paths, rounds):
    rows, ratios = [], {True: [], False: []}
    for path in paths:
        times, gain = speeds(path, rounds)
        xnnpack, reference = (
            times[name] / times["ours"] for name in ("xnnpack", "litert-reference")
        )
        ratios[any(word in path.name for word in HEADLINE)].append(xnnpack)
        milliseconds = (f"{1e3 * times[name]:.3f}" for name in ("ours", "xnnpack"))
        rows.append(
            [
                path.stem,
                *milliseconds,
                f"{xnnpack:.2f}x",
                "cannot run it" if math.isnan(reference) else f"{reference:.0f}x",
                f"{gain:.2f}x",
                f"{times['alone'] / times['shared']:.2f}x",
            ]
        )
    header = "model", "ours, ms", "XNNPACK, ms", "XNNPACK / ours", "reference / ours"
    print_table([*header, "two callers", "one request on two threads"], rows)
    for is_headline, name in (True, "MobileNets and hand landmarks"), (False, "other models"):
        if ratios[is_headline]:
            mean = geometric_mean(ratios[is_headline])
            print(f"XNNPACK / ours, geometric mean of {name}: {mean:.2f}x")
    print()


def report_dynamic_range(rounds):
    """Under two profiles, since they do different work."""
    paths = sorted((MODELS / "published").glob("*dynamic_range*.tflite"))
    files = {path.stem: path.read_bytes() for path in paths}
    files |= {f"{network.__name__} (generated)": network().build() for network in NETWORKS}
    rows, ratios = [], []
    for name, data in files.items():
        peer = interpreter(data, "xnnpack")
        inputs = random_inputs(peer)
        models = {x: core_ops.load(data, arithmetic=x) for x in ("litert-reference", "xnnpack")}
        contestants = {x: partial(model.run, inputs) for x, model in models.items()}
        *ours, theirs = best_times(
            contestants | {"peer": partial(invoke, peer, inputs)}, rounds
        ).values()
        ratios.append([theirs / own for own in ours])
        rows.append([name, f"{1e3 * theirs:.3f}", *(f"{x:.2f}x" for x in ratios[-1])])
    means = (f"{geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True))
    header = "model", "LiteRT's default, ms", "that / ours, by default", "that / ours as `xnnpack`"
    print_table(header, [*rows, ["geometric mean", "", *means]])


def report_loading(paths):
    rows = []
    for path in paths:
        kept, allowed = memory(path)
        sizes = (f"{size / 1e6:.2f}" for size in (path.stat().st_size, kept, allowed))
        rows.append([path.stem, f"{load_seconds(path):.2f}", *sizes, f"{kept / allowed:.2f}"])
    header = "model", "load, s", "file, MB", "kept, MB", "4 × file + arena, MB", "kept / that"
    print_table(header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", type=Path, default=sorted(MODELS.glob("*.tflite")))
    parser.add_argument("--rounds", type=int, default=50, help="turns that each contestant takes")
    parser.add_argument("--only", choices=["speed", "loading"])
    parser.add_argument("--dynamic-range", action="store_true", help="time such models instead")
    arguments = parser.parse_args()
    if arguments.dynamic_range:
        print(f"{machine()}\n")
        report_dynamic_range(arguments.rounds)
        return
    if not arguments.models:
        parser.error(f"there are no models in {MODELS}; name some, or set OPSERVE_SHARED")
    print(f"{machine()}\n")
    if arguments.only != "loading":
        report_speed(arguments.models, arguments.rounds)
    if arguments.only != "speed":
        report_loading(arguments.models)


if __name__ == "__main__":
    main()
