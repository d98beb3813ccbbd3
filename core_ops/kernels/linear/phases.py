"""Weaving the phases of a transposed convolution into its output."""

from typing import NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, Out4, kernel
from core_ops.kernels.movement.runs import copy_run


class Weave(NamedTuple):
    """Along one axis, phase p of cell q lands at `first + q * stride + p`, if that is inside."""

    cells: int
    phases: int
    first: int
    stride: int


@kernel
def weave(cells: In1[np.uint8], down: Weave, across: Weave, out: Out4[np.uint8]) -> None:
    """`cells` is `[image, row, column, row phase, column phase, channel]`, as bytes like `out`."""
    images, height, width, depth = out.shape
    run = across.phases * depth
    for image in range(images):
        for row in range(down.cells):
            for phase in range(down.phases):
                y = down.first + row * down.stride + phase
                if not 0 <= y < height:
                    continue
                for column in range(across.cells):
                    x = across.first + column * across.stride
                    begin, end = max(x, 0), min(x + across.phases, width)
                    cell = (image * down.cells + row) * across.cells + column
                    source = (cell * down.phases + phase) * run + (begin - x) * depth
                    target = ((image * height + y) * width + begin) * depth
                    if end > begin:
                        copy_run(cells, source, out, target, (end - begin) * depth)
