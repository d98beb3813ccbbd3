"""A model's intermediate tensors, and their comparison with those that a device computed."""

from core_ops.trace.comparison import compare
from core_ops.trace.files import files_at, files_in
from core_ops.trace.network import Network
from core_ops.trace.reproduction import reproduce
from core_ops.trace.tracing import Trace, choose, trace

__all__ = ["Network", "Trace", "choose", "compare", "files_at", "files_in", "reproduce", "trace"]
