"""Dictionary keys for constants, so that the compiler can merge equal ones."""

from typing import Any

import numpy as np

KEY_LIMIT = 1 << 16
"""Bytes up to which `constant_key` keys an array by its entries."""


def constant_key(x: Any) -> Any:
    """A hashable key that is equal only for equal constants.

    Large arrays and unhashable objects go by identity, so the key's holder must keep `x` alive.
    """
    kind = type(x)
    if kind in (tuple, list):
        return tuple(map(constant_key, x))
    if kind is dict:
        return tuple((name, constant_key(value)) for name, value in x.items())
    if kind is slice:
        return slice, x.start, x.stop, x.step
    if kind is float or kind is complex:
        return kind, repr(x)
    if issubclass(kind, np.generic) or (kind is np.ndarray and x.nbytes <= KEY_LIMIT):
        return x.dtype, x.shape, x.tobytes()
    if kind.__hash__ is None or hasattr(kind, "__array_ufunc__"):
        return id, id(x)
    return kind, x
