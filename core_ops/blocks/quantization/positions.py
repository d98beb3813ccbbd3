"""Rounding that depends on where an element stands."""

from collections.abc import Iterable

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import copying
from core_ops.model import Array, Operand
from core_ops.profiles import rules
from core_ops.profiles.profile import BySign
from core_ops.schema import Launches, Operation, Step


def rounds_by_position(call: Operation, ends: Iterable[Operand | None]) -> bool:
    """Whether a rule that it follows looks at places or shapes. `ends` are its first input and its
    results."""
    is_quantized = any(x and x.type.kind != "plain" for x in ends)
    positional = rules.BY_POSITION if is_quantized else rules.FLOATS_BY_POSITION
    profiles = call.profile, call.profile.declining()
    chosen = [getattr(x, field) for x in profiles for field in call.profile_fields]
    return any(positional.intersection(x if isinstance(x, BySign) else [x]) for x in chosen)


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
