"""One call: bound, prepared, recorded, and run on any arrays."""

import math
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from core_ops.blocks.recording import Recorder, Recording
from core_ops.errors import TooLarge
from core_ops.model import Array, Operand, is_known
from core_ops.model.limits import LIMITS, Meter, check_bytes, metered
from core_ops.model.quantization import PerAxis
from core_ops.profiles import Dialect, Profile
from core_ops.runtime import memory
from core_ops.runtime.caches import BoundedCache
from core_ops.schema import Argument, Computed, Operation, Step, bind
from core_ops.schema.binding import settle
from core_ops.schema.forms import Form

_CALL_BYTES = 8192  # a bound call's own objects, roughly


class Prepared:
    """A complete call, with its step recorded. It holds no input's elements, so that all the nodes
    of a graph that look alike can share one."""

    def __init__(
        self,
        call: Operation,
        inputs: Sequence[Argument],
        constants: Collection[int] = (),
        *,
        is_alone: bool = False,
    ) -> None:
        """What follows from the inputs at `constants` alone is left to a `WeightStore`."""
        self.call, meter = call, Meter()
        self.recording: Recording | None = None  # unless the outputs' shapes depend on data
        self._computed: Computed | None = None
        # What a data-dependent output declares is no proof that it is empty.
        is_empty = all(is_known(shape) and 0 in shape for shape in call.shapes())
        with metered(meter):
            step = _do_nothing if is_empty else call.row.prepare(call)
            if isinstance(step, Computed):
                self._computed = step
            else:
                self.recording = self._record(Recorder(is_alone=is_alone), step, inputs, constants)
        self.nbytes = _CALL_BYTES + meter.bytes + 256 * len(inputs) + _channel_bytes(inputs)
        if self.recording:
            self.nbytes += 16 * self.recording.chain.words.nbytes  # with the launches' objects
            self._outputs = memory.Outputs(call.results)

    @cached_property
    def work(self) -> float:
        return self.call.work()

    def _record(
        self, recorder: Recorder, step: Step, inputs: Sequence[Argument], constants: Collection[int]
    ) -> Recording:
        call = self.call
        sources = [x if isinstance(x, list) else [x] for x in call.sources]
        tensors = {index for indices in sources for index in indices}
        arrays = [
            recorder.input(x if isinstance(x, Operand) and i in tensors else None, i in constants)
            for i, x in enumerate(inputs)
        ]
        outputs: list[Any] = list(map(recorder.output, call.results))
        if call.output_parameters[-1].variadic:
            single = len(call.output_parameters) - 1
            outputs[single:] = [outputs[single:]]
        return recorder.record(step, *self._by_parameter(arrays), *outputs)

    def _by_parameter(self, inputs: Sequence[Array | None]) -> list[Any]:
        def take(source: int | list[int] | None) -> Any:
            if isinstance(source, list):
                return [inputs[index] for index in source]
            return None if source is None else inputs[source]

        return list(map(take, self.call.sources))

    def run(
        self, inputs: Sequence[Array | None], packed: Sequence[Array | None] = ()
    ) -> list[Operand]:
        """`inputs` stand in the order of the call, and are as they were when it was bound."""
        recording = self.recording
        if recording is None:
            return self._compute(inputs)
        assert len(packed) == len(recording.recipes)  # a chain would read past its slots
        check_bytes(self._outputs.nbytes + recording.scratch_bytes, "the result")
        outputs, scratch = self._outputs.allocate(), memory.borrow(recording.scratch_bytes)
        try:
            recording.chain.run((scratch, *inputs, *outputs, *packed))
        finally:
            memory.give_back(scratch)
        return list(map(Operand.holding, self.call.results, outputs))

    def _compute(self, inputs: Sequence[Array | None]) -> list[Operand]:
        assert self._computed is not None
        with metered(Meter()):
            arrays = self._computed.function(*self._by_parameter(inputs))
        operands = []
        for index, (result, array) in enumerate(zip(self.call.results, arrays, strict=True)):
            if array.dtype != result.type.dtype:
                raise TypeError(f"{self.call.name} computed {array.dtype} for {result.type}")
            settled = settle(self.call.output_parameter(index).name, result, array.shape)
            operands.append(settled.holding(np.asarray(array, order="C")))
        return operands


def _do_nothing(*arrays: Any) -> tuple[()]:
    return ()


class CallCache:
    """Prepared calls by all that binding reads."""

    def __init__(self, capacity_bytes: int, dialect: Dialect | None = None) -> None:
        self._cache: BoundedCache[Prepared] = BoundedCache()
        self._capacity, self._dialect = capacity_bytes, dialect

    def prepared(
        self,
        operation: type[Operation],
        inputs: Sequence[Argument],
        outputs: Sequence[Operand | None] | None,
        profile: Profile,
        *,
        form: Form | None = None,
        constants: frozenset[int] | None = None,
        max_work: float | None = None,
    ) -> Prepared:
        """`constants` is for a graph's node: the positions of the inputs that never change.

        A call that may be more than `max_work` is `TooLarge`, and is not even prepared.
        """
        key = call_key(operation, inputs, outputs), profile, form, constants, LIMITS.get().threads
        prepared = self._cache.get(key)
        if prepared is None:
            arguments = as_keyed(operation, inputs)
            run_time = frozenset(() if constants is None else set(range(len(inputs))) - constants)
            call = bind(
                operation,
                arguments,
                outputs,
                profile,
                form=form,
                dialect=self._dialect,
                run_time=run_time,
            )
            if max_work is not None:
                _check_work(call.work() if call.is_complete else math.inf, max_work)
            prepared = Prepared(call, arguments, constants or (), is_alone=constants is None)
            self._cache.put(key, prepared, prepared.nbytes, self._capacity)
        elif max_work is not None:
            _check_work(prepared.work, max_work)
        return prepared


def _check_work(work: float, limit: float) -> None:
    if work > limit:
        raise TooLarge(f"the call may touch more than {limit:,} elements")


@lru_cache(maxsize=1024)
def _value_positions(name: str, count: int) -> frozenset[int]:
    spreads = [form.spread(count) or () for form in Operation.declared[name].parsed_forms]
    return frozenset(i for spread in spreads for i, p in enumerate(spread) if p.is_value)


def call_key(
    operation: type[Operation],
    inputs: Sequence[Argument],
    outputs: Sequence[Operand | None] | None,
) -> Hashable:
    """All that binding reads of a call: types, shapes, and the values of parameters."""
    read = _value_positions(operation.name, len(inputs))
    key: list[Hashable] = [operation.name, None if outputs is None else len(outputs)]
    for index, x in enumerate(inputs):
        if not isinstance(x, Operand):
            key.append(repr(x))  # tells 1 from 1.0 and True, and 0.0 from -0.0
        elif (index in read or not x.type.is_tensor) and x.data is not None:
            key.append((x.signature, x.data.tobytes()))
        else:
            key.append(x.signature)
    for y in outputs or ():
        key.append(y and (y.signature, y.data is None))
    return tuple(key)


def as_keyed(operation: type[Operation], inputs: Sequence[Argument]) -> list[Argument]:
    """The inputs with only what `call_key` has of them, as the call will serve others too."""
    read, kept = _value_positions(operation.name, len(inputs)), list(inputs)
    for index, x in enumerate(inputs):
        if isinstance(x, Operand):
            data = x.data if index in read or not x.type.is_tensor else None
            kept[index] = x.shaped(x.shape, None if data is None else data.copy())
    return kept


def _channel_bytes(inputs: Sequence[Argument]) -> int:
    quantizations = [x.quantization for x in inputs if isinstance(x, Operand)]
    return sum(32 * x.scales.size for x in quantizations if isinstance(x, PerAxis))
