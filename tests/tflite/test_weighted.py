"""Layers with quantized weights, against each of LiteRT's back ends."""

import os

import numpy as np
import pytest

from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, run_litert
from tests.tflite.models import ours
from tests.tflite.weighted import KINDS, LAYERS, Layer

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "5"))


@pytest.mark.parametrize(
    ("layer", "kind"), [(layer, kind) for layer, kinds in LAYERS.items() for kind in kinds]
)
def test_equals_litert(layer, kind):
    for seed in range(DRAWS):
        net = layer(Layer(Draw(seed), KINDS[kind]))
        model = net.build()
        # The reference FULLY_CONNECTED takes no blocks.
        for back_end in list(BACK_ENDS)[kind == "blockwise" :]:
            (got,), (want,) = ours(model, net.feed, back_end), run_litert(model, net.feed, back_end)
            # A float sum errs in proportion to its terms, whatever an activation leaves of it.
            # One input quantized a step away would move it by about 1/500 of the largest input.
            allowed = 2e-6 * net.terms**0.5 * max(np.abs(x).max() for x in [*net.feed, 1])
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got, want, 0, allowed if want.dtype.kind == "f" else 0)
