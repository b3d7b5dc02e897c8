"""Keep a plain array's value for later, although its owner may refill it."""

from typing import Any

import numpy as np

from owlad.core.spec import Value
from owlad.errors import TracingError

COPY_LIMIT = 1 << 20
"""Bytes above which an array is fingerprinted: copying a data matrix would double a gradient's cost."""

KEY_LIMIT = 1 << 16
"""Bytes up to which `constant_key` keys an array by its entries."""

_SHARE_FROM = 2048
_GRID_BYTES = 8192
_SAMPLES = np.append(np.random.default_rng(0).random(510), [0.0, 1.0])


class Snapshots:
    """The plain arrays that one tape or graph has kept."""

    def __init__(self, limit: float = COPY_LIMIT) -> None:
        self._limit = limit
        self._copies: dict[Any, np.ndarray] = {}
        self._prints: dict[Any, tuple[np.ndarray, bytes, str]] = {}

    def keep(self, x: Value, label: str, whole: bool = False) -> Value:
        """A value that equals `x` now, and either stays so or makes `verify` raise.

        A fingerprint reads a sample of the entries, or the `whole` array if the caller can afford that.
        """
        if type(x) is not np.ndarray:
            return self._keep_sparse(x, label) if hasattr(x, "nnz") else x
        if x.nbytes < _SHARE_FROM:
            return x.copy()
        place = (x.__array_interface__["data"][0], x.shape, x.strides, x.dtype)
        if x.nbytes > self._limit:
            mark = _fingerprint(x, whole)
            if self._prints.setdefault((*place, whole), (x, mark, label))[1] != mark:
                self.verify()
            return x
        # A loop that uses one matrix at every step should hold one copy of it.
        copy = self._copies.get(place)
        if copy is None or not np.array_equal(copy, x):
            copy = self._copies[place] = x.copy("K")
        return copy

    def watch(self, x: Value) -> None:
        """Fingerprint an input that was too large to copy."""
        if type(x) is np.ndarray and x.nbytes > self._limit:
            self.keep(x, "input")

    def _keep_sparse(self, x: Value, label: str) -> Value:
        x = x if x.format in ("csr", "csc") else x.tocsr()
        parts = tuple(self.keep(part, label) for part in (x.data, x.indices, x.indptr))
        return type(x)(parts, shape=x.shape)

    def verify(self, last: bool = False) -> None:
        """Raise if an array that was too large to copy has changed. The `last` time, let go of them all."""
        for (*_, whole), (x, mark, label) in self._prints.items():
            if _fingerprint(x, whole) != mark:
                raise TracingError(
                    f"{label}: a plain array of shape {x.shape} changed after it was used, and the "
                    f"derivative needs its old value. Arrays over {COPY_LIMIT >> 20} MB are not "
                    "copied: pass array.copy(), or use a new array each time."
                )
        if last:
            self._copies, self._prints = {}, {}


def _fingerprint(x: np.ndarray, whole: bool) -> bytes:
    if not whole or 0 in x.strides:
        return x.flat[(_SAMPLES * (x.size - 1)).astype(np.intp)].tobytes()
    # The sums of the bits along both sides of a grid change when an entry changes or moves.
    data = x.ravel("K").view(np.uint8)
    cut = len(data) - len(data) % _GRID_BYTES
    grid = data[:cut].view(np.uint64).reshape(-1, _GRID_BYTES // 8)
    return grid.sum(axis=0).tobytes() + grid.sum(axis=1).tobytes() + data[cut:].tobytes()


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
