"""Binary tensors under /v1."""

import gzip

import numpy as np
import pytest

from service.protocol import framing
from tests.service.calls import (
    ABS,
    GRAPHS,
    JSON_LENGTH,
    assert_abs,
    assert_problem,
    elements,
    framed,
    noise,
    one_node_graph,
    scalar,
    sized,
    tensor,
    unframed,
)

BINARY_OUTPUT = {"parameters": {"binary_data_output": True}}
X = noise(6)


@pytest.mark.parametrize("count", [1, 16, 300_001])
@pytest.mark.parametrize("padding", range(8))
def test_binary_tensors_at_any_alignment(server, count, padding):
    x = noise(count)
    request = framed({"inputs": [sized(x)], **BINARY_OUTPUT}, x, padding=padding)
    document, tail = unframed(server.http.post(ABS, **request))
    assert document == {"outputs": [sized(x)], "feature_level": 3}
    assert tail == np.abs(x).tobytes()


def test_each_direction_is_chosen_apart(server):
    assert_abs(server.http.post(ABS, **framed({"inputs": [sized(X)]}, X)), X)
    for _ in range(3):  # small enough to come to run inline
        response = server.http.post(ABS, json={"inputs": [tensor(X)], **BINARY_OUTPUT})
        assert unframed(response)[1] == np.abs(X).tobytes()


def test_the_length_counts_inflated_bytes(server):
    request = framed({"inputs": [sized(X)]}, X)
    request["content"] = gzip.compress(request["content"])
    request["headers"]["content-encoding"] = "gzip"
    assert_abs(server.http.post(ABS, **request), X)


def test_tensors_follow_in_the_order_of_the_text_and_constants_outlive_it(server):
    x = noise(5000, seed=9)
    for seed, padding in zip([1, 2] * 8, sorted([*range(8)] * 2), strict=True):
        w = noise(5000, seed)
        graph = one_node_graph("SUB", {"type": "TENSOR_FLOAT32", "shape": [5000]})
        graph["operands"] |= {"w": sized(w), "a": scalar("INT32", 0)}
        graph["operations"][0]["inputs"] = ["x", "w", "a"]
        inputs = {"x": sized(x)}
        for request in (
            framed({"inputs": inputs, "graph": graph}, x, w, padding=padding),
            framed({"graph": graph, "inputs": inputs}, w, x, padding=padding),
        ):
            answer = server.http.post(GRAPHS, **request).json()
            np.testing.assert_array_equal(elements(answer["outputs"]["y"]), x - w)


def _sized_as(size, **fields):
    return {"inputs": [{**sized(X), "parameters": {"binary_data_size": size}, **fields}]}


@pytest.mark.parametrize(
    ("document", "length", "status", "words"),
    [
        (_sized_as(24), "9999", 400, [JSON_LENGTH, "9999", "whole body"]),
        (_sized_as(24), "-1", 400, [JSON_LENGTH, "'-1'"]),
        (_sized_as(24), "20", 400, [JSON_LENGTH, "not JSON"]),
        (_sized_as(24), "absent", 400, [JSON_LENGTH, "not JSON"]),
        (_sized_as(28), None, 400, ["inputs[0]", "28", "24 bytes"]),
        (_sized_as(20), None, 400, ["24 bytes", "20"]),
        (_sized_as(-4), None, 422, ["inputs[0]", "0 or more"]),
        (_sized_as("24"), None, 422, ["inputs[0]", "whole number"]),
        (_sized_as(24, shape=[5]), None, 422, ["inputs[0]", "24 bytes", "needs 20"]),
        (_sized_as(24, data="AAAA"), None, 422, ["inputs[0]", "both"]),
        (_sized_as(24) | {"parameters": {"binary_output": 1}}, None, 422, ["binary_data_output"]),
    ],
)
def test_sizes_that_disagree_are_refused(server, document, length, status, words):
    request = framed(document, X)
    if length:
        request["headers"] = {} if length == "absent" else {JSON_LENGTH: length}
    assert_problem(server.http.post(ABS, **request), status, *words)


def test_the_clients_half_of_the_framing(server):
    operand = {"type": "TENSOR_FLOAT32", "shape": [6], "data": X.tobytes()}
    chunks, length = framing.pack({"inputs": {"input": operand}, **BINARY_OUTPUT})
    assert operand["data"] == X.tobytes()
    response = server.http.post(ABS, content=b"".join(chunks), headers={JSON_LENGTH: str(length)})
    (output,) = framing.unpack(response.content, response.headers[JSON_LENGTH])["outputs"]
    assert output == {**operand, "data": np.abs(X).tobytes()}
