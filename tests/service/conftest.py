import json

import pytest

from tests.service.calls import TYPES, one_node_graph
from tests.support.server import Server


def _identity(datatypes):
    """Each input comes back as it is, through a cast to its own type."""
    graph = {"operands": {}, "operations": [], "inputs": [], "outputs": []}
    for datatype in datatypes:
        type = TYPES[datatype][0]
        x, y = f"{datatype} in", f"{datatype} out"
        graph["operands"] |= {name: {"type": type, "shape": [None, 2]} for name in (x, y)}
        graph["operations"].append({"op": "CAST", "inputs": [x], "outputs": [y]})
        graph["inputs"].append(x)
        graph["outputs"].append(y)
    return graph


def write_repository(folder):
    vector = {"type": "TENSOR_FLOAT32", "shape": [None]}
    quantized = one_node_graph("DEQUANTIZE")
    quantized["operands"]["x"] = {"type": "TENSOR_QUANT8_ASYMM", "shape": [2], "scale": 0.5}
    fill = one_node_graph("FILL", {"type": "TENSOR_FLOAT32"})
    fill["operands"] |= {"x": {"type": "TENSOR_INT32", "shape": [1]}, "value": {"type": "FLOAT32"}}
    fill["inputs"] = fill["operations"][0]["inputs"] = ["x", "value"]
    graphs = {
        "abs.json": one_node_graph("ABS", vector),
        "layered/1/model.json": one_node_graph("ABS"),
        "layered/2/model.json": one_node_graph("FLOOR"),
        "broken.json": one_node_graph("ABZ"),
        "quantized.json": quantized,
        "fill.json": fill,
        "types.json": _identity(TYPES),
        "typed.json": _identity(name for name in TYPES if name not in ("FP16", "BF16")),
    }
    for name, graph in graphs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(graph))
    return folder


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    return write_repository(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="session")
def inference(repository):
    """A server of stored graphs, over HTTP and gRPC."""
    flags = "--workers", "1", "--grpc-port", "0", "--allow-model-changes"
    with Server(*flags, "--models", repository) as server:
        yield server
