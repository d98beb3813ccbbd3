"""The owner of a model's packed weights."""

import hashlib
import mmap
import os
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from core_ops.blocks.recording import SCRATCH_SLOT, Recording
from core_ops.kernels.jit.chain import View
from core_ops.model import Array, Graph, Operand, Shape
from core_ops.model.limits import allocate
from core_ops.runtime.mapping import MappedFile
from core_ops.wire.encoding import raw_bytes

_WORTH_A_FILE = 16 * 1024  # bytes


class WeightStore:
    """Packs each array once, for all shapes and profiles, and keeps it while anything uses it.

    With a `folder`, large arrays are files there, named by a hash of all that went into them.
    Processes that are given the same folder map the same pages. What would take the folder past
    `max_bytes`, or cannot be written, stays in private memory. Whoever made the folder removes it.
    """

    def __init__(self, folder: Path | None = None, *, max_bytes: int = 2**63) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._packed: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()
        self._digests: weakref.WeakKeyDictionary[Operand, bytes] = weakref.WeakKeyDictionary()
        # Constants that a folded node made from one other.
        self.converted: weakref.WeakValueDictionary[Hashable, Operand] = (
            weakref.WeakValueDictionary()
        )
        self.nbytes = 0  # of all that was ever packed or folded

    def packed(self, recording: Recording, inputs: Sequence[Operand | None]) -> list[Array | None]:
        """The array of each recipe that a launch reads. `inputs` holds the constants."""
        arrays: list[Array | None] = []
        for slot, recipe in recording.recipes.items():
            array = None
            if slot in recording.used_slots:
                key = recipe.digest, *[inputs[x - 1 - SCRATCH_SLOT] for x in recipe.constants]
                array = self._packed.get(key)
                if array is None:
                    array = self._packed[key] = self._pack(recording, inputs, slot, key[1:])
            arrays.append(array)
        return arrays

    def shared(self, constant: Operand) -> Operand:
        """The same constant, from the folder if that saves each process a copy."""
        data = constant.data
        if not self._folder or data is None or data.nbytes < _WORTH_A_FILE or _mapping(data):
            return constant
        digest = self._digest(constant)
        stored = replace(constant, data=self._stored(digest, data.shape, data.dtype, lambda: data))
        self._digests[stored] = digest
        return stored

    def sharing(self, graph: Graph) -> Graph:
        """The graph, with each constant `shared`."""
        if not self._folder:
            return graph
        operands = {name: self.shared(x) for name, x in graph.operands.items()}
        subgraphs = {name: self.sharing(inner) for name, inner in graph.subgraphs.items()}
        return replace(graph, operands=operands, subgraphs=subgraphs)

    def _pack(
        self, recording: Recording, inputs: Sequence[Any], slot: int, constants: Sequence[Any]
    ) -> Array:
        def elements(slot: int) -> Any:
            recipe = recording.recipes.get(slot)
            if recipe is None:
                return inputs[slot - 1 - SCRATCH_SLOT].data
            out = allocate(recipe.shape, recipe.dtype, "packed weights")
            arguments = [
                x._replace(slot=0).of([elements(x.slot)]) if isinstance(x, View) else x
                for x in recipe.arguments
            ]
            recipe.fill(*arguments, out)
            return out

        recipe = recording.recipes[slot]
        if self._folder:
            digest = hashlib.sha256(b"".join([recipe.digest, *map(self._digest, constants)]))
            array = self._stored(
                digest.digest(), recipe.shape, recipe.dtype, lambda: elements(slot)
            )
            for constant in constants:
                if type(constant) is Operand and isinstance(
                    file := _mapping(constant.data), MappedFile
                ):
                    file.drop_pages()
        else:
            array = elements(slot)
        self.nbytes += array.nbytes
        return array

    def _digest(self, constant: Operand) -> bytes:
        if constant not in self._digests:
            data = constant.data
            assert data is not None
            self._digests[constant] = hashlib.sha256(raw_bytes(data)).digest()
        return self._digests[constant]

    def _stored(
        self, digest: bytes, shape: Shape | int, dtype: np.dtype[Any], make: Callable[[], Array]
    ) -> Array:
        assert self._folder is not None
        path, array = self._folder / f"{digest.hex()[:40]}.weights", None
        if not os.path.exists(path):
            array = make()
            if array.nbytes >= _WORTH_A_FILE:
                with suppress(OSError):
                    self._write(path, array)
        try:
            return MappedFile(path).array(shape, dtype)
        except OSError:
            return make() if array is None else array

    def _write(self, path: Path, array: Array) -> None:
        with os.scandir(path.parent) as entries:
            taken = sum(x.stat().st_size for x in entries if x.name.endswith(path.suffix))
        if taken + array.nbytes > self._max_bytes:
            return
        draft = path.with_name(f"{os.urandom(8).hex()}.draft")
        try:
            draft.write_bytes(raw_bytes(array))
            os.link(draft, path)  # unlike a rename, it leaves another process's file in place
        finally:
            draft.unlink(missing_ok=True)


def _mapping(array: Any) -> MappedFile | mmap.mmap | None:
    """The file that an array is a view of."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array if isinstance(array, MappedFile | mmap.mmap) else None
