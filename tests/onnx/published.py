"""The shared ONNX models, and random inputs as their manifest describes them."""

import json

import numpy as np

from tests.support.shared import MODELS

FOLDER = MODELS / "onnx"


def random_inputs(path, rng):
    entries = json.loads((path.parent / "manifest.json").read_text())
    (entry,) = [x for x in entries if x["file"] == path.name]
    return {
        x["name"]: np.full(x["shape"], x["value"], x["dtype"])
        if "value" in x
        else np.asarray(rng.random(x["shape"]), x["dtype"])
        for x in entry["inputs"]
    }
