"""Loads and stores, at any alignment. NUMBA_BOUNDSCHECK checks them too."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from core_ops.kernels.vector.targets import TARGET
from core_ops.kernels.vector.type import Typing, VectorType, call_llvm, intrinsic, literal, suffix


def address(context: Any, builder: Any, type: Any, value: Any, offset: Any, count: Any) -> Any:
    """A pointer to `count` elements of a contiguous array."""
    if type.layout != "C":
        raise TypeError("vectors load from and store to C-contiguous arrays only")
    array = context.make_array(type)(context, builder, value)
    if context.enable_boundscheck:
        before = builder.icmp_signed("<", builder.or_(offset, count), offset.type(0))
        beyond = builder.icmp_signed(">", offset, builder.sub(array.nitems, count))
        with builder.if_then(builder.or_(before, beyond), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("vector is out of bounds",))
    return builder.gep(array.data, [offset])


def read(builder: Any, pointer: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1, typ=vector)


def write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _on_stack(builder: Any, value: Any) -> Any:
    """Numba's own would also clear the place on entry, so on each call of an inlined function."""
    with builder.goto_entry_block():
        pointer = builder.alloca(value.type)
    builder.store(value, pointer)
    return pointer


def _masked(builder: Any, job: str, pointer: Any, count: Any, vector: Any) -> Any:
    """A "load" over the vector, or a "store" of it, in fewer lanes than it has."""
    type, lanes = vector.type, vector.type.count
    word, mask_type = ir.IntType(lanes), ir.VectorType(ir.IntType(1), lanes)
    count = builder.zext(count, word) if lanes > 64 else builder.trunc(count, word)
    mask = builder.bitcast(builder.not_(builder.shl(word(-1), count)), mask_type)
    name = f"llvm.masked.{job}.{suffix(type)}.p0"
    place = builder.bitcast(pointer, type.as_pointer()), ir.IntType(32)(1), mask
    if job == "load":
        return call_llvm(builder, name, type, *place, vector)
    return call_llvm(builder, name, ir.VoidType(), vector, *place)


def _read_part(builder: Any, pointer: Any, count: Any, vector: VectorType, type: Any) -> Any:
    if TARGET.has_masks:
        return _masked(builder, "load", pointer, count, ir.Constant(type, None))
    spare = _on_stack(builder, ir.Constant(type, None))
    cgutils.raw_memcpy(builder, spare, pointer, count, vector.element.bitwidth // 8)
    return read(builder, spare, type)


def _write_part(builder: Any, pointer: Any, count: Any, vector: VectorType, value: Any) -> None:
    if TARGET.has_masks:
        _masked(builder, "store", pointer, count, value)
    else:
        spare = _on_stack(builder, value)
        cgutils.raw_memcpy(builder, pointer, spare, count, vector.element.bitwidth // 8)


@intrinsic
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Typing:
    if (width := literal(lanes)) is None:
        return None
    vector = VectorType(array.dtype, width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, array, args[0], args[1], args[1].type(width))
        return read(builder, pointer, context.get_value_type(vector))

    return vector(array, types.intp, lanes), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Typing:
    if vector.element != array.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count = args[1].type(vector.lanes)
        write(builder, address(context, builder, array, args[0], args[1], count), args[2])

    return types.none(array, types.intp, vector), generate


@intrinsic
def load_upto(typing: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Typing:
    """Reads min(count, lanes) elements, count >= 0; the other lanes are 0. Handles a tail."""
    if (width := literal(lanes)) is None:
        return None
    vector = VectorType(array.dtype, width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, start, left = args[:3]
        llvm_type, full = context.get_value_type(vector), left.type(width)
        with builder.if_else(builder.icmp_signed(">=", left, full), likely=True) as (whole, part):
            with whole:
                pointer = address(context, builder, array, values, start, full)
                fast, fast_block = read(builder, pointer, llvm_type), builder.block
            with part:
                pointer = address(context, builder, array, values, start, left)
                slow = _read_part(builder, pointer, left, vector, llvm_type)
                slow_block = builder.block
        result = builder.phi(llvm_type)
        result.add_incoming(fast, fast_block)
        result.add_incoming(slow, slow_block)
        return result

    return vector(array, types.intp, types.intp, lanes), generate


@intrinsic
def store_upto(typing: Any, array: Any, offset: Any, count: Any, vector: Any) -> Typing:
    """Writes the first min(count, lanes) lanes, count >= 0."""
    if vector.element != array.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, start, left, value = args
        full = left.type(vector.lanes)
        with builder.if_else(builder.icmp_signed(">=", left, full), likely=True) as (whole, part):
            with whole:
                write(builder, address(context, builder, array, values, start, full), value)
            with part:
                pointer = address(context, builder, array, values, start, left)
                _write_part(builder, pointer, left, vector, value)

    return types.none(array, types.intp, types.intp, vector), generate


@intrinsic
def gather(typing: Any, array: Any, offsets: Any) -> Typing:
    """The elements at a vector of offsets."""
    vector = VectorType(array.dtype, offsets.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for index in map(ir.IntType(32), range(vector.lanes)):
            offset = builder.extract_element(args[1], index)
            offset = context.cast(builder, offset, offsets.element, types.intp)
            pointer = address(context, builder, array, args[0], offset, offset.type(1))
            result = builder.insert_element(result, builder.load(pointer, align=1), index)
        return result

    return vector(array, offsets), generate
