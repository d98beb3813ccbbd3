"""A kernel's annotations are its Numba signatures, so all of them can be compiled ahead."""

import inspect
import itertools
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import numba
import numpy as np
from numba import types

from core_ops.model.launch import Share


class Layout(NamedTuple):
    rank: int
    written: bool
    is_own: bool = False


Element = TypeVar("Element", bound=np.generic)
# Not numpy.typing.NDArray, which at run time is an opaque alias from NumPy 2.5 on.
_Array = np.ndarray[Any, np.dtype[Element]]

# C-contiguous arrays by rank: In1[np.float32] is read, Out2[T] is written (and may be read).
In1 = Annotated[_Array[Element], Layout(1, False)]
In2 = Annotated[_Array[Element], Layout(2, False)]
In3 = Annotated[_Array[Element], Layout(3, False)]
In4 = Annotated[_Array[Element], Layout(4, False)]
Out1 = Annotated[_Array[Element], Layout(1, True)]
Out2 = Annotated[_Array[Element], Layout(2, True)]
Out3 = Annotated[_Array[Element], Layout(3, True)]
Out4 = Annotated[_Array[Element], Layout(4, True)]
# Scratch that each thread has a copy of. Each call of the kernel finds anything in it.
Own1 = Annotated[_Array[Element], Layout(1, True, is_own=True)]

_FORM = attrgetter("dtype", "ndim", "flags.c_contiguous")
_PYTHON_SCALARS = {int: types.intp, float: types.float64, bool: types.boolean}


class Signatures:
    """One signature for each choice of the constrained TypeVars among the annotations."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = [p.annotation for p in inspect.signature(function).parameters.values()]
        self.count = len(hints)
        self.arrays = [i for i, hint in enumerate(hints) if get_origin(hint) is Annotated]
        self.written = [i for i in self.arrays if hints[i].__metadata__[0].written]
        self.own = tuple(i for i in self.arrays if hints[i].__metadata__[0].is_own)
        self.takes_share = hints[:1] == [Share]
        elements = [_element(hints[i]) for i in self.arrays]
        variables = list(dict.fromkeys(e for e in elements if isinstance(e, TypeVar)))
        self.by_key: dict[Hashable, tuple[Any, ...]] = {}
        for choice in itertools.product(*(variable.__constraints__ for variable in variables)):
            chosen = dict(zip(variables, choice, strict=True))
            key = tuple(
                (np.dtype(chosen.get(element, element)), hints[i].__metadata__[0].rank, True)
                for i, element in zip(self.arrays, elements, strict=True)
            )
            self.by_key[key] = tuple(_numba_type(hint, chosen) for hint in hints)

    def key(self, arguments: tuple[Any, ...]) -> Hashable:
        return tuple([_FORM(arguments[i]) for i in self.arrays])


def _element(hint: Any) -> Any:
    _, dtype = get_args(hint.__origin__)
    return get_args(dtype)[0]


def _numba_type(hint: Any, chosen: dict[Any, Any]) -> Any:
    if get_origin(hint) is Annotated:
        layout, element = hint.__metadata__[0], _numba_type(_element(hint), chosen)
        return types.Array(element, layout.rank, "C", readonly=not layout.written)
    if get_origin(hint) is tuple:
        return types.BaseTuple.from_types([_numba_type(item, chosen) for item in get_args(hint)])
    if hasattr(hint, "_fields"):
        fields = [hint.__annotations__[name] for name in hint._fields]
        if any(get_origin(field) is Annotated for field in fields):
            raise TypeError(f"{hint.__name__} holds an array; pass it as an argument of its own")
        return types.BaseTuple.from_types([_numba_type(field, chosen) for field in fields], hint)
    return _PYTHON_SCALARS.get(hint) or numba.from_dtype(np.dtype(chosen.get(hint, hint)))
