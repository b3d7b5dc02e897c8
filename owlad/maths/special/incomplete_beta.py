"""The incomplete beta functions and their inverses in every argument.

In u = logit x the density is ab / (a + b) · exp(L), with L = a·log x + b·log(1 − x) + log C(a + b, a). The first
factor is kept outside the integrals, for the reason given in incomplete_gamma.py.
"""

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.core.spec import Function, Op, Value
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.distributions import SMALL_SHAPE, along_ray, distribution, over_tail
from owlad.maths.special.gamma import psi_derivative, psi_gap
from owlad.maths.special.incomplete_gamma import log_poisson
from owlad.maths.special.logistic import power1p
from owlad.maths.special.nth_derivatives import in_double
from owlad.tracing.traced import Traced


def _logs(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of x and of y = 1 − x, both from the smaller one."""
    return np.where(x < y, np.log(x), np.log1p(-y)), np.where(x < y, np.log1p(-x), np.log(y))


def _exponent_ff(a: np.ndarray, b: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # A binomial probability is the product of two Poisson probabilities over a third, for any total mean.
    mean = a + b + 1
    return log_poisson(a, mean * x) + log_poisson(b, mean * y) - log_poisson(a + b, mean)


def _knee(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x, and the 1 − x, near which the density turns from rising to falling."""
    return (a + 1) / (a + b + 2), (b + 1) / (a + b + 2)


def _log_binomial_ff(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    log_x, log_y = _logs(*_knee(a, b))
    return _exponent_ff(a, b, *_knee(a, b)) - a * log_x - b * log_y


log_binomial: Op = elementwise(
    "log_binomial",
    in_double(_log_binomial_ff),
    lambda cp, a, t, b: t * psi_gap(a + 1, b, n=0),
    lambda cp, a, b, t: t * psi_gap(b + 1, a, n=0),
)
"""log C(a + b, a), which SciPy's `betaln` gives with fewer digits for large shapes."""

_exponent: Op = elementwise(
    "beta_exponent",
    in_double(lambda a, b, x: _exponent_ff(a, b, x, 1 - x)),
    lambda cp, a, t, b, x: t * (np.log(x) + psi_gap(a + 1, b, n=0)),
    lambda cp, a, b, t, x: t * (np.log1p(-x) + psi_gap(b + 1, a, n=0)),
    lambda cp, a, b, x, t: t * (a / x - b / (1 - x)),
)
"""The exponent L of the density."""


def _factor(a: Value, b: Value) -> Value:
    """ab / (a + b)."""
    return 1 / (1 / a + 1 / b)


def _density_over_factor(a: Value, b: Value, x: Value, power: int) -> Value:
    """(xᵃ⁻¹ (1 − x)ᵇ⁻¹ C(a + b, a)) to the `power` 1 or −1."""
    at_end, small = (x == 0) | (x == 1), (a < SMALL_SHAPE) | (b < SMALL_SHAPE)
    direct = at_end | small
    near, far = np.where(direct, x, 0.5), np.where(direct, 0.5, x)
    shapes = np.where(direct, a, 1), np.where(direct, b, 1)
    powers = near ** (power * (shapes[0] - 1)) * power1p(-near, power * (shapes[1] - 1))
    # At an end the powers are 0 if both shapes are large, and the binomial coefficient must not overflow.
    exponent = np.where(small, log_binomial(a, b), 0)
    return powers * np.exp(power * np.where(direct, exponent, _exponent(a, b, far) - np.log(far) - np.log1p(-far)))


def _log_change(x: np.ndarray, y: np.ndarray, d: np.ndarray) -> np.ndarray:
    """The change in log x when logit x grows by d, where y = 1 − x."""
    growth = y * np.expm1(-d)
    change = -np.log1p(growth)
    if (far := (growth < -0.5) | (growth == np.inf)).any():
        change[far] = -np.logaddexp(np.broadcast_to(np.log(x), d.shape)[far], (np.log(y) - d)[far])
    return change


def _moment_ff(
    a: np.ndarray, b: np.ndarray, x: np.ndarray, upper: np.ndarray, i: int, j: int, reduced: bool = False
) -> np.ndarray:
    # `reduced` leaves out the factor ab / (a + b). The rules always set it, but modules exported by release 0.1 do not.
    def ray(entries: Value, from_knee: Value, direction: np.ndarray, length: Value) -> np.ndarray:
        p, q = a[entries], b[entries]
        left, right = np.where(from_knee, _knee(p, q), (x[entries], 1 - x[entries]))
        log_left, log_right = _logs(left, right)
        score_a = log_left + psi_gap(p + reduced, q, n=0) if i else 0
        score_b = log_right + psi_gap(q + reduced, p, n=0) if j else 0

        def integrand(d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rise, fall = _log_change(left, right, direction * d), _log_change(right, left, -direction * d)
            return np.exp(p * rise + q * fall), (score_a + rise) ** i * (score_b + fall) ** j

        shape = np.where(direction > 0, q, p)
        total = along_ray(
            integrand, p * right - q * left, (p + q) * left * right, np.minimum(shape, np.sqrt(shape)), length
        )
        return np.exp(_exponent_ff(p, q, left, right)) * total

    return over_tail(ray, upper > 0, np.log(a + 1) - np.log(b + 1) - sp.logit(x)) * (1 if reduced else _factor(a, b))


def _moment_da(cp: Value, a: Value, t: Value, b: Value, x: Value, upper: Value, i: int, j: int, reduced: bool) -> Value:
    slope = _moment(a, b, x, upper, i=i + 1, j=j, reduced=reduced)
    if i:
        slope = slope + i * psi_gap(a + 1, b, n=1) * _moment(a, b, x, upper, i=i - 1, j=j, reduced=reduced)
    if j:
        slope = slope + j * psi_derivative(a + b + 1, n=1) * _moment(a, b, x, upper, i=i, j=j - 1, reduced=reduced)
    return t * slope


def _moment_db(cp: Value, a: Value, b: Value, t: Value, x: Value, upper: Value, i: int, j: int, reduced: bool) -> Value:
    slope = _moment(a, b, x, upper, i=i, j=j + 1, reduced=reduced)
    if i:
        slope = slope + i * psi_derivative(a + b + 1, n=1) * _moment(a, b, x, upper, i=i - 1, j=j, reduced=reduced)
    if j:
        slope = slope + j * psi_gap(b + 1, a, n=1) * _moment(a, b, x, upper, i=i, j=j - 1, reduced=reduced)
    return t * slope


def _moment_dx(cp: Value, a: Value, b: Value, x: Value, t: Value, upper: Value, i: int, j: int, reduced: bool) -> Value:
    # xᵃ⁻¹ logⁱ x tends to 0 at x = 0 if a > 1, and likewise at the other end.
    score_a = np.log(np.where((x == 0) & (a > 1), 1, x)) + psi_gap(a + 1, b, n=0) if i else 1
    score_b = np.log1p(-np.where((x == 1) & (b > 1), 0, x)) + psi_gap(b + 1, a, n=0) if j else 1
    return t * (_density_over_factor(a, b, x, 1) * score_a**i * score_b**j)


_moment: Op = elementwise("beta_moment", in_double(_moment_ff), _moment_da, _moment_db, _moment_dx, None)
"""∫ exp(L)·(∂L/∂a)ⁱ·(∂L/∂b)ʲ du over the lower tail, or minus the same over the upper one."""


def _slope_in_shape(i: int, j: int) -> Function:
    def slope(a: Value, b: Value, x: Value) -> Value:
        upper = sp.betainc(detach(a), detach(b), detach(x)) > 0.5
        mass, moment = (_moment(a, b, x, upper, i=k * i, j=k * j, reduced=True) for k in (0, 1))
        return np.square((b if i else a) / (a + b)) * mass + _factor(a, b) * moment

    return slope


def _quantile_slope(in_shape: Function) -> Function:
    def slope(a: Value, b: Value, p: Value, x: Value, sign: int) -> Value:
        at_end = (x == 0) | (x == 1)
        a, b, x = np.where(at_end, 1, a), np.where(at_end, 1, b), np.where(at_end, 0.5, x)
        implicit = -x * (1 - x) * (in_shape(a, b, x) / (_factor(a, b) * np.exp(_exponent(a, b, x))))
        return np.where(at_end, 0, implicit)

    return slope


def _mirrored_near_one(position: int, sign: int, slope: Function) -> Function:
    """A quantile x near 1 has lost the digits of 1 − x. That is the other tail's quantile, with the shapes swapped."""

    def mended(x: Value, a: Value, b: Value, p: Value) -> Value:
        near = (x > 1 - 1e-5) & (p > 0) & (p < 1)
        if not isinstance(near, Traced) and not np.any(near):
            return slope(x, a, b, p)
        direct = slope(np.where(near, 0.5, x), np.where(near, 1, a), np.where(near, 1, b), p)
        a, b, p = np.where(near, a, 1), np.where(near, b, 1), np.where(near, p, 0.5)
        y = (sp.betainccinv if sign > 0 else sp.betaincinv)(b, a, p)
        if position == 2:
            return np.where(near, sign * _density(b, a, y, -1), direct)
        return np.where(near, -_QUANTILE_SLOPES[1 - position](b, a, p, y, -sign), direct)

    return mended


def _density(a: Value, b: Value, x: Value, power: int) -> Value:
    return _factor(a, b) ** power * _density_over_factor(a, b, x, power)


SHAPE_SLOPES = [_slope_in_shape(1, 0), _slope_in_shape(0, 1)]
_QUANTILE_SLOPES = list(map(_quantile_slope, SHAPE_SLOPES))
distribution(
    (sp.betainc, sp.betaincc),
    (sp.betaincinv, sp.betainccinv),
    _density,
    SHAPE_SLOPES,
    _QUANTILE_SLOPES,
    _mirrored_near_one,
)
