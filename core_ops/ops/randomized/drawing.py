"""Drawing random numbers."""

import secrets
from collections.abc import Generator

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import flat
from core_ops.blocks.widening import UINT32, converting
from core_ops.kernels.jit import Launch, in_python
from core_ops.kernels.randomized import multinomial, streams
from core_ops.model import UNKNOWN, Array, Operand, OperandType, Shape
from core_ops.model.types import F32, I32, I64
from core_ops.schema import (
    Bool,
    Elementwise,
    Example,
    Int,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require,
    require_equal,
    rule,
    sample,
)

_UINT64 = OperandType.TENSOR_UINT64
_FIRST_BLOCK = np.zeros(1, np.int64)
_STREAM = {"seeds": sample(I64, [37, 42]), "position": sample(I64, [0])}


def _choose_seeds(given: Array, chosen: Array) -> None:
    chosen[:] = given if given.any() else np.frombuffer(secrets.token_bytes(16), np.int64)


def _seeded(seeds: Array) -> Generator[Launch, None, Array]:
    chosen = scratch(2, np.int64)
    yield in_python(_choose_seeds, seeds, chosen)
    return chosen


def _draw(logits: Array, seeds: Array, out: Array, start: Array = _FIRST_BLOCK) -> Launches:
    chosen = yield from _seeded(seeds)
    yield multinomial.draw.on(logits, chosen, start, scratch(logits.shape[1], np.float64), out)


def _require_classes(logits: Operand) -> None:
    require(logits.shape[1] > 0, "input", "has no classes to draw from; it needs one")


class RandomMultinomial(Operation, name="RANDOM_MULTINOMIAL"):
    """Draws classes at random, with the probabilities of the softmax of each row.

    The draws are NNAPI's. Philox 4x32-10, keyed by the first seed and with the second in the upper
    half of its counter, gives a float64 from 0 up to 1 for each sample in turn. That times the
    row's sum of `exp(logit − highest)`, in float64, selects the first class whose running sum is
    above it.

    The same seeds give the same draws, but `[0, 0]` asks for new ones on every run. A logit that is
    not finite is never drawn, and a row with no finite one gives the number of classes.
    """

    input = Tensor("T", "[batches, classes]: unnormalized log-probabilities.", rank=2)
    sample_count = Int("How many to draw from each row.", minimum=0)
    seeds = Tensor(I32, "Two seeds.", rank=1)
    output = Output(I32, "[batches, sample_count]: the classes drawn.")
    types = float_rows(lambda call: _draw, level=3)
    foldable = False
    error = Elementwise()
    example = Example(
        {"input": sample(F32, [[0, 1, 2]]), "sample_count": 8, "seeds": sample(I32, [37, 42])}
    )

    @rule
    def has_two_seeds(self) -> None:
        require_equal("seeds", "length", self.seeds.shape[0], 2)

    @rule
    def has_classes(self) -> None:
        _require_classes(self.input)

    def shapes(self) -> list[Shape]:
        return [(self.input.shape[0], self.sample_count)]

    def work(self) -> float:
        return 16 * (self.input.size + self.output.size)


class _Streamed(Operation):
    """Draws from LiteRT's Philox stream, and tells where the next call should go on."""

    seeds = Tensor(I64, "Two seeds. `[0, 0]` asks for new ones on every run.", rank=1)
    position = Tensor(I64, "One element: the first block of four words to use.", rank=1)
    output = Output("T", "What was drawn.")
    next_position = Output(I64, "The `position` with which LiteRT would make its next call.")

    foldable = False
    error = Elementwise(absolute=True)

    @rule
    def names_a_place_in_a_stream(self) -> None:
        require_equal("seeds", "length", self.seeds.shape[0], 2)
        require_equal("position", "length", self.position.shape[0], 1)


def _require_sizes(shape: Shape) -> None:
    require(min(shape, default=0) >= 0, "shape", "has a negative size")


def _listed_shape(call: "RandomFloats | RandomBits") -> Shape:
    if call.shape is not UNKNOWN:
        return tuple(call.shape)
    rank = call.length_of("shape")
    return UNKNOWN if rank is UNKNOWN or rank > 64 else (UNKNOWN,) * rank


def _prepare_floats(call: "RandomFloats") -> Step:
    def step(seeds: Array, position: Array, out: Array, after: Array) -> Launches:
        chosen = yield from _seeded(seeds)
        yield streams.floats.on(chosen, position, call.normal, flat(out))
        yield streams.advance.on(position, -(-out.size // 4), after)

    return step


class RandomFloats(_Streamed, name="RANDOM_FLOATS"):
    """Draws floats that are uniform from 0 up to 1, or standard normal.

    The draws are LiteRT's. Philox 4x32-10 is keyed by the first seed, and has the second in the
    upper half of its counter. The low 23 bits of each word are a uniform element. Box-Muller turns
    each pair of those into normal ones, to within 10⁻⁶.
    """

    shape = Ints("Of the output.")
    normal = Bool("Whether the elements are normal, not uniform.")

    types = (Row(T=F32, level=None, prepare=_prepare_floats),)
    example = Example({**_STREAM, "shape": sample(I32, [2, 3]), "normal": False})

    @rule
    def sizes_are_not_negative(self) -> None:
        _require_sizes(self.shape)

    def shapes(self) -> list[Shape]:
        return [_listed_shape(self), (1,)]


def _draw_classes(
    seeds: Array, position: Array, logits: Array, out: Array, after: Array
) -> Launches:
    classes = scratch(out.shape, np.int32)
    yield from _draw(logits, seeds, classes, position)
    yield converting(classes, out)
    yield streams.advance.on(position, len(out) * -(-out.shape[1] // 4) * 2048, after)


class RandomClasses(_Streamed, name="RANDOM_CLASSES"):
    """Draws classes as `RANDOM_MULTINOMIAL` does, from any position in the stream.

    This is LiteRT's `MULTINOMIAL`. The output is `TENSOR_INT32` unless it is declared as
    `TENSOR_INT64`.
    """

    input = Tensor(F32, "[batches, classes]: unnormalized log-probabilities.", rank=2)
    sample_count = Int("How many to draw from each row.", minimum=0)

    types = (Row(T=(I32, I64), level=None, prepare=lambda call: _draw_classes),)
    example = Example({**_STREAM, "input": sample(F32, [[0, 1, 2]]), "sample_count": 8})

    @rule
    def has_classes(self) -> None:
        _require_classes(self.input)

    def implied_output(self, index: int) -> Operand:
        return Operand(I64 if index else I32)

    def shapes(self) -> list[Shape]:
        return [(self.input.shape[0], self.sample_count), (1,)]


def _prepare_bits(call: "RandomBits") -> Step:
    def step(state: Array, after: Array, out: Array) -> Launches:
        words = flat(out).view(np.uint32)
        yield streams.words.on(state.view(np.int64), call.threefry, after.view(np.int64), words)

    return step


class RandomBits(Operation, name="RANDOM_BITS"):
    """Draws integers whose bits are all random, as StableHLO's `rng_bit_generator` does in LiteRT.

    The generator is Philox 4x32-10 or Threefry 2x32-20. Its words fill the output's bytes in order.
    The output is `TENSOR_UINT32` unless it is declared otherwise.
    """

    state = Tensor(
        _UINT64, "A key and a counter; for Philox, perhaps a counter's upper half.", rank=1
    )
    shape = Ints("Of the output.")
    threefry = Bool("Whether to use Threefry, not Philox.")
    next_state = Output(_UINT64, "The state, with its counter past the blocks that were used.")
    output = Output("T", "What was drawn.")

    types = (Row(T=(UINT32, I32, _UINT64, I64), level=None, prepare=_prepare_bits),)
    error = Elementwise()
    example = Example(
        {"state": sample(_UINT64, [37, 0]), "shape": sample(I32, [3]), "threefry": False}
    )

    @rule
    def state_suits_the_generator(self) -> None:
        length = self.state.shape[0]
        cause = f"has length {length}; it must be 2, or for Philox 2 or 3"
        require(length == 2 or (length == 3 and not self.threefry), "state", cause)

    @rule
    def sizes_are_not_negative(self) -> None:
        _require_sizes(self.shape)

    def implied_output(self, index: int) -> Operand:
        return Operand(UINT32 if index else _UINT64)

    def shapes(self) -> list[Shape]:
        return [self.state.shape, _listed_shape(self)]
