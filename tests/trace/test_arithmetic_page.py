"""The example in docs/arithmetic.md, whose four results are LiteRT's and NNAPI's."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.oracle.tensors import I32, QS8, Tensor
from tests.support.litert import BACK_ENDS, one_operator, run_litert

PAGE = Path(__file__).parents[2] / "docs/arithmetic.md"


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_the_example(back_end):
    (block,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(block, page := {})
    x, weight = (Tensor(QS8, np.asarray(page[name]), 0.5) for name in ("x", "weight"))
    inputs, y = [x, weight, Tensor(I32, np.int32([0]), 0.25)], Tensor(QS8, x.data, 1.0)
    model = one_operator("CONV_2D", inputs, [y], "Conv2DOptions", strideH=1, strideW=1)
    assert page["quarter"](back_end) == run_litert(model, [x.data], back_end)[0].ravel().tolist()
