"""Contiguous parts of a tensor share its memory."""

import numpy as np
import pytest

import core_ops
from core_ops.runtime import single
from tests.operations.test_every_row import drawn, rows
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


@pytest.mark.parametrize(
    "op", ["SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "TRANSPOSE", "TILE", "REVERSE"]
)
def test_a_view_holds_what_the_copy_would(op):
    _, row, types = next(x.values for x in rows() if x.values[0] == op)
    viewed = 0
    for case, inputs, outputs in drawn(op, row, types, 60):
        arguments = core_ops.api._call(op, inputs, outputs, case.arithmetic)
        if offsets := single.validate(*arguments).views():
            whole, viewed = np.asarray(inputs[0]).tobytes(), viewed + 1
            for start, part in zip(offsets, single.Ready(*arguments).run(), strict=True):
                assert part.data.tobytes() == whole[start : start + part.nbytes]
    assert viewed
