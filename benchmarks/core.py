"""The nine core operations through core_ops.run, beside NumPy and ONNX Runtime, on one thread.

python -m benchmarks.core
"""

import tracemalloc
from functools import partial

import numpy as np
from onnx import helper

import core_ops
from benchmarks.onnx_peer import node, onnx_call
from benchmarks.timing import best_times, geometric_mean, machine, print_table
from core_ops.runtime import memory

SIZES = {"16K": 2**14, "1M": 2**20, "16M": 2**24}
FUNCTIONS = {
    "ABS": (np.abs, ["Abs"]),
    "EXP": (np.exp, ["Exp"]),
    "FLOOR": (np.floor, ["Floor"]),
    "LOG": (np.log, ["Log"]),
    "RSQRT": (lambda x: np.reciprocal(y := np.sqrt(x), out=y), ["Sqrt", "Reciprocal"]),
    "SIN": (np.sin, ["Sin"]),
    "SQRT": (np.sqrt, ["Sqrt"]),
}
CASTS = [
    ("float32", "float16"),
    ("float16", "float32"),
    ("float32", "uint8"),
    ("int32", "int8"),
    ("int16", "uint8"),
    ("uint8", "float32"),
]
rng = np.random.default_rng(0)


def function_job(op, dtype, size):
    x = rng.uniform(0.1, 10, size).astype(dtype)
    in_numpy, in_onnx = FUNCTIONS[op]
    names = ["x", "y"] if len(in_onnx) == 1 else ["x", "between", "y"]
    nodes = [node(kind, [names[i]], [names[i + 1]]) for i, kind in enumerate(in_onnx)]
    return x, {
        "opserve": partial(core_ops.run, op, [x]),
        "NumPy": partial(in_numpy, x),
        "ORT": onnx_call(nodes, {"x": x}),
    }


def cast_job(source, target, size):
    x = rng.uniform(0 if source == "uint8" else -300, 255, size).astype(source)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    outputs = [{"type": f"TENSOR_{target.upper()}"}]
    job = {"opserve": partial(core_ops.run, "CAST", [x], outputs)}
    if "float" in target:
        cast = onnx_call([node("Cast", ["x"], ["y"], to=code)], {"x": x})
        return x, job | {"NumPy": partial(x.astype, target), "ORT": cast}
    # Neither peer's cast saturates, so each clips first. ORT has no Clip on int16.
    clipped = np.int32 if source == "int16" else x.dtype
    low, high = np.iinfo(target).min, np.iinfo(target).max
    nodes = [
        node("Cast", ["x"], ["wide"], to=helper.np_dtype_to_tensor_dtype(np.dtype(clipped))),
        node("Clip", ["wide", "low", "high"], ["clipped"]),
        node("Cast", ["clipped"], ["y"], to=code),
    ]
    bounds = {"low": np.array(low, clipped), "high": np.array(high, clipped)}
    low, high = x.dtype.type(low), x.dtype.type(high)
    job["NumPy"] = lambda: np.clip(x, low, high).astype(target)
    return x, job | {"ORT": onnx_call(nodes, {"x": x}, bounds)}


def table_job(size):
    x = rng.integers(0, 256, size, np.uint8)
    outputs = [{"type": "TENSOR_QUANT8_ASYMM", "scale": 0.01}]

    def quantized(array):
        return [core_ops.tensor(array, "TENSOR_QUANT8_ASYMM", scale=0.25, zero_point=3)]

    table = np.asarray(core_ops.run("RSQRT", quantized(np.arange(256)), outputs)[0])
    ours = partial(core_ops.run, "RSQRT", quantized(x), outputs)
    return x, {"opserve": ours, "NumPy": partial(np.take, table, x)}


def check_agreement(job):
    """A ratio means nothing unless the contestants compute the same thing."""
    ours = np.asarray(job["opserve"]()[0], np.float64)
    for name in job.keys() - {"opserve"}:
        theirs = job[name]()
        np.testing.assert_allclose(ours, theirs[0] if name == "ORT" else theirs, 3e-3, 1e-3)


def measure(label, make_job):
    """A row of the table, and the ratio at 1M."""
    ratios = {}
    for name, size in SIZES.items():
        x, job = make_job(size)
        if name == "16K":
            check_agreement(job)
        times = best_times(job | {"memcpy": x.copy}, rounds=3 if name == "16M" else 15)
        ours, copy = times.pop("opserve"), times.pop("memcpy")
        ratios[name] = min(times.values()) / ours
        if name == "1M":
            peer = min(times, key=times.get)
            figures = f"{ours * 1e6:.0f}", f"{times[peer] * 1e6:.0f} ({peer})", f"{copy * 1e6:.0f}"
    return [label, *(f"{ratio:.2f}x" for ratio in ratios.values()), *figures], ratios["1M"]


def roi_pooling(nchw):
    features = rng.normal(size=(1, 512, 38, 50)).astype(np.float32)
    extent, sizes = np.array([49, 37]) * 16, rng.uniform(32, 512, (300, 2))
    near = rng.uniform(0, extent - sizes)
    boxes = np.hstack([near, near + sizes]).astype(np.float32)
    x = features if nchw else np.ascontiguousarray(features.transpose(0, 2, 3, 1))
    inputs = [x, boxes, np.zeros(300, np.int32), 7, 7, 16.0, 16.0, nchw]
    pool = node("MaxRoiPool", ["x", "rois"], ["y"], pooled_shape=[7, 7], spatial_scale=1 / 16)
    peer = onnx_call([pool], {"x": features, "rois": np.pad(boxes, [(0, 0), (1, 0)])})
    ours = partial(core_ops.run, "ROI_POOLING", inputs)
    result = np.asarray(ours()[0])
    assert np.mean((result if nchw else result.transpose(0, 3, 1, 2)) == peer()[0]) > 0.99
    times = best_times({"opserve": ours, "ORT": peer}, rounds=9, seconds=0.04)
    memory.release_dropped()  # or neither the output nor the scratch would count
    memory._idle.clear()
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figures = [f"{time * 1e3:.1f}" for time in times.values()]
    ratio = times["ORT"] / times["opserve"]
    return ["NCHW" if nchw else "NHWC", f"{ratio:.1f}x", *figures, f"{peak / result.nbytes:.2f}x"]


def main():
    groups = {
        dtype: {f"{op} {dtype}": partial(function_job, op, dtype) for op in FUNCTIONS}
        for dtype in ("float32", "float16")
    }
    groups["casts"] = {f"CAST {s} to {t}": partial(cast_job, s, t) for s, t in CASTS}
    groups["quantized RSQRT"] = {"RSQRT quantized": table_job}
    measured = {group: [measure(*job) for job in jobs.items()] for group, jobs in groups.items()}
    print(machine(), end="\n\n")
    header = ["Job", *SIZES, "opserve at 1M, µs", "Faster peer, µs", "memcpy of the input, µs"]
    print_table(header, [row for results in measured.values() for row, _ in results])
    summary = [
        [group, *(f"{of([r for _, r in results]):.2f}x" for of in (geometric_mean, min))]
        for group, results in measured.items()
    ]
    print_table(["At 1M elements", "Geometric mean", "Lowest"], summary)
    header = ["ROI_POOLING", "Ratio", "opserve, ms", "MaxRoiPool, ms", "Peak memory ÷ output"]
    print_table(header, [roi_pooling(False), roi_pooling(True)])


if __name__ == "__main__":
    main()
