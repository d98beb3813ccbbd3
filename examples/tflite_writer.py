"""Just enough of a .tflite writer for the examples, by the schema that opserve reads with."""

from typing import NamedTuple

import flatbuffers
import numpy as np

from core_ops.formats.tflite.flatbuffer import schema


class Tensor(NamedTuple):
    index: int
    shape: list
    scale: float


class Writer:
    def __init__(self):
        self.builder = flatbuffers.Builder()
        self.tensors, self.operators, self.codes = [], [], []
        self.buffers = [self.table("Buffer")]

    def table(self, kind, **fields):
        """Lists hold the offsets of other tables; arrays and strings are written out first."""
        builder = self.builder
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[name] = builder.CreateNumpyVector(value)
            elif isinstance(value, str):
                fields[name] = builder.CreateString(value)
            elif isinstance(value, list):
                builder.StartVector(4, len(value), 4)
                for offset in reversed(value):
                    builder.PrependUOffsetTRelative(offset)
                fields[name] = builder.EndVector()
        layout = schema()["tables"][kind]
        slots = {field[0]: slot for slot, field in enumerate(layout) if field}
        builder.StartObject(len(layout))
        for name, value in fields.items():
            _, type, default = layout[slots[name]]
            if default is None:  # only scalars have one
                builder.PrependUOffsetTRelativeSlot(slots[name], value, 0)
            else:
                getattr(builder, f"Prepend{type.capitalize()}Slot")(slots[name], value, default)
        return builder.EndObject()

    def tensor(self, name, shape, dtype, scale=(), zero_point=0, axis=0, buffer=0):
        scales = np.array(scale, np.float32, ndmin=1)
        zero_points = np.full(len(scales), zero_point, np.int64)
        quantization = self.table(
            "QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=axis
        )
        type = _number("TensorType", np.dtype(dtype).name.upper())
        fields = {"shape": np.int32(shape), "type": type, "quantization": quantization}
        self.tensors.append(self.table("Tensor", name=name, buffer=buffer, **fields))
        return Tensor(len(self.tensors) - 1, list(shape), scale)

    def constant(self, name, array, scale=(), axis=0):
        self.buffers.append(self.table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(name, array.shape, array.dtype, scale, 0, axis, len(self.buffers) - 1)

    def operator(self, op, inputs, output, kind, options):
        code = _number("BuiltinOperator", op)
        self.codes.append(
            self.table("OperatorCode", builtin_code=code, deprecated_builtin_code=code)
        )
        operator = self.table(
            "Operator",
            opcode_index=len(self.codes) - 1,
            inputs=_indices(inputs),
            outputs=_indices([output]),
            builtin_options_type=_number("BuiltinOptions", kind),
            builtin_options=self.table(kind, **options),
        )
        self.operators.append(operator)

    def finish(self, inputs, outputs):
        """The file's bytes."""
        ends = {"inputs": _indices(inputs), "outputs": _indices(outputs)}
        graph = self.table("SubGraph", tensors=self.tensors, operators=self.operators, **ends)
        parts = {"operator_codes": self.codes, "subgraphs": [graph], "buffers": self.buffers}
        self.builder.Finish(self.table("Model", version=3, **parts), b"TFL3")
        return bytes(self.builder.Output())


def _number(enumeration, member):
    return schema()["enumerations"][enumeration].index(member)


def _indices(tensors):
    return np.int32([tensor.index for tensor in tensors])
