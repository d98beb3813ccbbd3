"""Running attention as one step: a product, a scale, a mask, a softmax and another product."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from core_ops.blocks.linear.lowering import Packed
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits
from core_ops.kernels.linear import attention
from core_ops.kernels.linear.attention import BLOCK, PADDED, Adjustment, Head
from core_ops.kernels.movement.transpose import swapping
from core_ops.model import Array, Shape
from core_ops.model.limits import round_up
from core_ops.model.types import F32
from core_ops.schema import Fusion, Launches, Member

_NOTHING = np.empty(0, np.float32)


class _Stages(NamedTuple):
    """Each one's call, in their order."""

    scores: Any
    scale: Any | None
    mask: Any | None
    softmax: Any
    mix: Any


def _is_plain_product(call: Any) -> bool:
    """Of computed stacks, as a lone matrix is most likely weights, which are packed only once."""
    if call.name != "BATCH_MATMUL" or call.transpose_a or call.bias or call.activation:
        return False
    is_stack = math.prod(call.b.shape[:-2]) > 1
    return bool(call.a.type is call.b.type is F32 and call.a.size and is_stack)


def _other_shape(member: Member, previous: int, *names: str) -> Shape | None:
    """If it is one of those operations on the member before it: the other operand's shape."""
    call = member.call
    if call.name not in names or call.activation:
        return None
    if member.producers == (previous, None):
        return tuple(call.b.shape)
    return (
        tuple(call.a.shape) if member.producers == (None, previous) and call.name != "DIV" else None
    )


def fuse_attention(members: Iterator[Member]) -> Fusion | None:
    calls = [next(members).call]
    if not _is_plain_product(calls[0]):
        return None
    shape, scale, mask, member = calls[0].output.shape, None, None, next(members, None)
    if member and (other := _other_shape(member, 0, "MUL", "DIV")) is not None:
        if math.prod(other) != 1:
            return None
        calls.append(scale := member.call)
        member = next(members, None)
    if member and (other := _other_shape(member, len(calls) - 1, "ADD")) is not None:
        if other[-1:] != shape[-1:] or (scale and scale.profile.clamp != member.call.profile.clamp):
            return None
        calls.append(mask := member.call)
        member = next(members, None)
    if not member or member.call.name != "SOFTMAX" or member.producers != (len(calls) - 1,):
        return None
    softmax, last = member.call, next(members, None)
    if softmax.input.shape != shape or softmax.axis % len(shape) != len(shape) - 1:
        return None
    if not last or not last.may_end or last.producers != (len(calls), None, None):
        return None
    if not _is_plain_product(last.call) or last.call.output.shape[:-1] != shape[:-1]:
        return None
    return Fusion(
        len(calls) + 2, partial(_prepare, _Stages(calls[0], scale, mask, softmax, last.call))
    )


def _starts(x: Array, heads: Shape) -> Array:
    """Where each head's matrix starts in a stack that broadcasts."""
    starts = np.arange(math.prod(x.shape[:-2])) * math.prod(x.shape[-2:])
    return np.broadcast_to(starts.reshape(x.shape[:-2]), heads).reshape(-1)


def _other_array(arrays: list[Array | None]) -> Array:
    return next(x for x in arrays if x is not None)


def _prepare(stages: _Stages) -> Any:
    *heads, queries, keys = stages.scores.output.shape
    head = Head(queries, stages.scores.a.shape[-1], keys, stages.mix.output.shape[-1])
    pitch, width, rows = round_up(keys, PADDED), round_up(head.channels, PADDED), np.arange(BLOCK)
    offsets = np.concatenate(
        [np.arange(head.depth), rows * head.depth, np.arange(keys), rows * pitch]
    )
    clamped = stages.scale or stages.mask
    most = clamped.activation.float_bounds(clamped.profile.clamp)[1] if clamped else math.inf
    divides = bool(stages.scale and stages.scale.name == "DIV")
    units = math.prod(heads) * -(-queries // BLOCK)
    cycles = stages.scores.output.size * (head.depth + head.channels + 30) / 16

    def step(*arrays: Any) -> Launches:
        (q, k, *_), (_, v, _, out) = arrays[0], arrays[-1]
        scale = _other_array(arrays[1]) if stages.scale else _NOTHING
        mask = np.atleast_2d(_other_array(arrays[-3]) if stages.mask else _NOTHING)
        how = Adjustment(
            divides, keys * (mask.shape[-2] > 1), np.float32(most), stages.softmax.beta
        )
        starts = np.stack([_starts(x, tuple(heads)) for x in (q, k, v, mask)], axis=1)
        k = yield from _upright(k, stages.scores.transpose_b)
        v = yield from _upright(v, stages.mix.transpose_b)
        sizes = head.depth * pitch + keys * width, BLOCK * pitch, BLOCK * width
        yield attention.attend.over(
            units, cycles, *(x.reshape(-1) for x in (q, k, v, scale, mask)), starts, offsets,
            head, how, *(scratch(size, np.float32) for size in sizes), out.reshape(-1),
        )  # fmt: skip

    return step


def _upright(x: Array, is_transposed: bool) -> Packed:
    if not is_transposed:
        return x
    rows, columns = x.shape[-2:]
    out = scratch((x.size // (rows * columns), columns, rows), np.float32)
    yield swapping(bits(x).reshape(-1, rows, columns), bits(out))
    return out
