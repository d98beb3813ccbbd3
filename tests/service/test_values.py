"""`?values=true`, on every route that answers with operands."""

import json

import numpy as np
import pytest

from tests.service.calls import ABS, GRAPHS, TYPES, assert_problem, fill, one_node_graph, tensor

INPUTS = {"inputs": [tensor(np.float32([-1.5, 2]))]}
GRAPH = one_node_graph("ABS")
FORM = {"files": {"model": json.dumps(GRAPH), "request": json.dumps(INPUTS)}}


@pytest.mark.parametrize(
    ("path", "body", "output"),
    [
        (ABS, {"json": INPUTS}, 0),
        (GRAPHS, {"json": INPUTS | {"graph": GRAPH}}, "y"),
        ("/v1/models/abs/execute", {"json": INPUTS}, "y"),
        ("/v1/models/layered/versions/1/execute", {"json": INPUTS}, "y"),
        ("/v1/models/abs/trace", {"json": INPUTS}, "y"),
        ("/v1/execute", FORM, "y"),
        ("/v1/trace", FORM, "y"),
    ],
)
def test_each_route_answers_with_numbers(inference, path, body, output):
    def answer(query):
        return inference.http.post(path + query, **body).json()["outputs"][output]

    assert answer("?values=true") == {"type": "TENSOR_FLOAT32", "shape": [2], "values": [1.5, 2]}
    assert "data" in answer("?values=false")


def test_values_are_flat_and_give_back_the_same_bytes(inference):
    inputs = {}
    for name, (type, dtype) in TYPES.items():
        if "INT" in name:
            extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
        else:
            extremes = [np.nan, -np.inf, -0.0, 0.1]
        inputs[f"{name} in"] = tensor(np.array(extremes, dtype).reshape(2, 2), type)
    path = "/v1/models/types/execute"
    response = inference.http.post(f"{path}?values=true", json={"inputs": inputs})
    outputs = json.loads(response.text, parse_constant=pytest.fail)["outputs"]
    assert outputs["FP32 out"]["values"][:2] == ["NaN", "-Infinity"]
    assert outputs["UINT64 out"]["values"] == [0, 2**64 - 1, 0, 1]
    again = inference.http.post(path, json={"inputs": list(outputs.values())}).json()["outputs"]
    assert list(again.values()) == list(inputs.values())


def test_a_complex_element_is_a_pair(inference):
    x = {"type": "TENSOR_COMPLEX64", "shape": [2], "values": [[1, 2], [0, "NaN"]]}
    body = {"inputs": [x, {"type": "TENSOR_INT32", "shape": [2], "values": [1, 2]}]}
    path = "/v1/ops/RESHAPE?values=true"
    (y,) = inference.http.post(path, json=body | {"arithmetic": "litert-reference"}).json()[
        "outputs"
    ]
    assert y == x | {"shape": [1, 2], "values": [1, 2, 0, "NaN"]}


def test_a_reproduced_layer_has_numbers_too(inference):
    dump = [("dump", (name, np.float32([1.5, 2]).tobytes())) for name in ("x.bin", "y.bin")]
    path = "/v1/models/abs/compare?values=true"
    request = inference.http.post(path, files=dump, data={"reproduce": "0"}).json()
    assert request["inputs"]["x"]["values"] == [1.5, 2]
    assert inference.http.post(GRAPHS, json=request).is_success


def test_refusals(inference):
    post = inference.http.post
    assert_problem(post("/v1/ops/FILL?values=true", json=fill(2**22 + 1)), 413, "4,194,304")
    assert_problem(post(f"{ABS}?values=perhaps", json=INPUTS), 422, "'values'")
    binary = INPUTS | {"parameters": {"binary_data_output": True}}
    assert_problem(post(f"{ABS}?values=true", json=binary), 422, "binary_data_output")
