"""The routes, and input as people send it."""

import base64
import gzip
import http.client
import json
import re
import threading
import zlib

import numpy as np
import pytest

from tests.service.calls import (
    ABS,
    GRAPHS,
    abs_body,
    assert_abs,
    assert_problem,
    begin,
    connect,
    elements,
    finish,
    noise,
    one_node_graph,
    tensor,
)
from tests.support.server import wait_until

# Inline; in a worker; and with base64 that is decoded where it lies, past a socket's buffer.
sizes = pytest.mark.parametrize("count", [16, 10_000, 300_001])


def _with_data(change):
    def body(x):
        operand = tensor(x)
        return json.dumps({"inputs": [{**operand, "data": change(operand["data"])}]}).encode()

    return body


def _with_fields(**fields):
    return lambda x: json.dumps({"inputs": [{**tensor(x), **fields}]}).encode()


SPELLINGS = {
    "clean": abs_body,
    "url-safe": _with_data(lambda text: text.translate(str.maketrans("+/", "-_"))),
    "unpadded": _with_data(lambda text: text.rstrip("=")),
    "wrapped": _with_data(lambda text: base64.encodebytes(base64.b64decode(text)).decode()),
    "escaped slashes": lambda x: abs_body(x).replace(b"/", b"\\/"),
    "indented": lambda x: json.dumps({"inputs": [tensor(x)]}, indent=2).encode(),
    "by name": lambda x: json.dumps({"inputs": {"input": tensor(x)}}).encode(),
    "values": lambda x: _with_fields(data=None, values=x.tolist())(x),
    "byte order mark": lambda x: b"\xef\xbb\xbf" + abs_body(x),
    "utf-16": lambda x: abs_body(x).decode().encode("utf-16"),
    "lower case": _with_fields(type="tensor_float32"),
    "prefixed": _with_fields(type="ANEURALNETWORKS_TENSOR_FLOAT32"),
}


@sizes
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gets_the_same_answer(server, spelling, count):
    x = noise(count)
    assert_abs(server.http.post(ABS, content=SPELLINGS[spelling](x)), x)


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain"])
@pytest.mark.parametrize("name", ["abs", "ANEURALNETWORKS_ABS"])
def test_content_type_and_spelling_of_the_operation_do_not_matter(server, name, content_type):
    body = b'{"inputs": [{"type": "TENSOR_FLOAT32", "shape": [1, 2], "values": [[NaN, -1]]}]}'
    headers = {"content-type": content_type}
    response = server.http.post(f"/v1/ops/{name}", content=body, headers=headers)
    np.testing.assert_array_equal(elements(response.json()["outputs"][0]), [[np.nan, 1]])


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("gzip", lambda body: gzip.compress(body[:99]) + gzip.compress(body[99:])),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ],
)
def test_compressed_bodies(server, encoding, compress):
    x, headers = noise(20_000), {"content-encoding": encoding}
    body = compress(abs_body(x))
    assert_abs(server.http.post(ABS, content=body, headers=headers), x)
    assert_problem(server.http.post(ABS, content=body[:-20], headers=headers), 400, "cut short")
    assert_problem(server.http.post(ABS, content=b"\xff" * 9, headers=headers), 400, encoding)


def test_whole_floats_are_integers_and_other_values_must_fit(server):
    def post(*values):
        operand = {"type": "TENSOR_INT32", "shape": [2.0], "values": values}
        return server.http.post(ABS, json={"inputs": [operand]})

    assert elements(post(-1.0, 2e3).json()["outputs"][0], np.int32).tolist() == [1, 2000]
    for unfit in 1.5, 2**31:
        assert_problem(post(0, unfit), 422, "inputs[0]", "element 1", "2147483647")


def test_a_graphs_refusal_gives_the_operations_position_and_the_operand(server):
    graph = one_node_graph("ABS")
    graph["operations"].append({"op": "FLOOR", "inputs": ["x"], "outputs": ["y"]})
    response = server.http.post(GRAPHS, json={"graph": graph, "inputs": [tensor(noise(2))]})
    assert_problem(response, 422, "operation 1", "'y'")
    assert (response.json()["operation"], response.json()["operand"]) == (1, "y")


def test_health_takes_head(server):
    assert server.http.head("/v2/health/ready").status_code == 200


def test_an_unknown_encoding_is_named(server):
    response = server.http.post(ABS, content=b"{}", headers={"content-encoding": "br"})
    assert_problem(response, 415, "'br'", "gzip")


def test_a_chunked_body(server):
    x = noise(200_000)
    body = abs_body(x)
    cuts = [0, 10, 100_000, 100_003, 400_000, len(body)]
    assert_abs(server.http.post(ABS, content=map(body.__getitem__, map(slice, cuts, cuts[1:]))), x)


@sizes
@pytest.mark.parametrize(
    ("spoil", "status", "words"),
    [
        (_with_fields(type="TENSOR_FLOAT16"), 422, ["inputs[0]", "bytes", "TENSOR_FLOAT32"]),
        (_with_fields(type="TENSOR_FLAOT32"), 422, ["inputs[0]", "mean 'TENSOR_FLOAT32'"]),
        (_with_fields(shpe=[1]), 422, ["inputs[0]", "mean 'shape'"]),
        (_with_data(lambda text: text[:40] + "!" + text[41:]), 422, ["character 40"]),
        (lambda x: abs_body(x).replace(b"inputs", b"input"), 422, ["mean 'inputs'"]),
        (lambda x: abs_body(x)[:-1], 400, ["not JSON"]),
        (lambda x: abs_body(x)[:-9], 400, ["not JSON"]),
        (lambda x: b"[" + abs_body(x) + b"]", 422, ["a list"]),
        (lambda x: json.dumps({"inputs": {"data": tensor(x)["data"]}}), 422, ["a string"]),
    ],
)
def test_refusals_say_why_and_never_echo_data(server, spoil, status, words, count):
    x = noise(count)
    response = server.http.post(ABS, content=spoil(x))
    assert_problem(response, status, *words)
    assert tensor(x)["data"][:24] not in response.text + server.log()


def test_unknown_names_routes_and_methods_get_problem_documents(server):
    assert_problem(server.http.post("/v1/ops/SQTR", json={}), 404, "mean 'SQRT'")
    assert_problem(server.http.get("/v1/ops/SQTR"), 404, "mean 'SQRT'")
    assert_problem(server.http.post("/v1/graph/execute"), 404, GRAPHS)
    assert_problem(server.http.post(ABS), 400, "empty")
    response = server.http.delete(ABS)
    assert_problem(response, 405, "GET or POST")
    assert response.headers["allow"] == "GET, POST"
    response = server.http.get("/v2/nothing")
    assert response.headers["content-type"] == "application/json"
    assert response.json()["error"] == response.json()["detail"]


def test_bytes_that_are_not_http_get_a_problem_document(server):
    connection = connect(server)
    connection.sendall(b"hello\r\n\r\n")
    assert finish(connection)[1]["status"] == 400


def test_validating_gives_metadata_only(server):
    metadata = {"type": "TENSOR_FLOAT16", "shape": [None, 4]}
    response = server.http.post(f"{ABS}/validate", json={"inputs": [metadata]})
    assert response.json() == {"outputs": [metadata], "feature_level": 3}
    body = {"graph": one_node_graph("FLOOR"), "inputs": {"x": tensor(noise(2))}}
    assert server.http.post("/v1/graphs/validate", json=body).json() == {
        "outputs": {"y": {"type": "TENSOR_FLOAT32", "shape": [2]}},
        "feature_level": 1,
    }


def test_a_cached_graph_keeps_its_own_constants(server):
    """The memory that a constant arrived in is reused by every later request."""
    metadata, x = {"type": "TENSOR_FLOAT32", "shape": [5000]}, noise(5000, seed=9)
    for seed in 1, 2, 1, 2:
        graph = one_node_graph("ADD", metadata)
        graph["operands"] |= {"w": tensor(noise(5000, seed)), "a": {"type": "INT32", "value": 0}}
        graph["operations"][0]["inputs"] = ["x", "w", "a"]
        answer = server.http.post(GRAPHS, json={"inputs": {"x": tensor(x)}, "graph": graph}).json()
        np.testing.assert_array_equal(elements(answer["outputs"]["y"]), x + noise(5000, seed))


def test_tiny_calls_come_to_run_inline_and_others_never_do(server):
    def stages(x):
        response = server.http.post(ABS, content=abs_body(x))
        assert_abs(response, x)
        return re.findall(r"(\w+);dur=[\d.]+", response.headers["server-timing"])

    wait_until(lambda: stages(noise(16)) == ["read", "inline", "total"])
    for seed in range(4):
        assert "inline" in stages(noise(16, seed))
        assert {"read", "queue", "run", "total"} <= set(stages(noise(100_000, seed)))


def test_a_refusal_reaches_a_client_that_closes_its_connections(server):
    """Such a client, like urllib, reads only after it has sent everything."""
    connection = begin(server, "/v1/ops/NONE", bytes(20 * 2**20), headers="Connection: close\r\n")
    assert finish(connection)[0] == 404


@sizes
def test_an_offer_of_http_2_is_declined_and_the_body_is_read(server, count):
    """Java's client makes that offer by default."""
    x, offer = noise(count), {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
    for _ in range(2):
        assert_abs(server.http.post(ABS, content=abs_body(x), headers=offer), x)


def test_pipelined_requests_are_answered_in_order(server):
    arrays = [noise(count, count) for count in (200_000, 4, 100_000, 300_000, 5)]
    head = f"POST {ABS} HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n".encode()
    requests = b"".join(head % len(body) + body for body in map(abs_body, arrays))
    with connect(server) as connection, connection.makefile("rb") as responses:
        threading.Thread(target=connection.sendall, args=[requests]).start()
        for x in arrays:
            assert b" 200 " in responses.readline()
            length = int(http.client.parse_headers(responses)["content-length"])
            (y,) = json.loads(responses.read(length))["outputs"]
            np.testing.assert_array_equal(elements(y), np.abs(x))


def inline(server, path, **request):
    """The response, once the same request has come to be answered inline."""

    def attempt():
        response = server.http.post(path, **request)
        assert response.status_code == 200, response.text
        return "inline" in response.headers["server-timing"] and response

    return wait_until(attempt, "an inline answer")


def test_a_repeated_call_still_checks_its_data(server):
    inline(server, ABS, content=abs_body(noise(16)))
    x = noise(16, seed=3)
    assert_abs(server.http.post(ABS, content=SPELLINGS["wrapped"](x)), x)
    short = _with_data(lambda text: text[:-8])(x)
    assert_problem(server.http.post(ABS, content=short), 422, "inputs[0]", "60 bytes")


def test_a_repeated_call_follows_data_that_shapes_its_result(server):
    for shape in [2, 3], [3, 2], [6, 1]:
        body = {"inputs": [tensor(noise(6)), tensor(np.int32(shape), "TENSOR_INT32")]}
        assert inline(server, "/v1/ops/RESHAPE", json=body).json()["outputs"][0]["shape"] == shape


def test_a_repeated_call_keeps_its_inputs_apart(server):
    for seed in range(3):
        x, y = noise(4, seed), noise(4, seed + 10)
        body = {"inputs": [tensor(x), tensor(y), {"type": "INT32", "value": 0}]}
        answer = inline(server, "/v1/ops/SUB", json=body).json()
        np.testing.assert_array_equal(elements(answer["outputs"][0]), x - y)
