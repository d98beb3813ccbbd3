"""Holding a fused run to the bytes of the same nodes run one by one."""

import numpy as np


def fused_nodes(model, inputs):
    """What a run launches, such as "CONV_2D+ADD", once its outputs prove to be a trace's."""
    plan = model._plan
    operands = model._program.operands(inputs)
    fused, _ = plan.run(operands)
    unfused, _ = plan.run(operands, observer=lambda node, outputs: None)
    for got, wanted in zip(fused, unfused, strict=True):
        assert got.signature == wanted.signature
        np.testing.assert_array_equal(_bits(got), _bits(wanted))
    return [bound.node.op for bound in plan.schedule(operands).launched]


def _bits(operand):
    """A NaN's sign and payload are not promised."""
    array = np.asarray(operand)
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type("nan"), array)
    return array.view(f"u{array.itemsize}")
