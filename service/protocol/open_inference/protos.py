"""The protobuf messages of Triton's configuration and of gRPC, from compiled .proto files."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A private pool, as protobuf refuses a second definition of the package `inference` in a process
# that also has tritonclient's.
POOL = descriptor_pool.DescriptorPool()


def message_classes(package: str, name: str) -> dict[str, Any]:
    """Add a compiled .proto file to the pool."""
    compiled = (resources.files(package) / name).read_bytes()
    files = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    return dict(message_factory.GetMessages(files, POOL))


# Added here, as inference.proto needs it to be in the pool first.
ConfigMessage = message_classes(__package__, "model_config.binpb")["inference.ModelConfig"]
