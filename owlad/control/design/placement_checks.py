"""The parts of pole placement that have no derivative: its checks, and the arbitrary vectors that it starts from."""

import warnings
from typing import Any

import numpy as np
import scipy.linalg

from owlad.builders.builtin import build_op
from owlad.control.derivative_checks import check_finite
from owlad.errors import ArgumentError, LinAlgError
from owlad.linalg import AccuracyWarning

ROUNDING = 500
"""What is within this many rounding errors of zero counts as zero."""


def generic(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """A fixed matrix with no pattern that a model could share."""
    return np.sin(np.arange(1.0, rows * columns + 1) ** 2).reshape(rows, columns).astype(dtype)


def _show(pole: complex) -> str:
    return f"{pole:.4g}" if pole.imag else f"{pole.real + 0:.4g}"


def _starts(poles: np.ndarray) -> np.ndarray:
    """A row for each pole, from which its eigenvector starts. It is real for a real pole, and conjugate in a pair."""
    n, slack = len(poles), ROUNDING * np.finfo(poles.dtype).eps * np.abs(poles)
    starts, parts = np.zeros((n, n), poles.dtype), generic(2 * n, n, float)
    waiting = list(range(n))
    while waiting:
        i = waiting.pop(0)
        if abs(poles[i].imag) <= slack[i]:
            starts[i] = parts[i]
            continue
        j = next((j for j in waiting if abs(poles[j] - poles[i].conj()) <= slack[i]), None)
        if j is None:
            raise ArgumentError(
                f"place: the pole {_show(poles[i])} has no conjugate, so no real gain can place it. "
                f"Put {_show(poles[i].conj())} in the list too."
            )
        waiting.remove(j)
        starts[i], starts[j] = parts[i] + 1j * parts[n + i], parts[i] - 1j * parts[n + i]
    return starts


def _rank_of_controllable(A: np.ndarray, B: np.ndarray) -> int:
    """The rank of B, or an error that names the modes which the inputs do not reach."""
    tolerance, lengths = ROUNDING * np.finfo(A.dtype).eps, np.linalg.norm(B, axis=0)
    coupling, rest, ranks = B / np.where(lengths > 0, lengths, 1), A.astype(float), []
    while len(rest):  # Split off the states that are reached directly. They are the inputs of the others.
        turn, sizes, _ = np.linalg.svd(coupling)
        ranks.append(rank := int(np.sum(sizes > tolerance)))
        if not rank:
            modes = ", ".join(map(_show, np.linalg.eigvals(rest)[:6]))
            raise LinAlgError(
                f"place: (A, B) is not controllable: no gain moves the poles at {modes}, which the input does not "
                "reach. Add an input that does, or leave those states out. For an observer, (A, C) must be observable."
            )
        rest = turn.T @ rest @ turn
        coupling, rest = rest[rank:, :rank] / (np.abs(A).max() or 1), rest[rank:, rank:]
    return ranks[0]


def _survey_ff(A: np.ndarray, B: np.ndarray, poles: np.ndarray) -> Any:
    check_finite("place", A, B, poles)
    rank = np.vectorize(_rank_of_controllable, [np.int64], signature="(n,n),(n,m)->()")(A, B)
    starts = np.vectorize(_starts, [poles.dtype], signature="(n)->(n,n)")(poles)
    stack = np.broadcast_shapes(rank.shape, poles.shape[:-1])
    return np.broadcast_to(rank, stack).copy()[()], np.broadcast_to(starts, stack + starts.shape[-2:]).copy()


def _null_space_ff(pencil: np.ndarray) -> np.ndarray:
    return np.conj(np.linalg.qr(np.conj(pencil).mT, "complete")[0][..., pencil.shape[-2] :]).mT


def _is_singular_ff(rows: np.ndarray) -> np.ndarray:
    sizes = np.linalg.svd(rows / np.linalg.norm(rows, axis=-1, keepdims=True), compute_uv=False)
    return sizes[..., -1] < 20 * np.finfo(rows.dtype).eps * sizes[..., 0]


def _check_one(A: np.ndarray, B: np.ndarray, K: np.ndarray, poles: np.ndarray) -> bool:
    # A repeated pole is split by rounding, so compare the characteristic polynomials, at a point near each pole.
    error, sizes = np.inf, np.abs(poles)
    if np.isfinite(K).all():
        placed = scipy.linalg.eigvals(A.astype(float) - B.astype(float) @ K)
        radii = np.where(sizes > 1e-6 * sizes.max(), sizes, sizes.max() or np.abs(A).max() or 1)
        points = (poles + radii * (0.31 + 0.43j))[:, None]
        error = np.abs(np.prod((points - placed) / (points - poles), axis=1) - 1).max()
    cause = (
        "(A, B) is nearly uncontrollable, or the poles are too many for so few inputs, or too far from those of A. "
        "Move them less, or use lqr."
    )
    if not error < 0.1:
        raise LinAlgError(f"place: the poles cannot be placed, since rounding the gain moves them away. {cause}")
    if error > np.finfo(A.dtype).eps ** (1 / 3):
        warnings.warn(f"place: the poles are placed only to {error:.0e}. {cause}", AccuracyWarning, stacklevel=2)
    return True


def _check_ff(*operands: np.ndarray) -> np.ndarray:
    return np.vectorize(_check_one, [bool], signature="(n,n),(n,m),(m,n),(n)->()")(*operands)[()]


survey = build_op("place_survey", _survey_ff, cores=(2, 2, 1), constant=True)
"""``survey(A, B, poles)`` checks that the poles can be placed, and gives the rank of B and the starting vectors."""

null_space = build_op("place_null_space", _null_space_ff, cores=(2,), constant=True)
"""Rows that complete a wide matrix to an invertible one. Any such rows give the same gain."""

is_singular = build_op("place_is_defective", _is_singular_ff, cores=(2,))

check_placed = build_op("place_check", _check_ff, cores=(2, 2, 2, 1))
"""``check_placed(A, B, K, poles)`` is True, or raises. The gain is multiplied by it, so that a graph keeps it."""
