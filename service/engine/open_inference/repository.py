"""Loading a model as the repository extension asks."""

import asyncio

from service.engine.pool.job import Bytes, JobResult
from service.engine.store import ModelStore
from service.engine.versions import GivenFile


async def load(store: ModelStore, name: str, files: JobResult[list[Bytes]]) -> None:
    """From the files that came with the request, as `jobs.model_files` gave them, or the folder."""
    listing, config = files.info
    given = await asyncio.to_thread(_separated, files.chunks, listing)
    await store.load(name, given, config)


def _separated(chunks: list[Bytes], listing: list[tuple[str, str, int]]) -> dict[str, GivenFile]:
    content, start, given = b"".join(chunks), 0, {}
    for version, name, size in listing:
        given[version] = GivenFile(name, content[start : start + size])
        start += size
    return {version: given[version] for version in sorted(given, key=int)}
