"""The two models, as functions from one array to one array."""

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


def load(tflite_path):
    """Without a file, ABS."""
    return LiteRT(tflite_path) if tflite_path else np.abs
