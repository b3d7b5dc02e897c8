"""A few simple eigenvalues of a sparse symmetric pencil, A v = λ M v, and their vectors, with vᵀM v = 1.

ARPACK finds them, with no derivative. Two more ops pass on each value and each vector, and give them their rules.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse.linalg

from owlad.builders.builtin import build_aiso, build_op
from owlad.core.spec import Function, Op, Value, Values
from owlad.errors import ArgumentError, ConvergenceError, LinAlgError
from owlad.linalg.arguments import require_finite
from owlad.maths.ops.assertions import required
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import item_by_item
from owlad.sparse.direct import Solver
from owlad.sparse.entries import Entries, times_dense, total
from owlad.sparse.factors import Factors
from owlad.sparse.patterns import Pattern, diagonal_pattern
from owlad.sparse.products import sampled

WANTED: dict[str, Function] = {"LM": np.abs, "SM": lambda w: -np.abs(w), "LA": np.positive, "SA": np.negative}
"""For each `which`, the measure by which the largest eigenvalues are chosen."""

_REPEATED = (
    "eigsh: an eigenvalue is repeated, so it has no derivative. Ask for fewer, so that all are simple, or break the "
    "symmetry of the problem."
)


@dataclass(frozen=True)
class Search:
    """What ARPACK is asked for. A and M are on one pattern."""

    pattern: Pattern
    count: int
    which: str
    is_generalised: bool
    is_shifted: bool
    is_ascending: bool
    options: tuple[tuple[str, Any], ...]


def _symmetric(argument: str, data: np.ndarray, pattern: Pattern) -> Any:
    require_finite("eigsh", **{argument: data})
    matrix = pattern.holding(data).tocsc(copy=True)
    if abs(matrix - matrix.T).max() > 1e-4 * abs(matrix).max():
        raise ArgumentError(f"eigsh: {argument} is not symmetric. Pass ({argument} + {argument}.T) / 2.")
    return (matrix + matrix.T) / 2


def _arpack(a: Any, m: Any, sigma: Any, start: np.ndarray, search: Search) -> tuple[np.ndarray, np.ndarray]:
    """One pair more than is wanted, if there is room, which shows whether the last is simple."""
    size, options = a.shape[0], dict(search.options)
    count = min(search.count + 1, size - 1)
    options["ncv"] = options["ncv"] and min(options["ncv"] + 1, size)
    try:
        return scipy.sparse.linalg.eigsh(a, count, m, sigma, search.which, start, **options)  # type: ignore[no-any-return]
    except scipy.sparse.linalg.ArpackError as error:
        raise ConvergenceError(f"eigsh did not converge ({error}). Raise maxiter or ncv, or give a sigma.") from None
    except RuntimeError:
        singular = "M" if sigma is None else "A − sigma M"
        raise LinAlgError(f"eigsh: {singular} is singular. Move sigma a little, or regularise the matrix.") from None


def _search_ff(
    a: np.ndarray, m: np.ndarray, shift: np.ndarray, start: np.ndarray, search: Search
) -> tuple[np.ndarray, ...]:
    """The eigenvalues; their vectors, as rows whose largest entry is positive; and 1 for each that is simple."""
    matrix, mass = _symmetric("A", a, search.pattern), _symmetric("M", m, search.pattern)
    sigma = float(shift) if search.is_shifted else None
    w, v = _arpack(matrix, mass if search.is_generalised else None, sigma, start.astype(a.dtype), search)
    kept = np.argsort(WANTED[search.which](w if sigma is None else 1 / (w - sigma)))[-search.count :]
    kept = kept[np.argsort(w[kept])] if search.is_ascending else kept
    eps, tol = np.finfo(w.dtype).eps, dict(search.options)["tol"]
    rounding = 10 * eps * np.sum(np.abs(v) * (abs(matrix) @ np.abs(v)), axis=0) + max(1e3 * eps, tol**2) * np.abs(w)
    simple = np.sum(np.abs(w[:, None] - w) <= np.maximum.outer(rounding, rounding), axis=1) == 1
    v, sizes = v.T[kept], np.abs(v.T[kept])
    largest = np.argmax(sizes >= 0.999 * sizes.max(axis=1, keepdims=True), axis=1)  # A symmetric mode has ties.
    return w[kept], v * np.sign(v[np.arange(len(v)), largest])[:, None], simple[kept].astype(np.float64)


_search = build_op("sparse_eigen_search", _search_ff, constant=True)


def _times(data: Value, v: Value, pattern: Pattern) -> Value:
    """S v, where S is the symmetric part of the matrix."""
    return (times_dense(Entries(data, pattern), v) + times_dense(Entries(data, pattern.T), v)) / 2


def _checked(x: Value, simple: Value) -> Value:
    return x * required(simple, message=_REPEATED).astype(x.dtype)


def _value_df(idxs: Any, cp: Value, args: Values, ts: Values, *found: Value, factors: Factors) -> Value:
    # λ′ = vᵀ(A′ − λM′)v.
    v = _checked(_vector(*args, *found, factors=factors), found[2])
    return v @ times_dense(Entries(ts[0] - cp * ts[1], factors.pattern), v)


def _value_dr(idxs: Any, args: Values, cp: Value, ca: Value, *found: Value, factors: Factors) -> Values:
    v = _checked(_vector(*args, *found, factors=factors), found[2])[:, None]
    aa = ca * sampled(v, v, pattern=factors.pattern)
    return [-cp * aa if i else aa for i in idxs]


def _vector_df(
    idxs: Any, v: Value, args: Values, ts: Values, w: Value, vp: Value, simple: Value, factors: Factors
) -> Value:
    # (A − λM)v′ = −(A′ − λM′ − λ′M)v is singular along v. By Nelson's method (1976), adding to the diagonal where v is
    # largest picks one solution and keeps the pattern. Then vᵀMv = 1 fixes the part along v.
    (a, m), (at, mt), pattern = args, ts, factors.pattern
    value, mv = v @ _times(a, v, pattern), _times(m, v, pattern)
    change = _times(at - value * mt, v, pattern)
    shifted = a - value * m
    shifted = (shifted + shifted[pattern.find(pattern.T)]) / 2
    is_pinned = (pattern.rows == pattern.columns) & (pattern.rows == np.argmax(np.abs(vp)))
    solver = Solver("eigsh", Entries(_checked(shifted, simple) + is_pinned * _scale(a, m, w), pattern))
    solver.factors = factors
    y = solver.solve((v @ change) * mv - change)
    return y - (mv @ y + v @ _times(mt, v, pattern) / 2) * v


def _scale(a: Value, m: Value, w: Value) -> Value:
    """The size of the entries of A − λM. Any size gives the same result, so it has no derivative."""
    return np.max(np.abs(detach(a))) + np.abs(w) * np.max(np.abs(detach(m)))


_value: Op = build_aiso("sparse_eigenvalue", lambda a, m, w, v, simple, factors: w, _value_df, _value_dr, extras=3)
_vector: Op = build_aiso("sparse_eigenvector", lambda a, m, w, v, simple, factors: v, _vector_df, None, extras=3)

for _op in (_search, _value, _vector):
    _op.spec.batch = item_by_item(_op.spec)


def eigenpairs(
    a: Entries, m: Entries | None, count: int, sigma: Value, start: Value, which: str, vectors: bool, **options: Any
) -> Any:
    """As `scipy.sparse.linalg.eigsh`, for real matrices of one floating dtype."""
    ones = Entries(np.ones(a.shape[0], a.data.dtype), diagonal_pattern(a.shape[0]))
    terms = [a, ones if m is None else m]
    places = [x.pattern for x in (*terms, *[term.T for term in terms], ones)]
    blank = total([Entries(np.zeros(pattern.size, a.data.dtype), pattern) for pattern in places]).summed()
    args = [total([blank, term]).summed().data for term in terms]
    is_shifted = sigma is not None
    search = Search(
        blank.pattern, count, which, m is not None, is_shifted, vectors or is_shifted, tuple(options.items())
    )
    start = np.random.default_rng(0).uniform(-1, 1, a.shape[0]) if start is None else start  # Fixed, so results repeat.
    found = _search(*args, np.float64(0) if sigma is None else sigma, start, search=search)
    pairs = [([*args, *(x[i] for x in found)], Factors(blank.pattern)) for i in range(count)]
    values = np.stack([_value(*operands, factors=factors) for operands, factors in pairs])
    if not vectors:
        return values
    return values, np.stack([_vector(*operands, factors=factors) for operands, factors in pairs], axis=1)
