"""The real models, against LiteRT's reference kernels."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import core_ops
from core_ops.formats import read
from core_ops.runtime.program import Program
from tests.support.litert import interpreter, invoke, run_litert
from tests.support.server import ROOT
from tests.support.shared import CONFORMANCE, MODELS

pytestmark = pytest.mark.shared

MOBILENETS = {"mobilenet_v2_1.0_224_quant": 213, "tf2_mobilenet_v2_1.0_224_ptq": 200}
QUANTIZED = [*MOBILENETS, "pretrainedResnet_quant", "kws_ref_model", "traffic_model"]
FLOAT = ["hand_landmark_lite", "face_detection_short_range", "pretrainedResnet", "trained_lstm"]


def file(name):
    return (MODELS / f"{name}.tflite").read_bytes()


def photo(name, size, box=None):
    image = Image.open(MODELS / "samples" / f"{name}.png").convert("RGB")
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR, box))[None]


def drawn(rng, details):
    """Crops of the photos where the input is an image, and noise."""
    shape, dtype = tuple(details["shape"]), details["dtype"]
    if shape[-1] == 3 and rng.random() < 0.7:
        box = (*rng.integers(0, 100, 2), *rng.integers(180, 300, 2))
        pixels = photo(rng.choice(["chelsea", "astronaut"]), shape[1:3], box)
    else:
        pixels = rng.integers(0, 256, shape, np.uint8)
    if dtype == np.float32:
        return pixels / np.float32(255)
    return (pixels.astype(int) + np.iinfo(dtype).min).astype(dtype)


def every_tensor(program, feed):
    written = {}

    def keep(_, outputs):
        written.update({name: np.array(operand) for name, operand in outputs.items()})

    program.run(
        [x.holding(a) for x, a in zip(program.plan().inputs, feed, strict=True)], None, keep
    )
    return written


@pytest.mark.parametrize("name", QUANTIZED)
def test_every_tensor_is_exact(name):
    model, litert = read(file(name)), interpreter(file(name), keep_tensors=True)
    program, rng = Program(model), np.random.default_rng(len(name))
    for _ in range(50):
        feed = [drawn(rng, details) for details in litert.get_input_details()]
        invoke(litert, feed)
        written = every_tensor(program, feed)
        for operator in model.source.operators:
            for index in operator.outputs:
                got, want = written[model.source.tensors[index].key], litert.get_tensor(index)
                if operator.is_custom:  # LiteRT leaves the rows past the count as it found them
                    count = int(litert.get_tensor(operator.outputs[3])[0])
                    got, want = (x[:, :count] if x.ndim > 1 else x for x in (got, want))
                np.testing.assert_array_equal(got, want, f"tensor {index}", strict=True)


@pytest.mark.parametrize("name", FLOAT)
def test_float_outputs_are_close(name):
    model, rng = core_ops.load(file(name)), np.random.default_rng(len(name))
    for _ in range(8):
        feed = [drawn(rng, details) for details in interpreter(file(name)).get_input_details()]
        for got, want in zip(model.run(feed).values(), run_litert(file(name), feed), strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-4 * np.abs(want).max(), strict=True)


@pytest.mark.parametrize(("name", "score"), MOBILENETS.items())
def test_the_cat(name, score):
    (scores,) = core_ops.load(file(name)).run([photo("chelsea", (224, 224))]).values()
    assert (np.argmax(scores), np.max(scores)) == (286, score)


def test_a_batch_equals_its_images_one_by_one():
    data = file("pretrainedResnet_quant")
    batch = np.random.default_rng(0).integers(-128, 128, (5, 32, 32, 3), np.int8)
    (got,) = core_ops.load(data).run([batch]).values()
    np.testing.assert_array_equal(got, [run_litert(data, [x[None]])[0][0] for x in batch])


@pytest.mark.parametrize(("folder", "count"), [("converted", 54), ("published", 19)])
def test_files_that_people_have_agree_with_litert(folder, count):
    command = sys.executable, CONFORMANCE / "run_models.py", MODELS / folder
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.endswith(f"{count} passed, 0 failed\n"), done.stdout + done.stderr


def test_a_published_models_own_labels_name_the_cat():
    model = core_ops.load(file("published/mobilenet_v1_with_labels"))
    (size,) = {x.shape[1:3] for x in model.inputs.values()}
    ((name, scores),) = model.run([photo("chelsea", size)]).items()
    assert "cat" in model.metadata["labels"][name][np.argmax(scores)]
    assert [*model.metadata["normalization"].values()] == [{"mean": [127.5], "std": [127.5]}]
