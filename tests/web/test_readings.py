"""Running a model on files over HTTP, and what is read in its outputs."""

import io
import json

import numpy as np
import onnx
import pytest
from PIL import Image
from typer.testing import CliRunner

from core_ops import tensor
from service import cli
from service.engine.jobs.runs import photo_inputs
from service.protocol.readings import read
from tests.service.calls import assert_problem, elements
from tests.support.server import Server
from tests.tflite import streaming
from tests.web import models

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (2, 5, 3), np.uint8)
PHOTO = "p.png", models.photo(PIXELS)
SCORES = "[0, 0, 0.75, 0.25, 0, 0]"


def run(server, model, *inputs, labels=None, query="", **fields):
    files = [("model", ("m.tflite", model))] + [("labels", ("l.txt", labels))] * (
        labels is not None
    )
    files += [("input", (None, x) if isinstance(x, str) else x) for x in inputs]
    return server.http.post(f"/v1/run{query}", files=files, data=fields)


def readings(outputs, picture=(1, 16, 24, 3), labels=(), metadata=None):
    operands = {name: tensor(np.asarray(x)) for name, x in outputs.items()}
    return read(operands, metadata or {}, [tensor(np.zeros(picture, np.float32))], labels, 5)


@pytest.mark.parametrize("shape", [[1, 2, 5, 3], [1, 3, 2, 5], [1, 2, 5]], ids=str)
def test_a_photo_takes_the_layout_and_range_of_its_input(server, shape):
    gray = np.asarray(Image.open(io.BytesIO(PHOTO[1])).convert("L"))
    planes = {2: PIXELS, 3: PIXELS.transpose(2, 0, 1)}[shape[1]] if len(shape) == 4 else gray
    answer = run(server, models.negation(shape), PHOTO, range="-1:1").json()
    np.testing.assert_allclose(elements(answer["outputs"]["y"])[0], 1 - planes / 127.5, atol=1e-6)


def test_an_input_is_a_file_a_list_or_one_number(server):
    x = np.float32([[1, 2], [3, 4]])
    for given in (
        ("x.npy", models.npy(x.astype(int))),
        ("x.BIN", x.tobytes()),
        "[1,2,3,4]",
        str(x.tolist()),
    ):
        answer = run(server, models.negation([1, 2, 2]), given, query="?values=true").json()
        assert answer["outputs"]["y"]["values"] == [-1, -2, -3, -4]
    answer = run(server, models.negation([3]), "7").json()
    assert elements(answer["outputs"]["y"]).tolist() == [-7] * 3


def test_a_graphs_scalars_are_inspected_and_typed_like_any_input(server):
    floats = {"type": "TENSOR_FLOAT32", "shape": [None]}
    graph = {
        "operands": {"x": floats, "activation": {"type": "INT32"}, "y": floats},
        "operations": [{"op": "ADD", "inputs": ["x", "x", "activation"], "outputs": ["y"]}],
        "inputs": ["x", "activation"],
        "outputs": ["y"],
    }
    model = json.dumps(graph).encode()
    assert server.http.post("/v1/inspect", files={"model": model}).json()["photos"] == []
    answer = run(server, model, "[-1, 2]", "1").json()  # 1 is RELU
    assert elements(answer["outputs"]["y"]).tolist() == [0, 4]


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ([1, 4, 6, 3], np.int8, [(4, 6, [0, 127.5], "type")]),
        ([1, 3, 4, 6], np.int16, [(4, 6, [64, 191.5], "guess")]),
        ([1, 4, 6], np.int8, []),
        ([1, 1, 6, 1], np.int8, []),
    ],
)
def test_which_inputs_take_a_photo_and_how_sure_its_range_is(shape, dtype, expected):
    type = {np.int8: "TENSOR_QUANT8_ASYMM_SIGNED", np.int16: "TENSOR_QUANT16_ASYMM_SIGNED"}[dtype]
    x = {"name": "x", "type": type, "shape": shape, "scale": 0.5, "zero_point": -128}
    found = photo_inputs({"inputs": [x], "metadata": {"normalization": {}}})
    assert [(p["height"], p["width"], [*p["range"]], p["range_from"]) for p in found] == expected


BAD_RUNS = {
    "too few": ((), {}, 422, "`input` 0 times; the model takes 1: 'x'"),
    "not JSON": (["one"], {}, 400, "input 'x'"),
    "text": (['"a"'], {}, 422, "input 'x'"),
    "ragged": (["[[1], 2]"], {}, 422, "input 'x'"),
    "a short list": (["[1, 2]"], {}, 422, "shape [2]"),
    "a short file": ([("x.bin", b"abc")], {}, 422, "'x.bin'"),
    "no photo": ([("x.png", b"abc")], {}, 400, "'x.png': the photo is not a JPEG or PNG"),
    "no labels": ([PHOTO], {"labels": b"\r\n"}, 422, "labels is empty"),
    "range": ([PHOTO], {"range": "1"}, 422, "LOW:HIGH"),
    "arithmetic": ([PHOTO], {"arithmetic": "mine"}, 422, "mine"),
    "signature": ([PHOTO], {"signature": "mine"}, 422, "no signature 'mine'"),
}


@pytest.mark.parametrize("case", BAD_RUNS)
def test_a_bad_run_is_refused_with_its_cause(server, case):
    inputs, fields, status, words = BAD_RUNS[case]
    assert_problem(run(server, models.negation([1, 2, 5, 3]), *inputs, **fields), status, words)


def test_a_detectors_labels_must_be_as_many_as_its_classes(server):
    answer = run(server, models.detector(), PHOTO, SCORES, labels=b"car\nbus\nbike").json()
    assert answer["readings"]["detections"]["boxes"] == [
        {"index": 2, "label": "bike", "score": 0.75, "corners": models.CORNERS[0]},
        {"index": 0, "label": "car", "score": 0.25, "corners": models.CORNERS[1]},
    ]
    found = run(server, models.detector(), PHOTO, SCORES, labels=b"???\ncar\nbus\nbike").json()[
        "readings"
    ]
    assert [box["label"] for box in found["detections"]["boxes"]] == [None, None]
    assert "4 labels" in found["warnings"][0] and "background" in found["warnings"][0]


def test_the_command_prints_boxes_and_refuses_labels_of_another_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"m.tflite": models.detector(), "3.txt": b"car\nbus\nbike", "9.txt": b"a\n" * 9}
    for name, content in [*files.items(), PHOTO]:
        (tmp_path / name).write_bytes(content)
    command = ["run", "m.tflite", "p.png", f"{SCORES},shape=1x2x3", "--labels"]
    printed = CliRunner().invoke(cli.build(), [*command, "3.txt"]).stdout
    assert printed.splitlines()[-2] == "    2    0.750  0.375  0.000  0.625  0.500  bike"
    refused = CliRunner().invoke(cli.build(), [*command, "9.txt"])
    assert "the file has 9 labels, but" in f"{refused.exception} {refused.output}"


def test_a_stored_model_has_its_external_data_and_its_configured_labels(tmp_path):
    helper, weights = onnx.helper, onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w")
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3]) for name in "xy")
    graph = helper.make_graph(
        [helper.make_node("Mul", ["x", "w"], ["y"])], "g", [x], [y], [weights]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    (tmp_path / "m/1").mkdir(parents=True)
    onnx.save(model, tmp_path / "m/1/model.onnx", save_as_external_data=True, size_threshold=0)
    (tmp_path / "m/config.pbtxt").write_text('output { name: "y" label_filename: "l.txt" }')
    (tmp_path / "m/l.txt").write_text("a\nb\nc\n")
    short = streaming.packed(streaming.classifier().build(), {"classes.txt": "red\ngreen\n"})
    (tmp_path / "short.tflite").write_bytes(short)
    with Server("--workers", "1", "--models", tmp_path) as server:
        (tmp_path / "m/1/model.onnx").write_bytes(b"changed since")
        report = server.http.post("/v1/models/m/inspect").json()
        assert [operator["op"] for operator in report["operators"]] == ["Mul"]
        answer = server.http.post("/v1/models/m/run", files={"input": (None, "2")}, data={"top": 1})
        (ranking,) = answer.json()["readings"]["rankings"]
        assert ranking["classes"] == [{"index": 2, "label": "c", "score": 6}]
        as_body = {"content": PHOTO[1], "headers": {"content-type": "image/png"}}
        refusal = server.http.post("/v1/models/short/execute", **as_body)
        assert_problem(refusal, 422, "2 labels, but 't2' has 3 classes")


def test_masks_of_every_form_give_the_same_classes():
    classes = RNG.integers(0, 2, (8, 12))
    one_hot = np.eye(2, dtype=np.float32)[classes]
    forms = [
        *(classes[None], classes[None, ..., None], classes.astype(bool)),
        *(one_hot[None], one_hot.transpose(2, 0, 1)[None]),
        *(np.float32(0.2 + 0.6 * classes)[None, None], np.float32(8 * classes - 3)),
    ]
    for form in forms:
        (mask,) = readings({"y": form}).masks
        assert elements(mask.classes, np.uint8).tolist() == classes.tolist()
        assert {x.index: x.share for x in mask.regions}[1] == classes.mean()


@pytest.mark.parametrize("shape", [(1, 32, 48, 1), (1, 8, 8, 2), (1, 8, 12, 300), (1, 63)], ids=str)
def test_other_outputs_are_neither_masks_nor_classes(shape):
    depth = np.full((1, 16, 24), 5, np.float32)
    found = readings({"y": RNG.random(shape, np.float32), "depth": depth, "ids": np.int32([0, 1])})
    assert (found.masks, found.rankings, found.detections) == ([], [], None)


def test_boxes_are_found_by_name_only_if_they_are_corners():
    corners = np.float32([[[0, 0, 12, 8], [0, 0, 12, 7], [12, 8, 24, 16]]])
    scores = np.float32([[[0.25, 0.75], [0.5, 0.5], [0.875, 0.125]]])
    boxes = readings({"boxes": corners, "scores": scores}, (1, 3, 16, 24)).detections.boxes
    assert [(x.index, x.score, x.corners) for x in boxes] == [
        (1, 0.75, [0, 0, 0.5, 0.5]),
        (1, 0.125, [0.5, 0.5, 1, 1]),
    ]
    named = {"detection_boxes": corners[..., [1, 0, 3, 2]], "detection_scores": scores[..., 1]}
    assert readings(named).detections.boxes[0].corners == [0, 0, 0.5, 0.5]
    assert readings({"boxes": corners[..., ::-1], "scores": scores}).detections is None


def test_whatever_the_outputs_hold_they_are_read_without_a_fault():
    rng = np.random.default_rng(1)
    shapes = [
        (),
        (0,),
        (3,),
        (1, 3),
        (3, 4),
        (1, 3, 4),
        (1, 3, 2),
        (2, 3, 4),
        (8, 12),
        (1, 8, 12, 3),
    ]
    odd = [0, 1, 2, -1, 0.5, 1e30, np.nan, np.inf, -np.inf]
    for _ in range(500):
        outputs = {}
        for name in "boxes", "scores", "classes":
            values = np.sort(np.atleast_1d(rng.choice(odd, shapes[rng.integers(len(shapes))])))
            with np.errstate(invalid="ignore"):
                outputs[name] = values.astype(rng.choice(["f4", "f4", "i4", "?", "c8"]))
        metadata = {"detector": {x: x for x in outputs}} if rng.random() < 0.5 else {}
        found = readings(outputs, labels=["a", "b", "c"][: rng.integers(4)], metadata=metadata)
        for box in found.detections.boxes if found.detections else ():
            assert np.isfinite(box.corners).all()
