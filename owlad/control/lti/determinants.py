"""The polynomials of a system in state space, as determinants, with derivatives that need no roots."""

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.spec import Value


def pencil_polynomial(P: Value, n: int, roots: Value) -> Value:
    """The n + 1 coefficients of det(sN − P), where N has 1 in the first n places of its diagonal.

    Cauchy's formula gives each coefficient from values on a circle. It is accurate on a circle where that term is among
    the largest, which the approximate `roots` tell.
    """
    turns = np.exp(2j * np.pi * (np.arange(n + 1) + 0.3) / (n + 1)).astype(np.promote_types(P.dtype, np.complex64))
    radii, powers = _radii(roots, n=n).astype(P.dtype), np.arange(n, -1, -1).astype(P.dtype)
    N = np.diag(np.arange(len(P)) < n).astype(P.dtype)
    values = np.linalg.det((radii[:, None] * turns)[..., None, None] * N - P)
    return np.mean((values / turns ** powers[:, None]).real, axis=1) / radii**powers


def _radii_of_one(roots: np.ndarray, n: int) -> np.ndarray:
    sizes = np.abs(roots[np.isfinite(roots)])
    choices = sizes[sizes > 1e-13 * sizes.max(initial=0)]
    if not choices.size:
        return np.ones(n + 1)
    choices = 1.1 * choices  # Off the roots themselves.
    errors = np.log(choices[:, None] + sizes).sum(axis=1) - np.arange(n, -1, -1)[:, None] * np.log(choices)
    return choices[errors.argmin(axis=1)]


def _radii_ff(roots: np.ndarray, n: int) -> np.ndarray:
    return np.vectorize(lambda x: _radii_of_one(x, n), [float], signature="(k)->(n)")(roots)


_radii = build_op("contour_radii", _radii_ff, cores=(1,), constant=True)
