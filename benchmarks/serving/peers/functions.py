"""The models, as functions from their inputs to one array."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter


class LiteRT:
    """On one thread. By default, with XNNPACK."""

    def __init__(self, path, **options):
        self.interpreter = Interpreter(str(path), num_threads=1, **options)
        self.interpreter.allocate_tensors()
        (self.input,) = self.interpreter.get_input_details()
        (self.output,) = self.interpreter.get_output_details()

    def __call__(self, x):
        self.interpreter.set_tensor(self.input["index"], x)
        self.interpreter.invoke()
        return self.interpreter.get_tensor(self.output["index"])


class OnnxRuntime:
    """On one thread. It gives the first output."""

    def __init__(self, path):
        import onnxruntime  # MLServer's environment does without it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(path), options)
        self.names = [x.name for x in self.session.get_inputs()]

    def __call__(self, *arrays):
        return self.session.run(None, dict(zip(self.names, arrays, strict=True)))[0]


def load(path):
    """Without a file, ABS."""
    if not path:
        return np.abs
    return OnnxRuntime(path) if path.endswith(".onnx") else LiteRT(path)
