"""ONNX models beside ONNX Runtime at its default optimization level, in CPU time on one thread.

python -m benchmarks.onnx_models [MODEL.onnx ...]    # with a manifest; the shared ones by default
python -m benchmarks.onnx_models --resnet    # ResNet-18, with random weights
python -m benchmarks.onnx_models --encoder MODEL.onnx ...    # text encoders, such as MiniLM
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import core_ops
from benchmarks.onnx_resnet import IMAGE, resnet18
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from tests.onnx.published import FOLDER, random_inputs

LENGTHS = range(8, 128, 4)  # 30 of them
LOADING = """
import sys, time
import numpy, psutil
if sys.argv[2] == "ours":
    import core_ops
    model = core_ops.load(sys.argv[1])
    run, names = model.run, model.inputs
else:
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(sys.argv[1], options)
    run, names = lambda feeds: model.run(None, feeds), [x.name for x in model.get_inputs()]
run({name: numpy.ones((1, 16), numpy.int64) for name in names})
print(time.process_time(), psutil.Process().memory_info().rss)
"""


def peer(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return partial(onnxruntime.InferenceSession(path, options).run, None)


def report_models(models, rounds):
    """`models` has a file and its inputs for each name."""
    rows, ratios = [], []
    for name, (file, feeds) in models.items():
        runs = {"ours": core_ops.load(file).run, "theirs": peer(file)}
        ours, theirs = best_times(
            {k: partial(run, feeds) for k, run in runs.items()}, rounds, clock=time.thread_time
        ).values()
        ratios.append(theirs / ours)
        rows.append([name, f"{1e3 * ours:.3f}", f"{1e3 * theirs:.3f}", f"{ratios[-1]:.2f}x"])
    if len(rows) > 1:
        rows.append(["geometric mean", "", "", f"{geometric_mean(ratios):.2f}x"])
    print_table(("model", "ours, ms", "ONNX Runtime, ms", "theirs / ours"), rows)


def sentences(names):
    rng = np.random.default_rng(0)
    for length in rng.permutation(LENGTHS):
        ids = rng.integers(1000, 20000, (1, length))
        others = {name: np.full_like(ids, "mask" in name) for name in names}
        yield others | {"input_ids": ids}


def loading(path, who, **environment):
    """CPU seconds to a first answer in a new process, imports included, and its resident bytes."""
    command = [sys.executable, "-c", LOADING, path, who]
    return list(map(float, subprocess.check_output(command, env=os.environ | environment).split()))


def report_encoders(paths, rounds, is_cold):
    speeds, loads = [], []
    for path in paths:
        model, theirs = core_ops.load(path), peer(path)
        # The lengths take turns, as a server's requests do. The first round prepares each.
        times = np.empty((rounds + 1, len(LENGTHS), 2))
        for turn in times:
            for row, feeds in zip(turn, sentences(model.inputs), strict=True):
                for who, run in enumerate((model.run, theirs)):
                    start = time.thread_time()
                    run(feeds)
                    row[who] = time.thread_time() - start
        ours, peers = times[1:].min(axis=0).mean(axis=0)
        first = np.median(times[0, :, 0] - times[1:, :, 0].min(axis=0))
        figures = (f"{1e3 * x:.1f}" for x in (ours, peers))
        speeds.append([path.stem, *figures, f"{peers / ours:.2f}x", f"{1e3 * first:.0f}"])
        with tempfile.TemporaryDirectory() as empty:
            cold = f"{loading(path, 'ours', OPSERVE_CACHE_DIR=empty)[0]:.1f}" if is_cold else ""
        (warm, held), (their_time, they_hold) = loading(path, "ours"), loading(path, "theirs")
        sizes = (f"{x / 1e6:.0f}" for x in (held, they_hold))
        loads.append([path.stem, cold, f"{warm:.2f}", f"{their_time:.2f}", *sizes])
    header = "model", "ours, ms", "ONNX Runtime, ms", "theirs / ours", "a new length adds, ms"
    print_table(header, speeds)
    print_table(("model", "cold, s", "warm, s", "theirs, s", "ours, MB", "theirs, MB"), loads)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", type=Path, default=sorted(FOLDER.glob("*.onnx")))
    parser.add_argument("--resnet", action="store_true", help="time ResNet-18 instead")
    parser.add_argument("--encoder", action="store_true", help="time 30 sentence lengths")
    parser.add_argument("--cold", action="store_true", help="also load with no kernel compiled")
    parser.add_argument("--rounds", type=int, default=20, help="turns that each contestant takes")
    arguments = parser.parse_args()
    if not arguments.models and not arguments.resnet:
        parser.error(f"there are no models in {FOLDER}; name some, or set OPSERVE_SHARED")
    print(f"{machine()}\n")
    rng = np.random.default_rng(0)
    if arguments.resnet:
        feeds = {"image": rng.standard_normal(IMAGE, np.float32)}
        report_models({"ResNet-18": (resnet18(rng), feeds)}, arguments.rounds)
    elif arguments.encoder:
        report_encoders(arguments.models, arguments.rounds, arguments.cold)
    else:
        models = {path.stem: (path, random_inputs(path, rng)) for path in arguments.models}
        report_models(models, arguments.rounds)


if __name__ == "__main__":
    main()
