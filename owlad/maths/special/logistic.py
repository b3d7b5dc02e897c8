"""Logits, entropies, robust losses, and the other elementary functions of `scipy.special`."""

import math

import numpy as np
import scipy.special as sp

from owlad.builders.elementwise import elementwise
from owlad.maths.special.nth_derivatives import family
from owlad.tracing.registry import NUMPY, Value

NUMPY.update({sp.log1p: np.log1p, sp.expm1: np.expm1, sp.exp2: np.exp2, sp.cbrt: np.cbrt})

_DEGREE = math.pi / 180

elementwise("exp10", sp.exp10, lambda t, c, a: t * (c * math.log(10)))
elementwise("cosm1", sp.cosm1, lambda t, c, a: -t * np.sin(a))
elementwise("sindg", sp.sindg, lambda t, c, a: t * (_DEGREE * sp.cosdg(a)))
elementwise("cosdg", sp.cosdg, lambda t, c, a: t * (-_DEGREE * sp.sindg(a)))
elementwise("tandg", sp.tandg, lambda t, c, a: t * (_DEGREE * (1 + c * c)))
elementwise("logit", sp.logit, lambda t, c, a: t / (a * (1 - a)))
elementwise("log_expit", sp.log_expit, lambda t, c, a: t * sp.expit(-a))


def _ratio(x: Value, y: Value) -> Value:
    """x / y, but 0 where both are 0: x·log y is then 0 whatever y is."""
    return x / np.where((x == 0) & (y == 0), 1, y)


elementwise("xlogy", sp.xlogy, lambda t, c, x, y: t * np.log(y), lambda t, c, x, y: t * _ratio(x, y))
elementwise("xlog1py", sp.xlog1py, lambda t, c, x, y: t * np.log1p(y), lambda t, c, x, y: t * _ratio(x, 1 + y))
elementwise("entr", sp.entr, lambda t, c, x: -t * (1 + np.log(x)))
elementwise("rel_entr", sp.rel_entr, lambda t, c, x, y: t * (1 + np.log(x / y)), lambda t, c, x, y: -t * _ratio(x, y))
elementwise("kl_div", sp.kl_div, lambda t, c, x, y: t * np.log(x / y), lambda t, c, x, y: t * (1 - _ratio(x, y)))

elementwise(
    "huber",
    sp.huber,
    lambda t, c, delta, r: t * np.maximum(np.abs(r) - delta, 0),
    lambda t, c, delta, r: t * np.clip(r, -delta, delta),
)
elementwise(
    "pseudo_huber",
    sp.pseudo_huber,
    lambda t, c, delta, r: t * ((c / delta) ** 2 / np.hypot(delta, r)),
    lambda t, c, delta, r: t * (r * delta / np.hypot(delta, r)),
)

# exprel(x) = ∫₀¹ exp(sx) ds, and each derivative puts one more factor s in the integral.
_exprel_derivative = family("exprel_derivative", lambda x, n: sp.hyp1f1(n + 1, n + 2, x) / (n + 1))
elementwise("exprel", sp.exprel, lambda t, c, a: t * _exprel_derivative(a, n=1))


def _box_cox(ufunc: np.ufunc, inverse: np.ufunc, shift: int) -> None:
    """With L = log(x + shift), the transform is L·exprel(λL), which is smooth through λ = 0."""

    def in_lambda(x: Value, power: Value) -> Value:
        logarithm = np.log1p(x) if shift else np.log(x)
        return logarithm**2 * _exprel_derivative(power * logarithm, n=1)

    elementwise(
        ufunc.__name__,
        ufunc,
        lambda t, c, x, power: t * (x + shift) ** (power - 1),
        lambda t, c, x, power: t * in_lambda(x, power),
    )
    elementwise(
        inverse.__name__,
        inverse,
        lambda t, c, y, power: t * (c + shift) ** (1 - power),
        lambda t, c, y, power: -t * (in_lambda(c, power) * (c + shift) ** (1 - power)),
    )


_box_cox(sp.boxcox, sp.inv_boxcox, 0)
_box_cox(sp.boxcox1p, sp.inv_boxcox1p, 1)

elementwise("lambertw", sp._ufuncs._lambertw, lambda t, c, a, k, tol: t * (np.exp(-c) / (1 + c)), None, None)
elementwise("wrightomega", sp.wrightomega, lambda t, c, a: t * (c / (1 + c)))
