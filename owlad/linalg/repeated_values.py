"""Helpers for eigenvectors and singular vectors: repeated values, the warnings for them, and complex phases.

A *cluster* is a set of values that are equal up to rounding. Its vectors are any basis of a subspace, and have no
derivative. The rules leave out the terms that divide by a gap inside a cluster. Such vectors are called *suspect*,
and pass through `watch`, which warns if a tangent or an adjoint reaches them.

A complex vector is unique only up to a phase. LAPACK fixes that by making one entry real: the vector's *anchor*.
"""

import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.handles import Array, Handle, hold
from owlad.arrays.indices import is_basic, normalise
from owlad.arrays.views import View
from owlad.builders.builtin import build_siso, linear
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Op, Value
from owlad.errors import CompileError
from owlad.kinks.reports import POLICY
from owlad.maths.ops.casts import conj
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.callers import warn
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced

ROUNDING = 32
"""The factorisation moves a value by up to this many times √n · eps · ‖A‖."""

INHERITED = 0.75
"""Rounding in the code that computed A may split equal values further: by up to eps to this power, times ‖A‖."""

REPEATED = (
    "{}: a derivative depends on vectors that are not unique (those of repeated values, or the extra columns "
    "of a full factor), as does a second derivative of repeated values. Their coupling was dropped, so the "
    "result may be wrong. For a function of a matrix, use owlad.linalg.expm, logm or sqrtm, which are smooth there."
)


def tolerance(values: np.ndarray) -> Any:
    """How far rounding can split equal values, relative to the matrix's norm."""
    return ROUNDING * values.shape[-1] ** 0.5 * np.finfo(values.dtype).eps


def close_pairs(values: np.ndarray) -> np.ndarray:
    """Which pairs of plain, well-conditioned values are in one cluster. Each is close to itself."""
    width = max(tolerance(values), np.finfo(values.dtype).eps ** INHERITED) * np.abs(values).max(axis=-1, initial=0)
    return np.abs(values[..., None] - values[..., None, :]) <= width[..., None, None]


def in_cluster(close: np.ndarray) -> np.ndarray:
    """Which values are close to another, as a row that broadcasts over their vectors."""
    return np.count_nonzero(close, axis=-2, keepdims=True) > 1


def divide_where(a: Value, b: Value, dropped: Value) -> Value:
    """a / b, and 0 where `dropped`."""
    return np.where(dropped, a.dtype.type(0), a / np.where(dropped, b.dtype.type(1), b))


def over_gaps(p: Value, values: Value, close: Value) -> Value:
    """Pᵢⱼ / (λⱼ − λᵢ) between clusters, and 0 inside them."""
    return divide_where(p, values[..., None, :] - values[..., None], close)


def _same(a: Value, suspect: Value, message: str) -> Value:
    shape = np.broadcast_shapes(a.shape, suspect.shape)
    return a if shape == a.shape else np.broadcast_to(a, shape)


def _alarm_ff(a: Value, suspect: Value, message: str) -> Value:
    if suspect.any():
        warn(message)
    return _same(a, suspect, message)


def _unless_silent(a: Value, suspect: Value, message: str) -> Value:
    """Compiled code needs no alarm where nothing can ever be suspect."""
    if isinstance(suspect, Traced) or suspect.any():  # To apply `alarm` here would warn of the compiler's samples.
        raise CompileError("it may have to warn of repeated values")
    return _same(a, suspect, message)


alarm: Op = linear(
    "alarm", _alarm_ff, lambda ap, cp, ca, suspect, message: ca, extras=1, pointwise=True, decomposition=_unless_silent
)
"""`a` unchanged, with a warning if any of `suspect` holds. Rules apply it to a tangent or an adjoint."""

_watch = build_siso(
    "watch",
    _same,
    df=lambda cp, ap, at, suspect, message: alarm(at, suspect, message=message),
    dr=lambda ap, cp, ca, suspect, message: alarm(ca, suspect, message=message),
    extras=1,
    pointwise=True,
    reads=[""],
    decomposition=_same,
)


def watch(a: Value, suspect: Value, message: str) -> Value:
    """`a`, with a warning if it is differentiated while any of `suspect` holds."""
    return _watch(a, suspect, message=message) if isinstance(a, Traced) else a


def ties_checked(values: Value, descending: bool = False) -> Value:
    """The sorted `values`. Under `debug_kinks` they are sorted again, so that it sees a tie."""
    if POLICY.get().order > 1 or not isinstance(values, Traced):
        return values
    return -np.sort(-values) if descending else np.sort(values)


class Vectors(Array):
    """The matrix of vectors that the user gets. `watch` is applied when it is first used, to the part that is used.

    Forward mode differentiates each result at once, and would otherwise warn of unused vectors.
    """

    __slots__ = ("_pending",)

    def __init__(self, vectors: Value, suspect: Value, message: str) -> None:
        super().__init__(None)
        del self._value
        self._pending: Any = vectors, suspect, message

    def __getattr__(self, name: str) -> Value:
        if name != "_value":
            raise AttributeError(f"A traced array has no attribute {name!r}.")
        self._value, self._pending = watch(*self._pending), None
        return self._value

    @property  # type: ignore[misc]
    def shape(self) -> tuple[int, ...]:
        return (self._pending[0] if self._pending else self._value).shape

    @property
    def dtype(self) -> np.dtype:
        return (self._pending[0] if self._pending else self._value).dtype

    def __getitem__(self, index: Any) -> Value:
        if self._pending is None:
            return super().__getitem__(index)
        index, (vectors, suspect, message) = normalise(index), self._pending
        suspect = np.broadcast_to(suspect, vectors.shape)
        part = watch(_take(vectors, index), _take(suspect, index), message)
        return View(self, operator.itemgetter(index), part, index) if part.shape and is_basic(index) else hold(part)


def _take(a: Value, index: Any) -> Value:
    return HOOKS.getitem(a, index)


def is_held(*arguments: Value) -> bool:
    """Whether the user passed a handle, and so expects handles back."""
    return any(isinstance(pack(x), Handle) for x in arguments)


def hand_over(name: str, vectors: Value, suspect: Value, held: bool) -> Value:
    """A matrix of vectors for the function `name` to return, set up to warn if a suspect one is differentiated."""
    if held and isinstance(vectors, Traced):
        return Vectors(vectors, suspect, REPEATED.format(name))
    return hold(vectors) if held else watch(vectors, suspect, REPEATED.format(name))


def anchors_in_row(vectors: np.ndarray, row: int) -> np.ndarray:
    """A mask of each vector's anchor, which is in `row`. An entry that is too small to fix the phase is left out."""
    anchors = np.zeros(vectors.shape, bool)
    if is_complex(vectors) and vectors.size:
        anchors[..., row, :] = np.abs(vectors[..., row, :]) > np.finfo(vectors.dtype).eps ** 0.5
    return anchors


def phase_drift(v: Value, vt: Value, anchors: Value) -> Value:
    """The rate at which the tangent `vt` turns each column's anchor away from the real axis."""
    return np.sum(divide_where(vt, v, ~anchors), axis=-2, keepdims=True).imag


def phase_drift_adjoint(v: Value, weight: Value, anchors: Value) -> Value:
    """The adjoint of `phase_drift`."""
    return divide_where(1j * weight, conj(v), ~anchors)


def overlap(a: Value, b: Value) -> Value:
    """aⱼᴴbⱼ for each column j, as a row."""
    return np.sum(conj(a) * b, axis=-2, keepdims=True)


_complement = build_siso(
    "complement",
    lambda basis, rest: rest,
    # QᴴQ⊥ = 0 gives QᴴQ⊥′ = −Q′ᴴQ⊥. This is the smallest Q⊥′ that satisfies it.
    df=lambda cp, ap, at, rest: -(ap @ (adjoint(at) @ cp)),
    dr=lambda ap, cp, ca, rest: -(cp @ (adjoint(ca) @ ap)),
    extras=1,
    cores=(2, 2),
    decomposition=lambda basis, rest: rest,
)


def complete(basis: Value, suspect: Value, rest: Value) -> tuple[Value, Value]:
    """The square unitary matrix that extends `basis` by the constant columns `rest`, and which columns are suspect."""
    extra = rest.shape[-1]
    if not extra:
        return basis, suspect
    doubtful = np.any(suspect, axis=-1, keepdims=True) | (extra > 1 or is_complex(basis))
    suspect = np.concatenate([suspect, np.broadcast_to(doubtful, (*doubtful.shape[:-1], extra))], axis=-1)
    return np.concatenate([basis, _complement(basis, rest)], axis=-1), suspect
