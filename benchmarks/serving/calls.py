"""The models, and one call of a model in each encoding, with a check of its answer.

The bodies are written here by hand, so that opserve's own codec does not vouch for itself.
"""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

LENGTH_HEADER = "Inference-Header-Content-Length"


class Tensor(NamedTuple):
    name: str
    datatype: str
    shape: list[int]


@dataclass(frozen=True)
class Model:
    name: str
    file: Path  # as opserve serves it
    inputs: list[Tensor]
    output: Tensor

    @property
    def peer_file(self):
        """Empty for the graph, which the peers compute in NumPy."""
        return "" if self.file.suffix == ".json" else str(self.file)


_GRAPH = Path(__file__).parents[2] / "deploy/models/absolute.json"
ABSOLUTE = Model("absolute", _GRAPH, [Tensor("x", "FP32", [-1])], Tensor("y", "FP32", [-1]))


@dataclass(frozen=True)
class CheckedRequest:
    path: str
    body: bytes
    is_right: Callable[[httpx.Response], bool]
    headers: dict[str, str] = field(default_factory=dict)

    def check(self, url):
        headers = {"Content-Type": "application/json"} | self.headers
        response = httpx.post(url + self.path, content=self.body, headers=headers, timeout=600)
        if response.status_code != 200 or not self.is_right(response):
            raise SystemExit(f"{response.url} gave {response.status_code}: {response.text[:300]!r}")


def in_base64(x):
    def is_right(response):
        return base64.b64decode(response.json()["outputs"][0]["data"]) == np.abs(x).tobytes()

    operand = {"type": "TENSOR_FLOAT32", "shape": x.shape, "data": base64.b64encode(x).decode()}
    return CheckedRequest("/v1/ops/ABS", json.dumps({"inputs": [operand]}).encode(), is_right)


def echoed(call):
    return CheckedRequest(call.path, call.body, lambda response: response.content == call.body)


def in_json(model, x, y):
    def is_right(response):
        return np.array_equal(np.array(response.json()["outputs"][0]["data"], y.dtype), y.ravel())

    body = json.dumps({"inputs": [_metadata(model.inputs[0], x) | {"data": x.ravel().tolist()}]})
    return CheckedRequest(f"/v2/models/{model.name}/infer", body.encode(), is_right)


def in_binary(model, arrays, y, tolerance=0):
    def is_right(response):
        data = response.content[int(response.headers[LENGTH_HEADER]) :]
        if tolerance:
            return np.allclose(np.frombuffer(data, y.dtype), y.ravel(), rtol=0, atol=tolerance)
        return data == y.tobytes()

    tensors = [
        _metadata(tensor, x) | {"parameters": {"binary_data_size": x.nbytes}}
        for tensor, x in zip(model.inputs, arrays, strict=True)
    ]
    head = json.dumps({"inputs": tensors, "parameters": {"binary_data_output": True}}).encode()
    headers = {LENGTH_HEADER: str(len(head)), "Content-Type": "application/octet-stream"}
    body = head + b"".join(x.tobytes() for x in arrays)
    return CheckedRequest(f"/v2/models/{model.name}/infer", body, is_right, headers)


def _metadata(tensor, x):
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": x.shape}
