"""Machine code that calls a kernel with the arguments in a chain's record.

A record is 64-bit words: a header, and then the arguments as Numba's functions pass them to each
other. A kernel uses neither of an array's first two words. So the first holds its slot, and its
address is an offset from the array in that slot. The second is how far apart threads' copies lie.

A caller takes a record, a tuple of arrays, a thread's number, and a first and an end unit, to which
it narrows the kernel's `Share`.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

# After the record's length: two addresses, how many threads share the launch, and the fewest units
# that are worth a call. The arguments start at HEADER.
CALLER_WORD, KERNEL_WORD, THREADS_WORD, GRAIN_WORD, HEADER = range(1, 6)
ADDRESS = 4  # words from an array's slot to its address
NO_SLOT = -1  # the address is absolute
FAULT, RAISED = 1, 2  # what a caller returns, if not 0

WORD = ir.IntType(64)
_CALLER = ir.FunctionType(WORD, [WORD.as_pointer(), *[WORD] * 4])

# As PyTuple_GET_ITEM and PyArray_DATA find them. Neither needs the interpreter's lock.
_FIRST_ITEM, _DATA = tuple.__basicsize__, object.__basicsize__
_LIBRARIES: list[object] = []  # they own the machine code


def _kinds(type: Any) -> Iterator[Any]:
    """For each word of an argument: the array's type at its first, and otherwise None."""
    if isinstance(type, types.Array):
        yield from (type, *[None] * (ADDRESS + 2 * type.ndim))
    elif isinstance(type, types.BaseTuple):
        for item in type:
            yield from _kinds(item)
    else:
        yield None


def _load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, WORD.as_pointer()), typ=WORD)


def _resolved(builder: Any, slots: Any, slot: Any, offset: Any) -> Any:
    before = builder.block
    with builder.if_then(builder.icmp_signed("!=", slot, WORD(NO_SLOT))):
        item = builder.add(slots, builder.add(WORD(_FIRST_ITEM), builder.mul(slot, WORD(8))))
        data = _load(builder, builder.add(_load(builder, item), WORD(_DATA)))
        moved, inside = builder.add(data, offset), builder.block
    address = builder.phi(WORD)
    address.add_incoming(offset, before)
    address.add_incoming(moved, inside)
    return address


def _write_caller(function: Any, signature: Any, takes_share: bool) -> None:
    convention = cpu_target.target_context.call_conv
    callee = convention.get_function_type(signature.return_type, signature.args)
    kinds = [kind for type in signature.args for kind in _kinds(type)]
    builder = ir.IRBuilder(function.append_basic_block())
    record, slots, thread, first, end = function.args
    result, error = (builder.alloca(pointer.pointee) for pointer in callee.args[:2])

    def read(index: int, type: Any) -> Any:
        word = builder.gep(record, [WORD(index)])
        return builder.load(builder.bitcast(word, type.as_pointer()), typ=type)

    parameters = zip(callee.args[2:], kinds, strict=True)
    arguments = [read(HEADER + i, type) for i, (type, _) in enumerate(parameters)]
    for i in [i for i, kind in enumerate(kinds) if kind]:
        address = _resolved(builder, slots, *(read(HEADER + i + j, WORD) for j in (0, ADDRESS)))
        if takes_share:
            address = builder.add(address, builder.mul(thread, read(HEADER + i + 1, WORD)))
        arguments[i + ADDRESS] = builder.inttoptr(address, arguments[i + ADDRESS].type)
        arguments[i : i + 2] = [word.type(None) for word in arguments[i : i + 2]]
    if takes_share:
        for i, (order, bound) in enumerate([(">", first), ("<", end)]):
            is_tighter = builder.icmp_signed(order, bound, arguments[i])
            arguments[i] = builder.select(is_tighter, bound, arguments[i])
    code = builder.call(read(KERNEL_WORD, callee.as_pointer()), [result, error, *arguments])
    outcome = WORD(0)
    if signature.return_type == types.boolean:
        outcome = builder.zext(builder.trunc(builder.load(result), ir.IntType(1)), WORD)
    has_raised = convention._get_return_status(builder, code, builder.load(error)).is_error
    builder.ret(builder.select(has_raised, WORD(RAISED), outcome))


@cache
def caller(signature: Any, takes_share: bool) -> int:
    """The address of the caller for kernels of this signature."""
    with global_compiler_lock:
        name = f"caller{len(_LIBRARIES)}"
        library = cpu_target.target_context.codegen().create_library(name)
        _LIBRARIES.append(library)
        module = library.create_ir_module(name)
        _write_caller(ir.Function(module, _CALLER, name), signature, takes_share)
        library.add_ir_module(module)
        return int(library.get_pointer_to_function(name))
