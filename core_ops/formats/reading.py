"""Finding a file's format, and reading it. A module of `formats` that has a `FORMAT` is one."""

import pkgutil
from functools import cache
from importlib import import_module
from mmap import mmap
from pathlib import Path

from core_ops.errors import either
from core_ops.formats import foreign
from core_ops.formats.format import Format, Translation
from core_ops.model import Graph

Buffer = bytes | bytearray | memoryview | mmap


@cache
def catalogue() -> dict[str, Format]:
    """Every format, by name, in the order in which they are tried."""
    listed = pkgutil.iter_modules(import_module(__package__).__path__, f"{__package__}.")
    modules = [import_module(module.name) for module in listed]
    found: list[Format] = [module.FORMAT for module in modules if hasattr(module, "FORMAT")]
    return {x.name: x for x in sorted(found, key=lambda x: (x.magic is None, x.name))}


def _view(data: Buffer) -> memoryview:
    return memoryview(data).toreadonly()


def recognize(data: Buffer) -> Format:
    """A file in no format is refused, and named where it is of a well-known kind."""
    view, formats = _view(data), catalogue().values()
    for format in formats:
        if format.recognizes(view):
            return format
    titles = [f"{x.title} ({x.magic})" if x.magic else x.title for x in formats]
    raise foreign.refusal(view, either(titles))


def translate(data: Buffer, folder: Path | None = None) -> Translation:
    """As much of a model as is supported."""
    return recognize(data).translate(_view(data), folder)


def read(data: Buffer, folder: Path | None = None, signature: str | None = None) -> Graph:
    """A model in any format. Its constants are views of `data`, which must not change.

    `folder` is where the file lies. Without it, a model with external data is refused.
    """
    return translate(data, folder).graph.runnable(signature)
