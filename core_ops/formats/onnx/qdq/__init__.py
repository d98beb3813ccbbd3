"""Running DequantizeLinear, an operator and QuantizeLinear as one integer operator.

That changes results by a step here and there, so it is done just where ONNX Runtime does it on
x86-64. It looks at the file's operators, since its choices depend on which of them read a tensor.
"""

from core_ops.formats.onnx.qdq.groups import Groups

__all__ = ["Groups"]
