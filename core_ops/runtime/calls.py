"""One call: bound, prepared, remembered, and run on fresh arrays."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from core_ops.blocks.memory import SCRATCH, ScratchPool
from core_ops.model import Array, Operand, is_known
from core_ops.model.limits import METER, Meter, allocate, metered
from core_ops.profiles import Dialect, Profile
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.replay import Replay, record
from core_ops.schema import Argument, Computed, Launches, Operation, bind
from core_ops.schema.binding import settle
from core_ops.schema.forms import Form

_CALL_BYTES = 8192  # a bound call's own objects, roughly


class Prepared:
    """A complete call with its step."""

    def __init__(self, call: Operation) -> None:
        self.call, self.nbytes = call, _CALL_BYTES
        # What a data-dependent output declares is no proof that it is empty.
        is_empty = all(is_known(shape) and 0 in shape for shape in call.shapes())
        self.step = None if is_empty else call.row.prepare(call)
        self._is_in_order = call.sources == list(range(len(call.sources)))
        self._runs = 0
        self._replay: Replay | None = None

    @property
    def is_computed(self) -> bool:
        return isinstance(self.step, Computed)

    def _arguments(self, inputs: Sequence[Array | None]) -> Sequence[Any]:
        if self._is_in_order:
            return inputs[: len(self.call.sources)]
        return [
            inputs[source]
            if isinstance(source, int)
            else None
            if source is None
            else [inputs[index] for index in source]
            for source in self.call.sources
        ]

    def launches(self, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> Launches:
        """The calls that fill `outputs` from `inputs`, which stand in the order of the call."""
        if self.step is None or isinstance(self.step, Computed):
            return ()
        parameters = self.call.output_parameters
        if parameters[-1].variadic:
            single = len(parameters) - 1
            return self.step(*self._arguments(inputs), *outputs[:single], list(outputs[single:]))
        return self.step(*self._arguments(inputs), *outputs)

    def run(self, inputs: Sequence[Array | None]) -> list[Operand]:
        results = self.call.results
        if self._replay:
            return list(map(Operand.holding, results, self._replay.run(inputs)))
        token = METER.set(Meter())
        try:
            if isinstance(self.step, Computed):
                return self._settled(self.step.function(*self._arguments(inputs)))
            outputs = [allocate(r.shape, r.type.dtype, "the result") for r in results]
            for launch in self._asked(inputs, outputs):
                launch()
        finally:
            METER.reset(token)
        return list(map(Operand.holding, results, outputs))

    def _asked(self, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> Launches:
        """A call that is made once would not repay a recording, so runs 2, 4, 8... try one."""
        self._runs += 1
        if self._runs == 1 or self._runs.bit_count() > 1:
            return self.launches(inputs, outputs)
        pool = ScratchPool()
        token = SCRATCH.set(pool)
        try:
            launches = list(self.launches(inputs, outputs))
        finally:
            SCRATCH.reset(token)
        self._replay = record(launches, inputs, outputs, pool.blocks)
        return launches

    def _settled(self, arrays: Sequence[Array]) -> list[Operand]:
        operands = []
        for index, (result, array) in enumerate(zip(self.call.results, arrays, strict=True)):
            if array.dtype != result.type.dtype:
                raise TypeError(f"{self.call.name} computed {array.dtype} for {result.type}")
            settled = settle(self.call.output_parameter(index).name, result, array.shape)
            operands.append(settled.holding(np.asarray(array, order="C")))
        return operands


class CallCache:
    """Prepared calls by all that binding reads: types, shapes, and the values of parameters."""

    def __init__(self, capacity_bytes: int, *, dialect: Dialect | None = None) -> None:
        self._cache: BoundedCache[Prepared] = BoundedCache(capacity_bytes)
        self._dialect = dialect

    def prepared(
        self,
        operation: type[Operation],
        inputs: Sequence[Argument],
        outputs: Sequence[Operand | None] | None,
        profile: Profile,
        *,
        form: Form | None = None,
        constants: frozenset[int] = frozenset(),
    ) -> Prepared:
        """The inputs at `constants` must be the same operands on every call to this cache."""
        read = value_positions(operation.name, len(inputs))
        key: Any = (
            operation,
            profile,
            form,
            tuple([_key(x, i in read) for i, x in enumerate(inputs) if i not in constants]),
            None if outputs is None else tuple([_key(output, True) for output in outputs]),
        )
        prepared = self._cache.get(key)
        if prepared is None:
            arguments = [
                x if i in constants else _as_keyed(x, i in read) for i, x in enumerate(inputs)
            ]
            call = bind(operation, arguments, outputs, profile, form=form, dialect=self._dialect)
            meter = Meter()
            with metered(meter):
                prepared = Prepared(call)
            prepared.nbytes += meter.bytes + 256 * len(inputs) + _channel_bytes(inputs)
            self._cache.put(key, prepared, prepared.nbytes)
        return prepared


@lru_cache(maxsize=1024)
def value_positions(name: str, count: int) -> frozenset[int]:
    spreads = [form.spread(count) or () for form in Operation.declared[name].parsed_forms]
    return frozenset(i for spread in spreads for i, p in enumerate(spread) if p.is_value)


def _key(argument: Argument, is_read: bool) -> Hashable:
    if not isinstance(argument, Operand):
        return repr(argument)  # tells 1 from 1.0 and True, and 0.0 from -0.0
    if argument.data is not None and (is_read or not argument.type.is_tensor):
        return argument.signature, argument.data.tobytes()
    return argument.signature


def _as_keyed(argument: Argument, is_read: bool) -> Argument:
    """The argument without the data that its key leaves out, which must not look constant."""
    if not isinstance(argument, Operand) or argument.data is None:
        return argument
    if is_read or not argument.type.is_tensor:
        return argument.holding(argument.data.copy())
    return argument.shaped(argument.shape)


def _channel_bytes(inputs: Sequence[Argument]) -> int:
    return sum(32 * len(x.channel_scales) for x in inputs if isinstance(x, Operand))
