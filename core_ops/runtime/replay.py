"""A step's launches, recorded once so that a repeated call can point them at other arrays.

Asking a step again costs more than a kernel takes on tens of thousands of elements. A step never
reads its arrays, so all that changes between runs is where the views that it took of them lie.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import Launch
from core_ops.kernels.jit.chain import Copy
from core_ops.kernels.jit.declaration import COMPILED
from core_ops.model import Array, Shape
from core_ops.model.limits import aligned_empty, check_bytes

Inputs = Sequence[Array | None]

_MOST_LAUNCHES = 16  # keeps a recording within what its call is charged in a cache
_WORTH_ALIGNING = 256 * 1024  # bytes; aligning a smaller output costs more than it saves


class _View(NamedTuple):
    position: int  # among a launch's arguments
    base: int  # among the inputs, the outputs and the scratch
    shape: Shape
    dtype: np.dtype[Any]
    offset: int
    strides: Shape


class Replay(NamedTuple):
    fresh: list[Callable[[], Array]]  # each makes an output or, after those, a block of scratch
    nbytes: int
    calls: list[tuple[Callable[..., object], list[Any], list[_View]]]

    def run(self, inputs: Inputs) -> list[Array]:
        """The outputs, then the scratch."""
        fresh, nbytes, calls = self
        check_bytes(nbytes, "the result")
        made = [make() for make in fresh]
        bases: list[Any] = [*inputs, *made]
        for function, fixed, views in calls:
            arguments = fixed.copy()
            for position, base, shape, dtype, offset, strides in views:
                arguments[position] = np.ndarray(shape, dtype, bases[base], offset, strides)
            function(*arguments)
        return made


def record(
    launches: Sequence[Launch], inputs: Inputs, outputs: Sequence[Array], scratch: Sequence[Array]
) -> Replay | None:
    """None unless every launch is a kernel or a copy, as another could hide an array anywhere, and
    each view belongs to one array alone."""
    if len(launches) > _MOST_LAUNCHES:
        return None
    bases, calls = [*inputs, *outputs, *scratch], []
    for launch in launches:
        call = _as_plain_call(launch)
        if call is None:
            return None
        function, arguments = call
        views = list(_views(arguments, bases))
        if len({view.position for view in views}) < len(views):
            return None
        # What is kept must not keep this run's arrays alive, as even an empty view would.
        fixed = [x.copy() if isinstance(x, np.ndarray) and not x.size else x for x in arguments]
        for view in views:
            fixed[view.position] = None
        calls.append((function, fixed, views))
    fresh = [_maker(x, x.nbytes >= _WORTH_ALIGNING) for x in outputs]
    fresh += [_maker(x, True) for x in scratch]
    return Replay(fresh, sum(x.nbytes for x in (*outputs, *scratch)), calls)


def _maker(like: Array, is_aligned: bool) -> Callable[[], Array]:
    if is_aligned:
        return partial(aligned_empty, like.shape, like.dtype, like.nbytes)
    return partial(np.empty, like.shape, like.dtype)


def _as_plain_call(launch: Launch) -> tuple[Callable[..., object], Sequence[Any]] | None:
    if isinstance(launch, Copy):
        return operator.setitem, (launch.func.__self__, *launch.args)  # type: ignore[attr-defined]
    if type(launch) is partial and launch.func in COMPILED:
        nested = (item for x in launch.args if isinstance(x, tuple) for item in x)
        if not any(isinstance(item, np.ndarray) for item in nested):
            return launch.func, launch.args
    return None


def _views(arguments: Sequence[Any], bases: Inputs) -> Iterator[_View]:
    for position, x in enumerate(arguments):
        for index, base in enumerate(bases if isinstance(x, np.ndarray) else ()):
            if base is not None and np.may_share_memory(x, base):
                offset = x.ctypes.data - base.ctypes.data
                yield _View(position, index, x.shape, x.dtype, offset, x.strides)
