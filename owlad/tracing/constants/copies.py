"""Copies of plain arrays and sparse matrices. A loop that uses one matrix at every step shares one copy of it."""

import weakref
from typing import Any

import numpy as np
from scipy.sparse import issparse

from owlad.tracing.constants.checksums import without_repeats

COPY_LIMIT = 1 << 20
"""Bytes above which a tape borrows an array. Copying a data matrix would double a gradient's time and memory."""

_SHARE_FROM = 2048
_AS_BYTES_BELOW = 1 << 16

_latest: "weakref.WeakValueDictionary[Any, Any]" = weakref.WeakValueDictionary()
"""The last copy made of each array, for as long as something else holds that copy."""


def place(x: np.ndarray) -> tuple[Any, ...]:
    """A key that is equal for two views of the same entries."""
    return x.__array_interface__["data"][0], x.shape, x.strides, x.dtype


def is_immutable(x: np.ndarray) -> bool:
    """Whether `x` is read-only, and so is the array that owns its memory."""
    owner = x if x.base is None else x.base
    return isinstance(owner, np.ndarray) and owner.flags.owndata and not (owner.flags.writeable or x.flags.writeable)


def sparse_parts(x: Any) -> tuple[np.ndarray, ...]:
    """The arrays that define a sparse matrix."""
    x = x if x.format in ("csr", "csc") else x.tocsr()
    return x.data, x.indices, x.indptr


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays are identical. Unlike `==`, this takes NaN to equal itself, and tells 0.0 from -0.0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes < _AS_BYTES_BELOW or a.itemsize not in (1, 2, 4, 8) or a.dtype.hasobject:
        return a.tobytes() == b.tobytes()
    return bool((a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")).all())


def snapshot(x: np.ndarray) -> np.ndarray:
    """A copy of `x`. An earlier copy is reused if `x` has not changed, so nothing may write to the result."""
    if x.nbytes < _SHARE_FROM:
        return x.copy("K")
    core = without_repeats(x)
    kept = _latest.get(key := place(core))
    if kept is None or not same_bits(kept, core):
        kept = _latest[key] = core.copy("K")
    return kept if core.shape == x.shape else np.broadcast_to(kept, x.shape)


def sparse_snapshot(x: Any, as_format: str) -> Any:
    """As `snapshot`, for a sparse matrix."""
    kept, now = _latest.get(key := (id(x), type(x), as_format)), x.asformat(as_format)
    if kept is None or kept.shape != x.shape or not all(map(same_bits, sparse_parts(kept), sparse_parts(now))):
        kept = _latest[key] = now.copy()
    return kept


def frozen(x: Any) -> Any:
    """A keyword of a user's op, with each array in it copied. A large copy is shared, and so is read-only."""
    if type(x) is dict:
        return {key: frozen(item) for key, item in x.items()}
    if type(x) in (tuple, list):
        return type(x)(map(frozen, x))
    if isinstance(x, tuple) and hasattr(x, "_make"):
        return x._make(map(frozen, x))
    if type(x) is np.ndarray and x.nbytes > COPY_LIMIT:
        return x if is_immutable(x) else np.broadcast_to(snapshot(x), x.shape)
    if hasattr(type(x), "__array__") and hasattr(x, "copy"):  # That includes the arrays of pandas and xarray.
        return x.copy()
    return sparse_snapshot(x, x.format) if issparse(x) else x
