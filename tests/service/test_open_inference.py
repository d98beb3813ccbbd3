"""/v2 as it is on the wire, with what tritonclient never sends."""

import gzip
import json
import random

import numpy as np
import pytest

from tests.service.calls import JSON_LENGTH, assert_problem, framed, noise, unframed
from tests.service.mutating import mutated

INFER = "/v2/models/abs/infer"
X = noise(4)


def request(**fields):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": [4], **fields}]}


def sized(size):
    return request(parameters={"binary_data_size": size})


def assert_refused(response, status, *words):
    assert_problem(response, status, *words)
    assert response.headers["content-type"] == "application/json"
    assert response.json()["error"] == response.json()["detail"]


def test_answers_are_strict_json_and_requests_need_not_be(inference):
    extras = {"id": "", "model_name": "abs", "parameters": {"content_type": "np"}, "outputs": None}
    body = json.dumps(request(data=[[np.nan, "NaN"], ["-Infinity", -1]]) | extras)
    response = inference.http.post(INFER, content=body)
    assert "content-encoding" not in response.headers
    assert response.json() == {
        "model_name": "abs",
        "model_version": "1",
        "id": "",
        "outputs": [
            {"name": "y", "datatype": "FP32", "shape": [4], "data": ["NaN", "NaN", "Infinity", 1]}
        ],
    }


def test_an_outputs_own_choice_of_form_wins(inference):
    def post(default, own):
        outputs = [{"name": "y", "parameters": {"binary_data": own}}]
        options = {"parameters": {"binary_data_output": default}, "outputs": outputs}
        return inference.http.post(INFER, **framed(sized(16) | options, X))

    assert post(True, False).json()["outputs"][0]["data"] == np.abs(X).tolist()
    assert unframed(post(False, True))[1] == np.abs(X).tobytes()
    assert_refused(post(False, "yes"), 422, "binary_data", "true or false")


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_an_answer_is_compressed_on_request(inference, encoding):
    headers = {"accept-encoding": encoding}
    response = inference.http.post(INFER, json=request(data=X.tolist()), headers=headers)
    assert response.headers["content-encoding"] == encoding
    assert response.json()["outputs"][0]["data"] == np.abs(X).tolist()


def test_a_body_of_nothing_but_the_tensor(inference):
    raw = {"content": X.tobytes(), "headers": {JSON_LENGTH: "0"}}
    document, tail = unframed(inference.http.post(INFER, **raw))
    assert (document["outputs"][0]["shape"], tail) == ([4], np.abs(X).tobytes())
    assert_refused(inference.http.post("/v2/models/layered/infer", **raw), 422, "16 bytes")
    assert_refused(inference.http.post("/v2/models/fill/infer", **raw), 422, "has 2")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (framed(sized(16), X) | {"headers": {JSON_LENGTH: "999"}}, 400, ["999", "whole body"]),
        (framed(sized(16), X) | {"headers": {JSON_LENGTH: "1e2"}}, 400, [JSON_LENGTH]),
        (framed(sized(20), X), 400, ["input 'x'", "20", "16 bytes"]),
        (framed(sized(12), X), 400, ["16 bytes", "12"]),
        (framed(sized(12), X[:3]), 422, ["input 'x'", "12 bytes", "needs 16"]),
        ({"json": sized(16)}, 422, ["input 'x'", JSON_LENGTH]),
        ({"json": request(data="AAAA")}, 422, ["input 'x'", "a string"]),
        ({"json": request(data=[1, 2, 3, None])}, 422, ["element 3", "FP32 takes"]),
        ({"json": request(data=[], shape=[0, 2**62, 2**62])}, 413, ["input 'x'", "limit"]),
        ({"json": request(shape=None)}, 422, ["inputs[0]", "shape"]),
        ({"json": {"instances": []}}, 422, ["'inputs'", "missing"]),
        ({"content": b"{"}, 400, ["not JSON"]),
    ],
)
def test_refusals(inference, arguments, status, words):
    assert_refused(inference.http.post(INFER, **arguments), status, *words)


def test_a_large_output_must_be_binary(inference):
    inputs = [
        {"name": "x", "datatype": "INT32", "shape": [1], "data": [2**22 + 1]},
        {"name": "value", "datatype": "FP32", "shape": [], "data": [1]},
    ]
    response = inference.http.post("/v2/models/fill/infer", json={"inputs": inputs})
    assert_refused(response, 413, "output 'y'", "binary")


def test_metadata_gives_quantization_and_readiness_gives_the_reason(inference):
    (x,) = inference.http.get("/v2/models/quantized").json()["inputs"]
    assert (x["datatype"], x["parameters"]) == ("UINT8", {"scale": 0.5, "zero_point": 0})
    assert inference.http.get("/v2/models/abs/ready").json() == {"name": "abs", "ready": True}
    assert_refused(inference.http.get("/v2/models/broken/ready"), 503, "ABZ")


def test_the_index_can_leave_out_what_is_not_ready(inference):
    def names(**arguments):
        return {m["name"] for m in inference.http.post("/v2/repository/index", **arguments).json()}

    compressed = gzip.compress(b'{"ready": true}')
    assert {"abs", "broken"} <= names()
    assert {"abs", "broken"} & names(content=compressed, headers={"content-encoding": "gzip"}) == {
        "abs"
    }
    assert_refused(inference.http.post("/v2/repository/index", json={"ready": 1}), 422, "ready")


@pytest.mark.parametrize("action", ["load", "unload"])
def test_loading_and_unloading_are_guarded_like_a_put(server, inference, action):
    path = f"/v2/repository/models/abs/{action}"
    assert_refused(server.http.post(path), 403, "--allow-model-changes")
    assert_refused(inference.http.post(path, headers={"origin": "http://a.example"}), 403, "origin")


def test_mutated_requests_get_no_server_error(inference):
    options = {"id": "1", "parameters": {"arithmetic": "nnapi", "binary_data_output": False}}
    outputs = {"outputs": [{"name": "y", "parameters": {"binary_data": True}}]}
    files = {"parameters": {"config": "{}", "file:1/model.json": "e30="}}
    rng, statuses = random.Random(0), set()
    for path, document, tail, count in [
        (INFER, request(data=[1, 2, 3, 4]) | options | outputs, b"", 300),
        (INFER, sized(16) | options | outputs, X.tobytes(), 300),
        ("/v2/repository/models/mutant/load", files, b"", 60),
    ]:
        for _ in range(count):
            text = mutated(document, rng)
            headers = {JSON_LENGTH: str(len(text))} if tail else {}
            response = inference.http.post(path, content=text + tail, headers=headers)
            assert response.status_code < 500, (text, inference.log()[-2000:])
            statuses.add(response.status_code)
    assert {200, 400, 422} <= statuses
