"""Contiguous parts of a tensor share its memory."""

import numpy as np
import pytest

import core_ops
from tests.support.fusion import fused_nodes
from tests.tflite.models import Fed, Net, f32, i32


@pytest.mark.parametrize(
    ("axis", "launched"), [(0, ["CONCATENATION"]), (1, ["SPLIT", "CONCATENATION"])]
)
def test_parts_of_parts_outlive_the_tensors_between(axis, launched):
    net, x = Net(), f32(6, 4)
    whole = net.add("CONCATENATION", [Fed(x), Fed(x)], f32(12, 4), "Concatenation")
    rows = net.add("SLICE", [whole, i32([3, 0]), i32([8, 4])], f32(8, 4))
    halves = net.add("SPLIT", [i32([axis]), rows], [x, x], "Split", numSplits=2)
    # It would take the whole's memory, if that were free once the parts are cut.
    other = net.add("CONCATENATION", halves[::-1] * 2, x, "Concatenation", axis=axis)
    joined = net.add("CONCATENATION", [other, halves[1]], x, "Concatenation", axis=axis)
    model = core_ops.load(net.giving(joined).build())
    assert fused_nodes(model, net.feed) == ["CONCATENATION", *launched, "CONCATENATION"]
    first, second = np.split(np.concatenate(net.feed)[3:11], 2, axis)
    (got,) = model.run(net.feed).values()
    np.testing.assert_array_equal(got, np.concatenate([second, first] * 2 + [second], axis))
