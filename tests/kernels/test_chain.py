"""A chain of kernels does what calling them in turn does."""

import gc
from typing import NamedTuple

import numpy as np
import pytest

from core_ops.blocks.memory import scratch
from core_ops.blocks.recording import Recorder
from core_ops.blocks.steps import copying, run_now
from core_ops.kernels.jit import In1, In2, Out1, checked, in_python, kernel
from core_ops.kernels.jit.chain import Chain, Part, Place
from core_ops.model import Operand
from core_ops.model.launch import Label, jump
from core_ops.model.types import I32


class Settings(NamedTuple):
    count: int
    narrow: np.float32
    is_on: bool
    pair: tuple[float, float]


@kernel
def echo(x: In2[np.int16], small: np.int8, settings: Settings, out: Out1[np.float64]) -> None:
    out[0], out[1], out[2] = x[1, 2], x.shape[0], small
    out[3], out[4], out[5] = settings.count, settings.narrow, settings.is_on
    out[6], out[7] = settings.pair


def echo_into(out, i):
    x = np.arange(6, dtype=np.int16).reshape(2, 3) * np.int16(i)
    return echo.on(x, -i, Settings(-(2**40) * i, 0.1 * i, i % 2 == 1, (i, -np.inf)), out)


def test_every_kind_of_argument_arrives():
    out = np.zeros((4, 8))
    chain = Chain.of([echo_into(row, i) for i, row in enumerate(out)])
    gc.collect()
    chain.run()
    want = [[5 * i, 2, -i, -(2**40) * i, np.float32(0.1 * i), i % 2, i, -np.inf] for i in range(4)]
    assert out.tolist() == want


def test_copies_and_python_keep_their_places():
    a, b, c = np.arange(70.0), np.zeros(70), np.zeros(70)
    wide, narrow, seen = np.zeros((2, 70)), np.zeros(70, np.int8), []
    launches = [copying(a, b), copying(b, c), copying(c[:35], c[35:])]
    launches += [in_python(lambda x: seen.append(x[69]), c), copying(c, wide), copying(c, narrow)]
    run_now([*launches, copying(a[::2], b[1::2])])
    halves = [*range(35)] * 2
    assert (seen, wide.tolist(), narrow.tolist()) == ([34], [halves, halves], halves)
    assert b.tolist() == [i - i % 2 for i in range(70)]


@kernel
def is_negative(x: In1[np.int32]) -> bool:
    return x[0] < 0


def swapping(seen):
    """Slots: scratch, a pair, and that pair swapped. Python sees it if its second is negative."""

    def step(x, out):
        spare = scratch(2, np.int32)
        yield copying(x[1:], spare[:1])
        yield copying(x[:1], spare[1:])
        yield checked(is_negative.on(spare), in_python(lambda y: seen.append(y.tolist()), spare))
        yield copying(spare, out)

    recorder, pair = Recorder(), Operand(I32, (2,))
    return recorder.record(step, recorder.input(pair), recorder.output(pair)).chain


def test_one_recording_serves_any_memory():
    seen = []
    chain = swapping(seen)
    for pair in [1, 2], [3, -4], [5, 6]:
        out = np.zeros(2, np.int32)
        chain.run((np.zeros(8, np.uint8), np.int32(pair), out))
        assert out.tolist() == pair[::-1]
    assert seen == [[-4, 3]]


def test_parts_join_at_offsets_and_at_fixed_arrays():
    seen, memory = [], np.zeros(8, np.int32)
    chain, spare, first = swapping(seen), Place(0, 24), Place(0)
    inner = Chain.joined([Part(chain, [spare, np.int32([7, -8]), first])])
    whole = Chain.joined(
        [Part(inner, [Place(1)]), Part(chain, [Place(1, 24), Place(1), Place(1, 8)])]
    )
    whole.run((None, memory))
    assert memory[:4].tolist() == [-8, 7, 7, -8]
    assert seen == [[-8, 7]]


def test_a_check_needs_its_refusal():
    with pytest.raises(TypeError, match="`checked`"):
        Chain.of([is_negative.on(np.int32([1]))])


def test_jumps_skip_and_repeat_wherever_the_chain_is_joined():
    left, seen, again, end = np.int32([3]), [], Label(), Label()
    loop = Chain.of(
        [
            again.here(),
            checked(is_negative.on(left), jump(end)),
            in_python(lambda: seen.append(left[0])),
            in_python(np.subtract, left, 1, left),
            jump(again),
            in_python(seen.clear),
            end.here(),
        ]
    )
    before = Chain.of([in_python(seen.append, "first")])
    whole = Chain.joined([Part(before, []), Part(loop, [])])
    whole.run()
    assert (seen, before.repeats, whole.repeats) == (["first", 3, 2, 1, 0], False, True)
