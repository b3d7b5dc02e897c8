"""The gamma and beta functions, their logarithms, and the polygamma functions that differentiate them."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from owlad.arrays.conversion import pack
from owlad.builders.builtin import elementwise
from owlad.builders.composite import composite
from owlad.core.spec import Op, Value
from owlad.errors import ArgumentError
from owlad.maths.special.nth_derivatives import RADIUS, contour, family, in_double

_LEGENDRE_NODES, _LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(12)


def _psi_derivative_ff(x: np.ndarray, n: int) -> np.ndarray:
    if n == 0:
        return sp.psi(x)
    if x.dtype.kind != "c":
        return (-1) ** (n + 1) * math.factorial(n) * sp.zeta(n + 1, x)
    nearest_pole = np.minimum(np.rint(x.real), 0)
    return contour(sp.psi, x, n, RADIUS * np.abs(x - nearest_pole))[0]


psi_derivative = family("polygamma", _psi_derivative_ff)


@composite
def polygamma(n: Any, x: Value) -> Value:
    """ψ⁽ⁿ⁾(x), the derivative of order n + 1 of log Γ, for whole numbers `n` that broadcast with `x`.

    `scipy.special.polygamma` is not a ufunc, and cannot take traced values.

    Examples
    --------
    >>> import owlad
    >>> print(owlad.grad(lambda x: polygamma(1, x))(1.0).round(6))
    -2.404114
    """
    n, x = np.asarray(n), pack(x)
    if n.dtype.kind not in "iuf" or np.any((n < 0) | (n % 1 != 0)):
        raise ArgumentError("polygamma: the order n must be made of constant whole numbers, 0 or more.")
    c = np.zeros(n.shape, np.int8) * x
    for order in np.unique(n):
        c = np.where(n == order, psi_derivative(x, n=int(order)), c)
    return c[()]


def _psi_gap_ff(a: np.ndarray, b: np.ndarray, n: int) -> np.ndarray:
    c = _psi_derivative_ff(a + b, n) - _psi_derivative_ff(a, n)
    # Over a short step the difference cancels, and the integral of the next derivative does not.
    short = np.abs(b) < 0.2 * a
    points = a[short, None] + b[short, None] * (1 + _LEGENDRE_NODES) / 2
    c[short] = b[short] / 2 * (_psi_derivative_ff(points, n + 1) @ _LEGENDRE_WEIGHTS)
    return c


psi_gap: Op = elementwise(
    "psi_gap",
    in_double(_psi_gap_ff),
    lambda cp, ap, at, bp, n: at * psi_gap(ap, bp, n=n + 1),
    lambda cp, ap, bp, bt, n: bt * psi_derivative(ap + bp, n=n + 1),
)
"""ψ⁽ⁿ⁾(a + b) − ψ⁽ⁿ⁾(a)."""


def _rgamma_slope(a: Value) -> Value:
    # At the poles of Γ, −ψ/Γ is ∞/∞. On that side, 1/Γ(a) = Γ(1 − a) sin(πa) / π.
    reflected = np.real(a) < 0.5
    left, right = np.where(reflected, a, 0), np.where(reflected, 1, a)
    on_left = sp.gamma(1 - left) * (np.cos(np.pi * left) - sp.psi(1 - left) * np.sin(np.pi * left) / np.pi)
    return np.where(reflected, on_left, -sp.rgamma(right) * sp.psi(right))


elementwise("gamma", sp.gamma, lambda cp, ap, at: at * (cp * sp.psi(ap)))
elementwise("gammaln", sp.gammaln, lambda cp, ap, at: at * sp.psi(ap))
elementwise("loggamma", sp.loggamma, lambda cp, ap, at: at * sp.psi(ap))
elementwise("gammasgn", sp.gammasgn)
elementwise("rgamma", sp.rgamma, lambda cp, ap, at: at * _rgamma_slope(ap))
elementwise("psi", sp.psi, lambda cp, ap, at: at * psi_derivative(ap, n=1))
elementwise("zeta", sp._ufuncs._zeta, None, lambda cp, s, q, t: t * (-s * sp.zeta(s + 1, q)))
elementwise(
    "poch",
    sp.poch,
    lambda cp, ap, at, bp: at * (cp * psi_gap(ap, bp, n=0)),
    lambda cp, ap, bp, bt: bt * (cp * sp.psi(ap + bp)),
)
elementwise(
    "beta",
    sp.beta,
    lambda cp, ap, at, bp: -at * (cp * psi_gap(ap, bp, n=0)),
    lambda cp, ap, bp, bt: -bt * (cp * psi_gap(bp, ap, n=0)),
)
elementwise(
    "betaln",
    sp.betaln,
    lambda cp, ap, at, bp: -at * psi_gap(ap, bp, n=0),
    lambda cp, ap, bp, bt: -bt * psi_gap(bp, ap, n=0),
)
elementwise(
    "binom",
    sp.binom,
    lambda cp, n, t, k: t * (cp * psi_gap(n - k + 1, k, n=0)),
    lambda cp, n, k, t: t * (cp * psi_gap(k + 1, n - 2 * k, n=0)),
)
