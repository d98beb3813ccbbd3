"""The conformance cases and real models, which live outside the repository."""

import importlib.util
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np

SHARED = Path(os.environ.get("OPSERVE_SHARED", Path(__file__).parents[3] / "shared"))
CONFORMANCE, MODELS = SHARED / "conformance", SHARED / "models"
QUANTIZED_CLASSIFIERS = [
    "mobilenet_v2_1.0_224_quant.tflite",
    "tf2_mobilenet_v2_1.0_224_ptq.tflite",
    "pretrainedResnet_quant.tflite",
    "kws_ref_model.tflite",
]


def recorded_dumps():
    """The model's file and the tensors by index, of each dump from another device, by its name."""
    folder, dumps = SHARED / "arm/dumps", {}
    for path in sorted(folder.glob("*.npz")):
        name = f"{path.name.partition('.')[0]}.tflite"
        model = folder / name if (folder / name).exists() else MODELS / name
        dumps[path.stem] = model, {int(index): x for index, x in np.load(path).items()}
    return dumps


@cache
def runner():
    """conformance/run.py as a module. A test marked `shared` fails without it; it never skips."""
    spec = importlib.util.spec_from_file_location("conformance_runner", CONFORMANCE / "run.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
