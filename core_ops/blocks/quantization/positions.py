"""Rounding that depends on where an element stands."""

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import copying
from core_ops.model import Array
from core_ops.schema import Launches, Step


def by_position(in_blocks: Step, in_rest: Step, run: int, block: int) -> Step:
    """LiteRT's optimized kernels round whole blocks of each run one way, and the rest another."""
    whole = run - run % block
    if whole in (0, run):
        return in_blocks if whole else in_rest

    def step(*arrays: Array) -> Launches:
        *inputs, out = arrays
        other = scratch(out.shape, out.dtype)
        yield from in_blocks(*inputs, out)
        yield from in_rest(*inputs, other)
        yield copying(other.reshape(-1, run)[:, whole:], out.reshape(-1, run)[:, whole:])

    return step
