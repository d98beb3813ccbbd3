"""A step that is recorded once, and then launched on one part of its tensors after another."""

from collections.abc import Sequence
from dataclasses import replace

from core_ops.blocks.recording import RECORDER, Recorder
from core_ops.kernels.jit import Launch
from core_ops.kernels.jit.chain import View
from core_ops.model import Array
from core_ops.model.launch import Nested
from core_ops.model.limits import LIMITS, limited
from core_ops.schema import Step


class Piece:
    """Made within a step. Each launch is cheap to record, and runs on a single thread."""

    def __init__(self, step: Step, arrays: Sequence[Array]) -> None:
        """The step writes only to those of the arrays that are writeable."""
        outer, recorder = RECORDER.get(), Recorder()
        placeholders = [recorder.like(x, outer.is_constant(x)) for x in arrays]
        with limited(replace(LIMITS.get(), threads=1)):
            recording = recorder.record(step, *placeholders)
        slots: list[Array | None] = [None, *arrays]
        for recipe in recording.recipes.values():
            arguments = [x.of(slots) if isinstance(x, View) else x for x in recipe.arguments]
            slots.append(outer.constant(recipe.fill, arguments, (), recipe.shape, recipe.dtype))
        self.scratch_bytes, self._packed = recording.scratch_bytes, slots[1 + len(arrays) :]
        self._nested = Nested(recording.chain, lambda error: None)

    def on(self, working: Array, arrays: Sequence[Array]) -> Launch:
        """On arrays like those that it was recorded with, and with the same constants."""
        return Launch(self._nested, (working, *arrays, *self._packed))
