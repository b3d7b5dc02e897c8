"""C's name for each dtype, and its constants."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

BOOL, F32, F64, I64 = map(np.dtype, (bool, np.float32, np.float64, np.int64))

TYPES = {F64: "double", F32: "float", I64: "int64_t", np.dtype(np.int32): "int32_t", BOOL: "uint8_t"}


def literal(value: Any, dtype: np.dtype) -> str:
    """A C constant of `dtype`, for an initialiser."""
    if dtype.kind != "f":
        limit = np.iinfo(np.int64 if dtype == BOOL else dtype)
        whole = int(min(max(value, limit.min), limit.max))
        return f"({whole + 1} - 1)" if whole == limit.min else f"({whole})" if whole < 0 else str(whole)
    number = float(value)
    text = (
        "NAN" if math.isnan(number) else "INFINITY" if math.isinf(number) else repr(abs(number)) + "f" * (dtype == F32)
    )
    return f"(-{text})" if math.copysign(1, number) < 0 else text


def operand(value: Any, dtype: np.dtype) -> str:
    """A C constant of `dtype`, for an expression. On x87, 0.1 would have more digits than a double without the cast."""
    if dtype.kind == "f" and not (math.isfinite(value) and Decimal(repr(float(value))) == Decimal(float(value))):
        return f"({TYPES[dtype]}){literal(value, dtype)}"
    return literal(value, dtype)
