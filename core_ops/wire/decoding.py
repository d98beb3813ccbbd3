"""Files that other libraries parse."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from core_ops.errors import Malformed, OpserveError


@contextmanager
def decoding(what: str, kind: str) -> Iterator[None]:
    """NumPy, zipfile and Pillow raise a dozen classes between them for a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except OpserveError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:  # it could not be opened at all
            raise
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise Malformed(f"{what} cannot be read as {kind}: {cause}") from None
