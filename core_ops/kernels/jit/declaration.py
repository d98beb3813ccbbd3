"""The `@kernel` and `@inline` decorators."""

import os
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from core_ops.kernels.jit import cache, callers, clock
from core_ops.kernels.jit.signatures import Signatures
from core_ops.model.launch import Compiled, Launch, Share

# No fastmath, which changes results. No runtime: a kernel cannot allocate, and calls cost less.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

KERNELS: dict[str, "Kernel"] = {}

# A fork waits for a compilation to end, as the child could neither finish it nor take its locks.
# Hooks that were registered last run first, so these are taken in the compiler's own order.
for _lock in ffi.lib._lock._lock, global_compiler_lock:
    if sys.platform != "win32":
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


class Kernel:
    """A compiled loop that releases the GIL. Each signature is compiled or loaded on first use."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._modules = _name_uniquely(function)
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.function = function
        self._signatures: Signatures | None = None
        self._compiled: dict[Hashable, Compiled] = {}
        self._dispatchers: list[object] = []  # they own the machine code
        if KERNELS.setdefault(self.name, self) is not self:
            raise TypeError(f"two kernels are named {self.name}")

    @property
    def signatures(self) -> Signatures:
        if self._signatures is None:  # Python 3.11's cached_property has a lock that a fork keeps
            self._signatures = Signatures(self.function)
        return self._signatures

    def __call__(self, *arguments: Any) -> Any:
        return self._for(arguments).entry_point(*arguments)

    def on(self, *arguments: Any) -> Launch:
        """The call, checked and compiled now, to be made later."""
        return Launch(self._for(arguments), arguments)

    def over(self, units: int, cycles: float, *arguments: Any) -> Launch:
        """`on`, for a kernel that first takes a `Share` of that many units. Threads may split it.

        `cycles` is roughly what all of them take on one core.
        """
        if not self.signatures.takes_share:
            raise TypeError(f"{self.name} takes no Share")
        return self.on(Share(0, units), *arguments)._replace(cycles=cycles)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def _for(self, arguments: tuple[Any, ...]) -> Compiled:
        signatures = self.signatures
        key = signatures.key(arguments)
        for index in signatures.written:
            if not arguments[index].flags.writeable:
                raise TypeError(f"{self.name} writes to argument {index}, which is read-only")
        return self._compiled.get(key) or self.compile(key)

    def compile(self, key: Hashable) -> Compiled:
        """Compile or load one of `signatures.by_key`."""
        signature = self.signatures.by_key.get(key)
        if signature is None:
            raise TypeError(f"{self.name} takes no arrays of (dtype, rank, contiguous) {key}")
        if key not in self._compiled:
            with clock.compiling(), global_compiler_lock:
                if key not in self._compiled:
                    self._compiled[key] = self._build(signature)
        return self._compiled[key]

    def _build(self, signature: tuple[Any, ...]) -> Compiled:
        dispatcher = numba.njit(nogil=True, **OPTIONS)(self.function)
        dispatcher._cache = cache.Entry(self.name, cache.source_hash(self._modules), signature)
        self._dispatchers.append(dispatcher)
        with dispatcher._cache.lock():
            entry_point = dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        address = result.library.get_pointer_to_function(result.fndesc.mangled_name)
        caller = callers.caller(result.signature, self.signatures.takes_share)
        return Compiled(
            self.name, result.signature, entry_point, address, caller, self.signatures.own
        )


def _named(name: str) -> Kernel:
    return KERNELS[name]


def kernel(function: Callable[..., Any]) -> Kernel:
    """Declare a kernel. Its annotations are its signatures (see `signatures`)."""
    return Kernel(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function for kernels to call. It is typed by each call, and inlined."""
    modules = _name_uniquely(function)
    options = {"forceinline": True, "no_cpython_wrapper": True, **OPTIONS}
    dispatcher = numba.njit(**options)(function)
    dispatcher.source_modules = modules
    compiled: Callable[..., Any] = dispatcher
    return compiled


def _name_uniquely(function: Callable[..., Any]) -> set[str]:
    """Name a closure after what it captured, and return the modules that its code comes from.

    Symbols and cache entries follow the name, so siblings would otherwise load each other's code.
    """
    modules, captured = {function.__module__}, []
    for cell in function.__closure__ or ():
        value = cell.cell_contents
        modules |= getattr(value, "source_modules", set())
        if hasattr(value, "__qualname__"):
            modules.add(value.__module__)
            captured.append(f"{value.__module__.rpartition('.')[2]}.{value.__qualname__}")
        else:
            captured.append(repr(value))
    if captured:
        function.__qualname__ += f"[{','.join(captured)}]"
    return {module for module in modules if module.partition(".")[0] not in ("numpy", "builtins")}
