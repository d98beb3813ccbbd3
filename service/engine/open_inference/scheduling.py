"""An inference as the front process queues it: alone, for a batch, or in its sequence's turn."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from service.engine.admission import Ticket
from service.engine.open_inference import serving
from service.engine.open_inference.open_sequences import OpenSequences
from service.engine.pool.job import Batchable, Bytes, Job, JobResult
from service.engine.pool.pool import Pool
from service.engine.versions import ModelVersion
from service.protocol.open_inference.sequences import Position, position

Run = Callable[[Job, Ticket, ModelVersion], Awaitable[JobResult[list[Bytes]]]]


class Scheduler:
    def __init__(self, run: Run, pool: Pool, sequences: OpenSequences) -> None:
        self._run, self._pool, self.sequences = run, pool, sequences

    async def infer(
        self,
        model: ModelVersion,
        names_version: bool,
        codec: serving.Codec,
        body: list[Bytes],
        encoding: str | None,
        ticket: Ticket,
    ) -> JobResult[list[Bytes]]:
        """`names_version` says that the request named the version."""
        job = Job(serving.infer, (_served(model), codec), body, encoding)
        if self.sequences.are_used_by(model) and (
            at := await self._position(job, codec, ticket, model)
        ):
            async with self.sequences.turn(model, names_version, at) as sequence:
                assert sequence.model
                job.function = serving.infer_in_sequence
                job.arguments = _served(sequence.model), codec, at, sequence.state
                chunks, (info, state) = await self._run(job, ticket, sequence.model)
                self.sequences.keep(sequence, state)
            return JobResult(chunks, info)
        # A compressed request runs alone, as nothing says how much it holds.
        if model.resident and model.resident.policy.max_rows and not encoding:
            rows, *rest = codec.first_shape(body) or [1]
            job.batchable = Batchable(serving.infer_together, max(rows, 1), tuple(rest))
        return await self._run(job, ticket, model)

    async def _position(
        self, job: Job, codec: serving.Codec, ticket: Ticket, model: ModelVersion
    ) -> Position | None:
        """A worker finds it, if the body is too much to parse here."""
        if not job.encoding and (parameters := codec.parameters(job.body)) is not None:
            return position(parameters)
        search = replace(job, function=serving.find_position, body=list(job.body))
        found: Position | None = (
            await self._pool.run(search, f"model {model.name}", ticket, model.resident)
        ).info
        return found


def _served(model: ModelVersion) -> serving.Served:
    return serving.Served(model.key, model.name, model.version)
