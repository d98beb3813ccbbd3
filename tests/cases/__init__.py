"""For each operation, a function that draws a random call and asks the oracle for its answer.

tests/operations/test_every_row.py crosses them with every row of types. A function takes a `Draw`
and the row's types by variable (`types["T"]` is a name such as "TENSOR_FLOAT32").
"""

import pkgutil
from dataclasses import dataclass
from importlib import import_module

CASES = {}


@dataclass
class Case:
    inputs: list  # in NNAPI's order: oracle tensors, Python numbers and None
    expected: list  # oracle tensors; their types and quantization are declared as the outputs
    # Floats are bit-exact unless the operation's arithmetic gives a reason. Integers always are.
    max_ulp: int = 0
    absolute: object = 0.0  # a further allowance: a number, or an array like the output
    arithmetic: str = "nnapi"  # rows outside NNAPI run under litert-reference unless told


def case(*operations):
    """Registers `function(draw, types, op) -> Case`."""

    def register(function):
        for op in operations:
            assert CASES.setdefault(op, function) is function, f"{op} has two cases"
        return function

    return register


def load():
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
    return CASES
