"""Runs models on TensorFlow Lite Micro."""

from tflite_micro.python.tflite_micro.runtime import Interpreter


def run_micro(model, arrays):
    """The first output."""
    micro = Interpreter.from_bytes(model, arena_size=2**22)
    for index, array in enumerate(arrays):
        micro.set_input(array, index)
    micro.invoke()
    return micro.get_output(0)
