"""What the examples share: writing the graph format, and running here or on a server."""

import argparse
import base64

import httpx
import numpy as np

import core_ops

_DTYPES = {"TENSOR_FLOAT32": "<f4", "TENSOR_INT32": "<i4", "TENSOR_QUANT8_ASYMM_SIGNED": "i1"}


def metadata(type, shape=None, **quantization):
    """An input, an intermediate or an output. A dimension of None is unknown."""
    return {"type": type, **({} if shape is None else {"shape": list(shape)}), **quantization}


def constant(type, values, **quantization):
    values = np.asarray(values)
    return metadata(type, values.shape, **quantization) | {"values": values.tolist()}


def scalar(type, value):
    return {"type": type, "value": value}


def operation(op, inputs, outputs):
    """The operands' names are separated by spaces."""
    return {"op": op, "inputs": inputs.split(), "outputs": outputs.split()}


def execute(graph, inputs, url=None, arithmetic="nnapi"):
    """The outputs as arrays, by name."""
    if url is None:
        outputs = core_ops.compile(graph, arithmetic=arithmetic).run(inputs)
        return {name: np.asarray(output) for name, output in outputs.items()}
    operands = {name: _filled(graph["operands"][name], x) for name, x in inputs.items()}
    body = {"graph": graph, "inputs": operands, "arithmetic": arithmetic}
    response = httpx.post(f"{url.rstrip('/')}/v1/graphs/execute", json=body, timeout=120)
    if response.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
        raise core_ops.Invalid(response.json()["detail"])
    return {name: _array(y) for name, y in response.raise_for_status().json()["outputs"].items()}


def _filled(declared, value):
    if isinstance(value, np.ndarray):
        return declared | constant(declared["type"], value)
    return scalar(declared["type"], value)


def _array(operand):
    elements = np.frombuffer(base64.b64decode(operand["data"]), _DTYPES[operand["type"]])
    return elements.reshape(operand["shape"])


def url_argument(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("url", nargs="?", help="an opserve server; without one, runs in process")
    return parser.parse_args().url
