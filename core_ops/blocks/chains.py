"""Fusing elementwise operations that follow each other into one step.

A chain here is such a run of nodes, not the kernels' `Chain` of launches. No kernel is made for it.
Each member is prepared again for a few elements. Those steps then either fill a table of 256 bytes,
or go through the tensor in pieces that stay in cache.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.positions import rounds_by_position
from core_ops.blocks.recording import Recorder
from core_ops.blocks.steps import array_names, bits, variant
from core_ops.kernels.elementwise import lookup
from core_ops.kernels.jit import Launch
from core_ops.model import Array, Operand
from core_ops.model.launch import Nested
from core_ops.model.limits import ALIGNMENT, LIMITS, round_up
from core_ops.model.quantization import PerAxis
from core_ops.schema import Fusion, Launches, Member, Operation, Step

_MOST_MEMBERS = 16  # members; a longer chain is several
_WORTH_A_TABLE = 4096  # elements
_WORTH_PIECES = 2**19  # elements; fewer stay in cache anyway
_FEWEST_IN_PIECES = 3  # members; two gain less than the broken streams of memory cost
_PIECE = 2**14  # elements
_MOST_PIECES = 256


class Chainable(Operation):
    """Each element of its result follows from those that lie at, or broadcast to, its place."""

    def fusion(self, members: Iterator[Member]) -> Fusion | None:
        size = self.results[0].size
        if size < _WORTH_A_TABLE:
            return None
        chain = list(takewhile(lambda x: can_shorten(x.call, size), islice(members, _MOST_MEMBERS)))
        if table := _longest_prefix(chain, _is_function_of_a_byte):
            return Fusion(len(table), partial(_table_step, table))
        if size < _WORTH_PIECES or LIMITS.get().threads > 1:  # a piece is too small to share
            return None
        pieces = _longest_prefix(chain, _suits_pieces)
        return Fusion(len(pieces), partial(_piece_step, pieces)) if pieces else None


def _longest_prefix(chain: list[Member], suits: Callable[[list[Member]], bool]) -> list[Member]:
    prefixes = (chain[:count] for count in range(len(chain), 1, -1))
    return next((prefix for prefix in prefixes if prefix[-1].may_end and suits(prefix)), [])


def _operands(call: Operation) -> dict[str, Operand]:
    """Its input tensors and then its output."""
    return {name: getattr(call, name) for name in array_names(call)}


def can_shorten(call: Operation, size: int) -> bool:
    """Whether it gives the same on a part of its tensors. A smaller one must simply repeat."""
    if not isinstance(call, Chainable) or call.results[0].size != size:
        return False
    operands, shape = list(_operands(call).values()), call.results[0].shape
    return not rounds_by_position(call, [operands[0], operands[-1]]) and all(
        not x.type.storage.is_packed
        and not isinstance(x.quantization, PerAxis)
        and _repeats_in(x.shape, shape)
        for x in operands
    )


def _repeats_in(shape: Sequence[int], whole: Sequence[int]) -> bool:
    leading_ones = len(list(takewhile(lambda size: size == 1, shape)))
    return tuple(shape[leading_ones:]) == tuple(whole[len(whole) - len(shape) + leading_ones :])


def _outer_inputs(chain: Sequence[Member]) -> list[tuple[int, Operand]]:
    """What the members read from other nodes, each with its number in `Member.tensors`."""
    return [
        (number, x)
        for member in chain
        for x, producer, number in zip(
            _operands(member.call).values(), member.producers, member.tensors, strict=False
        )
        if producer is None
    ]


def _outer_arrays(lists: Sequence[Sequence[Array | None]]) -> list[Array]:
    """Those inputs and then the output, flat."""
    return [x.reshape(-1) for arrays in lists for x in arrays if x is not None]


def shortened(chain: Sequence[Member], length: int) -> Step:
    """The chain on that many elements, as a step on `_outer_arrays`."""
    size, shapes, steps = chain[0].call.results[0].size, [], []
    for member in chain:
        operands = _operands(member.call)
        period = next((x.size for x in operands.values() if x.size < size), 1)
        short = {
            name: x.shaped((length // period, period) if x.size == size else (period,))
            for name, x in operands.items()
        }
        shapes.append([x.shape for x in short.values()])
        steps.append(member.call.row.prepare(variant(member.call, **short)))
    last_reader = {producer: i for i, member in enumerate(chain) for producer in member.producers}

    def step(*arrays: Array) -> Launches:
        outer, made = iter(arrays), list[Array]()
        spare: dict[Any, list[Array]] = defaultdict(list)  # by dtype: results that nobody needs
        for i, member in enumerate(chain):
            inputs = [
                next(outer) if producer is None else made[producer] for producer in member.producers
            ]
            dtype = member.call.results[0].type.dtype
            if i == len(chain) - 1:
                made.append(next(outer))
            else:
                made.append(spare[dtype].pop() if spare[dtype] else scratch(length, dtype))
            yield from steps[i](*map(np.reshape, (*inputs, made[i]), shapes[i]))
            for producer in dict.fromkeys(member.producers):
                if producer is not None and last_reader[producer] == i:
                    spare[made[producer].dtype].append(made[producer])

    return step


def _is_function_of_a_byte(chain: list[Member]) -> bool:
    """Whether it maps one 8-bit tensor to another, with the help of single numbers at most."""
    sources = {number: x for number, x in _outer_inputs(chain) if x.size > 1}
    ends = *sources.values(), chain[-1].call.results[0]
    return len(ends) == 2 and all(x.type.dtype.itemsize == 1 for x in ends)


def _table_step(chain: Sequence[Member]) -> Callable[..., Launches]:
    """The table is filled on each run, which takes no time and needs no input to be constant."""
    fill, every_byte = shortened(chain, 256), np.arange(256, dtype=np.uint8)

    def step(*lists: Sequence[Array | None]) -> Launches:
        *inputs, out = _outer_arrays(lists)
        table = scratch(256, out.dtype)
        yield from fill(*(every_byte.view(x.dtype) if x.size > 1 else x for x in inputs), table)
        source = next(x for x in inputs if x.size > 1)
        yield lookup.map_bytes.on(bits(source), bits(table), bits(out))

    return step


def _period(chain: Sequence[Member]) -> int:
    """The number of elements after which all the smaller inputs start again."""
    size = chain[0].call.results[0].size
    return math.lcm(*(x.size for _, x in _outer_inputs(chain) if x.size < size))


def _suits_pieces(chain: list[Member]) -> bool:
    return len(chain) >= _FEWEST_IN_PIECES and _period(chain) <= _PIECE


def _piece_step(chain: Sequence[Member]) -> Callable[..., Launches]:
    """Every piece runs one recording, in the same scratch, which so stays in cache."""
    result = chain[-1].call.results[0]
    size, period = result.size, _period(chain)
    if (aligned := math.lcm(period, ALIGNMENT)) <= _PIECE:
        period = aligned
    count = min(size // _PIECE, _MOST_PIECES)
    length = round_up(-(-size // count), period)
    recorder = Recorder()
    arrays = [
        recorder.input(x.shaped((length if x.size == size else x.size,)))
        for _, x in _outer_inputs(chain)
    ]
    piece = recorder.record(
        shortened(chain, length), *arrays, recorder.output(result.shaped((length,)))
    )
    nested = Nested(piece.chain, lambda error: None)

    def step(*lists: Sequence[Array | None]) -> Launches:
        working, arrays = scratch(piece.scratch_bytes, np.uint8), _outer_arrays(lists)
        for start in range(0, size, length):
            start = min(start, size - length)  # the last piece overlaps its neighbour
            yield Launch(nested, (working, *(x[start:] if x.size == size else x for x in arrays)))

    return step
