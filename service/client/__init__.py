"""A Python client for an opserve server. It imports neither Numba nor FastAPI."""

from core_ops.wire.arguments import Validation
from service.client.errors import UnexpectedAnswer, Unreachable
from service.client.transports import AsyncClient, Client
from service.protocol.problems import Forbidden, Unauthorized

__all__ = [
    "AsyncClient",
    "Client",
    "Forbidden",
    "Unauthorized",
    "UnexpectedAnswer",
    "Unreachable",
    "Validation",
]
