"""The grammar of command-line operands: `SOURCE[,option=value]...`."""

import math
import os
import re
from collections.abc import Collection, Mapping

from core_ops.errors import Invalid, quote, suggest_or_list
from core_ops.model import UNKNOWN, Operand, OperandType, Shape
from core_ops.model.types import PLAIN_TYPE_OF, canonical_name
from core_ops.wire import parse_operand
from core_ops.wire.encoding import metadata_to_json

METADATA_OPTIONS = "type", "scale", "zero_point", "shape", "channel_scales", "channel_dim"

_OPTION = re.compile(r",(?=[\w-]+=)")
_BY_DTYPE_NAME = {dtype.name: type for dtype, type in PLAIN_TYPE_OF.items()}
_QUANTIZED_TYPE_OF = {
    type.dtype: type for type in reversed(OperandType) if type.is_quantized
}  # NNAPI's asymmetric type where there is one


def split_options(text: str, known: Collection[str]) -> tuple[str, dict[str, str]]:
    if os.path.exists(text):
        return text, {}
    source, *pairs = _OPTION.split(text)
    options = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        name = name.replace("-", "_")
        if name not in known:
            hint = suggest_or_list(name, known)
            raise Invalid(f"there is no option {quote(name)}{hint}")
        options[name] = value
    return source, options


def tensor_type(name: str) -> OperandType:
    """A tensor type by its name, with or without TENSOR_, or by NumPy's name for its elements."""
    spelt = canonical_name(name).removeprefix("TENSOR_")
    return _BY_DTYPE_NAME.get(name.lower()) or OperandType.named(f"TENSOR_{spelt}")


def quantized(type: OperandType) -> OperandType:
    """The quantized type with the elements of a plain one, if there is one."""
    return _QUANTIZED_TYPE_OF.get(type.dtype, type) if type.kind == "plain" else type


def numbers(options: Mapping[str, str], name: str, count: int | None = None) -> list[float]:
    try:
        values = [float(part) for part in options[name].split(":")]
    except ValueError:
        values = []
    if not values or len(values) != (count or len(values)) or not all(map(math.isfinite, values)):
        form = ":".join(["NUMBER"] * (count or 2)) + "..." * (count is None)
        raise Invalid(f"{name} is {quote(options[name])}; write {name}={form}")
    return values


def _shape(text: str) -> Shape:
    sizes = text.lower().split("x")
    if not all(re.fullmatch(r"[0-9]{1,18}|\?|-1", size) for size in sizes):
        raise Invalid(f"shape is {quote(text)}; write it as 1x224x224x3, with -1 for unknown")
    return tuple(int(size) if size.isdigit() else UNKNOWN for size in sizes)


def metadata(options: Mapping[str, str], default: Operand | None) -> Operand:
    """What the options say of a tensor. What they leave open comes from `default`."""
    if "type" in options:
        type = tensor_type(options["type"])
    elif default:
        type = default.type
    else:
        raise Invalid("its type is not known; add one, as in FILE,type=float32,shape=2x3")
    if default and type.dtype == default.type.dtype and type.kind == "plain":
        type = default.type
    json = metadata_to_json(default) if default and type is default.type else {}
    shape: Shape = default.shape if default else UNKNOWN
    json |= metadata_to_json(
        Operand(type, _shape(options["shape"]) if "shape" in options else shape)
    )
    if "scale" in options:
        json["type"] = quantized(type).name
    if "channel_scales" in options:
        json["type"] = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL.name
        json |= {"channel_scales": numbers(options, "channel_scales"), "channel_dim": 0}
    for name in options.keys() & {"scale", "zero_point", "channel_dim"}:
        (json[name],) = numbers(options, name, 1)
    return parse_operand(json, "its options")


def output_metadata(text: str) -> Operand:
    """`TYPE[,scale=S][,zero_point=Z][,shape=2x3]`."""
    type, options = split_options(text, METADATA_OPTIONS[1:])
    return metadata({"type": type, **options}, None)
