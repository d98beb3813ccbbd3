"""Inspecting, running, tracing and comparing a model over HTTP. LiteRT gives what is expected."""

import gzip
import io
import json
import random
import zipfile

import httpx
import numpy as np
import pytest

from core_ops.errors import OpserveError
from examples.faulty_device import FAULTY_CHANNEL, FAULTY_OPERATION, Classifier, picture
from service.engine.jobs import tools as tool_jobs
from service.protocol.forms import CompareForm
from tests.service.calls import GRAPHS, assert_problem, elements, one_node_graph, tensor
from tests.support.litert import interpreter, invoke
from tests.support.server import Server

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")

MODEL = Classifier().model
INPUTS = [tensor(picture(), "TENSOR_INT8")]
FAULTY_TENSOR = f"layer{FAULTY_OPERATION}/conv_2d:0"
LIMIT = 2**22


def litert_tensors(model, arithmetic="litert-reference"):
    litert = interpreter(model, arithmetic, keep_tensors=True)
    invoke(litert, [picture()])
    details = [x for x in litert.get_tensor_details() if x["name"].endswith(("image", ":0"))]
    return {x["name"]: litert.get_tensor(x["index"]) for x in details}


def as_npz(arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


@pytest.fixture(scope="module")
def golden():
    return litert_tensors(MODEL)


@pytest.fixture(scope="module")
def dump():
    return "dump.npz", as_npz(litert_tensors(Classifier(is_faulty=True).model, "xnnpack"))


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """Version 1 of `demo` is the sound model, and version 2 the device's faulty one."""
    folder = tmp_path_factory.mktemp("models")
    for version, model in {"1": MODEL, "2": Classifier(is_faulty=True).model}.items():
        (folder / "demo" / version).mkdir(parents=True)
        (folder / "demo" / version / "model.tflite").write_bytes(model)
    (folder / "abs.json").write_text(json.dumps(one_node_graph("ABS")))
    limits = "--max-body-bytes", LIMIT, "--max-result-bytes", LIMIT
    with Server("--workers", "1", "--models", folder, *limits) as server:
        yield server.http
        assert not server.events("bug") and not server.events("worker lost")


def post(http, path, model=MODEL, request=None, dump=(), **fields):
    files = [("model", ("m.tflite", model))] * (model is not None)
    files += [("dump", file) for file in dump]
    if request is not None:
        fields["request"] = json.dumps(request)
    return http.post(path, files=files, data=fields)


def test_inspect_describes_a_model_and_stores_nothing(http):
    report = post(http, "/v1/inspect", level=3).json()
    expected = [x["op_name"] for x in interpreter(MODEL)._get_ops_details()]
    assert [operator["op"] for operator in report["operators"]] == expected
    assert len(report["blockers"]) == len(expected)  # int8 came with level 4
    assert [model["name"] for model in http.get("/v1/models").json()["models"]] == ["abs", "demo"]


@pytest.mark.parametrize("arithmetic", ["litert-reference", "xnnpack"])
def test_execute_and_trace_give_what_litert_does(http, arithmetic):
    expected = litert_tensors(MODEL, arithmetic)
    request = {"inputs": INPUTS, "arithmetic": arithmetic}
    ((name, output),) = post(http, "/v1/execute", request=request).json()["outputs"].items()
    np.testing.assert_array_equal(elements(output, np.int8), expected[name])
    traced = post(http, "/v1/trace", request=request).json()["outputs"]
    np.testing.assert_equal({name: elements(x, np.int8) for name, x in traced.items()}, expected)


def test_a_stored_version_is_traced_into_either_archive(http, golden):
    path = "/v1/models/demo/versions/1/trace"
    npz = http.post(path, json={"inputs": INPUTS, "format": "npz"})
    assert npz.headers["content-type"] == "application/zip"
    np.testing.assert_equal(dict(np.load(io.BytesIO(npz.content))), golden)
    raw = http.post(path, json={"inputs": INPUTS, "format": "raw", "tensors": [0, FAULTY_TENSOR]})
    archive = zipfile.ZipFile(io.BytesIO(raw.content))
    listed = json.loads(archive.read("manifest.json"))["tensors"]
    assert {entry["name"]: archive.read(entry["file"]) for entry in listed} == {
        name: golden[name].tobytes() for name in ("image", FAULTY_TENSOR)
    }


def test_a_graph_is_traced_stored_or_not(http):
    request = {"inputs": [tensor(np.float32([-1, 2]))], "tensors": ["y"]}
    uploaded = post(http, "/v1/trace", json.dumps(one_node_graph("ABS")).encode(), request)
    for response in uploaded, http.post("/v1/models/abs/trace", json=request):
        assert response.json()["outputs"] == {"y": tensor(np.float32([1, 2]))}


def test_compare_names_the_fault_that_was_planted(http, dump):
    report = post(http, "/v1/compare", dump=[dump]).json()
    assert [fault["operation"] for fault in report["faults"]] == [FAULTY_OPERATION]
    assert "xnnpack" in report["arithmetic"]
    assert post(http, "/v1/models/demo/versions/1/compare", None, dump=[dump]).json() == report
    assert post(http, "/v1/models/demo/compare", None, dump=[dump]).json()["faults"] == []


def test_a_dump_may_come_as_a_file_for_each_tensor(http, golden):
    files = [(f"{name.replace('/', '_')}.bin", x.tobytes()) for name, x in golden.items()]
    report = post(http, "/v1/compare", dump=files).json()
    assert report["counts"]["exact"] == len(golden) - 1
    assert "litert-reference" in report["arithmetic"]


def test_the_reproducing_request_differs_from_the_device_in_the_faulty_channel(http, dump):
    request = post(http, "/v1/compare", dump=[dump], reproduce=FAULTY_OPERATION).json()
    expected = elements(http.post(GRAPHS, json=request).json()["outputs"][FAULTY_TENSOR], np.int8)
    differs = expected != np.load(io.BytesIO(dump[1]))[FAULTY_TENSOR]
    assert np.flatnonzero(differs.any((0, 1, 2))).tolist() == [FAULTY_CHANNEL]


def encoded(**arguments):
    request = httpx.Request("POST", "http://127.0.0.1/", **arguments)
    return request.read(), {"content-type": request.headers["content-type"]}


def test_a_form_may_be_compressed(http):
    body, headers = encoded(files={"model": MODEL})
    headers["content-encoding"] = "gzip"
    response = http.post("/v1/inspect", content=gzip.compress(body), headers=headers)
    assert response.json()["file_bytes"] == len(MODEL)


BAD_UPLOADS = {
    "no model": ("/v1/compare", {"model": None, "dump": [("0.bin", b"")]}, 422, "lacks `model`"),
    "no dump": ("/v1/compare", {}, 422, "lacks `dump`"),
    "no request": ("/v1/execute", {}, 422, "lacks `request`"),
    "misspelt": ("/v1/inspect", {"levle": 3}, 422, "did you mean 'level'"),
    "twice": ("/v1/inspect", {"level": [3, 4]}, 422, "2 times"),
    "not a number": ("/v1/inspect", {"level": "three"}, 422, "whole number"),
    "no such level": ("/v1/inspect", {"level": 9}, 422, "1 to 8"),
    "empty model": ("/v1/inspect", {"model": b""}, 400, "empty"),
    "a picture": ("/v1/compare", {"model": b"\x89PNG" * 9}, 400, "'m.tflite': the file is a pic"),
    "cut model": ("/v1/inspect", {"model": MODEL[:999]}, 400, "cut short"),
    "large model": ("/v1/inspect", {"model": bytes(LIMIT)}, 413, "limit"),
    "no inputs": ("/v1/trace", {"request": {}}, 422, "inputs"),
    "wrong input": ("/v1/execute", {"request": {"inputs": [tensor([1.0])]}}, 422, "image"),
    "no tensor": ("/v1/trace", {"request": {"inputs": INPUTS, "tensors": ["q"]}}, 422, "'q'"),
    "no format": ("/v1/trace", {"request": {"inputs": INPUTS, "format": "x"}}, 422, "npz"),
    "bad archive": ("/v1/compare", {"dump": [("d.npz", b"PK")]}, 400, "d.npz"),
    "wrong size": (
        "/v1/compare",
        {"dump": [("0.bin", b"abc"), ("3.bin", b"")]},
        422,
        "'0.bin', for",
    ),
    "one name twice": ("/v1/compare", {"dump": [("0.bin", b"")] * 2}, 422, "0.bin"),
    "inflates": (
        "/v1/compare",
        {"dump": [("d.npz", as_npz({"0": np.zeros(LIMIT)}))]},
        413,
        "d.npz",
    ),
    "inflate together": (
        "/v1/compare",
        {"dump": [(f"{i}.npz", as_npz({str(i): np.zeros(LIMIT // 12)})) for i in range(3)]},
        413,
        "limit",
    ),
    "not stored": ("/v1/models/other/compare", {}, 404, "other"),
    "stored and sent": ("/v1/models/demo/compare", {}, 422, "no field 'model'"),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_a_bad_upload_is_refused_with_its_cause(http, case):
    path, arguments, status, words = BAD_UPLOADS[case]
    assert_problem(post(http, path, **arguments), status, words)


def test_a_body_that_is_not_a_whole_form_is_refused(http):
    assert_problem(http.post("/v1/inspect", content=MODEL), 400, "curl -F")
    body, headers = encoded(files={"model": MODEL})
    assert_problem(http.post("/v1/inspect", content=body[:-50], headers=headers), 400, "cut short")


def test_a_mutated_form_is_read_or_refused():
    graph, raw = json.dumps(one_node_graph("ABS")).encode(), np.float32([1, 2]).tobytes()
    files = [("model", ("g.json", graph)), ("dump", ("x.bin", raw)), ("dump", ("y.bin", raw))]
    body, headers = encoded(files=files, data={"layout": "nhwc", "reproduce": "0"})
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        at = rng.randrange(len(body))
        patch = rng.choice([b"", b"\r\n", b'"', b";", b"--", b"\xff", b"\0", b"1"])
        mutated = body[:at] + patch + body[at + rng.randrange(3) :]
        try:
            form = CompareForm.read(memoryview(mutated), headers["content-type"].encode())
            outcomes.add(tool_jobs.compare_upload(form, False).info)
        except OpserveError as refusal:
            outcomes.add(type(refusal).__name__)
    assert outcomes >= {"application/json", "Malformed", "Invalid"}


def test_an_upload_is_held_to_the_deadline(dump):
    with Server("--workers", "1", "--deadline", "0.001") as server:
        assert_problem(post(server.http, "/v1/compare", dump=[dump]), 504)
