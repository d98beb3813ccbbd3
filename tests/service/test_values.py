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


@pytest.mark.parametrize(
    "operand",
    [
        {"type": "TENSOR_BFLOAT16", "shape": [3], "values": [2.0**-133, "Infinity", -0.0]},
        {"type": "TENSOR_FLOAT16", "shape": [], "values": [2.0**-24]},
        {"type": "TENSOR_BOOL8", "shape": [2], "values": [True, False]},
        {"type": "TENSOR_INT64", "shape": [0], "values": []},
        {"type": "TENSOR_QUANT4_ASYMM_SIGNED", "shape": [3], "values": [-8, 7, -1]}
        | {"scale": 0.5, "zero_point": 1},
        {"type": "FLOAT16", "value": "-Infinity"},
        {"type": "UINT32", "value": 2**32 - 1},
    ],
    ids=lambda operand: operand["type"],
)
def test_an_operand_comes_back_as_it_was_sent(inference, operand):
    metadata = {key: field for key, field in operand.items() if not key.startswith("value")}
    operands = GRAPH["operands"] | {"z": metadata}
    graph = GRAPH | {"operands": operands, "inputs": ["x", "z"], "outputs": ["y"]}
    request = {"inputs": [*INPUTS["inputs"], operand], "arithmetic": "xnnpack", "tensors": ["z"]}
    files = {"model": json.dumps(graph), "request": json.dumps(request)}
    response = inference.http.post("/v1/trace?values=true", files=files)
    assert response.is_success, response.text
    got = response.json()["outputs"]["z"]
    assert json.dumps(got, sort_keys=True) == json.dumps(operand, sort_keys=True)


@pytest.mark.parametrize("path", ["ops/GATHER", "graphs/execute", "execute", "trace"])
def test_too_many_values_are_refused_before_the_run(inference, path):
    """The run would meet an index that is out of range."""
    inputs = {
        "x": tensor(np.zeros((1, 2048), np.float32)),
        "axis": {"type": "INT32", "value": 0},
        "indices": tensor(np.ones(2049, np.int32), "TENSOR_INT32"),
    }
    graph = {
        "operands": inputs | {"x": {"type": "TENSOR_FLOAT32", "shape": [1, 2048]}},
        "operations": [{"op": "GATHER", "inputs": list(inputs), "outputs": ["y"]}],
        "inputs": ["x"],
        "outputs": ["y"],
    }
    graph["operands"]["y"], request = {"type": "TENSOR_FLOAT32"}, {"inputs": [inputs["x"]]}
    body = {
        "ops/GATHER": {"json": {"inputs": list(inputs.values())}},
        "graphs/execute": {"json": request | {"graph": graph}},
    }.get(path, {"files": {"model": json.dumps(graph), "request": json.dumps(request)}})
    assert_problem(inference.http.post(f"/v1/{path}", **body), 422, "indices")
    assert_problem(inference.http.post(f"/v1/{path}?values=true", **body), 413, "4,194,304")


def test_a_call_goes_to_other_types_and_back(inference):
    def retype(body, type):
        response = inference.http.post(f"{ABS}/retype?values=true", json=body | {"types": type})
        return response.json() if response.is_success else response

    there = retype({"inputs": [tensor(np.float32([-1.5, 300]))]}, {"T": "TENSOR_INT8"})
    assert there.pop("rounding") == {"input": 173}
    assert there["inputs"]["input"] == {"type": "TENSOR_INT8", "shape": [2], "values": [-2, 127]}
    assert there["arithmetic"] == "litert-reference"
    assert retype(there, {"T": "TENSOR_FLOAT32"})["inputs"]["input"]["values"] == [-1.5, 300]
    assert_problem(retype(INPUTS, {"X": "TENSOR_INT8"}), 422, "'X'")
    assert_problem(retype(INPUTS, {"T": "BOOL"}), 422, "TENSOR_FLOAT32")
    assert_problem(retype(there | {"originals": {"x": INPUTS["inputs"][0]}}, {}), 422, "originals")
