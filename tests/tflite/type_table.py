"""Writes docs/tflite-operators.md: python -m tests.tflite.type_table

It takes a small model of each operator, gives its data each type in turn, and asks the loader.
"""

import copy
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from core_ops.formats.tflite import FORMAT, flatbuffer
from core_ops.formats.tflite.context import BUILTINS
from tests.support.drawing import Draw
from tests.tflite import test_models, test_movement, test_operators
from tests.tflite.models import Net
from tests.tflite.samples import more_samples
from tools.reference import table

PATH = Path(__file__).parents[2] / "docs" / "tflite-operators.md"
QUANTIZED = {"q8": "INT8", "qu8": "UINT8", "q16": "INT16", "q4": "INT4"}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = ["float32", "float16", "bfloat16", "q8", "qu8", "q16", *INTEGERS, "bool", "complex64"]
# Activations, weights and bias.
RECIPES = [
    ("float32", "float32", "float32"),
    *(("float32", weights, "float32") for weights in ("q8", "q4")),
    *(("q8", weights, "int32") for weights in ("q8", "q4")),
    ("qu8", "qu8", "int32"),
    *(("q16", weights, "int64") for weights in ("q8", "q4", "q16")),
]
WEIGHTED = "CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "EMBEDDING_LOOKUP", "LSTM", "RNN", "SVDF"
PASSING = {  # they hand on what other operators make
    *("IF", "WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "DENSIFY"),
    *("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"),
}
# A scale, and a zero point counted from the lowest element. Some operators need one of them.
OUTPUTS = (1 / 128, 128), (1 / 16, 255), (2**-15, 128)
PAGE = """# TFLite operators

<!-- Written by `python -m tests.tflite.type_table`, which tries each type on the loader. -->

These load in [a `.tflite` model](models.md). `q8`, `qu8`, `q16` and `q4` are int8, uint8, int16 and
int4 with a scale; `q16` is without a zero point. float64, complex128 and strings are refused.

## Without weights

The type is that of the data, not of indices, shapes or conditions; for a conversion, of its input.
Some are types that LiteRT itself refuses for the operator.

{plain}

## With weights

Each entry is activations x weights. float16 and weight-only models reach these operators as
float32, through a `DEQUANTIZE`.

{weighted}

## For any type

{passing}.

## Built-in operators that do not load

{missing}.
"""


def _samples():
    """Each operator of each net, as a model by itself, and whether it is one of `more_samples`."""
    makers = test_movement.MAKERS.values()
    nets = [
        *test_operators.NETS,
        *(make(Draw(seed), types[0]) for make, types in makers for seed in range(6)),
        *test_models.recurrent_nets(),
        *(
            test_models.int8_lstm(op, False, False)
            for op in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
        ),
    ]
    for net in *nets, *more_samples():
        for operator in net.graph.operators:
            model, graph = copy.copy(net.model), copy.copy(net.graph)
            graph.operators, graph.outputs = [operator], operator.outputs
            given = [(i, graph.tensors[i]) for i in dict.fromkeys(operator.inputs) if i >= 0]
            graph.inputs = [i for i, x in given if not x.buffer and not x.isVariable]
            model.subgraphs = [graph, *model.subgraphs[1:]]
            code = model.operatorCodes[operator.opcodeIndex].builtinCode
            yield flatbuffer.member("BuiltinOperator", code), model, net not in nets


def _type_of(tensor):
    stored = flatbuffer.member("TensorType", tensor.type)
    short = {long: short for short, long in QUANTIZED.items()}
    return short.get(stored, stored.lower()) if tensor.quantization else stored.lower()


def _loads(model, types, output=None):
    """With these types for some tensors, by index. A changed constant's bytes are all 1."""
    model = copy.copy(model)
    graph = copy.copy(model.subgraphs[0])
    model.subgraphs, model.buffers = [graph, *model.subgraphs[1:]], list(model.buffers)
    graph.tensors = list(graph.tensors)
    for index, type in types.items():
        tensor = graph.tensors[index] = copy.copy(graph.tensors[index])
        stored = QUANTIZED.get(type, type.upper())
        tensor.type, tensor.quantization = getattr(schema.TensorType, stored), None
        if type in QUANTIZED:
            scale, zero_point = output if output and index in graph.outputs else (0.5, 128)
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = [scale]
            tensor.quantization.zeroPoint = [zero_point - 128 * (type != "qu8")]
        elif type == "int32":  # QUANTIZE needs a scale, and the others ignore it
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = [0.25]
        if tensor.buffer:
            size = 0.5 if type == "q4" else np.dtype(stored.lower()).itemsize
            buffer = model.buffers[tensor.buffer] = schema.BufferT()
            buffer.data = np.ones(int(np.ceil(np.prod(tensor.shape) * size)), np.uint8)
    net = Net()
    net.model = model
    return not FORMAT.translate(memoryview(net.build()), None).graph.refusals


def _used(model):
    graph = model.subgraphs[0]
    indices = *graph.operators[0].inputs, *graph.outputs
    return {i: graph.tensors[i] for i in indices if i >= 0}


def _plain_types(name, model):
    types = {index: _type_of(tensor) for index, tensor in _used(model).items()}
    first = next(iter(types.values()))
    own = (
        "float32" if first in ("int32", "int64", "bool") and "float32" in types.values() else first
    )
    data = [index for index, type in types.items() if type == own]
    if name in ("CAST", "QUANTIZE", "DEQUANTIZE"):
        data = list(types)[:1]
    for type in TYPES:
        changes, outputs = dict.fromkeys(data, type), (None, *OUTPUTS * (type in QUANTIZED))
        if any(_loads(model, changes, output) for output in outputs):
            yield type


def _weighted_types(model):
    used = _used(model)
    roles = {
        i: 0 if not x.buffer else 1 if len(x.shape) > 1 else 2
        for i, x in used.items()
        if _type_of(x) == "float32"
    }
    if 1 not in roles.values():
        return ["q8 x q8"] * _loads(model, {})
    fitting = [
        types for types in RECIPES if _loads(model, {i: types[role] for i, role in roles.items()})
    ]
    return [f"{activations} x {weights}" for activations, weights, _ in fitting]


def _names(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def _table(found, order):
    """Operators that take the same types share a row."""
    rows = {}
    for name in sorted(found):
        rows.setdefault(", ".join(x for x in order if x in found[name]), []).append(name)
    return table(["Operators", "Types"], [[_names(names), types] for types, names in rows.items()])


def page():
    plain, weighted = {}, {}
    for name, model, is_extra in _samples():
        types = {_type_of(tensor) for tensor in _used(model).values()}
        if any(word in name for word in WEIGHTED):
            has_weights = any(x.buffer and len(x.shape) > 1 for x in _used(model).values())
            if has_weights and (
                name not in weighted or (types & {"q16"} and "q8 x q8" not in weighted[name])
            ):
                weighted.setdefault(name, set()).update(_weighted_types(model))
        elif (is_extra or name not in plain) and name not in PASSING:
            plain.setdefault(name, set()).update(_plain_types(name, model))
    without = (
        BUILTINS.keys() - {name for name, types in (plain | weighted).items() if types} - PASSING
    )
    assert not without, f"no sample loads for {without}"
    builtins = set(flatbuffer.schema()["enumerations"]["BuiltinOperator"])
    return PAGE.format(
        plain=_table(plain, TYPES),
        weighted=_table(weighted, [f"{a} x {w}" for a, w, _ in RECIPES]),
        passing=_names(PASSING),
        missing=_names(builtins - BUILTINS.keys() - {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"}),
    )


if __name__ == "__main__":
    PATH.write_text(page(), "utf-8")
