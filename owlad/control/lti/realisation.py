"""State-space matrices for a transfer function."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from owlad.control.arguments import every_item, reals, vector
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.tracing.traced import Traced

Matrices = tuple[Value, Value, Value, Value]

RANK_TOLERANCE = 1e-11
"""A direction counts as unreachable if its coupling to the reachable states is at most this fraction of ‖A‖."""


def companion(name: str, num: Value, den: Value) -> Matrices:
    """The controllable canonical form of num(s) / den(s), whose coefficients may be traced."""
    num, den = reals(name, num=num, den=den)
    num, den = _trimmed(vector(name, "num", num)), _trimmed(vector(name, "den", den))
    if not den.size or np.any(every_item(den[0] == 0)):
        raise ArgumentError(f"{name}: the denominator's leading coefficient is zero. Leave it out, or give another.")
    n = den.size - 1
    if num.size > den.size:
        raise ArgumentError(
            f"{name}: the transfer function is improper (degree {num.size - 1} over {n}), so it has no state-space "
            "form. Filter the derivative, as in s / (τs + 1), or multiply it into the plant first."
        )
    b = np.concatenate([np.zeros(den.size - num.size, num.dtype), num]) / den[0]
    a = den[1:] / den[0]
    first = np.eye(n, 1, dtype=den.dtype)
    return np.eye(n, k=-1, dtype=den.dtype) - first * a, first, (b[1:] - b[0] * a)[None], b[:1, None]


def _trimmed(coefficients: Value) -> Value:
    # A traced zero stays, since its derivative need not be zero.
    return coefficients if isinstance(coefficients, Traced) else np.trim_zeros(coefficients, "f")


def realise(name: str, nums: Sequence[Sequence[Value]], dens: Sequence[Sequence[Value]]) -> Matrices:
    """A realisation of a matrix of plain transfer functions. It is minimal if there are several entries."""
    outputs, inputs = len(nums), len(nums[0])
    entries = {(i, j): companion(name, nums[i][j], dens[i][j]) for i in range(outputs) for j in range(inputs)}
    if len(entries) == 1:
        return entries[0, 0]
    A = scipy.linalg.block_diag(*(a for a, _, _, _ in entries.values()))
    B = np.vstack([b * np.eye(inputs)[j] for (_, j), (_, b, _, _) in entries.items()])
    C = np.hstack([np.eye(outputs)[:, [i]] * c for (i, _), (_, _, c, _) in entries.items()])
    D = np.reshape([d for _, _, _, d in entries.values()], (outputs, inputs))
    return *minimal(A, B, C), D


def minimal(A: np.ndarray, B: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The controllable and observable part of a plain system."""
    if A.size:
        A, _, _, scale, _ = scipy.linalg.lapack.dgebal(A, scale=1)
        B, C = B / scale[:, None], C * scale
    for _ in range(2):
        basis = _reachable(A, B)
        seen = C @ basis
        seen[np.linalg.norm(seen, axis=1) <= RANK_TOLERANCE * np.linalg.norm(C, axis=1)] = 0
        A, B, C = (basis.T @ A @ basis).T, seen.T, (basis.T @ B).T  # The second pass works on the dual system.
    return A, B, C


def _reachable(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the span of B, AB, A²B, …"""
    basis = np.zeros((len(A), 0))
    lengths = np.linalg.norm(B, axis=0)
    fresh = B[:, lengths > 0] / lengths[lengths > 0]
    while fresh.size and basis.shape[1] < len(A):
        for _ in range(2):  # One pass of Gram-Schmidt loses orthogonality.
            fresh = fresh - basis @ (basis.T @ fresh)
        directions, sizes, _ = np.linalg.svd(fresh, full_matrices=False)
        directions = directions[:, sizes > RANK_TOLERANCE]
        basis, fresh = np.hstack([basis, directions]), A @ directions / (np.linalg.norm(A) or 1)
    return basis
