"""Pole placement with several inputs by the method of Tits and Yang (1996), which python-control takes from SciPy.

Each eigenvector of the closed loop lies in a subspace that its pole fixes. Two at a time move to where |det X| is
largest. The search stops well short of its limit, so the gain depends on the start, on the order and on the test of
convergence. Those are python-control's here, and the derivative is that of the steps taken.
"""

import numpy as np

from owlad import linalg
from owlad.control.arguments import every_item
from owlad.control.design.placement_checks import generic, null_space
from owlad.control.lti.coincidences import while_zero
from owlad.core.spec import Value
from owlad.maths.ops.comparisons import detach

SWEEPS, TOLERANCE, LEAST_VOLUME = 30, 1e-3, 2.0**-26

_TURN = np.array([[0.0, 1.0], [-1.0, 0.0]])
_JUMPS = (
    "place: python-control's gain for several inputs jumps here, as an entry changes sign, so it has no derivative. "
    "Use owlad.control.place, whose gain is smooth."
)


def tits_yang(A: Value, B: Value, reals: Value, pairs: Value) -> Value:
    """The gain for sorted real poles, and for the sorted lower pole of each conjugate pair. B has full rank."""
    n, m = B.shape
    X = np.eye(n) if m >= n else _eigenvectors(A, B, reals, pairs)
    first = np.eye(n)[:, len(reals) :: 2]
    spin = (np.roll(first, 1, axis=0) * pairs.imag) @ first.T
    modes = np.diag(np.concatenate([reals, np.repeat(pairs.real, 2)])) + spin - spin.T
    return np.linalg.pinv(B) @ (A - linalg.linsolve(X.T, (X @ modes).T).T)


def _eigenvectors(A: Value, B: Value, reals: Value, pairs: Value) -> Value:
    """A column for each real pole, and the real and imaginary parts of one for each pair."""
    unforced = _complement(B)
    columns, projectors = [], []
    for pole in (*reals, *pairs):
        basis = _complement((A - pole * np.eye(len(A))).T @ unforced)
        parts = _parts(np.sum(basis, axis=1))
        columns += parts
        projectors += [basis @ np.conj(basis).T] * len(parts)
    X, done = np.stack(columns, axis=1), np.False_
    for _ in range(SWEEPS):
        for i, j in _schedule(len(reals), len(A)):
            _improve(columns, projectors, i, j)
        before, X = X, np.where(done, X, np.stack(columns, axis=1))
        old, new = (np.abs(np.linalg.det(detach(x))) for x in (before, X))
        done = done | ((np.abs(new - old) < TOLERANCE * new) & (new > LEAST_VOLUME))
        if np.all(every_item(done)):
            break
    return X


def _parts(x: Value) -> list[Value]:
    """The real columns for the unit vector along `x`."""
    x = x / np.linalg.norm(x)
    return [x.real, x.imag] if x.dtype.kind == "c" else [x]


def _complement(M: Value) -> Value:
    """The orthonormal columns that Householder's reflections add to those of M, with LAPACK's signs."""
    Q = np.eye(len(M), dtype=M.dtype)
    for _ in range(M.shape[1]):
        x, first = M[:, 0], np.eye(len(M))[0]
        lead, length = x[0].real, np.linalg.norm(x)
        length = while_zero(length, np.where(lead == 0, lead, 0), x, _JUMPS)
        v = x + np.where(np.signbit(detach(lead)), -length, length) * first
        reflection = np.eye(len(M)) - np.outer(v, np.conj(v)) / (np.conj(x) @ v)
        Q, M = (Q @ reflection)[:, 1:], (np.conj(reflection).T @ M)[1:, 1:]
    return Q


def _schedule(reals: int, n: int) -> list[tuple[int, int]]:
    """The pairs of columns in one sweep: five rounds of the real ones, each followed by the complex ones."""
    half = reals // 2
    gaps = range(2, reals - half)
    rounds = [
        [(reals - 1, 0)] * bool(reals) + [(i, i + 1) for i in range(1, reals - 1, 2)],
        [(i, i + 1) for i in range(0, reals - 1, 2)],
        [(i, i + gap) for gap in gaps for i in range(half)],
        [(i, (i + gap) % reals) for gap in gaps for i in range(half, reals)],
        [(i, i + half) for i in range(half)],
    ]
    rounds = [[(0, 0)]] * len(rounds) if reals == 1 else rounds
    return [pair for round_ in rounds for pair in (*round_, *((i, i + 1) for i in range(reals, n, 2)))]


def _improve(columns: list[Value], projectors: list[Value], i: int, j: int) -> None:
    """Move columns i and j within their subspaces, to span the most area in the plane U normal to the others."""
    others = np.stack([x for k, x in enumerate(columns) if k not in (i, j)])
    n, free = len(columns), len({i, j})
    U = linalg.qr(linalg.linsolve(np.concatenate([others, null_space(others)]), np.eye(n, free, free - n)))[0]
    first, second = projectors[i] @ U, projectors[j] @ U
    if i == j:
        (columns[i],) = _parts(first[:, 0])
    elif first.dtype.kind == "c":
        columns[i], columns[j] = _parts(first @ _dominant(1j * _TURN @ U.T @ first))
    else:
        (columns[i],) = _parts(first @ _dominant(_TURN @ U.T @ second @ _TURN.T @ U.T @ first))
        (columns[j],) = _parts(second @ _TURN @ U.T @ columns[i])


def _dominant(N: Value) -> Value:
    """The eigenvector for the larger of the two real eigenvalues of N."""
    mean = np.trace(N).real / 2
    centred = N - mean * np.eye(2)
    radius = np.sqrt(np.trace(centred @ centred).real / 2)
    return (centred + np.where(mean < 0, -radius, radius) * np.eye(2)) @ generic(2, 1, float)[:, 0]
