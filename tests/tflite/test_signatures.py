"""Signatures, against LiteRT's signature runners."""

import numpy as np
import pytest

import core_ops
from core_ops import Invalid, formats
from core_ops.runtime.program import Program
from tests.oracle.tensors import F16, Tensor
from tests.support.litert import interpreter
from tests.tflite.models import Fed, Net, assert_as_litert, f32, single
from tests.tflite.streaming import counter, sign
from tests.tflite.test_models import subgraph

A, B = np.float32([1, 2]), np.float32([30, 50])


def lists(outputs):
    return {name: np.asarray(y).tolist() for name, y in outputs.items()}


def test_a_signature_has_its_own_names_and_order():
    model = core_ops.load(counter().build(), signature="peek")
    assert model.signatures == ["add", "peek", "double", "train"]
    assert (list(model.inputs), list(model.outputs)) == (["less", "more"], ["gap", "total"])
    want = {"gap": [29, 48], "total": [10, 20]}
    assert lists(model.run({"more": B, "less": A})) == lists(model.run([A, B])) == want
    with pytest.raises(Invalid, match=r"input 'less' has shape \[1\]"):
        model.run([A[:1], B])


def test_a_trace_and_a_dump_take_a_signatures_names():
    model = core_ops.load(counter().build(), signature="peek")
    assert list(lists(model.trace([A, B], ["gap"])).values()) == [[29, 48]]
    for gap, faults in (B - A, []), (A - B, ["SUB"]):
        report = core_ops.compare(model, {"less": A, "more": B, "gap": gap})
        assert [fault["op"] for fault in report["faults"]] == faults


def test_without_a_signature_the_tensors_keep_their_names():
    net = counter()
    x, y = (net.graph.tensors[i].name for i in (*net.graph.inputs, *net.graph.outputs))
    assert lists(core_ops.load(net.build()).run({x: A})) == {y: [11, 22]}


def test_signatures_share_their_state():
    net = counter()
    del net.model.signatureDefs[-1], net.model.subgraphs[-1], net.model.operatorCodes[-1]
    litert, session = interpreter(net.build()), core_ops.load(net.build()).session()
    add, peek = ("add", {"amount": A}), ("peek", {"less": A, "more": B})
    for name, inputs in add, peek, ("double", {"x": B}), add, peek:
        want = litert.get_signature_runner(name)(**inputs)
        assert lists(session.run(inputs, signature=name)) == lists(want)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("train", "the signature 'train' has parts that opserve cannot run:\n- .*FlexReluGrad"),
        ("peak", r"no signature 'peak' \(did you mean 'peek'\?\); use 'add', 'peek'"),
    ],
)
def test_a_signature_is_refused_by_name(name, cause):
    with pytest.raises(Invalid, match=cause):
        core_ops.load(counter().build(), signature=name)


def test_a_signature_runs_though_the_first_subgraph_cannot():
    net, x = Net(), f32(2)
    net.giving(net.custom("FlexSave", [Fed(x)], x, b""))
    sign(net, "infer", subgraph(net, lambda y: net.add("NEG", [y], x), x), {"x": 0}, {"y": 1})
    assert lists(core_ops.load(net.build(), signature="infer").run([A])) == {"y": [-1, -2]}


@pytest.mark.parametrize(
    ("number", "inputs", "outputs", "cause"),
    [
        (7, {"x": 0}, {"y": 1}, "it names subgraph 7, of 1"),
        (0, {"x": 9}, {"y": 1}, "its input 'x' is tensor 9"),
        (0, {"x": 0}, {"y": 0}, "its output 'y' is tensor 0"),
        (0, {}, {"y": 1}, "each of its subgraph's 1 inputs once"),
    ],
)
def test_a_broken_signature_harms_only_itself(number, inputs, outputs, cause):
    net = single("NEG", [f32(2)])
    sign(net, "broken", number, inputs, outputs)
    assert cause in formats.inspect(net.build())["signatures"][0]["unsupported"][0]
    assert lists(core_ops.load(net.build()).run([A])) == {"t1": [-1, -2]}
    with pytest.raises(Invalid, match=cause):
        core_ops.load(net.build(), signature="broken")


@pytest.mark.parametrize("is_float16", [False, True])
def test_signatures_pack_a_shared_weight_once(is_float16):
    net, x, weights, bias = Net(), f32(1, 64), f32(64, 64), f32(64)

    def layer(y):
        halves = Tensor(F16, weights.data.astype(np.float16))
        matrix = net.add("DEQUANTIZE", [halves], weights) if is_float16 else weights
        return net.add("FULLY_CONNECTED", [y, matrix, bias], x, "FullyConnected")

    net.giving(layer(net.place(Fed(x))))
    number = subgraph(net, layer, x)
    for first, second in zip(net.graph.tensors, net.model.subgraphs[number].tensors, strict=True):
        second.buffer = first.buffer
    sign(net, "other", number, {"x": 0}, {"y": net.graph.outputs[0]})
    program = Program(formats.read(net.build()))
    program.warm()
    packed = program.weights.nbytes
    program.signature("other").warm()
    assert program.weights.nbytes == packed >= weights.data.nbytes


def test_an_output_that_is_listed_twice_has_two_names():
    net = single("NEG", [f32(2)])
    net.graph.outputs *= 3
    assert_as_litert(net)
    assert list(core_ops.load(net.build()).outputs) == ["t1", "t1#1", "t1#2"]
