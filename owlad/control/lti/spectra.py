"""Eigenvalues that are differentiated one by one.

A plant often has repeated poles that nobody asks about, such as a double integrator's. The rules
here use no basis of eigenvectors, so a simple eigenvalue has all its derivatives whatever the rest do.
"""

from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.build import build_op
from owlad.control.derivative_checks import check_finite
from owlad.maths.ops.comparisons import detach
from owlad.tracing.registry import Value

SEPARATION = 0.8
"""Eigenvalues count as repeated if changing A by eps to this power, relatively, could join them."""


def _decompose(A: np.ndarray) -> tuple[np.ndarray, ...]:
    """The eigenvalues, the unit eigenvectors of A and of Aᵀ as rows, and which values are repeated."""
    values, left, right = scipy.linalg.eig(A.astype(float), left=True, check_finite=False)
    left, right = left.conj().T, right.T
    balanced, _, _, scale, _ = scipy.linalg.lapack.dgebal(A, scale=1)
    lengths = np.linalg.norm(left * scale, axis=1) * np.linalg.norm(right / scale, axis=1)
    conditions = lengths / np.maximum(np.abs(np.sum(left * right, axis=1)), 1e-30)
    reach = np.finfo(A.dtype).eps ** SEPARATION * np.abs(balanced).max() * conditions
    close = np.abs(values[:, None] - values) <= np.minimum(reach[:, None], reach)
    return values, right, left, close.sum(axis=1) > 1


def _decompose_ff(A: np.ndarray, name: str) -> tuple[np.ndarray, ...]:
    check_finite(name, A)
    dtypes = [*[np.promote_types(A.dtype, np.complex64)] * 3, bool]
    return np.vectorize(_decompose, dtypes, signature="(n,n)->(n),(n,n),(n,n),(n)")(A)


def _shifted(v: Value, A: Value, hint: Value, repeated: Value) -> Value:
    """A − λI + c·v·aᴴ for each row v and its hint a, which is invertible where λ is simple."""
    identity, size = np.eye(A.shape[-1], dtype=A.dtype), np.max(np.abs(detach(A)), axis=(-2, -1), keepdims=True)
    value = np.sum(np.conj(hint) * (v @ A.mT), axis=-1)
    rank_one = (np.where(size > 0, size, 1) * v)[..., None] * np.conj(hint)[..., None, :]
    shifted = A[..., None, :, :] - value[..., None, None] * identity + rank_one
    return np.where(repeated[..., None, None], identity, shifted)


def _vectors_df(idxs: Any, cp: Value, args: Any, tangents: Any) -> Value:
    # (A − λ)·dv = (dλ − dA)·v fixes dv up to a multiple of v, and aᴴv = 1 fixes that.
    y = -linalg.linsolve(_shifted(cp, *args), (cp @ tangents[0].mT)[..., None])[..., 0]
    return y - cp * np.sum(np.conj(args[1]) * y, axis=-1, keepdims=True)


def _vectors_dr(idxs: Any, args: Any, cp: Value, ca: Value) -> list[Value]:
    y = ca - args[1] * np.sum(np.conj(cp) * ca, axis=-1, keepdims=True)
    z = linalg.linsolve(np.conj(_shifted(cp, *args)).mT, y[..., None])[..., 0]
    return [-(z.mT @ np.conj(cp))]


def _pairs(A: Value, values: Value, right: Value, left: Value, repeated: Value) -> tuple[Value, Value]:
    """Rows w and v with dλ = wᵀ·dA·v; w is zero for a repeated λ."""
    v, w = _vectors(A, right, repeated), _vectors(A.mT, left, repeated)
    overlap = np.where(repeated, 1, np.sum(w * v, axis=-1))
    return np.where(repeated[..., None], 0, w / overlap[..., None]), v


def _values_df(idxs: Any, cp: Value, args: Any, tangents: Any) -> Value:
    w, v = _pairs(*args)
    return np.sum((w @ tangents[0]) * v, axis=-1)


def _values_dr(idxs: Any, args: Any, cp: Value, ca: Value) -> list[Value]:
    w, v = _pairs(*args)
    return [(np.conj(ca)[..., None] * w).mT @ v]


_decomposition = build_op("pole_hint", _decompose_ff, cores=(2,))
_vectors = build_op("pole_vectors", lambda A, hint, repeated: hint, _vectors_df, _vectors_dr, cores=(2, 2, 1))
_values = build_op("poles", lambda A, hint, *rest: hint, _values_df, _values_dr, cores=(2, 1, 2, 2, 1))


def eigenvalues(name: str, A: Value) -> tuple[Value, Value]:
    """The complex eigenvalues of a real matrix, and which are repeated. Those have been given no derivative."""
    if not len(A):
        return np.zeros(0, np.promote_types(A.dtype, np.complex64)), np.zeros(0, bool)
    hint = _decomposition(A, name=name)
    return _values(A, *hint), hint[-1]
