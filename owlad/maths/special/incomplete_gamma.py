"""The incomplete gamma functions and their inverses, in both arguments.

In u = log x the density is a·exp(L), with L = a·u − eᵘ − log Γ(a + 1). The factor a is kept outside the integrals:
inside, it would put 1/a in the score, and the powers of that cancel when a is tiny.
"""

import math

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Op, Value
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.distributions import SMALL_SHAPE, along_ray, distribution, over_tail
from owlad.maths.special.gamma import psi_derivative
from owlad.maths.special.nth_derivatives import in_double

# Stirling's series: log Γ(c) = (c − ½) log c − c + ½ log 2π + Σ B₂ₖ / (2k (2k − 1) c²ᵏ⁻¹).
_STIRLING_FROM = 12
_EVEN = np.arange(2, 16, 2)
_BERNOULLI = sp.bernoulli(14)[_EVEN]


def _log_ratio(x: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.where(np.abs(x - c) < 0.5 * c, np.log1p((x - c) / c), np.log(x) - np.log(c))


def log_poisson(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """L = log(xᵃ e⁻ˣ / Γ(a + 1)) on plain arrays, without the terms of size a·log a that cancel for a large a."""
    c = a + 1
    series = np.polynomial.polynomial.polyval(c**-2, _BERNOULLI / (_EVEN * (_EVEN - 1))) / c
    large = a * _log_ratio(x, c) - (x - c) - 0.5 * np.log(2 * np.pi * c) - series
    return np.where(c < _STIRLING_FROM, sp.xlogy(a, x) - x - sp.gammaln(c), large)


def _score_ff(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    c = a + 1
    series = 0.5 / c + np.polynomial.polynomial.polyval(c**-2, _BERNOULLI / _EVEN) / c**2
    return np.where(c < _STIRLING_FROM, np.log(x) - sp.psi(c), _log_ratio(x, c) + series)


_score: Op = elementwise(
    "gamma_score",
    in_double(_score_ff),
    lambda cp, a, t, x: -t * psi_derivative(a + 1, n=1),
    lambda cp, a, x, t: t / x,
)
"""∂L/∂a = log x − ψ(a + 1)."""

_exponent: Op = elementwise(
    "gamma_exponent",
    in_double(log_poisson),
    lambda cp, a, t, x: t * _score(a, x),
    lambda cp, a, x, t: t * ((a - x) / x),
)
"""The exponent L of the density."""


def _density_over_shape(a: Value, x: Value, power: int) -> Value:
    """(xᵃ⁻¹ e⁻ˣ / Γ(a + 1)) to the `power` 1 or −1."""
    direct = (x == 0) | ((x < 1) & (a < SMALL_SHAPE))
    near, far = np.where(direct, x, 1), np.where(direct, 1, x)
    exponent = np.where(direct, -near - sp.gammaln(a + 1), _exponent(a, far) - np.log(far))
    return near ** (power * (a - 1)) * np.exp(power * exponent)


def _moment_ff(a: np.ndarray, x: np.ndarray, upper: np.ndarray, n: int, reduced: bool = False) -> np.ndarray:
    # `reduced` leaves out the factor a. The rules always set it, but modules exported by release 0.1 do not.
    def ray(entries: Value, from_knee: Value, direction: np.ndarray, length: Value) -> np.ndarray:
        shape = a[entries]
        start = np.where(from_knee, shape + 1, x[entries])
        score = _score_ff(shape, start) + (0 if reduced else 1 / shape)

        def integrand(d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            d = direction * d
            return np.exp((shape - start) * d - start * (np.expm1(d) - d)), (score + d) ** n

        rate = np.where(direction > 0, np.inf, np.minimum(shape, np.sqrt(shape)))
        return np.exp(log_poisson(shape, start)) * along_ray(integrand, shape - start, start, rate, length)

    return over_tail(ray, upper > 0, np.log(a + 1) - np.log(x)) * (1 if reduced else a)


def _moment_da(cp: Value, a: Value, t: Value, x: Value, upper: Value, n: int, reduced: bool) -> Value:
    slope = _moment(a, x, upper, n=n + 1, reduced=reduced)
    if n:
        slope = slope - n * psi_derivative(a + 1, n=1) * _moment(a, x, upper, n=n - 1, reduced=reduced)
    return t * slope


def _moment_dx(cp: Value, a: Value, x: Value, t: Value, upper: Value, n: int, reduced: bool) -> Value:
    # xᵃ⁻¹ logⁿ x tends to 0 at x = 0 if a > 1.
    return t * (_density_over_shape(a, x, 1) * _score(a, np.where((x == 0) & (a > 1), 1, x)) ** n)


_moment: Op = elementwise("gamma_moment", in_double(_moment_ff), _moment_da, _moment_dx, None)
"""∫ exp(L)·scoreⁿ du over the lower tail, or minus the same over the upper one."""


def _slope_in_shape(a: Value, x: Value) -> Value:
    upper = sp.gammainc(detach(a), detach(x)) > 0.5
    return _moment(a, x, upper, n=0, reduced=True) + a * _moment(a, x, upper, n=1, reduced=True)


_HUGE_SHAPE = 1e6

# The Cornish–Fisher series of the quantile: x = a + Σ pₖ(z)·a^((1 − k)/2), where z is the normal quantile.
_CORNISH_FISHER = {
    0: np.array([1, 0]),
    2: np.array([1, 0, -7, 0]) / 36,
    3: np.array([3, 0, 7, 0, -16]) / -810,
    4: np.array([9, 0, 256, 0, -433, 0]) / 38880,
    5: np.array([12, 0, -243, 0, -923, 0, 1472]) / 204120,
    6: np.array([3753, 0, 4353, 0, -289517, 0, -289717, 0]) / -146966400,
}


def _quantile_slope(a: Value, p: Value, x: Value, sign: int) -> Value:
    # The implicit slope −(∂P/∂a) / (∂P/∂x) tends to 1 as a grows. Its derivatives then cancel, so the series is used.
    at_end = (x == 0) | (x == math.inf)
    huge = (a > _HUGE_SHAPE) & ~at_end
    z, shape = sign * sp.ndtri(np.where(huge, p, 0.5)), np.where(huge, a, _HUGE_SHAPE)
    series = 1 + sum(
        (1 - k) / 2 * _polynomial(terms, z) * shape ** (-(1 + k) / 2) for k, terms in _CORNISH_FISHER.items()
    )
    a, x = np.where(huge | at_end, 1, a), np.where(huge | at_end, 1, x)
    implicit = -x * (_slope_in_shape(a, x) / (a * np.exp(_exponent(a, x))))
    return np.where(at_end, 0, np.where(huge, series, implicit))


def _polynomial(coefficients: np.ndarray, z: Value) -> Value:
    total = 0.0
    for coefficient in coefficients.tolist():
        total = total * z + coefficient
    return total


distribution(
    (sp.gammainc, sp.gammaincc),
    (sp.gammaincinv, sp.gammainccinv),
    lambda a, x, power: (a if power > 0 else 1 / a) * _density_over_shape(a, x, power),
    [_slope_in_shape],
    [_quantile_slope],
)
implements(sp.chdtr)(lambda df, x: sp.gammainc(np.divide(df, 2), np.divide(x, 2)))
implements(sp.chdtrc)(lambda df, x: sp.gammaincc(np.divide(df, 2), np.divide(x, 2)))
