"""State, signatures and metadata through one server: by the routes, the client and `--url`."""

import json

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

import core_ops
from tests.service.calls import assert_problem, elements, tensor
from tests.support.litert import interpreter, invoke
from tests.support.server import Server
from tests.tflite import streaming
from tests.tflite.models import f32, s8

X = np.float32([1, 2])
COUNTER = streaming.counter().build()
WINDOWS = {
    "small": streaming.window(s8(1, 3), s8(2, 3)),
    "large": streaming.window(f32(1, 2048), f32(2, 2048)),  # its state travels as binary
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stateful")
    files = {name: net.build() for name, net in WINDOWS.items()}
    files |= {"counter": COUNTER, "colours": streaming.packed(streaming.classifier().build())}
    for name, content in files.items():
        (folder / f"{name}.tflite").write_bytes(content)
    flags = "--workers", "1", "--grpc-port", "0", "--allow-model-changes"
    with Server(*flags, "--models", folder) as server:
        yield server


def execute(store, query="", **fields):
    body = {"inputs": [tensor(X)], **fields}
    return store.http.post(f"/v1/models/counter/execute{query}", json=body)


def test_the_description_lists_state_signatures_and_metadata(store):
    floats = {"type": "TENSOR_FLOAT32", "shape": [2]}
    found = store.http.get("/v1/models/counter").json()
    add, peek, _, train = found["signatures"]
    assert found["state"] == [{"name": "total", **floats}]
    assert (add["inputs"], add["outputs"]) == (
        [{"name": "amount", **floats}],
        [{"name": "sum", **floats}],
    )
    assert [y["name"] for y in peek["outputs"]] == ["gap", "total"]
    assert "FlexReluGrad" in train["unsupported"][0]
    metadata = store.http.get("/v1/models/colours").json()["metadata"]
    assert metadata["labels"] == {"t2": ["red", "green", "blue"]}


def test_state_travels_with_the_calls_and_between_signatures(store):
    assert "state" not in execute(store).json()
    first = execute(store, state={}, signature="add")
    assert "compile" not in first.headers["server-timing"]
    assert elements(first.json()["outputs"]["sum"]).tolist() == [11, 22]
    kept = execute(store, state=first.json()["state"], signature="double").json()["state"]
    second = execute(store, "?values=true", state=kept).json()
    assert second["state"]["total"]["values"] == [12, 24]
    plain = {"inputs": [tensor(f32(1, 1, 1, 3).data)], "state": {}}
    assert store.http.post("/v1/models/colours/execute", json=plain).json()["state"] == {}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"state": {"totals": tensor(X)}}, "no state 'totals' (did you mean 'total'?)"),
        ({"state": {"total": tensor(X[:1])}}, "state 'total' is TENSOR_FLOAT32 [1]; it must be"),
        ({"state": {"total": tensor(X, "TENSOR_INT32")}}, "state 'total' is TENSOR_INT32 [2]"),
        ({"state": {"total": {"type": "TENSOR_FLOAT32", "shape": [2]}}}, "is only metadata"),
        ({"state": {"total": None}}, "state 'total' is missing"),
        ({"state": {"total": [1, 2]}}, "state 'total': got a list"),
        ({"state": [tensor(X)]}, "`state` is a list"),
        ({"signature": "nope"}, "no signature 'nope'; use 'add', 'peek'"),
        ({"signature": "train"}, "the signature 'train' has parts"),
        ({"signature": 1}, "signature"),
    ],
)
def test_bad_state_and_signatures_are_named(store, fields, words):
    assert_problem(execute(store, **fields), 422, words)


def test_a_bad_archive_is_not_stored(store):
    model = streaming.classifier().build()
    bomb = streaming.packed(model, {"classes.txt": bytes(2**22)})
    assert_problem(store.http.put("/v1/models/bad", content=bomb), 413, "'classes.txt'", "archive")
    cut = streaming.packed(model)[:-9]
    assert_problem(store.http.put("/v1/models/bad", content=cut), 400, "archive", "cut short")


def test_uploads_take_a_signature_and_state(store):
    request = {"inputs": {"amount": tensor(X)}, "signature": "add", "state": {"total": tensor(X)}}
    files = {"model": COUNTER, "request": json.dumps(request).encode()}
    for route in "execute", "trace":
        answer = store.http.post(f"/v1/{route}", files=files).json()
        assert elements(answer["state"]["total"]).tolist() == [2, 4]
    report = store.http.post("/v1/inspect", files={"model": COUNTER}, data={"signature": "peek"})
    assert [x["name"] for x in report.json()["inputs"]] == ["less", "more"]
    request = {"inputs": [tensor(X)], "signature": "double", "format": "npz"}
    dump = {"dump": ("d.npz", store.http.post("/v1/models/counter/trace", json=request).content)}
    report = store.http.post("/v1/models/counter/compare", files=dump, data={"signature": "double"})
    assert [(x["op"], x["verdict"]) for x in report.json()["layers"]] == [("ADD", "exact")]


@pytest.mark.parametrize("module", [tritonclient.http, tritonclient.grpc])
def test_the_open_inference_protocol_takes_a_signature(store, module):
    address = store.grpc if module is tritonclient.grpc else f"127.0.0.1:{store.port}"
    inputs = [module.InferInput("x", [2], "FP32").set_data_from_numpy(X)]
    with module.InferenceServerClient(address) as triton:
        answer = triton.infer("counter", inputs, parameters={"signature": "double"})
    assert answer.as_numpy("y").tolist() == [2, 4]


@pytest.mark.parametrize("name", WINDOWS)
def test_the_client_steps_as_litert_does(connect, store, name):
    litert, state = interpreter(WINDOWS[name].build()), {}
    with connect(store.url) as client:
        for shift in range(3):
            x = np.roll(WINDOWS[name].feed[0], shift)
            outputs, state = client.step_model(name, [x], state)
            np.testing.assert_array_equal(*outputs.values(), *invoke(litert, [x]))


def test_the_client_runs_a_signature(connect, store):
    with connect(store.url) as client:
        assert list(client.model_inputs("counter", signature="peek")) == ["less", "more"]
        assert np.array_equal(client.run_model("counter", {"x": X}, signature="double")["y"], 2 * X)
        assert np.array_equal(*client.run_model("counter", [X]).values(), [11, 22])
        for name, cause in ("nope", "no signature 'nope'"), ("train", "FlexReluGrad"):
            with pytest.raises(core_ops.Invalid, match=cause):
                client.run_model("counter", [X], signature=name)
