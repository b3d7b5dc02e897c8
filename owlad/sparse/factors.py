"""SuperLU's factors of plain matrices, kept so that one factorisation serves a solve and all its derivatives."""

import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse.linalg

from owlad.errors import LinAlgError
from owlad.linalg.arguments import require_finite
from owlad.sparse.patterns import Pattern

KEPT_ENTRIES = 1 << 22
"""The most entries in the earlier factors of all solves. A batch or a loop's reverse sweep asks for those again."""

_LOCK = threading.RLock()
_KEEPERS: "weakref.WeakValueDictionary[int, Factors]" = weakref.WeakValueDictionary()
"""Those that have met more than one matrix, by their ids."""

_PROBES = 12  # More than the six ways in which a body can move rigidly.
_GAP = 1e4  # The ratio of neighbouring singular values that sets a null space apart.


class Factors:
    """Gives the LU factors of the matrices on one pattern. It is a keyword of a solve, and of the solves in its rules.

    Factors are no array, so they cannot be an operand. They are looked up by the matrix's entries, and are made again
    if they have been dropped. So a result never depends on what is kept here. Unless `is_strict`, only a pivot that
    is exactly 0 makes a matrix singular.
    """

    exported_as = "owlad.sparse.factors.Factors"

    def __init__(self, pattern: Pattern, options: tuple[tuple[str, Any], ...] = (), is_strict: bool = True) -> None:
        self.pattern, self.options, self.is_strict = pattern, options, is_strict
        self._kept: dict[Any, Any] = {}
        self._entries = 0

    def __iter__(self) -> Iterator[Any]:
        return iter((self.pattern, self.options, self.is_strict))

    def __reduce__(self) -> Any:
        return Factors, tuple(self)

    def __hash__(self) -> int:
        return hash(self.pattern)

    def __eq__(self, other: object) -> bool:
        return type(other) is Factors and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"<LU factors of {self.pattern}>"

    def of(self, data: np.ndarray, name: str) -> Any:
        """The factors of the matrix with these entries. `name` is the user's function, for errors."""
        key = data.dtype, data.tobytes()
        with _LOCK:
            if (lu := self._kept.pop(key, None)) is not None:
                self._kept[key] = lu  # It is now the latest.
                return lu
            _make_room(self)
        lu = self._factorise(data, name)
        with _LOCK:
            if self._kept.setdefault(key, lu) is lu:
                self._entries += _size(lu)
        return lu

    def _factorise(self, data: np.ndarray, name: str) -> Any:
        require_finite(name, a=data)
        a = self.pattern.holding(data).tocsc(copy=True)
        options = {key: dict(value) if key == "options" else value for key, value in self.options}
        factorise = scipy.sparse.linalg.spilu if options.pop("is_incomplete", False) else scipy.sparse.linalg.splu
        try:
            lu = factorise(a, **options)
        except RuntimeError:
            lu = None
        if lu is None or (self.is_strict and _is_singular(a, lu)):
            raise LinAlgError(
                f"{name}: the sparse matrix is singular to working precision, or lacks full rank. "
                "Check for a missing boundary condition or an empty row, or regularise it."
            )
        return lu


def _size(lu: Any) -> int:
    """The memory that factors hold, in entries. SuperLU sets some aside for each row, and for the whole."""
    return int(lu.nnz + 20 * lu.shape[0] + 2048)


def _make_room(factors: Factors) -> None:
    """Before `factors` meets another matrix, drop the oldest of whichever keeps most, until all are within bounds."""
    if not factors._kept:
        return
    _KEEPERS[id(factors)] = factors
    # The others' latest factors may still be wanted for a derivative.
    keepers = [keeper for keeper in _KEEPERS.values() if keeper is factors or len(keeper._kept) > 1]
    while sum(keeper._entries for keeper in keepers) > KEPT_ENTRIES:
        largest = max(keepers, key=lambda keeper: keeper._entries)
        largest._entries -= _size(largest._kept.pop(next(iter(largest._kept))))
        keepers = [keeper for keeper in keepers if keeper is factors or len(keeper._kept) > 1]


@np.errstate(all="ignore")
def _is_singular(a: Any, lu: Any) -> bool:
    """Whether only rounding kept a pivot from 0, as it does for a structure with no supports.

    A finely meshed beam is as badly conditioned as that, and yet is solved to several digits. So a suspect must also
    have a null space, which A⁻¹ magnifies far more than any other direction, or else lose every digit of a solution.
    """
    magnitudes, rng = abs(a), np.random.default_rng(0)
    if not _is_ill_conditioned(magnitudes, lu, rng):
        return False
    x = lu.solve((magnitudes @ rng.normal(size=(a.shape[0], min(_PROBES, a.shape[0])))).astype(a.dtype))
    if not np.isfinite(x).all():
        return False
    x /= np.abs(x).max()
    gains = np.linalg.svd(x, compute_uv=False)
    return bool(np.any(gains[:-1] > _GAP * gains[1:]) or np.abs(lu.solve(a @ x) - x).max() > 0.5)


def _is_ill_conditioned(magnitudes: Any, lu: Any, rng: np.random.Generator) -> bool:
    """Whether the condition number under the best scaling nears 1/ε. So a penalty of 10³⁰ does not count.

    That is the spectral radius of |A⁻¹||A|, which the power method gauges. One solve nearly always clears a matrix.
    """
    x = np.ones(magnitudes.shape[0])
    weights = rng.uniform(0.5, 1.5, len(x))
    for _ in range(4):
        x = np.abs(lu.solve((weights * (magnitudes @ x)).astype(magnitudes.dtype)))
        if not 0.2 / np.finfo(magnitudes.dtype).eps < (growth := x.max(initial=0)) < np.inf:
            return False
        x /= growth
    return True
