"""Loading a model as the repository extension asks."""

import asyncio

from service.engine.pool.job import Bytes, JobResult
from service.engine.store import GivenFile, ModelStore


async def load(store: ModelStore, name: str, files: JobResult[list[Bytes]]) -> None:
    """From the files that came with the request, as `jobs.model_files` gave them, or the folder."""
    if files.info:
        await store.load(name, await asyncio.to_thread(_separated, files))
    else:
        await store.load(name)


def _separated(files: JobResult[list[Bytes]]) -> dict[str, GivenFile]:
    content, start, given = b"".join(files.chunks), 0, {}
    for version, name, size in files.info:
        given[version] = GivenFile(name, content[start : start + size])
        start += size
    return {version: given[version] for version in sorted(given, key=int)}
