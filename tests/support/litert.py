"""Builds small .tflite models, and runs models on each of LiteRT's back ends."""

import platform

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_ARM = "-arm64" * (platform.machine() in ("aarch64", "arm64"))
OPTIMIZED, XNNPACK = f"litert-optimized{_ARM}", f"xnnpack{_ARM}"  # this machine's profiles
BACK_ENDS = {
    "litert-reference": OpResolverType.BUILTIN_REF,
    OPTIMIZED: OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    XNNPACK: OpResolverType.AUTO,
}


class ModelBuilder:
    """Takes the oracle's tensors. Each method that adds a tensor returns its index."""

    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []

    def tensor(self, like, name=None):
        """An intermediate with the type, shape and quantization of `like`."""
        entry = schema.TensorT()
        entry.name, entry.shape = name or f"t{len(self.graph.tensors)}", list(like.shape)
        entry.type = getattr(schema.TensorType, like.data.dtype.name.upper())
        if scales := list(like.channel_scales or [like.scale] * bool(like.scale)):
            entry.quantization = schema.QuantizationParametersT()
            entry.quantization.scale = scales
            entry.quantization.zeroPoint = [like.zero_point] * len(scales)
            entry.quantization.quantizedDimension = like.channel_dim or 0
        self.graph.tensors.append(entry)
        return len(self.graph.tensors) - 1

    def constant(self, tensor, name=None):
        index, buffer = self.tensor(tensor, name), schema.BufferT()
        buffer.data = np.frombuffer(tensor.data.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def input(self, like, name=None):
        self.graph.inputs.append(self.tensor(like, name))
        return self.graph.inputs[-1]

    def output(self, like, name=None):
        self.graph.outputs.append(self.tensor(like, name))
        return self.graph.outputs[-1]

    def operator(self, op, inputs, outputs, options=None, *, version=1, **fields):
        """`options` names a table, such as "AddOptions"; `fields` are its camelCase members."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.version = getattr(schema.BuiltinOperator, op), version
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [-1 if index is None else index for index in inputs]
        operator.outputs = list(outputs)
        if options:
            table, union = (
                getattr(schema, f"{options}T")(),
                "2" * hasattr(schema.BuiltinOptions2, options),
            )
            assert fields.keys() <= vars(table).keys()
            vars(table).update(fields)
            setattr(operator, f"builtinOptions{union}", table)
            setattr(
                operator,
                f"builtinOptions{union}Type",
                getattr(getattr(schema, f"BuiltinOptions{union}"), options),
            )
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator

    def build(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def one_operator(op, inputs, outputs, options=None, *, variable=(0,), **fields):
    """A model's bytes. The inputs at `variable` are fed; the rest are constants."""
    builder = ModelBuilder()
    indices = [
        None if x is None else builder.input(x) if i in variable else builder.constant(x)
        for i, x in enumerate(inputs)
    ]
    builder.operator(op, indices, [builder.output(y) for y in outputs], options, **fields)
    return builder.build()


def interpreter(model, arithmetic="litert-reference", *, keep_tensors=False):
    result = Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=BACK_ENDS.get(arithmetic) or BACK_ENDS[arithmetic + _ARM],
        experimental_preserve_all_tensors=keep_tensors,
    )
    result.allocate_tensors()
    return result


def invoke(litert, arrays):
    for details, array in zip(litert.get_input_details(), arrays, strict=True):
        litert.set_tensor(details["index"], array)
    litert.invoke()
    return [litert.get_tensor(details["index"]) for details in litert.get_output_details()]


def run_litert(model, arrays, arithmetic="litert-reference"):
    return invoke(interpreter(model, arithmetic), arrays)
