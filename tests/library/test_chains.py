"""Chains of elementwise operations give the bytes of their members, run one by one."""

import numpy as np
import pytest

import core_ops
from core_ops import profiles
from core_ops.blocks import chains
from tests.support.fusion import fused_nodes

F32, F16 = {"type": "TENSOR_FLOAT32"}, {"type": "TENSOR_FLOAT16"}
BYTES = {"type": "TENSOR_QUANT8_ASYMM_SIGNED", "scale": 0.07, "zero_point": -9}
FRACTIONS = BYTES | {"scale": 1 / 256, "zero_point": -128}
DTYPES = {F32["type"]: np.float32, F16["type"]: np.float16, BYTES["type"]: np.int8}
SHAPE = (7, 33, 21)


@pytest.fixture(autouse=True)
def small_tensors_go_in_pieces(monkeypatch):
    monkeypatch.setattr(chains, "_WORTH_PIECES", 4096)
    monkeypatch.setattr(chains, "_PIECE", 1024)
    monkeypatch.setattr(chains, "_FEWEST_IN_PIECES", 2)


def launched(nodes, shapes, type, arithmetic="litert-reference", **types):
    """Of nodes such as "MUL x a > y", with the inputs' shapes by name. The last is the output."""
    operands = {name: types.get(name, type) | {"shape": list(s)} for name, s in shapes.items()}
    operands["none"], operations = {"type": "INT32", "value": 0}, []
    for node in nodes:
        op, *inputs, _, output = node.split()
        inputs += ["none"] * (op in ("ADD", "SUB", "MUL"))
        operands[output] = types.get(output, type)
        operations.append({"op": op, "inputs": inputs, "outputs": [output]})
    graph = {"operands": operands, "operations": operations}
    graph |= {"inputs": list(shapes), "outputs": [output]}
    rng = np.random.default_rng(len(nodes))
    inputs = []
    for name, shape in shapes.items():
        dtype = DTYPES[operands[name]["type"]]
        inputs.append(rng.uniform(-128, 128, shape).astype(dtype))
    return fused_nodes(core_ops.compile(graph, arithmetic=arithmetic), inputs)


@pytest.mark.parametrize("type", [F32, F16, BYTES], ids=["f32", "f16", "int8"])
@pytest.mark.parametrize("seed", range(20))
def test_random_chains(seed, type):
    rng = np.random.default_rng(seed)
    shapes = {"t0": SHAPE, "z": SHAPE, "one": (1,), "row": (21,), "plane": (1, 33, 21)}
    shapes["column"] = (33, 1)
    nodes = []
    for i in range(rng.integers(2, 20)):
        op = rng.choice(["ADD", "SUB", "MUL", "MAXIMUM", "ABS", "RELU", "HARD_SWISH"])
        inputs = [f"t{i}"]
        if op in ("ADD", "SUB", "MUL", "MAXIMUM"):
            inputs.insert(rng.integers(2), rng.choice([*shapes, f"t{max(i - 1, 0)}", f"t{i}"]))
        nodes.append(f"{op} {' '.join(inputs)} > t{i + 1}")
    names = [name for name in profiles.catalogue() if name != "nnapi"]
    found = launched(nodes, shapes, type, names[seed % len(names)])
    assert "+".join(found).split("+") == [node.split()[0] for node in nodes]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (SHAPE, ["ABS+SUB+SQRT"]),
        ((1,), ["ABS+SUB+SQRT"]),
        ((1, 33, 21), ["ABS+SUB+SQRT"]),
        ((33, 1), ["ABS", "SUB", "SQRT"]),
        ((2, *SHAPE), ["ABS", "SUB", "SQRT"]),
    ],
)
def test_pieces_need_inputs_that_simply_repeat(other, expected):
    nodes = ["ABS x > a", "SUB z a > b", "SQRT b > y"]
    assert launched(nodes, {"x": SHAPE, "z": other}, F32) == expected


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (["LOGISTIC x > s", "MUL x s > y"], ["LOGISTIC+MUL"]),
        (["LOGISTIC x > s", "MUL z s > y"], ["LOGISTIC", "MUL"]),
        (["ADD one x > a", "RELU6 a > b", "MUL b x > y"], ["ADD+RELU6+MUL"]),
        (["DEQUANTIZE x > f", "SIN f > g", "QUANTIZE g > y"], ["DEQUANTIZE+SIN+QUANTIZE"]),
        (["DEQUANTIZE x > f", "SIN f > g"], ["DEQUANTIZE", "SIN"]),
    ],
)
def test_a_function_of_one_byte_is_a_table(nodes, expected, monkeypatch):
    monkeypatch.setattr(chains, "_WORTH_PIECES", 2**30)
    shapes = {"x": SHAPE, "z": SHAPE, "one": (1,)}
    assert launched(nodes, shapes, BYTES, s=FRACTIONS, f=F32, g=F32) == expected


def test_rounding_by_position_is_left_alone():
    nodes = ["ABS x > a", "HARD_SWISH a > y"]
    assert launched(nodes, {"x": SHAPE}, BYTES) == ["ABS+HARD_SWISH"]
    assert launched(nodes, {"x": SHAPE}, BYTES, "litert-optimized-arm64") == ["ABS", "HARD_SWISH"]
