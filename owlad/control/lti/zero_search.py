"""Find the finite zeros of a plain system.

The zeros are the points where [[A − sI, B], [C, D]] loses rank. An output with no direct term confines the state to a
subspace, which leaves a smaller system with the same zeros (Emami-Naeini and Van Dooren, 1982). When that has been done
to the system and to its dual, D is invertible, and the zeros are the eigenvalues of A − BD⁻¹C. Elimination takes the
place of their rotations, so that a small entry is told from one in which terms have cancelled.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from owlad.builders.builtin import build_op
from owlad.control.derivative_checks import check_finite
from owlad.control.lti.blocks import Matrices, dual
from owlad.control.lti.scales import plain_scales


def finite_zeros(system: Matrices, discrete: bool) -> tuple[np.ndarray, int]:
    """The zeros, and the rank that the transfer matrix has elsewhere."""
    eps = float(np.finfo(system[0].dtype).eps)
    scaled, rate = _at_one_rate(system, discrete)
    for _ in range(2):
        scaled = dual(_reduced(scaled, eps))
    A, B, C, D = scaled
    zeros = scipy.linalg.eigvals(A - B @ np.linalg.solve(D, C) if D.size else A) if A.size else np.zeros(0, complex)
    return rate * zeros, len(D)


def _at_one_rate(system: Matrices, discrete: bool) -> tuple[Matrices, float]:
    """The system in units in which its fastest rate, its links and its gain at that rate are all about 1."""
    A, B, C, D = (x.astype(float) for x in system)
    scales = plain_scales(A, B, C, discrete)
    rate = 2 ** np.rint(np.log2(np.abs(A * (scales / scales[:, None])).max(initial=0) or 1))
    rate = max(rate, 1) if discrete else rate
    A, B = A / rate, B / rate
    scales = plain_scales(np.abs(A) + np.eye(len(A)), B, C)
    A, B, C = A * (scales / scales[:, None]), B / scales[:, None], C * scales
    inputs = _power_of_two(np.abs(B).max(axis=0, initial=0))
    outputs = _power_of_two(np.abs(np.hstack([C, D / inputs])).max(axis=1, initial=0))[:, None]
    others = _power_of_two(np.abs(np.vstack([B / inputs, D / inputs / outputs])).max(axis=0, initial=0))
    return (A, B / inputs / others, C / outputs, D / inputs / others / outputs), rate


def _power_of_two(sizes: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _reduced(system: Matrices, eps: float) -> Matrices:
    """A system with the same zeros, whose D has independent rows."""
    A, B, C, D = system
    n = len(A)
    pencil = np.block([[A, B], [C, D]])
    settled: list[int] = []  # The columns of D that have a pivot. Their rows are the first ones of [C, D].
    while len(pencil) > n + len(settled):
        first = n + len(settled)
        pencil[first:] /= _power_of_two(np.abs(pencil[first:]).max(axis=1, initial=0))[:, None]
        for k, column in enumerate(settled):
            pencil[first:] = _eliminated(pencil[first:], pencil[n + k], n + column, eps)
        direct = pencil[first:, n:]
        direct[np.abs(direct) <= 30 * eps * np.abs(pencil[first:]).max(axis=1, initial=0)[:, None]] = 0
        if direct.any():
            row, column = np.unravel_index(np.abs(direct).argmax(), direct.shape)
            pencil[[first, first + row]] = pencil[[first + row, first]]
            settled.append(int(column))
        elif pencil[first].any():
            pencil, n = _confined(pencil, first, n, eps), n - 1
        else:
            pencil = np.delete(pencil, first, axis=0)
    return pencil[:n, :n], pencil[:n, n:], pencil[n:, :n], pencil[n:, n:]


def _confined(pencil: np.ndarray, row: int, n: int, eps: float) -> np.ndarray:
    """The pencil without one state, on the subspace where output `row` is zero. Its derivative takes its place."""
    state = int(np.abs(pencil[row, :n]).argmax())
    constraint = pencil[row] / pencil[row, state]
    pencil = pencil.copy()
    pencil[row] = _without_noise(constraint[:n] @ pencil[:n], np.abs(constraint[:n]) @ np.abs(pencil[:n]), eps)
    pencil = _eliminated(pencil, constraint, state, eps)
    return np.delete(np.delete(pencil, state, axis=0), state, axis=1)


def _eliminated(rows: np.ndarray, pivot_row: np.ndarray, column: int, eps: float) -> np.ndarray:
    return _without_noise(rows - np.outer(rows[:, column] / pivot_row[column], pivot_row), np.abs(rows), eps)


def _without_noise(sums: np.ndarray, sizes: np.ndarray, eps: float) -> np.ndarray:
    return np.where(np.abs(sums) <= eps**0.75 * sizes, 0, sums)


def _search_one(A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray, discrete: bool) -> tuple[Any, int, int]:
    check_finite("zeros", A, B, C, D)
    found, rank = finite_zeros((A, B, C, D), discrete)
    return np.concatenate([np.sort_complex(found), np.zeros(len(A) - len(found))]), len(found), rank


def _search_ff(A: np.ndarray, *rest: np.ndarray, discrete: bool) -> Any:
    dtypes: list[Any] = [np.promote_types(A.dtype, np.complex64), int, int]
    each = partial(_search_one, discrete=discrete)
    return np.vectorize(each, dtypes, signature="(n,n),(n,m),(p,n),(p,m)->(n),(),()")(A, *rest)


search = build_op("find_zeros", _search_ff, cores=(2, 2, 2, 2), constant=True)
"""The zeros, padded to one for each state; their number; and the rank."""
