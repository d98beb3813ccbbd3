"""A tensor's elements from base64, raw bytes, lists or arrays (rule O6)."""

import binascii
import math
import re
from itertools import chain
from typing import Any

import numpy as np
import pybase64

from core_ops.errors import Invalid, TooLarge, either
from core_ops.model import Array, OperandType, Shape
from core_ops.model.limits import LIMITS
from core_ops.model.types import C64, F32, PLAIN_TYPE_OF
from core_ops.wire.strict import json_kind

Bytes = bytes | bytearray | memoryview

FLOAT_WORDS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/_=\- \t\r\n-]")
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def decode_base64(text: str | Bytes) -> Bytes:
    """Standard or URL-safe, padded or not, wrapped or not. Anything else is refused."""
    try:
        return pybase64.b64decode_as_bytearray(text, validate=True)
    except ValueError:
        encoded = text.encode("ascii", "replace") if isinstance(text, str) else bytes(text)
    compact = encoded.translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return pybase64.b64decode_as_bytearray(compact + b"=" * (-len(compact) % 4), validate=True)
    except binascii.Error:
        junk = _NOT_BASE64.search(encoded)
    if junk:
        cause = f"character {junk.start()} is not in its alphabet"
    else:
        cause = "it has '=' before its end" if b"=" in compact else "it ends inside a byte"
    raise Invalid(
        f"`data` is not base64: {cause}; send standard or URL-safe base64 of the raw elements",
        rule="O6",
    )


def from_data(data: str | Bytes, type: OperandType, shape: Shape) -> Array:
    """Base64 text, or bytes that a transport has already decoded."""
    return from_bytes(decode_base64(data) if isinstance(data, str) else data, type, shape)


def from_bytes(raw: Bytes, type: OperandType, shape: Shape) -> Array:
    count = math.prod(shape)
    needed = type.storage.nbytes(count)
    if len(raw) != needed:
        raise Invalid(
            f"`data` has {len(raw)} bytes, but {type} {list(shape)} needs {needed}"
            f"{_what_would_fit(len(raw), count, type)}",
            rule="O6",
        )
    data = np.frombuffer(raw, type.dtype)
    if not data.flags.aligned:
        data = data.copy()
    return data if type.storage.is_packed else data.reshape(shape)


def _what_would_fit(nbytes: int, count: int, type: OperandType) -> str:
    if type.storage.is_packed:
        return "; its elements are packed two to a byte, the low half first"
    fitting = [str(t) for t in PLAIN_TYPE_OF.values() if t.dtype.itemsize * count == nbytes]
    if fitting and nbytes == count:
        fitting.append("an 8-bit quantized type")
    if fitting and nbytes == 8 * count:
        fitting.insert(0, f"float64 (NumPy's default; convert it to {type.dtype})")
    if fitting:
        return f"; that length would fit {either(fitting)}"
    if nbytes % type.dtype.itemsize == 0:
        return f"; that length would fit a shape of {nbytes // type.dtype.itemsize} elements"
    return f"; each element takes {type.dtype.itemsize}"


def from_values(values: list[Any], type: OperandType, shape: Shape) -> Array:
    if type is C64:  # each element is a real and an imaginary part
        return from_values(values, F32, (*shape, 2)).view(np.complex64).reshape(shape)
    flat, nesting = _flatten(values)
    if len(flat) != math.prod(shape):
        raise Invalid(
            f"`values` has {len(flat)} elements, but shape {list(shape)} needs {math.prod(shape)}",
            rule="O6",
        )
    if flat and len(nesting) == len(shape) and nesting != shape:
        raise Invalid(
            f"`values` is nested as {list(nesting)}; nest it as the shape {list(shape)}, or flat",
            rule="O6",
        )
    return type.storage.pack(from_numbers(flat, type).reshape(shape))


def _flatten(values: list[Any]) -> tuple[list[Any], Shape]:
    nesting = [len(values)]
    while True:
        if math.prod(nesting) > LIMITS.get().max_values:
            raise TooLarge(
                f"`values` has more than {LIMITS.get().max_values:,} elements, the limit;"
                " send the tensor as `data`"
            )
        if not values or not isinstance(values[0], list):
            return values, tuple(nesting)
        nesting.append(len(values[0]))
        if not all(isinstance(row, list) and len(row) == nesting[-1] for row in values):
            raise Invalid("`values` is ragged; its rows must be equally long", rule="O6")
        values = list(chain.from_iterable(values))


def from_numbers(numbers: list[Any], type: OperandType) -> Array:
    """A flat list of JSON numbers as elements of `type`."""
    kinds = set(map(_class_of, numbers))
    if type.is_float and str in kinds:
        numbers = [FLOAT_WORDS.get(n, n) if isinstance(n, str) else n for n in numbers]
        kinds = set(map(_class_of, numbers))
    allowed = {int, float, bool} if type.dtype == np.bool_ else {int, float}
    if not kinds <= allowed:
        index = next(i for i, number in enumerate(numbers) if _class_of(number) not in allowed)
        words = ', "NaN", "Infinity" or "-Infinity"' if type.is_float else ""
        raise Invalid(
            f"element {index} is {json_kind(numbers[index])}; {type} takes a number{words}",
            rule="O6",
        )
    if type.is_float:
        try:
            return convert(np.array(numbers, np.float64), type)
        except OverflowError:
            return convert(np.array([to_float(number) for number in numbers]), type)
    # Python compares an integer with a float exactly; NumPy would round 64-bit values.
    low, high = type.range
    if float in kinds or (numbers and not low <= min(numbers) <= max(numbers) <= high):
        for index, number in enumerate(numbers):
            if not low <= number <= high or number != int(number):
                raise _does_not_fit(index, type)
        numbers = [int(number) for number in numbers]
    element = type.storage.element
    return np.array(numbers, np.uint8 if element == np.bool_ else element).view(element)


_class_of = type


def to_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_array(value: object) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Invalid(f"it is not an array of numbers: {error}", rule="O6") from None


def convert(array: Array, type: OperandType) -> Array:
    """Any numeric array as the data of `type`: floats round once, integers must fit."""
    if array.dtype.newbyteorder("=") == type.dtype and not type.storage.is_packed:
        return np.require(array, type.dtype, ["C", "A", "E"])
    kinds = "biufc" if type is C64 else "biuf"
    if array.dtype.kind not in kinds and array.dtype != OperandType.TENSOR_BFLOAT16.dtype:
        advice = "use real numbers" if array.dtype.kind == "c" else "use numbers"
        raise Invalid(f"an array of {array.dtype} cannot become {type}; {advice}", rule="O6")
    with np.errstate(over="ignore", invalid="ignore"):
        if type is OperandType.TENSOR_BFLOAT16:
            array = _to_float32_rounding_to_odd(array.astype(np.float64))
        if type.is_float or type is C64:
            return array.astype(type.dtype, order="C")
        low, high = type.range
        if array.dtype.kind in "iu":
            fits = (array >= low) & (array <= high)
        else:
            exact = array.astype(np.float64)
            fits = (exact >= low) & (exact < float(high + 1)) & (exact == np.floor(exact))
        if not fits.all():
            raise _does_not_fit(int(np.argmin(fits)), type)
        return type.storage.pack(array.astype(type.storage.element, order="C"))


def _to_float32_rounding_to_odd(exact: Array) -> Array:
    """ml_dtypes goes by way of float32, which would round twice."""
    near = exact.astype(np.float32)
    overshot = np.abs(near) > np.abs(exact)
    inexact = (near != exact) & ~np.isnan(exact)
    return np.asarray((near.view(np.uint32) - overshot) | inexact).view(np.float32)


def _does_not_fit(index: int, type: OperandType) -> Invalid:
    low, high = type.range
    return Invalid(
        f"element {index} does not fit {type}, which takes whole numbers from {low} to {high}",
        rule="O6",
    )
