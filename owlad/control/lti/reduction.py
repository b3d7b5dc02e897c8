"""Remove the modes of a plain system that its inputs do not reach, or its outputs do not see.

A rank test on the whole of A would judge slow poles by the size of fast ones. Here each pole is tried by itself, and is
removed only if the response around it stays the same. States are eliminated and not rotated, so the others keep
their scales.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from owlad.control.lti.blocks import Matrices, dual
from owlad.control.lti.scales import plain_scales
from owlad.core.spec import Value

SAME_POLE = 1e-10
"""The relative change in a response that is allowed, when entries of a transfer matrix come to share a pole."""


class Subspace(NamedTuple):
    """The states x = basis·x[kept], so that the rows `kept` of the basis are the identity."""

    kept: np.ndarray
    basis: np.ndarray


def minimal(system: Matrices, discrete: bool, tol: float = SAME_POLE) -> Matrices:
    """The controllable and observable part."""
    for _ in range(2):  # The second pass works on the dual system.
        system = dual(restricted(system, reachable(system, discrete, tol)))
    return system


def restricted(system: Matrices, subspace: Subspace) -> Matrices:
    """The system on a subspace that its state never leaves."""
    (A, B, C, D), (kept, basis) = system, subspace
    return system if len(kept) == len(A) else (A[kept] @ basis, B[kept], C @ basis, D)


def null_space(rows: np.ndarray) -> Subspace:
    """The solutions of rows·x = 0, for independent rows."""
    order = scipy.linalg.qr(rows, pivoting=True, mode="r")[1]
    dropped, kept = order[: len(rows)], np.sort(order[len(rows) :])
    basis = np.eye(rows.shape[1])[:, kept]
    basis[dropped] = -np.linalg.solve(rows[:, dropped], rows[:, kept])
    return Subspace(kept, basis)


def reachable(system: Matrices, discrete: bool, tol: float) -> Subspace:
    """The states that the inputs reach."""
    dtype, n = system[0].dtype, len(system[0])
    A, B, C, D = (x.astype(float) for x in system)
    found = Subspace(np.arange(n), np.eye(n))
    if not n or not all(np.isfinite(x).all() for x in (A, B, C, D)):
        return found
    scales, tol = plain_scales(A, B, C, discrete), max(tol, 100 * float(np.finfo(dtype).eps))
    A = (A - discrete * np.eye(n)) * (scales / scales[:, None])
    whole = current = (A, B / scales[:, None], C * scales, D)
    poles, before = scipy.linalg.eigvals(A), n + 1
    while 0 < len(found.kept) < before:  # Removing one of a cluster of poles may move the others.
        before = len(found.kept)
        for pole in _candidates(scipy.linalg.eigvals(current[0])):
            while step := _removal(whole, current, pole, poles, tol, discrete):
                current, found = restricted(current, step), Subspace(found.kept[step.kept], found.basis @ step.basis)
    return Subspace(found.kept, (found.basis * (scales[:, None] / scales[found.kept])).astype(dtype))


def _candidates(poles: np.ndarray) -> Iterator[complex]:
    """Zero and the poles; and first the centres of their clusters, since rounding scatters a repeated pole."""
    tried = {0j}
    yield 0j
    for radius in (3e-2, 1e-3, 1e-6, 0):
        for pole in poles[poles.imag >= 0]:
            centre = np.mean(poles[np.abs(poles - pole) <= radius * abs(pole)])
            centre = complex(centre.real) if abs(centre.imag) <= 1e-13 * abs(centre) else centre
            if centre not in tried:
                tried.add(centre)
                yield centre


def _removal(
    whole: Matrices, part: Matrices, pole: complex, poles: np.ndarray, tol: float, discrete: bool
) -> Subspace | None:
    """A subspace of `part` that lacks a mode at `pole`, and still has the response of the `whole` system."""
    decays = abs(1 + pole) < 1 - 1e-12 if discrete else pole.real < -1e-6 * abs(pole)
    steps = _without(part, pole, tol)
    return next((step for step in steps if _agree(whole, restricted(part, step), pole, poles, tol, decays)), None)


def _without(system: Matrices, pole: complex, tol: float) -> Iterator[Subspace]:
    """Subspaces without the mode at `pole`: one for each w found with wᵀ[A − pole·I, B] near zero (Hautus's test)."""
    A, B, _, _ = system
    if len(A) < 1 + bool(pole.imag):
        return
    pencil = np.hstack([A - (pole if pole.imag else pole.real) * np.eye(len(A)), B])
    sizes = np.hstack([np.abs(A) + abs(pole) * np.eye(len(A)), np.abs(B)])
    if _has_full_rank(pencil / (sizes.max() or 1), 1e3 * tol):  # Scaling can only raise its singular values.
        return
    columns = _or_one(sizes.max(axis=0))
    rows = _or_one((sizes / columns).max(axis=1))
    # Entries that are only rounding errors look like any others once they are scaled, so try without scaling too.
    for row_scales, column_scales in ((rows, columns), (np.ones(len(A)), sizes.max() or 1)):
        left, values, _ = np.linalg.svd(pencil / column_scales / row_scales[:, None], full_matrices=False)
        if values[-1] < 1e3 * tol:
            rough = np.where(np.abs(left[:, -1]) > 1e-15, left[:, -1].conj(), 0) / row_scales
            for w in (_refined(rough, pencil, sizes), rough):
                constraints = np.array([w.real, w.imag] if pole.imag else [w])
                if np.linalg.matrix_rank(constraints) == len(constraints):
                    yield null_space(constraints)


def _has_full_rank(rows: np.ndarray, least: float) -> bool:
    """Whether the singular values surely exceed `least`. This is much quicker than finding them."""
    try:
        np.linalg.cholesky(rows @ rows.conj().T - max(least, 1e-6) ** 2 * np.eye(len(rows)))
    except np.linalg.LinAlgError:
        return False
    return True


def _refined(w: np.ndarray, pencil: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A null vector whose small entries are as accurate as its large ones."""
    terms = w[:, None] * pencil / _or_one(np.abs(w) @ sizes)
    free = np.arange(len(w)) != np.abs(w).argmax()
    return w * (1 - np.linalg.lstsq((terms * free[:, None]).T, terms.sum(axis=0), rcond=1e-10)[0])


def _or_one(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)


def _agree(whole: Matrices, part: Matrices, pole: complex, poles: np.ndarray, tol: float, decays: bool) -> bool:
    """Whether two systems have the same response: beside `pole`, and in each decade that has a pole."""
    sizes = np.abs(poles)
    sizes = sizes[sizes > 1e-14 * sizes.max()] if sizes.any() else np.array([np.abs(whole[0]).max() or 1])
    distance = max(abs(pole.real), 1e-2 * abs(pole), 0.1 * sizes.min())
    decades = 10 ** np.unique(np.rint(np.log10(sizes)))
    for s in (pole + distance * (0.31 + 0.43j), *decades * (0.57 + 0.89j)):
        (one, one_noise), (other, other_noise) = _response(whole, s), _response(part, s)
        # A hidden mode that decays does no harm, so it is not worth the digits that its removal may cost.
        if decays:
            other_noise = np.where(
                np.abs(one) > 1e3 * one_noise, np.minimum(other_noise, 1e-8 * np.abs(one)), other_noise
            )
        if not np.all(np.abs(one - other) <= tol * np.abs(one) + one_noise + other_noise):
            return False
    return True


def _response(system: Matrices, s: complex) -> tuple[Value, Value]:
    """The response at `s`, and about how much of it is rounding error."""
    A, B, C, D = system
    inverse = np.linalg.inv(s * np.eye(len(A)) - A)
    states = inverse @ B
    return C @ states + D, 100 * np.finfo(float).eps * (np.abs(C) @ np.abs(inverse) @ np.abs(B) + np.abs(D))
