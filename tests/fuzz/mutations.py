"""Seeded changes to a conformance case: shapes, scalars, indices, types and wiring."""

import base64
import json
import math

import numpy as np

from tests.oracle.tensors import DTYPES

INTEGERS = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    4,
    -4,
    5,
    7,
    8,
    16,
    33,
    255,
    1000,
    65536,
    2**30,
    2**31 - 1,
    -(2**31),
]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-45, 1e-20, 1e4, 1e9, 3e38, -3e38]
FLOATS += [math.inf, -math.inf, math.nan]
SCALES = [1e-45, 1e-35, 1e-9, 2.0**-8, 0.125, 1.0, 1e5, 1e20, 3e38]
TENSOR_TYPES = [name for name in DTYPES if name.startswith("TENSOR")]


def elements(operand):
    return np.frombuffer(base64.b64decode(operand["data"]), DTYPES[operand["type"]]).copy()


def fill(operand, data):
    with np.errstate(all="ignore"):
        raw = np.resize(data, math.prod(operand["shape"])).astype(DTYPES[operand["type"]])
    operand["data"] = base64.b64encode(raw.tobytes()).decode()


class Mutator:
    def __init__(self, case, rng):
        self.case, self.rng = json.loads(json.dumps(case)), rng
        top, fed = self.case["graph"], self.case["inputs"]
        self.graphs = [top, *top.get("subgraphs", {}).values()]
        # An input's declaration is changed with it, or the change would stop at the door.
        self.declared = {id(x): top["operands"][name] for name, x in fed.items() if x}
        self.operands = [x for x in fed.values() if x]
        for graph in self.graphs:
            own = graph["operands"].items()
            self.operands += [x for name, x in own if graph is not top or not fed.get(name)]

    def pick(self, wanted):
        candidates = [operand for operand in self.operands if wanted(operand)]
        return self.rng.choice(candidates) if candidates else None

    def mutated(self):
        if self.rng.random() < 0.9:
            self.forget_computed_shapes()
        changes = [self.shape, self.every_such_dimension, self.scalar, self.data] * 3
        changes += [self.scalar, self.quantization, self.quantization, self.type, self.wiring]
        for _ in range(self.rng.choice([1, 1, 1, 2, 3])):
            self.rng.choice(changes)()
        for operand in self.operands:
            if (declared := self.declared.get(id(operand))) is not None:
                declared.clear()
                declared |= {k: v for k, v in operand.items() if k not in ("data", "value")}
        return self.case

    def forget_computed_shapes(self):
        for graph in self.graphs:
            for operation in graph["operations"]:
                for name in operation["outputs"]:
                    graph["operands"][name].pop("shape", None)

    def reshape(self, operand, shape):
        if "data" not in operand:
            operand["shape"] = shape
        elif math.prod(shape) <= 50_000:
            data, operand["shape"] = elements(operand), shape
            fill(operand, data)
        axis = operand.get("channel_dim", len(shape))
        if axis < len(shape) and shape[axis]:
            operand["channel_scales"] = np.resize(operand["channel_scales"], shape[axis]).tolist()

    def shape(self):
        if operand := self.pick(lambda x: x.get("shape")):
            shape = list(operand["shape"])
            axis, size = self.rng.randrange(len(shape)), self.rng.choice([0, 1, 1, 2, 3, 9, 33])
            kind = self.rng.random()
            if kind < 0.6:
                shape[axis] = size
            elif kind < 0.75:
                shape.insert(axis, size)
            elif kind < 0.9 and len(shape) > 1:
                del shape[axis]
            else:
                self.rng.shuffle(shape)
            self.reshape(operand, shape)

    def every_such_dimension(self):
        """Operands that agreed on a size still do, so the call gets as far as a kernel."""
        if operand := self.pick(lambda x: x.get("shape")):
            old, new = self.rng.choice(operand["shape"]), self.rng.choice([0, 1, 2, 5, 9, 17, 33])
            for other in self.operands:
                if old in other.get("shape", ()):
                    self.reshape(other, [new if size == old else size for size in other["shape"]])

    def scalar(self):
        if operand := self.pick(lambda x: "value" in x and x["type"] != "SUBGRAPH"):
            choices = {"BOOL": [True, False], "INT32": INTEGERS}.get(operand["type"], FLOATS)
            operand["value"] = self.rng.choice(choices)

    def data(self):
        indices = self.rng.random() < 0.6 and self.pick(lambda x: x.get("data") and _is_index(x))
        if operand := indices or self.pick(lambda x: x.get("data")):
            data = elements(operand).real.astype(np.float64)
            choices = FLOATS if "FLOAT" in operand["type"] else INTEGERS
            for _ in range(self.rng.choice([1, 1, 2, 20])):
                data[self.rng.randrange(data.size)] = self.rng.choice(choices)
            with np.errstate(invalid="ignore"):  # the highest 64-bit integers are no float64
                fill(operand, data if "FLOAT" in operand["type"] else data.astype(np.int64))

    def quantization(self):
        if operand := self.pick(lambda x: x.get("scale")):
            old, new = operand["scale"], self.rng.choice(SCALES)
            for other in self.operands if self.rng.random() < 0.5 else [operand]:
                if other.get("scale") == old:
                    other["scale"] = new
            if "ASYMM" in operand["type"] and self.rng.random() < 0.3:
                operand["zero_point"] = self.rng.choice([0, 127, 255, -128])

    def type(self):
        if operand := self.pick(lambda x: x["type"] in TENSOR_TYPES):
            old, new = operand["type"], self.rng.choice(TENSOR_TYPES)
            for other in self.operands if self.rng.random() < 0.7 else [operand]:
                if other["type"] == old:
                    data = elements(other) if "data" in other else None
                    other |= {"type": new, "scale": 0.5 * ("QUANT" in new), "zero_point": 0}
                    if data is not None:
                        fill(other, data)

    def wiring(self):
        graph = self.rng.choice(self.graphs)
        inputs = self.rng.choice(graph["operations"])["inputs"]
        other = self.rng.choice([None, *graph["operands"]])
        kind = self.rng.random()
        if inputs and kind < 0.6:
            inputs[self.rng.randrange(len(inputs))] = other
        elif inputs and kind < 0.8:
            inputs.pop()
        else:
            inputs.append(other)


def _is_index(operand):
    return operand["type"] == "TENSOR_INT32" and not operand.get("scale")
