"""Logits, entropies, robust losses, and the other elementary functions of `scipy.special`."""

import math

import numpy as np
import scipy.special as sp

from owlad.builders.builtin import elementwise
from owlad.core.spec import Value
from owlad.maths.special.nth_derivatives import family
from owlad.tracing.registry import NUMPY

NUMPY.update({sp.log1p: np.log1p, sp.expm1: np.expm1, sp.exp2: np.exp2, sp.cbrt: np.cbrt})

_DEGREE = math.pi / 180

elementwise("exp10", sp.exp10, lambda cp, ap, at: at * (cp * math.log(10)))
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
)
elementwise(
    "pseudo_huber",
    sp.pseudo_huber,
    lambda cp, delta, t, r: t * ((cp / delta) ** 2 / np.hypot(delta, r)),
    lambda cp, delta, r, t: t * (r * delta / np.hypot(delta, r)),
)

# exprel(x) = ∫₀¹ exp(sx) ds, and each derivative puts one more factor s in the integral.
_exprel_derivative = family("exprel_derivative", lambda x, n: sp.hyp1f1(n + 1, n + 2, x) / (n + 1))
elementwise("exprel", sp.exprel, lambda cp, ap, at: at * _exprel_derivative(ap, n=1))


def _box_cox(ufunc: np.ufunc, inverse: np.ufunc, shift: int) -> None:
    """With L = log(x + shift), the transform is L·exprel(λL), which is smooth through λ = 0."""

    def in_lambda(x: Value, power: Value) -> Value:
        logarithm = np.log1p(x) if shift else np.log(x)
        return logarithm**2 * _exprel_derivative(power * logarithm, n=1)

    elementwise(
        ufunc.__name__,
        ufunc,
        lambda cp, x, t, power: t * (x + shift) ** (power - 1),
        lambda cp, x, power, t: t * in_lambda(x, power),
    )
    elementwise(
        inverse.__name__,
        inverse,
        lambda cp, y, t, power: t * (cp + shift) ** (1 - power),
        lambda cp, y, power, t: -t * (in_lambda(cp, power) * (cp + shift) ** (1 - power)),
    )


_box_cox(sp.boxcox, sp.inv_boxcox, 0)
_box_cox(sp.boxcox1p, sp.inv_boxcox1p, 1)

elementwise("lambertw", sp._ufuncs._lambertw, lambda cp, a, t, k, tol: t * (np.exp(-cp) / (1 + cp)), None, None)
elementwise("wrightomega", sp.wrightomega, lambda cp, ap, at: at * (cp / (1 + cp)))
