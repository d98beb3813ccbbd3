"""What every command's output and refusals need."""

from collections.abc import Iterator
from contextlib import contextmanager

from core_ops.errors import Malformed, OpserveError


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file or an argument before whatever is wrong with it."""
    try:
        yield
    except OpserveError as error:
        if not error.detail.startswith(f"{source}:"):
            error.locate(str(source))
        raise
    except OSError as error:
        raise Malformed(f"{source}: {error.strerror or error}") from None


def printable(line: str) -> str:
    """Names come from the file, so their control characters are escaped."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
