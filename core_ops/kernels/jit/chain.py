"""Calling many compiled kernels in a row, without returning to Python between them.

A call from Python unpacks every argument anew and retakes the GIL afterwards, which costs more than
a small layer does. A chain unpacks them once, into a table of 64-bit words with a record for each
call: its length, the address of a caller for its signature, the kernel's address, the arguments.
"""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any, TypeGuard

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from core_ops.kernels.jit import In1, Launch, Out1, kernel
from core_ops.kernels.jit.declaration import COMPILED
from core_ops.kernels.movement.runs import copy_run

_SHORTEST = 3  # fewer calls do not repay the unpacking
_HEADER = 3  # words of a record before the arguments
_WORD, _STATUS = ir.IntType(64), ir.IntType(32)
_CALLER = ir.FunctionType(_STATUS, [_WORD.as_pointer()])
_LIBRARIES: list[object] = []  # they own the machine code


class Copy(partial[None]):
    """`Copy(target.__setitem__, ..., source)`, which a chain can make itself if it is plain."""


@kernel
def copy_bytes(x: In1[np.uint8], out: Out1[np.uint8]) -> None:
    copy_run(x, 0, out, 0, out.size)


def _as_kernel(launch: Launch) -> Launch:
    if isinstance(launch, Copy):
        source, target = launch.args[1], launch.func.__self__  # type: ignore[attr-defined]
        is_whole = source.flags.c_contiguous and target.flags.c_contiguous
        is_alike = source.dtype == target.dtype and source.size == target.size > 0
        if is_whole and is_alike and not np.may_share_memory(source, target):
            return copy_bytes.on(*(side.reshape(-1).view(np.uint8) for side in (source, target)))
    return launch


def _is_kernel(launch: Launch) -> TypeGuard[partial[object]]:
    return type(launch) is partial and launch.func in COMPILED


def _words(value: Any, type: Any) -> Iterator[int]:
    """An argument as Numba's functions pass it to each other."""
    if isinstance(type, types.Array):
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data)
        yield from (*value.shape, *value.strides)
    elif isinstance(type, types.BaseTuple):
        for item, item_type in zip(value, type, strict=True):
            yield from _words(item, item_type)
    elif isinstance(type, types.Float):
        with np.errstate(over="ignore"):
            yield int.from_bytes(np.array(value, type.name).tobytes(), "little")
    else:
        yield int(bool(value) if isinstance(type, types.Boolean) else value)


def _new_function(signature: ir.FunctionType) -> Any:
    name = f"chain{len(_LIBRARIES)}"
    return ir.Function(ir.Module(name), signature, name)


def _address_of(function: Any) -> int:
    library = cpu_target.target_context.codegen().create_library(function.name)
    function.module.triple = library.create_ir_module(function.name).triple
    _LIBRARIES.append(library)
    library.add_ir_module(function.module)
    return int(library.get_pointer_to_function(function.name))


def _read(builder: Any, record: Any, index: int, type: Any) -> Any:
    word = builder.gep(record, [_WORD(index)])
    return builder.load(builder.bitcast(word, type.as_pointer()), typ=type)


@cache
def _caller(signature: Any) -> tuple[int, int]:
    """A function that calls a record's kernel, and the words of such a record."""
    convention = cpu_target.target_context.call_conv
    callee = convention.get_function_type(signature.return_type, signature.args)
    function = _new_function(_CALLER)
    builder, (record,) = ir.IRBuilder(function.append_basic_block()), function.args
    result_and_error = [builder.alloca(pointer.pointee) for pointer in callee.args[:2]]
    arguments = [_read(builder, record, i, type) for i, type in enumerate(callee.args[2:], _HEADER)]
    target = _read(builder, record, 2, callee.as_pointer())
    builder.ret(builder.call(target, [*result_and_error, *arguments]))
    return _address_of(function), _HEADER + len(arguments)


@cache
def _runner() -> Any:
    """Goes through a table's records, up to one of length 0."""
    function = _new_function(ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()]))
    entry, loop, done = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(loop)
    builder = ir.IRBuilder(loop)
    record = builder.phi(function.args[0].type)
    builder.call(_read(builder, record, 1, _CALLER.as_pointer()), [record])
    following = builder.gep(record, [_read(builder, record, 0, _WORD)])
    record.add_incoming(function.args[0], entry)
    record.add_incoming(following, loop)
    is_last = builder.icmp_signed("==", _read(builder, following, 0, _WORD), _WORD(0))
    builder.cbranch(is_last, done, loop)
    ir.IRBuilder(done).ret_void()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_address_of(function))


def _record(launch: partial[object]) -> list[int]:
    compiled = COMPILED[launch.func]
    caller, length = _caller(compiled.signature)
    words = [length, caller, compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)]
    for value, type in zip(launch.args, compiled.signature.args, strict=True):
        words += _words(value, type)
    if len(words) != length or not words[2]:
        raise TypeError(f"this Numba passes the arguments of {compiled.fndesc.qualname} otherwise")
    return words


def _chain(launches: Sequence[partial[object]]) -> Launch:
    with global_compiler_lock:
        words = [word % 2**64 for launch in launches for word in _record(launch)]
        table = np.array([*words, 0], np.uint64)
        chain = partial(_runner(), ctypes.c_void_p(table.ctypes.data))
    vars(chain)["memory"] = table, launches
    return chain


def chained(launches: Sequence[Launch]) -> list[Launch]:
    """Launches that do the same, with each stretch of kernels as one."""
    # Kernels raise only when their bounds are checked, and a chain would lose the error.
    if numba.config.BOUNDSCHECK or len(launches) < _SHORTEST:
        return list(launches)
    result: list[Launch] = []
    for _, group in groupby(map(_as_kernel, launches), _is_kernel):
        stretch = list(group)
        kernels = list(filter(_is_kernel, stretch))
        result += [_chain(kernels)] if len(kernels) >= _SHORTEST else stretch
    return result
