"""Copying runs of bytes under nested loops, which serves every type and rank.

`loops` has three columns, all in bytes. Its first row is the length of a run, and where the first
run starts in `x` and in `out`. Each further row is a loop, innermost first and two at least: its
count, and its stride in `x` and in `out`.
"""

import numpy as np

from core_ops.kernels.jit import In1, In2, Kernel, Out1, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.movement.runs import BLOCK, COPY_ELEMENT, FILL_RUN, RunCopier, copy_run
from core_ops.kernels.vector import Vector, load, store_upto

_OUTER = 3  # the first row of `loops` that the kernels do not spell out as a loop


@inline
def _planes(loops: Vector) -> int:
    count = 1
    for row in range(_OUTER, len(loops)):
        count *= loops[row, 0]
    return count


@inline
def _start(loops: Vector, plane: int) -> tuple[int, int]:
    at, to = loops[0, 1], loops[0, 2]
    for row in range(_OUTER, len(loops)):
        index = plane
        if row + 1 < len(loops):
            plane, index = divmod(plane, loops[row, 0])
        at += index * loops[row, 1]
        to += index * loops[row, 2]
    return at, to


def _walking(copy: RunCopier) -> Kernel:
    def walk(share: Share, x: In1[np.uint8], loops: In2[np.int64], out: Out1[np.uint8]) -> None:
        """A unit is a run."""
        length, count, stride, out_stride = loops[0, 0], loops[1, 0], loops[1, 1], loops[1, 2]
        lines, line_stride, out_line_stride = loops[2, 0], loops[2, 1], loops[2, 2]
        for plane in outer(share, lines * count):
            (first_at, first_to), runs = _start(loops, plane), inner(share, plane, lines * count)
            is_whole = runs.end - runs.first == lines * count  # which needs no division
            for line in range(lines) if is_whole else outer(runs, count):
                at, to = first_at + line * line_stride, first_to + line * out_line_stride
                own = inner(runs, line, count)
                for i in range(own.first, own.end):
                    copy(x, at + i * stride, out, to + i * out_stride, length)

    return kernel(walk)


@kernel
def copy_one_run(x: In1[np.uint8], loops: In2[np.int64], out: Out1[np.uint8]) -> None:
    """Setting up the loops would take longer than a short run does."""
    copy_run(x, loops[0, 1], out, loops[0, 2], loops[0, 0])


copy_runs = _walking(copy_run)
COPY_ELEMENTS = {size: _walking(copy) for size, copy in COPY_ELEMENT.items()}
FILL_RUNS = {key: _walking(copy) for key, copy in FILL_RUN.items()}


@inline
def _target(loops: Vector, run: int) -> int:
    line, i = divmod(run, loops[1, 0])
    plane, line = divmod(line, loops[2, 0])
    return int(_start(loops, plane)[1] + line * loops[2, 2] + i * loops[1, 2])


@inline
def _fill(out: Vector, start: int, end: int, block: Vector) -> None:
    """May write past `end`, but never past `out`."""
    while start < end:
        store_upto(out, start, out.size - start, block)
        start += BLOCK


@kernel
def copy_and_fill(
    share: Share, x: In1[np.uint8], loops: In2[np.int64], filler: In1[np.uint8], out: Out1[np.uint8]
) -> None:
    """The runs must rise through `out`. The rest of it repeats `filler`, of `BLOCK` bytes.

    A unit is a run and the gap after it.
    """
    length, count, stride, out_stride = loops[0, 0], loops[1, 0], loops[1, 1], loops[1, 2]
    lines, line_stride, out_line_stride = loops[2, 0], loops[2, 1], loops[2, 2]
    block, written = load(filler, 0, BLOCK), _target(loops, share.first) if share.first else 0
    if share.end < _planes(loops) * lines * count:
        out = out[: _target(loops, share.end)]
    for plane in outer(share, lines * count):
        (first_at, first_to), runs = _start(loops, plane), inner(share, plane, lines * count)
        for line in outer(runs, count):
            at, to = first_at + line * line_stride, first_to + line * out_line_stride
            own = inner(runs, line, count)
            for i in range(own.first, own.end):
                target = to + i * out_stride
                _fill(out, written, target, block)
                copy_run(x, at + i * stride, out, target, length)
                written = target + length
    _fill(out, written, out.size, block)
