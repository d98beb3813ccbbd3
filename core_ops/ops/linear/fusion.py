"""What a convolution or a dense layer takes over from the nodes beside it.

A layer absorbs the zeros that were padded around its input, and in floats a residual addition and a
clamp. Layers and elementwise operations with large tensors between them go slice by slice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from core_ops.blocks.chains import can_shorten, shortened
from core_ops.blocks.linear.kernel_choice import rounding_for_shape
from core_ops.blocks.linear.lowering import Convolution
from core_ops.blocks.linear.slices import Role, Stage, fewest_rows, in_slices
from core_ops.blocks.linear.winograd import suits_winograd
from core_ops.blocks.memory import scratch
from core_ops.blocks.recording import RECORDER
from core_ops.blocks.steps import array_names
from core_ops.blocks.window import WindowAxis
from core_ops.kernels.linear.dense import Tail
from core_ops.kernels.vector import LANES
from core_ops.model import Array, Operand
from core_ops.model.limits import LIMITS
from core_ops.model.types import F32, QS8, QU8
from core_ops.ops.linear.weighted import layer_step, rounded_layer
from core_ops.profiles.rules import Rounding
from core_ops.schema import Fusion, Launches, Member, Operation, Step

_LARGE = 512 * 1024  # bytes of one image's tensor between two layers
_LARGE_FOR_THREADS = 32 * 1024  # as they would otherwise read each other's rows
_SLICE_BYTES = 384 * 1024  # of all that a slice's stages write
_MOST_WEIGHTS = 256 * 1024  # bytes, which each slice reads again
_FEWEST_PIXELS = 48  # in a slice
_MOST_SLICES = 512  # as each takes time to record
_MOST_MEMBERS, _MOST_WINDOWS = 12, 2  # the rows that a slice needs grow with each window

Lists = Sequence[Sequence[Array | None]]


class Layer(Operation):
    """An operation that is one `Convolution`, with the step `(x, filter, bias, out)`."""

    def lowered(self) -> Convolution:
        raise NotImplementedError

    def is_plain(self) -> bool:
        """Whether its step is just that of its layer, on float32 or on bytes."""
        types = self.row.types
        is_float = types["T"][0] is F32
        return types["W"][0] is F32 if is_float else types["T"][0] in (QU8, QS8)

    def fusion(self, members: Iterator[Member]) -> Fusion | None:
        """The first member may also be the padding before it."""
        queue = _Queue(members)
        if not (first := _layer(queue, 0)):
            return None
        if fusion := _sliced(queue, first):
            return fusion
        return Fusion(first.end, partial(_whole_step, [first])) if first.end > 1 else None


class _Queue:
    """The members, for as long as each is the only reader of the one before."""

    def __init__(self, members: Iterator[Member]) -> None:
        self._members: Iterator[Member] = islice(members, _MOST_MEMBERS)
        self._seen: list[Member] = []

    def __getitem__(self, index: int) -> Any:
        while len(self._seen) <= index:
            member, before = next(self._members, None), len(self._seen) - 1
            if not member or not member.may_end or {*member.producers} - {None, before}:
                self._members = iter(())
                return None
            self._seen.append(member)
        return self._seen[index]


@dataclass(frozen=True)
class _Part:
    """Members that run as one step, up to the one at `end`."""

    end: int
    result: Operand
    places: Sequence[tuple[int, int]]  # of its inputs: a member, and an array of that member's
    roles: Sequence[Role]
    lowered: Callable[[], Convolution] | None = None
    elementwise: Member | None = None

    def inputs(self, lists: Lists) -> list[Any]:
        return [lists[member][index] for member, index in self.places]


def _layer(queue: _Queue, start: int) -> _Part | None:
    margins = queue[start].call.zero_margins()
    at = start + bool(margins)
    member = queue[at]
    if not member or not isinstance(call := member.call, Layer) or not call.is_plain():
        return None
    if member.producers[1:] != (None, None) or not member.call.input.size:
        return None
    lowered: Callable[[], Convolution] = partial(_settled, call)
    if margins:
        if not (padded := _padded(lowered(), queue[start].call.input, margins)):
            return None
        lowered = partial(replace, padded)
    places = [(start, 0), (at, 1), (at, 2)]
    part = _Part(at + 1, call.results[0], places, [Role.SOURCE, Role.WHOLE, Role.WHOLE], lowered)
    return _with_tail(queue, part)


def _settled(call: Layer) -> Convolution:
    """With the rounding that the shapes in the graph call for."""
    conv = call.lowered()
    return replace(conv, rounding=rounding_for_shape(conv))


def _padded(conv: Convolution, x: Operand, margins: Sequence[Sequence[int]]) -> Convolution | None:
    if conv.input.shape != conv.image or any(margins[0]) or any(margins[3]) or not x.size:
        return None
    axes = []
    for axis, (before, after) in zip((conv.rows, conv.columns), margins[1:3], strict=True):
        if axis.before or axis.after or max(before, after) >= axis.extent:
            return None
        axes.append(axis._replace(size=axis.size - before - after, before=before, after=after))
    image = conv.image._replace(height=axes[0].size, width=axes[1].size)
    conv = replace(conv, image=image, rows=axes[0], columns=axes[1], multiplies_padding=True)
    return conv if conv.trimmed().view is conv.view else None


def _with_tail(queue: _Queue, part: _Part) -> _Part:
    """The dense float kernels add a residual and clamp once more, as they store their results."""
    member = queue[part.end]
    if not member or not (clamping := member.call.clamping()) or part.result.type is not F32:
        return part
    assert part.lowered
    conv, end, places, roles = part.lowered(), part.end + 1, part.places, part.roles
    if conv.is_depthwise:
        return part
    if clamping.adds:
        if None not in member.producers or conv.channels // conv.groups < LANES:
            return part
        places, roles = [*places, (part.end, member.producers.index(None))], [*roles, Role.BESIDE]
        last = queue[end] and queue[end].call.clamping()
        if last and not last.adds and last.low >= clamping.low:
            clamping, end = last._replace(high=min(last.high, clamping.high)), end + 1
    tail = Tail(True, clamping.low, clamping.high, clamping.keeps_nan)
    return _Part(end, part.result, places, roles, partial(replace, conv, tail=tail))


def _elementwise(queue: _Queue, at: int, shape: Sequence[int]) -> _Part | None:
    member = queue[at]
    call, result = member.call, member.call.results[0]
    if result.shape != shape or not can_shorten(call, result.size):
        return None
    operands = [getattr(call, name) for name in array_names(call)[:-1]]
    if any(x.shape != shape and (x.size > shape[3] or x.size == result.size) for x in operands):
        return None
    roles = [
        Role.WHOLE if x.shape != shape else Role.BESIDE if producer is None else Role.SOURCE
        for x, producer in zip(operands, member.producers, strict=True)
    ]
    alone = member._replace(producers=(None,) * len(roles))
    return _Part(at + 1, result, [(at, i) for i in range(len(roles))], roles, elementwise=alone)


def _stage(part: _Part) -> Stage | None:
    """None if it would give other bits or take longer, in slices."""
    if member := part.elementwise:
        _, height, width, depth = part.result.shape

        def prepare(rows: WindowAxis) -> Step:
            return shortened([member], rows.size * width * depth)

        return Stage(WindowAxis(height, 1, 1, 1, 0, 0), part.result, part.roles, prepare)
    assert part.lowered
    conv = part.lowered()
    is_narrow = conv.filter.type.storage.bits < conv.input.type.storage.bits
    if is_narrow or suits_winograd(conv) or conv.rounding is Rounding.TWICE_BY_POSITION:
        return None
    return Stage(conv.rows, part.result, part.roles, partial(_step_for_rows, conv))


def _step_for_rows(conv: Convolution, rows: WindowAxis) -> Step:
    image = conv.image._replace(batches=1, height=rows.size)
    return layer_step(replace(conv, image=image, rows=rows))


def _sliced(queue: _Queue, first: _Part) -> Fusion | None:
    if first.result.rank != 4:
        return None
    images, threads = first.result.shape[0], LIMITS.get().threads
    large = images * (_LARGE if threads == 1 else _LARGE_FOR_THREADS)
    if first.result.nbytes <= large or not queue[first.end] or not (stage := _stage(first)):
        return None
    parts, stages = [first], [stage]
    while queue[end := parts[-1].end]:
        last = parts[-1].result
        part = _elementwise(queue, end, last.shape)
        if not part and last.nbytes > large:
            part = _layer(queue, end)
        if not part or part.result.rank != 4 or not (stage := _stage(part)):
            break
        if stage.rows.stride > stage.rows.extent:
            break
        if sum(x.rows.extent > 1 for x in [*stages[1:], stage]) > _MOST_WINDOWS:
            break
        parts.append(part)
        stages.append(stage)
    # The result is the one tensor that is stored whole, so the smaller the better.
    for count in sorted(range(len(parts), 1, -1), key=lambda n: parts[n - 1].result.nbytes):
        if height := _height(parts[:count], stages[:count], threads):
            return Fusion(
                parts[count - 1].end,
                partial(_sliced_step, parts[:count], stages[:count], height, threads),
            )
    return None


def _height(parts: Sequence[_Part], stages: Sequence[Stage], threads: int) -> int:
    """Of a slice of the last result, or 0 if slices would gain nothing."""
    images, rows, width, _ = stages[-1].result.shape
    fewest = max(fewest_rows(stages), -(-_FEWEST_PIXELS // width))
    region = rows // max(threads // images, 1)
    height = _SLICE_BYTES * images * rows // sum(stage.result.nbytes for stage in stages)
    if sum(part.lowered().filter.nbytes for part in parts if part.lowered) > _MOST_WEIGHTS:
        height = rows
    height = max(height, fewest, -(-images * rows // _MOST_SLICES))
    if region < fewest or images > _MOST_SLICES or (threads == 1 and 2 * height > rows):
        return 0
    return height


def _whole_step(parts: Sequence[_Part]) -> Callable[..., Launches]:
    def step(*lists: Sequence[Array | None]) -> Launches:
        source = None
        for part in parts:
            result = part.result
            out = lists[-1][-1] if part is parts[-1] else scratch(result.shape, result.type.dtype)
            inputs = [source if x is None else x for x in part.inputs(lists)]
            if part.lowered:
                yield from rounded_layer(part.lowered())(*inputs, out)
            elif part.elementwise:
                yield from shortened([part.elementwise], result.size)(*inputs, out)
            source = out

    return step


def _sliced_step(
    parts: Sequence[_Part], stages: Sequence[Stage], height: int, threads: int
) -> Callable[..., Launches]:
    def step(*lists: Sequence[Any]) -> Launches:
        weights = [x for part in parts if part.lowered for x in part.inputs(lists)[1:3]]
        if not all(map(RECORDER.get().is_constant, weights)):  # each slice would pack them
            return _whole_step(parts)(*lists)
        inputs = [part.inputs(lists) for part in parts]
        return in_slices(stages, height, threads, inputs, lists[-1][-1])

    return step
