"""Memory for steps: scratch, and packed weights."""

import math
from collections.abc import Callable, Generator, Hashable

from numpy.typing import DTypeLike

from core_ops.blocks.recording import RECORDER
from core_ops.kernels.jit import Kernel, Launch, in_python
from core_ops.model import Array, Shape


def scratch(shape: Shape | int, dtype: DTypeLike) -> Array:
    """Working memory, asked for inside a step. Other calls overwrite it between runs."""
    return RECORDER.get().scratch(shape, dtype)


def front(memory: Array, *shape: int) -> Array:
    """The start of some scratch, as an array of that shape."""
    return memory.reshape(-1)[: math.prod(shape)].reshape(shape)


class PackedArray:
    """An array computed from some inputs. In a step: `packed = yield from weights(filter, bias)`.

    `fill(*arrays, *options, out)` runs once if all the arrays are constants, and otherwise on each
    run. It is a module-level function or a kernel, and pickle can write the options.
    """

    def __init__(
        self, fill: Callable[..., object], shape: Shape | int, dtype: DTypeLike, *options: Hashable
    ) -> None:
        self._fill, self._options, self._shape, self._dtype = fill, options, shape, dtype

    def __call__(self, *arrays: Array | None) -> Generator[Launch, None, Array]:
        fill, options = self._fill, self._options
        constant = RECORDER.get().constant(fill, arrays, options, self._shape, self._dtype)
        if constant is not None:
            return constant
        out = scratch(self._shape, self._dtype)
        arguments = *arrays, *options, out
        yield fill.on(*arguments) if isinstance(fill, Kernel) else in_python(fill, *arguments)
        return out
