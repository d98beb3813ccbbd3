"""Just enough of a .tflite writer for the examples, on the `tflite` package's builders."""

from typing import NamedTuple

import flatbuffers
import numpy as np
import tflite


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
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def tensor(self, name, shape, dtype, scale=(), zero_point=0, axis=0, buffer=0):
        scales = np.array(scale, np.float32, ndmin=1)
        zero_points = np.full(len(scales), zero_point, np.int64)
        quantization = self.table(
            "QuantizationParameters", Scale=scales, ZeroPoint=zero_points, QuantizedDimension=axis
        )
        type = getattr(tflite.TensorType, np.dtype(dtype).name.upper())
        fields = {"Shape": np.int32(shape), "Type": type, "Quantization": quantization}
        self.tensors.append(self.table("Tensor", Name=name, Buffer=buffer, **fields))
        return Tensor(len(self.tensors) - 1, list(shape), scale)

    def constant(self, name, array, scale=(), axis=0):
        self.buffers.append(self.table("Buffer", Data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(name, array.shape, array.dtype, scale, 0, axis, len(self.buffers) - 1)

    def operator(self, op, inputs, output, kind, options):
        code = getattr(tflite.BuiltinOperator, op)
        self.codes.append(self.table("OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=code))
        operator = self.table(
            "Operator",
            OpcodeIndex=len(self.codes) - 1,
            Inputs=_indices(inputs),
            Outputs=_indices([output]),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, kind),
            BuiltinOptions=self.table(kind, **options),
        )
        self.operators.append(operator)

    def finish(self, inputs, outputs):
        """The file's bytes."""
        ends = {"Inputs": _indices(inputs), "Outputs": _indices(outputs)}
        graph = self.table("SubGraph", Tensors=self.tensors, Operators=self.operators, **ends)
        parts = {"OperatorCodes": self.codes, "Subgraphs": [graph], "Buffers": self.buffers}
        self.builder.Finish(self.table("Model", Version=3, **parts), b"TFL3")
        return bytes(self.builder.Output())


def _indices(tensors):
    return np.int32([tensor.index for tensor in tensors])
