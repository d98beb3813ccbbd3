"""The models, and one call of a model in each encoding, with a check of its answer.

The bodies are written here by hand, so that opserve's own codec does not vouch for itself.
"""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np

LENGTH_HEADER = "Inference-Header-Content-Length"


@dataclass(frozen=True)
class Model:
    name: str
    file: Path  # as opserve serves it
    input: str
    output: str
    datatype: str
    shapes: tuple[list[int], list[int]]

    @property
    def tflite(self):
        return str(self.file) if self.file.suffix == ".tflite" else None


_GRAPH = Path(__file__).parents[2] / "deploy/models/absolute.json"
ABSOLUTE = Model("absolute", _GRAPH, "x", "y", "FP32", ([-1], [-1]))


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

    body = json.dumps({"inputs": [_metadata(model, x) | {"data": x.ravel().tolist()}]})
    return CheckedRequest(f"/v2/models/{model.name}/infer", body.encode(), is_right)


def in_binary(model, x, y):
    def is_right(response):
        return response.content[int(response.headers[LENGTH_HEADER]) :] == y.tobytes()

    tensor = _metadata(model, x) | {"parameters": {"binary_data_size": x.nbytes}}
    head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    headers = {LENGTH_HEADER: str(len(head)), "Content-Type": "application/octet-stream"}
    return CheckedRequest(f"/v2/models/{model.name}/infer", head + x.tobytes(), is_right, headers)


def _metadata(model, x):
    return {"name": model.input, "datatype": model.datatype, "shape": x.shape}
