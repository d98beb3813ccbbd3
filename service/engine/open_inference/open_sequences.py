"""The sequences that are open. Their state is kept here, in the front process, so that any worker
can run the next request, and a worker that is lost takes none with it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

from core_ops.errors import Invalid, Overloaded, TooLarge, quote
from service.engine.store import ModelStore
from service.engine.versions import ModelVersion
from service.protocol.open_inference.sequences import Position
from service.settings import Settings


@dataclass(eq=False, slots=True)
class OpenSequence:
    model: ModelVersion | None = None  # the version that it started on; None once it has closed
    state: bytes = b""  # only workers read it
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # first come, first served
    requests: int = 0  # that have the turn, or wait for it
    expiry: asyncio.TimerHandle | None = None
    pin: ExitStack = field(default_factory=ExitStack)  # keeps `model` in the workers


class OpenSequences:
    def __init__(self, settings: Settings, store: ModelStore) -> None:
        self._settings, self._store = settings, store
        self._by_model: dict[str, dict[int | str, OpenSequence]] = {}
        self.count = self.bytes = 0

    def are_used_by(self, model: ModelVersion) -> bool:
        has_state = model.description["state"] or model.config.sequence_batching
        return bool(has_state) or model.name in self._by_model

    @asynccontextmanager
    async def turn(
        self, model: ModelVersion, names_version: bool, at: Position
    ) -> AsyncIterator[OpenSequence]:
        """The sequence, once its earlier requests are done. One that fails leaves it as it was.

        `names_version` says that the request named the version.
        """
        sequence = self._by_model.setdefault(model.name, {}).setdefault(at.id, OpenSequence())
        sequence.requests += 1
        if sequence.expiry:
            sequence.expiry.cancel()
        try:
            async with sequence.turn:
                try:
                    self._enter(sequence, model, names_version, at)
                    yield sequence
                except BaseException:
                    if at.is_start:
                        self._close(sequence)
                    raise
                if at.is_end:
                    self._close(sequence)
        finally:
            sequence.requests -= 1
            if not sequence.requests and sequence.model:
                loop, seconds = asyncio.get_running_loop(), self._idle_seconds(sequence.model)
                sequence.expiry = loop.call_later(seconds, self._forget, model.name, at.id)
            elif not sequence.requests:
                self._forget(model.name, at.id)

    def keep(self, sequence: OpenSequence, state: bytes) -> None:
        limit = self._settings.max_sequence_bytes
        total = self.bytes + len(state) - len(sequence.state)
        if len(state) > limit:
            raise TooLarge(f"the state has {len(state):,} bytes; --max-sequence-bytes is {limit:,}")
        if total > limit:
            raise Overloaded(f"open sequences hold {limit:,} bytes, the limit; end some of them")
        self.bytes, sequence.state = total, state

    def _enter(
        self, sequence: OpenSequence, model: ModelVersion, names_version: bool, at: Position
    ) -> None:
        name = f"sequence {quote(at.id)} of model {quote(model.name)}"
        if at.is_start:
            self._close(sequence)
            if self.count >= self._settings.max_sequences:
                raise Overloaded(f"{self.count:,} sequences are open, the limit; end some of them")
            sequence.model = sequence.pin.enter_context(self._store.holding(model))
            self.count += 1
        elif not sequence.model:
            raise Invalid(
                f"{name} is not open: it has ended, expired after {self._idle_seconds(model):g} s"
                " without a request, or was not started on this server; send `sequence_start`"
            )
        elif names_version and sequence.model.version != model.version:
            raise Invalid(f"{name} was started on version {sequence.model.version}; use that")

    def _idle_seconds(self, model: ModelVersion) -> float:
        configured = model.config.sequence_batching
        return (configured and configured.idle_seconds) or self._settings.sequence_timeout

    def _close(self, sequence: OpenSequence) -> None:
        self.count -= bool(sequence.model)
        self.bytes -= len(sequence.state)
        sequence.model, sequence.state = None, b""
        sequence.pin.close()

    def _forget(self, name: str, id: int | str) -> None:
        self._close(self._by_model[name].pop(id))
        if not self._by_model[name]:
            del self._by_model[name]
