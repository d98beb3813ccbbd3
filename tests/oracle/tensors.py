"""The oracle's own tensors, and the rounding that several families use."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

F32, F16, I32, I64 = "TENSOR_FLOAT32", "TENSOR_FLOAT16", "TENSOR_INT32", "TENSOR_INT64"
QU8, QS8 = "TENSOR_QUANT8_ASYMM", "TENSOR_QUANT8_ASYMM_SIGNED"
SYMM8, PER_CHANNEL = "TENSOR_QUANT8_SYMM", "TENSOR_QUANT8_SYMM_PER_CHANNEL"
QU16, SYMM16, BOOL8 = "TENSOR_QUANT16_ASYMM", "TENSOR_QUANT16_SYMM", "TENSOR_BOOL8"
QS16, C64 = "TENSOR_QUANT16_ASYMM_SIGNED", "TENSOR_COMPLEX64"

DTYPES = {
    name: np.dtype(dtype)
    for name, dtype in {
        F32: np.float32,
        F16: np.float16,
        I32: np.int32,
        I64: np.int64,
        BOOL8: np.bool_,
        QU8: np.uint8,
        QS8: np.int8,
        SYMM8: np.int8,
        PER_CHANNEL: np.int8,
        QU16: np.uint16,
        SYMM16: np.int16,
        QS16: np.int16,
        "TENSOR_UINT8": np.uint8,
        "TENSOR_INT8": np.int8,
        "TENSOR_UINT16": np.uint16,
        "TENSOR_INT16": np.int16,
        "TENSOR_UINT32": np.uint32,
        "TENSOR_UINT64": np.uint64,
        "TENSOR_BFLOAT16": ml_dtypes.bfloat16,
        C64: np.complex64,
        "INT32": np.int32,
        "FLOAT32": np.float32,
        "FLOAT16": np.float16,
        "BOOL": np.bool_,
    }.items()
}


@dataclass(frozen=True)
class Tensor:
    type: str
    data: np.ndarray
    scale: float = 0.0
    zero_point: int = 0
    channel_scales: tuple | None = None
    channel_dim: int | None = None
    per_axis: dict | None = None  # the wire's fields for blocks, or for channels with zero points

    @property
    def shape(self):
        return self.data.shape

    @property
    def is_quantized(self):
        return "QUANT" in self.type

    @property
    def range(self):
        info = np.iinfo(DTYPES[self.type])
        return int(info.min), int(info.max)

    def holding(self, data):
        """The same type and quantization, with other elements."""
        with np.errstate(all="ignore"):
            return replace(self, data=np.asarray(data).astype(DTYPES[self.type]))

    def steps(self):
        return self.data.astype(np.int64) - self.zero_point

    def real(self):
        """The numbers that the elements stand for, in float32."""
        if self.is_quantized:
            return self.steps().astype(np.float32) * np.float32(self.scale)
        return self.data.astype(np.float32)


def half_away(x):
    x = np.asarray(x, np.float64)
    with np.errstate(invalid="ignore"):
        below = np.floor(np.abs(x))
        return np.copysign(below + (np.abs(x) - below >= 0.5), x)
