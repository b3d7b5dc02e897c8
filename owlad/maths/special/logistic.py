"""Logits, entropies, robust losses, and the other elementary functions of `scipy.special`."""

import math

import numpy as np
from scipy.special._ufuncs import _lambertw

from owlad.builders.builtin import elementwise
from owlad.core.spec import Op, Value
from owlad.maths.ops.arithmetic import direction_cosine
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.nth_derivatives import family, in_double
from owlad.tracing.registry import NUMPY

NUMPY.update({sp.log1p: np.log1p, sp.expm1: np.expm1, sp.exp2: np.exp2, sp.cbrt: np.cbrt})

_DEGREE = math.pi / 180

elementwise("exp10", sp.exp10, lambda cp, ap, at: at * (cp * math.log(10)), saturates=True)
elementwise("cosm1", sp.cosm1, lambda cp, ap, at: -at * np.sin(ap))
elementwise("sindg", sp.sindg, lambda cp, ap, at: at * (_DEGREE * sp.cosdg(ap)))
elementwise("cosdg", sp.cosdg, lambda cp, ap, at: at * (-_DEGREE * sp.sindg(ap)))
elementwise("tandg", sp.tandg, lambda cp, ap, at: at * (_DEGREE * (1 + cp * cp)))
elementwise("logit", sp.logit, lambda cp, ap, at: at / (ap * (1 - ap)))
elementwise("log_expit", sp.log_expit, lambda cp, ap, at: at * sp.expit(-ap))


def _ratio(x: Value, y: Value) -> Value:
    """x / y, but 0 where both are 0: x·log y is then 0 whatever y is."""
    return x / np.where((x == 0) & (y == 0), 1, y)


elementwise("xlogy", sp.xlogy, lambda cp, x, t, y: t * np.log(y), lambda cp, x, y, t: t * _ratio(x, y))
elementwise("xlog1py", sp.xlog1py, lambda cp, x, t, y: t * np.log1p(y), lambda cp, x, y, t: t * _ratio(x, 1 + y))
elementwise("entr", sp.entr, lambda cp, x, t: -t * (1 + np.log(x)))
elementwise("rel_entr", sp.rel_entr, lambda cp, x, t, y: t * (1 + np.log(x / y)), lambda cp, x, y, t: -t * _ratio(x, y))
elementwise("kl_div", sp.kl_div, lambda cp, x, t, y: t * np.log(x / y), lambda cp, x, y, t: t * (1 - _ratio(x, y)))

elementwise(
    "huber",
    sp.huber,
    lambda cp, delta, t, r: t * np.maximum(np.abs(r) - delta, 0),
    lambda cp, delta, r, t: t * np.clip(r, -delta, delta),
    kink=lambda delta, r: np.abs(r) == delta,
    pieces=lambda hold, delta, r: (inner := np.clip(r, -delta, delta)) * (r - inner / 2),
)


def _pseudo_huber_ddelta(cp: Value, delta: Value, t: Value, r: Value) -> Value:
    # The loss is δ(h − δ), with h = hypot(δ, r). Its slope is (h − δ)² / h, and h − δ = r² / (h + δ).
    h = np.hypot(delta, r)
    return t * (r * direction_cosine(r, delta, h) * np.square(r / (h + delta)))


def _pseudo_huber_dr(cp: Value, delta: Value, r: Value, t: Value) -> Value:
    # The slope is rδ / h. With the smaller factor outside the cosine, its derivatives do not cancel.
    h = np.hypot(delta, r)
    return t * np.where(np.abs(r) > delta, delta * direction_cosine(r, delta, h), r * direction_cosine(delta, r, h))


elementwise("pseudo_huber", sp.pseudo_huber, _pseudo_huber_ddelta, _pseudo_huber_dr)

# exprel(x) = ∫₀¹ exp(sx) ds, and each derivative puts one more factor s in the integral.
# It overflows before x = 1000, and SciPy can take minutes to say so for a huge x.
_exprel_derivative = family("exprel_derivative", lambda x, n: sp.hyp1f1(n + 1, n + 2, np.minimum(x, 1e3)) / (n + 1))
elementwise("exprel", sp.exprel, lambda cp, ap, at: at * _exprel_derivative(ap, n=1), saturates=True)


def power1p(x: Value, exponent: Value) -> Value:
    """(1 + x) to the `exponent`, without rounding 1 + x when x is small."""
    low = x < -0.5
    return np.where(low, 1 + x, 1) ** exponent * np.exp(exponent * np.log1p(np.where(low, 0, x)))


def _box_cox_slope(logarithm: Value, power: Value) -> Value:
    """The slope in λ of the Box–Cox transform L·exprel(λL), where L is the `logarithm`. It is smooth through λ = 0."""
    at_end = np.isinf(logarithm) & (np.sign(power) == -np.sign(logarithm))  # There the transform is −1/λ.
    logarithm = np.where(at_end, 0, logarithm)
    return np.where(at_end, np.where(at_end, power, 1) ** -2, logarithm**2 * _exprel_derivative(power * logarithm, n=1))


elementwise(
    "boxcox",
    sp.boxcox,
    lambda cp, x, t, power: t * x ** (power - 1),
    lambda cp, x, power, t: t * _box_cox_slope(np.log(x), power),
)
elementwise(
    "boxcox1p",
    sp.boxcox1p,
    lambda cp, x, t, power: t * power1p(x, power - 1),
    lambda cp, x, power, t: t * _box_cox_slope(np.log1p(x), power),
)

inv_boxcox_log: Op = elementwise(
    "inv_boxcox_log",
    in_double(lambda y, power: np.where(np.abs(power * y) > 1e-17, np.log1p(power * y) / power, y)),
    lambda cp, y, t, power: t / (1 + power * y),
    lambda cp, y, power, t: -t * (_box_cox_slope(cp, power) / (1 + power * y)),
)
"""The L for which the transform is y: log1p(λy) / λ. The inverse's output, exp L, may have lost its digits."""


def _inverse_dy(cp: Value, y: Value, t: Value, power: Value) -> Value:
    at_end = power * y == -1
    inside = np.exp((1 - power) * inv_boxcox_log(np.where(at_end, 0, y), power))
    return t * np.where(at_end, np.where(at_end, 1 + power * y, 1) ** (1 / np.where(at_end, power, 1) - 1), inside)


def _inverse_dpower(cp: Value, y: Value, power: Value, t: Value) -> Value:
    return -_inverse_dy(cp, y, t, power) * _box_cox_slope(inv_boxcox_log(y, power), power)


elementwise("inv_boxcox", sp.inv_boxcox, _inverse_dy, _inverse_dpower)
elementwise("inv_boxcox1p", sp.inv_boxcox1p, _inverse_dy, _inverse_dpower)

elementwise("lambertw", _lambertw, lambda cp, a, t, k, tol: t * (np.exp(-cp) / (1 + cp)), None, None)
# The slope is ω / (1 + ω). Each form has derivatives that cancel where the other is used.
elementwise(
    "wrightomega",
    sp.wrightomega,
    lambda cp, ap, at: at * np.where(np.abs(cp) > 1, 1 - 1 / (1 + cp), cp / (1 + cp)),
    saturates=True,
)
