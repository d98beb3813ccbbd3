"""Tensors of rank 0, which callers see as [1], and empty tensors."""

import numpy as np
import pytest

import core_ops
from core_ops import formats
from core_ops.runtime.program import Program
from service.protocol.open_inference import inference
from service.protocol.open_inference.interface import Interface
from tests.support.devices import litert_dump
from tests.tflite.models import Fed, Net, assert_as_litert, f32, i32, real, single


def through_rank_0():
    """Each shape on the way depends on the true rank of the one before."""
    net = Net()
    x, factor = net.place(Fed(f32(2, 3))), net.place(Fed(real(1.5)))
    total = net.add("SUM", [x, i32([0, 1])], f32(), "Reducer")
    scaled = net.add("MUL", [total, factor], f32(), "Mul")
    pair = net.add("PACK", [scaled, total], f32(2), "Pack", valuesCount=2)
    picked = net.add("GATHER", [pair, i32(1)], f32(), "Gather")
    clamped = net.add("RELU_0_TO_1", [picked], f32())
    zero = net.add("ZEROS_LIKE", [clamped], f32())
    ranks = [net.add("RANK", [y], i32(0)) for y in (clamped, zero)]
    return net.giving([scaled, pair, net.add("EXPAND_DIMS", [clamped, i32(0)], f32(1)), *ranks])


def test_rank_0_is_real_inside():
    assert_as_litert(through_rank_0())


def test_rank_0_is_a_vector_for_callers():
    net = through_rank_0()
    model = core_ops.load(net.build())
    assert (model.inputs["t1"].shape, model.outputs["t4"].shape) == ((1,), (1,))
    for factor in 1.5, np.float32([1.5]), np.array(1.5, np.float32):
        assert model.run([net.feed[0], factor])["t4"].shape == (1,)
        assert {model.trace([net.feed[0], factor])[name].shape for name in ("t1", "t3")} == {(1,)}
    tensors = formats.inspect(net.build())["tensors"]
    assert [tensors[index]["shape"] for index in (1, 3, 4, 6)] == [[1]] * 4


@pytest.mark.parametrize("as_saved", [np.asarray, np.atleast_1d])
def test_a_dump_may_have_rank_0_or_1(as_saved):
    net = through_rank_0()
    dump = litert_dump(net.build(), net.feed, "litert-reference", [0, 1, 3, 4, 5, 7])
    dump = {key: as_saved(array) for key, array in dump.items()}
    assert not core_ops.compare(net.build(), dump)["faults"]
    dump[7] = as_saved(dump[7] + np.float32(1))
    report = core_ops.compare(net.build(), dump)
    assert [fault["op"] for fault in report["faults"]] == ["GATHER"]
    assert report["layers"][3]["tensor"]["shape"] == [1]


@pytest.mark.parametrize(("position", "arithmetic"), [(0, "nnapi"), (1, "nnapi"), (2, None)])
def test_a_layer_with_rank_0_is_reproduced(position, arithmetic):
    net, written = through_rank_0(), 3 + position
    dump = litert_dump(net.build(), net.feed, "litert-reference", [0, 1, 3, 4, 5])
    body = core_ops.reproduce(net.build(), dump, position, arithmetic=arithmetic)
    model = core_ops.compile(body["graph"], arithmetic=body["arithmetic"])
    (result,) = model.run(body["inputs"]).values()
    np.testing.assert_allclose(result, np.atleast_1d(dump[written]), 1e-6, strict=True)


@pytest.mark.parametrize(
    "net",
    [
        single("MUL", [real(2.5), real(3)], None, "Mul"),
        single("EXPAND_DIMS", [real(2.5), i32(0)]),
        single("PACK", [real(2.5), real(3)], f32(2), "Pack", valuesCount=2),
        single(
            "STRIDED_SLICE",
            [real(2), *map(i32, ([0], [0], [1]))],
            f32(1),
            "StridedSlice",
            newAxisMask=1,
        ),
    ],
)
def test_rank_0_costs_no_feature_level(net):
    assert_as_litert(net)
    assert core_ops.load(net.build(), arithmetic="nnapi").feature_level == 1


@pytest.mark.parametrize(
    "net",
    [
        single("ABS", [f32(0, 4)]),
        single("SUM", [f32(2, 0), i32([1])], f32(2), "Reducer"),
        single("SUM", [f32(2, 3), i32([])], f32(2, 3), "Reducer"),
        single("CONCATENATION", [f32(2, 3), f32(0, 3)], None, "Concatenation"),
        single("RESHAPE", [f32(1, 1)], f32(), "Reshape", newShape=[0]),
        single("FILL", [i32([]), Fed(real(2))], f32()),
    ],
)
def test_empty_tensors(net):
    assert_as_litert(net)


def test_rank_0_is_a_vector_in_the_open_inference_protocol():
    program = Program(formats.read(single("NEG", [real(2.5)]).build()))
    request = inference.as_only_input(Interface(program), memoryview(np.float32(2.5).tobytes()))
    assert request["shape"] == [1]
