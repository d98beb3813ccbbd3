"""How often `compare` names exactly the layers in which faults were planted.

python -m benchmarks.faults [--trials N] [--beyond-int8] [MODEL.tflite ...]

LiteRT plays the device, on each of its back ends in turn. A fault counts if it changes its layer's
output by more than rounding could. For floats that is 1/255 of the tensor's range. By default the
models are the example's and the quantized classifiers in OPSERVE_SHARED; with `--beyond-int8`,
they are its dynamic-range and 16x8 ones.

The dumps there from Arm, float16 and bfloat16 runtimes follow. As those cannot run here, the wrong
bias goes into the model that they are compared with.
"""

import argparse
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np

import core_ops
from benchmarks.timing import machine, print_table
from examples.faulty_device import Classifier
from tests.support.devices import FAULTS, Device, random_inputs, with_bias_moved, with_faults
from tests.support.litert import BACK_ENDS
from tests.support.shared import MODELS, QUANTIZED_CLASSIFIERS, recorded_dumps

BEYOND_INT8 = [
    *(
        f"converted/{name}_{kind}.tflite"
        for name in ("keras_cnn", "keras_mbconv", "torch_cnn")
        for kind in ("dynamic-range", "16x8")
    ),
    "published/kws_dynamic_range.tflite",
]
METHODS = "opserve compare", "First layer that differs", "Largest difference"


@np.errstate(invalid="ignore")  # a tensor may be padded with infinities
def named_by_each_method(report, device, dump, reference, count):
    """The two rivals compare with a whole reference run, and are told how many faults there are."""
    sizes = np.array(
        [np.nanmax(np.abs(dump[i].astype(float) - reference[i])) for i in device.outputs]
    )
    return (
        [fault["operation"] for fault in report["faults"]],
        np.flatnonzero(sizes)[:count].tolist(),
        sorted(np.argsort(-sizes, kind="stable")[:count].tolist()),
    )


def trials(data, count, rng):
    """Yields a row's name, and whether each method was right."""
    model = core_ops.load(data)
    devices = {name: Device(data, name) for name in BACK_ENDS}
    kinds = list(FAULTS)
    for _, (back_end, device) in zip(range(count), cycle(devices.items())):
        inputs = random_inputs(data, rng)
        clean, reference = device.run(inputs), devices["litert-reference"].run(inputs)
        report = core_ops.compare(model, clean)
        differs = any((clean[i] != reference[i]).any() for i in device.outputs)
        # No profile predicts the last bits of float sums.
        is_named = back_end in report["arithmetic"] or report["precision"] is not None
        is_right = not report["faults"] and is_named
        yield "None (and the back end named)", (is_right, not differs, not differs)
        planted = {}
        for kind in kinds:
            if found := with_faults(device, clean, [kind], rng):
                planted[kind] = found
        pair = rng.choice(list(planted), 2).tolist()
        for row, found in (planted | {"two faults": with_faults(device, clean, pair, rng)}).items():
            if found:
                dump, positions = found[0], [fault.position for fault in found[1]]
                report = core_ops.compare(model, dump)
                answers = named_by_each_method(report, device, dump, reference, len(positions))
                yield row.capitalize(), [answer == positions for answer in answers]


def on_recorded_dump(model, dump, count, rng):
    """Faults found, missed, and named though they are not there."""
    data, found = model.read_bytes(), 0
    false = len(core_ops.compare(data, dump)["faults"])
    for _ in range(count):
        altered, position = with_bias_moved(data, dump, rng)
        named = [fault["operation"] for fault in core_ops.compare(altered, dump)["faults"]]
        found, false = found + (position in named), false + len(set(named) - {position})
    return found, count - found, false


def seconds_to_compare(data):
    dump = Device(data, "xnnpack").run(random_inputs(data, np.random.default_rng(0)))
    start = time.perf_counter()
    core_ops.compare(data, dump)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=24, help="of each fault, on each model")
    parser.add_argument("--beyond-int8", action="store_true", help="dynamic range and 16x8")
    arguments = parser.parse_args()
    names = BEYOND_INT8 if arguments.beyond_int8 else QUANTIZED_CLASSIFIERS
    shared = [MODELS / name for name in names if (MODELS / name).exists()]
    models = {path.stem: path.read_bytes() for path in arguments.models or shared}
    if not arguments.models and not arguments.beyond_int8:
        models["the example's"] = Classifier().model
    print(machine(), end="\n\n")
    rng, by_fault, by_model = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for name, data in models.items():
        for row, rights in trials(data, arguments.trials, rng):
            by_fault[row].append(rights)
            if row.lower() in FAULTS:
                by_model[name].append(rights)
    by_fault["Any one fault"] = [rights for rows in by_model.values() for rights in rows]
    rows = [
        [row, *rates(by_fault[row])]
        for row in sorted(by_fault, key=lambda x: x.lower() not in FAULTS)
    ]
    print_table(["Fault", "Trials", *METHODS], rows)
    rows = [[x, *rates(by_model[x]), f"{seconds_to_compare(models[x]):.2f}"] for x in by_model]
    print_table(["Model, one fault", "Trials", *METHODS, "Seconds to load and compare"], rows)
    if not arguments.models and not arguments.beyond_int8:
        rows = [
            [name, *on_recorded_dump(model, dump, arguments.trials, rng)]
            for name, (model, dump) in recorded_dumps().items()
        ]
        print_table(["Recorded dump", "Found", "Missed", "False"], rows)


def rates(results):
    return [len(results), *(f"{100 * share:.1f}%" for share in np.mean(results, 0))]


if __name__ == "__main__":
    main()
