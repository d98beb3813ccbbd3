"""The profile `tflite-micro` equals the package of that name, bit for bit."""

import os
import platform

import numpy as np
import pytest

from tests.oracle.tensors import QS8, SYMM16, Tensor
from tests.support.drawing import Draw
from tests.tflite import byte_layers, weighted
from tests.tflite.byte_layers import built, drawn, mismatches
from tests.tflite.models import Fed, i32, single
from tests.tflite.test_int16 import EVERY_WORD, pair, words
from tests.tflite.test_recurrent import word_lstm

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="it has no wheel here"
)
DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "6"))
WORD_OPERATORS = "ADD SUB MUL MEAN SUM SOFTMAX RELU RELU6 LEAKY_RELU ABS RSQRT LOGISTIC TANH"


def run_micro(model, arrays):
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    micro = Interpreter.from_bytes(model, arena_size=2**22)
    for index, array in enumerate(arrays):
        micro.set_input(array, index)
    micro.invoke()
    return micro.get_output(0)


def check(layers):
    assert not mismatches(layers, [run_micro(*layer) for layer in layers], "tflite-micro")


@pytest.mark.parametrize("name", byte_layers.LAYERS)
def test_int8(name):
    # Few draws of a matrix product have one scale, and sums that show its last bit.
    check(drawn(name, QS8, DRAWS * (15 if name == "FULLY_CONNECTED" else 1)))


@pytest.mark.parametrize(
    ("layer", "kind"),
    [
        (weighted.fully_connected, "16x8"),
        (weighted.fully_connected, "16x8 with int32 bias"),
        (weighted.convolution, "16x8"),
        (weighted.convolution, "16x8 with int32 bias"),
        (weighted.convolution, "int8 by int4"),
        (weighted.depthwise, "16x8"),
        (weighted.depthwise, "int8 by int4"),
        (weighted.transposed, "16x8"),
        (weighted.batch_matmul, "16x16"),
    ],
)
def test_other_widths(layer, kind):
    check([built(layer(weighted.Layer(Draw(x), weighted.KINDS[kind]))) for x in range(DRAWS)])


def word_layer(op, draw):
    if op in ("ADD", "SUB", "MUL"):
        a, b = pair(draw)
        y = words(draw, times=a.scale * b.scale * 2**24 if op == "MUL" else 4)
        fields = {} if op == "MUL" else {"potScaleInt16": False}
        return single(op, [Fed(a), Fed(b)], y, op.title(), **fields)
    if op in ("MEAN", "SUM"):
        return single(op, [words(draw, draw.shape(4)), i32([draw.axis(4)])], words(draw), "Reducer")
    fractions = Tensor(SYMM16, np.int16([0]), 2.0**-15)
    if op == "SOFTMAX":
        return single(op, [words(draw, (9, 33), 1 / 16)], fractions, "Softmax", beta=1.0)
    x = words(draw).holding(np.arange(2**15) if op == "RSQRT" else EVERY_WORD)
    if op == "LEAKY_RELU":
        return single(op, [x], words(draw), "LeakyRelu", alpha=0.2)
    return single(op, [x], fractions if op in ("LOGISTIC", "TANH") else words(draw))


@pytest.mark.parametrize("op", WORD_OPERATORS.split())
def test_int16(op):
    check([built(word_layer(op, Draw(seed))) for seed in range(DRAWS)])


def test_a_16x8_lstm():
    check([(net.build(), net.feed) for net, _ in map(word_lstm, range(DRAWS))])
