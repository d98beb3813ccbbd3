"""Requests and checks that the service's tests share. Nothing here comes from opserve."""

import base64
import http.client
import json
import socket

import ml_dtypes
import numpy as np

from tests.support.server import PATIENCE

ABS = "/v1/ops/ABS"
GRAPHS = "/v1/graphs/execute"
TYPES = {  # by the Open Inference Protocol's name
    "BOOL": ("TENSOR_BOOL8", np.bool_),
    "FP16": ("TENSOR_FLOAT16", np.float16),
    "FP32": ("TENSOR_FLOAT32", np.float32),
    "BF16": ("TENSOR_BFLOAT16", ml_dtypes.bfloat16),
    **{
        name: (f"TENSOR_{name}", np.dtype(name.lower()).type)
        for name in (f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
    },
}


def tensor(array, type="TENSOR_FLOAT32", **fields):
    data = base64.b64encode(np.ascontiguousarray(array).tobytes()).decode()
    return {"type": type, "shape": list(np.shape(array)), "data": data, **fields}


def scalar(type, value):
    return {"type": type, "value": value}


def elements(operand, dtype=np.float32):
    return np.frombuffer(base64.b64decode(operand["data"]), dtype).reshape(operand["shape"])


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count, np.float32)


def abs_body(x):
    return json.dumps({"inputs": [tensor(x)]}).encode()


def assert_abs(response, x):
    assert response.status_code == 200, response.text[:500]
    assert elements(response.json()["outputs"][0]).tobytes() == np.abs(x).tobytes()


def assert_problem(response, status, *words):
    assert response.status_code == status, response.text[:500]
    document = response.json()
    assert document["status"] == status
    if not response.url.path.startswith("/v2"):
        assert response.headers["content-type"] == "application/problem+json"
    for word in words:
        assert word in document["detail"]
    if status in (429, 503):
        assert int(response.headers["retry-after"]) >= 1


def one_node_graph(op, metadata=None):
    metadata = metadata or {"type": "TENSOR_FLOAT32", "shape": [2]}
    return {
        "operands": {"x": metadata, "y": metadata},
        "operations": [{"op": op, "inputs": ["x"], "outputs": ["y"]}],
        "inputs": ["x"],
        "outputs": ["y"],
    }


def endless_loop():
    """The body of a graph request whose WHILE never ends."""
    counter = {"type": "TENSOR_INT32", "shape": [1]}
    condition = one_node_graph("EQUAL", counter)
    condition["operands"]["y"] = {"type": "TENSOR_BOOL8", "shape": [1]}
    condition["operations"][0]["inputs"] = ["x", "x"]
    graph = one_node_graph("WHILE", counter)
    graph["operands"] |= {name: scalar("SUBGRAPH", name) for name in ("condition", "body")}
    graph["operations"][0]["inputs"] = ["condition", "body", "x"]
    graph["subgraphs"] = {"condition": condition, "body": one_node_graph("ABS", counter)}
    return {"graph": graph, "inputs": {"x": {**counter, "values": [1]}}}


def fill(*shape):
    """A small request for FILL, with a result as large as is asked."""
    return {"inputs": [tensor(np.int32(shape), "TENSOR_INT32"), scalar("FLOAT32", 1)]}


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)


def begin(server, path, body=b"", length=None, headers=""):
    """A connection on which a POST has been sent, perhaps with only a part of its body."""
    connection = connect(server)
    length = len(body) if length is None else length
    head = f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n{headers}\r\n"
    connection.sendall(head.encode() + body)
    return connection


def finish(connection):
    """The status and the JSON of the response; the connection is closed."""
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


JSON_LENGTH = "Inference-Header-Content-Length"


def sized(array, type="TENSOR_FLOAT32"):
    """An operand whose elements follow the JSON."""
    size = {"binary_data_size": array.nbytes}
    return {"type": type, "shape": list(array.shape), "parameters": size}


def framed(document, *arrays, padding=0):
    """The arguments of a request with binary tensors."""
    text = json.dumps(document).encode() + b" " * padding
    body = text + b"".join(array.tobytes() for array in arrays)
    return {"content": body, "headers": {JSON_LENGTH: str(len(text))}}


def unframed(response):
    """The JSON of an answer with binary tensors, and the bytes after it."""
    assert response.status_code == 200, response.text[:500]
    assert response.headers["content-type"] == "application/octet-stream"
    length = int(response.headers[JSON_LENGTH])
    return json.loads(response.content[:length]), response.content[length:]
