"""Dimensions, ranks and values that are not known until a graph runs."""

from typing import Any, NoReturn


class NotYetKnown(Exception):
    """Code branched on UNKNOWN. It is run again once the value is there."""


class _Unknown:
    """Arithmetic, comparison and indexing give UNKNOWN. Whatever needs a real value raises."""

    def _absorb(self, *_: object) -> Any:
        return self

    def _postpone(self, *_: object, **__: object) -> NoReturn:
        raise NotYetKnown

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _absorb
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __rmod__ = _absorb
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __pow__ = _absorb
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __neg__ = __abs__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __getitem__ = _absorb
    __bool__ = __index__ = __int__ = __float__ = __len__ = __iter__ = __contains__ = _postpone
    __array__ = _postpone
    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "?"

    def __format__(self, _: str) -> str:
        return "?"

    def __reduce__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Any = _Unknown()


def is_known(value: object) -> bool:
    """Whether a number, or every part of a shape or tuple, is known."""
    if isinstance(value, tuple | list):
        return all(is_known(item) for item in value)
    return value is not UNKNOWN
