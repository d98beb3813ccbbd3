"""The fields that opserve uses of the protocol's messages, and of Triton's extensions to it.

They live in a private descriptor pool and package, as protobuf refuses a second definition of
`inference` in a process that also has tritonclient's. On the wire a map is a repeated entry, an
enum is an integer, and a message's name does not appear.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from core_ops.errors import Malformed, TooLarge
from service.engine.pool.job import Bytes

SERVICE = "inference.GRPCInferenceService"
RAW_INPUTS, RAW_OUTPUTS = 7, 6  # field numbers in InferRequest and InferResponse

_PACKAGE = "opserve.inference"
_MOST_FIELDS = 20_000
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}

# Each field is "number name type"; a star marks a repeated one.
_MESSAGES = {
    "Live": "1 live bool",
    "Ready": "1 ready bool",
    "ServerMetadata": "1 name string, 2 version string, 3 extensions *string",
    "ModelName": "1 name string, 2 version string",
    "TensorMetadata": "1 name string, 2 datatype string, 3 shape *int64",
    "ModelMetadata": "1 name string, 2 versions *string, 3 platform string,"
    " 4 inputs *TensorMetadata, 5 outputs *TensorMetadata",
    "Value": "3 string_param string",
    "Parameter": "1 key string, 2 value Value",
    "Contents": "1 bool_contents *bool, 2 int_contents *int32, 3 int64_contents *int64,"
    " 4 uint_contents *uint32, 5 uint64_contents *uint64, 6 fp32_contents *float,"
    " 7 fp64_contents *double, 8 bytes_contents *bytes",
    "Input": "1 name string, 2 datatype string, 3 shape *int64, 4 parameters *Parameter,"
    " 5 contents Contents",
    "RequestedOutput": "1 name string, 2 parameters *Parameter",
    "InferRequest": "3 id string, 4 parameters *Parameter, 5 inputs *Input,"
    " 6 outputs *RequestedOutput",
    "InferResponse": "1 model_name string, 2 model_version string, 3 id string,"
    " 5 outputs *TensorMetadata",
    "InputConfig": "1 name string, 2 data_type int32, 4 dims *int64",
    "OutputConfig": "1 name string, 2 data_type int32, 3 dims *int64",
    "Config": "1 name string, 2 platform string, 4 max_batch_size int32, 5 input *InputConfig,"
    " 6 output *OutputConfig, 17 backend string",
    "ConfigResponse": "1 config Config",
    "IndexRequest": "2 ready bool",
    "IndexEntry": "1 name string, 2 version string, 3 state string, 4 reason string",
    "Index": "1 models *IndexEntry",
    "File": "4 bytes_param bytes",
    "FileParameter": "1 key string, 2 value File",
    "LoadRequest": "3 parameters *FileParameter",
}


def _classes() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="opserve", package=_PACKAGE, syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, type in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if type.startswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if (type := type.lstrip("*")) in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{_PACKAGE}.{type}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{type.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    described = pool.FindFileByName(file.name).message_types_by_name
    return {name: message_factory.GetMessageClass(described[name]) for name in _MESSAGES}


_CLASSES = _classes()


def parse(name: str, message: bytes) -> Any:
    try:
        return _CLASSES[name].FromString(message)
    except DecodeError:
        raise _malformed() from None


def serialize(name: str, document: dict[str, Any]) -> bytes:
    """Members of the document that the message has no field for are left out."""
    kind = _CLASSES[name]
    message: bytes = kind(**_known(kind.DESCRIPTOR, document)).SerializeToString()
    return message


def _known(descriptor: Any, value: Any) -> Any:
    if descriptor is None:
        return value
    if isinstance(value, list):
        return [_known(descriptor, item) for item in value]
    present = [field for field in descriptor.fields if field.name in value]
    return {field.name: _known(field.message_type, value[field.name]) for field in present}


# protobuf copies a bytes field twice each way, so tensors are found and written without it.


def fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each length-delimited field's number, its content, and all of its encoding."""
    end = 0
    for _ in range(_MOST_FIELDS):
        if end == len(message):
            return
        start = end
        tag, content = _varint(message, start)
        if tag & 7 in _FIXED_SIZES:
            end = content + _FIXED_SIZES[tag & 7]
        elif tag & 7 == _DELIMITED:
            size, content = _varint(message, content)
            end = content + size
        else:
            _, end = _varint(message, content)
        if end > len(message):
            raise _malformed()
        if tag & 7 == _DELIMITED:
            yield tag >> 3, message[content:end], message[start:end]
    raise TooLarge(f"the message has {_MOST_FIELDS:,} fields or more, the limit")


def model_named_in(message: Bytes) -> tuple[str, str]:
    """The first two fields, which are strings in every request that names a model."""
    leading = [whole for number, _, whole in fields(memoryview(message)) if number <= 2]
    named = parse("ModelName", b"".join(leading))
    return named.name, named.version


def field_heading(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a length-delimited field numbered below 16."""
    heading = bytearray([number << 3 | _DELIMITED])
    while size > 127:
        heading.append(size & 127 | 128)
        size >>= 7
    return bytes([*heading, size])


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise _malformed()


def _malformed() -> Malformed:
    return Malformed(f"the message is not the protobuf request that this call of {SERVICE} takes")
