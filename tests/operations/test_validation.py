"""`validate` refuses what `run` would, wherever that needs no tensor's elements."""

import numpy as np
import pytest

import core_ops
from core_ops import ops
from tests.oracle.tensors import F32, I32, QS8, QU8, QU16

ARITHMETIC = "litert-reference"


def example(op, **changes):
    inputs = {**ops.find(op).example.inputs, **changes}
    return {name: x for name, x in inputs.items() if x is not None}


def quantized(type, dtype, values, scale):
    return core_ops.tensor(np.array(values, dtype), type, scale=scale)


def scaled(type, scale):
    return {"type": type, "scale": scale}


def product(x):
    return {"input": x, "axes": np.int32([1]), "keep_dims": False}


# Two factors of scale 2^7 are each rescaled by 2^7 / sqrt(output scale): 2^14 at a scale of 2^-14.
FACTORS = product(quantized(QS8, np.int8, [[1, 2]], 2**7))
# With 2 × 2 samples, the output's scale must be above 255 ÷ 255 ÷ 4.
REGIONS = example(
    "ROI_ALIGN",
    input=quantized(QU8, np.uint8, np.ones((1, 4, 4, 1)), 255),
    boxes=quantized(QU16, np.uint16, [[0, 0, 48, 48]], 0.125),
)


@pytest.mark.parametrize("check", [core_ops.validate, core_ops.run])
@pytest.mark.parametrize(
    ("op", "inputs", "accepted", "refused", "cause"),
    [
        *(
            (op, example(op, input_scale=None), {"type": I32}, {"type": F32}, f"must be {I32}")
            for op in ("INTEGER_MATMUL", "INTEGER_CONV_2D")
        ),
        ("REDUCE_PROD", FACTORS, scaled(QS8, 2**-13), scaled(QS8, 2**-15), r"under 2\^14"),
        ("ROI_ALIGN", REGIONS, scaled(QU8, 0.26), scaled(QU8, 0.25), r"above 0\.25"),
    ],
)
def test_an_output_that_cannot_be_computed_is_refused(check, op, inputs, accepted, refused, cause):
    check(op, inputs, [accepted], arithmetic=ARITHMETIC)
    with pytest.raises(core_ops.Invalid, match=cause) as refusal:
        check(op, inputs, [refused], arithmetic=ARITHMETIC)
    assert refusal.value.operand == "output"


@pytest.mark.parametrize("shape", [[None, 2], [3, None], [3, 0]])
def test_a_product_that_may_be_empty_takes_any_scale(shape):
    inputs = product(scaled(QS8, 2**7) | {"shape": shape})
    checked = core_ops.validate("REDUCE_PROD", inputs, [scaled(QS8, 2**-15)], arithmetic=ARITHMETIC)
    assert checked.outputs[0].rank == 1
