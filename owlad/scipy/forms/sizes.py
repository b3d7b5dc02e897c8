"""Lengths that SciPy works out from values."""

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.spec import Value
from owlad.errors import BranchError


def _ruler_ff(count: np.ndarray, message: str) -> np.ndarray:
    distinct = np.unique(count)
    if len(distinct) > 1:
        raise BranchError(message)
    return np.ones((*np.shape(count), int(distinct.sum())), bool)


_ruler = build_op("ruler", _ruler_ff, cores=(0,), ragged=True)


def as_length(count: Value, message: str) -> int:
    """A traced count as an int. `jit` guards it, and the items of a batch or a stack must agree, or get `message`."""
    return _ruler(count, message=message).shape[-1]
