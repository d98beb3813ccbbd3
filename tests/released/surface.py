"""What programs can rely on, as one fact a line. A release records it, with files that it wrote:

python -m tests.released.surface tests/released/COMMIT
"""

import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import typer
from prometheus_client.parser import text_string_to_metric_families

import core_ops
from examples.tflite_writer import Writer
from service import client
from service.cli import build
from tests.support.server import ROOT, Server

FLOATS = {"type": "TENSOR_FLOAT32", "shape": [2], "values": [1, -2]}
SMALL_PICTURE = np.int8([[[[1, -2], [30, 4]], [[-50, 6], [7, 80]]]])


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    yield f"{name} requires {required}"
    for position, p in enumerate(parameters):
        yield f"{name} takes {p.name}"
        if p.kind == p.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {p.name} at {position}"


def _members(name, value):
    for member in dir(value):
        if not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(type(value), member, None)):
                yield from _parameters(f"{name}.{member}", method)


def python_names(files):
    for package in core_ops, client:
        for name in package.__all__:
            value, where = getattr(package, name), f"{package.__name__}.{name}"
            yield where
            if value is not core_ops.Model:  # only `load` and `compile` make one
                yield from _parameters(where, value)
            for base in getattr(value, "__mro__", ()):
                if issubclass(base, Exception):
                    yield f"{where} is a {base.__name__}"
    model = core_ops.load(files / "models/small.tflite")
    operand = core_ops.tensor([1.0], "TENSOR_FLOAT32")
    instances = {
        "Model": model,
        "Trace": model.trace([SMALL_PICTURE]),
        "Operand": operand,
        "Operand.type": operand.type,
        "Validation": core_ops.validate("ABS", [operand]),
        "OpserveError": core_ops.Invalid(""),
        "Client": client.Client("http://127.0.0.1:1"),
        "AsyncClient": client.AsyncClient("http://127.0.0.1:1"),
    }
    for name, value in instances.items():
        yield from _members(name, value)


def flags():
    for name, command in typer.main.get_command(build()).commands.items():
        for parameter in command.params:
            yield from (f"opserve {name} {x}" for x in (*parameter.opts, *parameter.secondary_opts))
            if parameter.envvar:
                yield f"opserve {name} reads {parameter.envvar}"


def _fields(where, document):
    if isinstance(document, list):
        for item in document:
            yield from _fields(f"{where}[]", item)
    elif isinstance(document, dict):
        for key, item in document.items():
            yield f"{where}.{key}"
            yield from _fields(f"{where}.{key}", item)


def commands(files):
    model, graph = files / "models/small.tflite", files / "graph.json"
    with tempfile.TemporaryDirectory() as folder:
        faulty = shutil.copytree(files / "trace", Path(folder, "faulty"))
        (faulty / "3.bin").write_bytes(bytes(range(0, 240, 30)))
        for name, arguments in {
            "inspect": ["inspect", model, "--json"],
            "inspect a graph": ["inspect", graph, "--json", "--level", "1"],
            "inspect no model": ["inspect", files / "trace.npz"],
            "compare": ["compare", model, files / "trace", "--json"],
            "compare a fault": ["compare", model, faulty, "--json"],
            "compare no dump": ["compare", model, graph],
        }.items():
            command = [sys.executable, "-m", "service", *arguments]
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
            yield f"opserve {name} exits {done.returncode}"
            yield from _fields(f"opserve {name} prints ", json.loads(done.stdout or "null"))


def _requests(files):
    graph = json.loads((files / "models/absolute/2/model.json").read_text())
    tensor = {"name": "x", "datatype": "FP32", "shape": [2], "data": [1, -2]}
    image = {"type": "TENSOR_INT8", "shape": [1, 2, 2, 2], "values": SMALL_PICTURE.tolist()}
    for path in "ops", "ops/CONV_2D", "ops/SOFTMAX", "models", "models/small", "models/none":
        yield "GET", f"/v1/{path}", None
    for path in "", "/health/live", "/health/ready", "/models/small", "/models/small/config":
        yield "GET", f"/v2{path}", None
    yield "POST", "/v1/ops/ABS", {"inputs": [FLOATS]}
    yield "POST", "/v1/ops/ABS/validate", {"inputs": [FLOATS]}
    yield "POST", "/v1/ops/NEG", {"inputs": [FLOATS | {"scale": 2}]}
    yield "POST", "/v1/graphs/execute", {"graph": graph, "inputs": {"x": FLOATS}}
    yield "POST", "/v1/graphs/validate", {"graph": graph}
    yield "POST", "/v1/models/small/execute", {"inputs": [image]}
    yield "POST", "/v1/models/small/trace", {"inputs": [image]}
    yield "POST", "/v2/models/absolute/infer", {"id": "a", "inputs": [tensor]}
    yield "POST", "/v2/models/small/infer", {"inputs": [tensor]}
    yield "POST", "/v2/repository/index", {}


def server(files):
    with Server("--workers", "1", "--models", files / "models") as running:
        for path, methods in running.http.get("/openapi.json").json()["paths"].items():
            yield from (f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}" for method in methods)
        for method, path, body in _requests(files):
            answer = running.http.request(method, path, json=body)
            yield f"{method} {path} answers {answer.status_code} {answer.headers['content-type']}"
            yield from _fields(f"{method} {path} answers ", answer.json())
        for name in [op["name"] for op in running.http.get("/v1/ops").json()["operations"]]:
            described = running.http.get(f"/v1/ops/{name}").json()
            yield from (f"{name} takes {' '.join(form)}" for form in described["forms"])
        for family in text_string_to_metric_families(running.http.get("/metrics").text):
            for sample in family.samples:
                yield f"metric {sample.name}"
                yield from (f"metric {sample.name} has {label}" for label in sample.labels)


def facts(files):
    return {*python_names(files), *flags(), *commands(files), *server(files)}


def _small_model():
    writer = Writer()
    x = writer.tensor("image", [1, 2, 2, 2], np.int8, 0.05, -3)
    filter = writer.constant("filter", np.int8([[[[40, -20]]], [[[15, 90]]]]), [0.01, 0.02])
    bias = writer.constant("bias", np.int32([100, -200]), [0.0005, 0.001])
    y = writer.tensor("features", [1, 2, 2, 2], np.int8, 0.07, 5)
    z = writer.tensor("scores", [1, 2, 2, 2], np.int8, 1 / 256, -128)
    writer.operator(
        "CONV_2D", [x, filter, bias], y, "Conv2DOptions", {"stride_w": 1, "stride_h": 1}
    )
    writer.operator("SOFTMAX", [y], z, "SoftmaxOptions", {"beta": 1.0})
    return writer.finish([x], [z])


def record(files):
    (files / "models/absolute/1").mkdir(parents=True)
    graph = ROOT / "deploy/models/absolute.json"
    shutil.copy(graph, files / "models/absolute/1/model.json")
    with Server("--workers", "1", "--models", files / "models", "--allow-model-changes") as running:
        running.http.put("/v1/models/absolute", content=graph.read_bytes()).raise_for_status()
        running.http.put("/v1/models/small", content=_small_model()).raise_for_status()
    model = core_ops.load(files / "models/small.tflite")
    for name in "trace", "trace.npz":
        model.trace([SMALL_PICTURE]).save(files / name)
    request = core_ops.reproduce(model, files / "trace", 0)
    (files / "graph.json").write_text(json.dumps(request["graph"]) + "\n")
    (files / "report.json").write_text(json.dumps(core_ops.compare(model, files / "trace")) + "\n")
    (files / "surface.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts(files))))


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
