"""Hypergeometric functions, orthogonal polynomials and exponential integrals, in their last argument."""

import math

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Value, Values
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.nth_derivatives import from_slope


def _in_x(ufunc: np.ufunc, slope: Function, saturates: bool = False) -> None:
    """The op of a function that has a derivative in its last argument only."""
    last = ufunc.nin - 1
    elementwise(
        ufunc.__name__, ufunc, *[None] * last, from_slope(last, lambda cp, *args: slope(*args)), saturates=saturates
    )


def _one_where(condition: Value, x: Value) -> Value:
    """As ``np.where(condition, 1, x)``, but a Python number stays one, and so does not promote a float32."""
    return x * (condition == 0) + condition


def _raised(ufunc: np.ufunc, upper: Values, lower: Value, x: Value) -> Value:
    """The slope of ₁F₁ or ₂F₁: ∏ `upper` / `lower`, times the same function with each parameter raised by 1."""
    # An upper parameter of 0 makes the function constant. That parameter then stays 0, since the next function may be
    # infinite. The lower one no longer matters, and is moved away from its poles.
    product, raised = math.prod(upper), [a + (a != 0) for a in upper]
    return product / _one_where(product == 0, lower) * ufunc(*raised, _one_where(math.prod(raised) == 0, lower + 1), x)


def _hyp2f1_slope(a: Value, b: Value, c: Value, x: Value) -> Value:
    # With a = c, SciPy gives (1 − x)⁻ᵇ, even for an integer a ≤ 0, at which the series would end.
    is_power = (a == c) & (b != c)
    return _raised(sp.hyp2f1, [_one_where(is_power, a), b], _one_where(is_power, c), x)


_in_x(sp.hyp0f1, lambda b, x: sp.hyp0f1(b + 1, x) / b)
_in_x(sp.hyp1f1, lambda a, b, x: _raised(sp.hyp1f1, [a], b, x))
_in_x(sp.hyp2f1, _hyp2f1_slope)
_in_x(sp.hyperu, lambda a, b, x: -a * sp.hyperu(a + 1, b + 1, x))


def _polynomial(ufunc: np.ufunc, slope: Function) -> None:
    """The op of a polynomial of degree n. Its `slope` gets n, k = n − 1 (or 0 if n is 0), and the other operands."""
    _in_x(ufunc, lambda n, *args: (n != 0) * slope(n, n - (n != 0), *args))


def _lowered(n: Value, k: Value, shift: int) -> Value:
    """`k`, or for a negative `n` one less than the degree |n| − `shift` that gives the same polynomial."""
    return k + (n < 0) * (abs(n) - shift - 1 - k)


def _chebyu_slope(n: Value, k: Value, x: Value) -> Value:
    return 2 * (1 - 2 * (n < 0)) * sp.eval_gegenbauer(_lowered(n, k, 2), 2.0, x)


# Gegenbauer's polynomials are 0 for a negative degree. These are not: P₋ₙ = Pₙ₋₁ and U₋ₙ = −Uₙ₋₂.
_polynomial(sp.eval_legendre, lambda n, k, x: sp.eval_gegenbauer(_lowered(n, k, 1), 1.5, x))
_polynomial(sp.eval_chebyu, _chebyu_slope)
_polynomial(sp.eval_chebyt, lambda n, k, x: n * sp.eval_chebyu(k, x))
_polynomial(sp.eval_gegenbauer, lambda n, k, a, x: 2 * a * sp.eval_gegenbauer(k, a + 1, x))
_polynomial(sp.eval_jacobi, lambda n, k, a, b, x: (n + a + b + 1) / 2 * sp.eval_jacobi(k, a + 1, b + 1, x))
_polynomial(sp.eval_hermite, lambda n, k, x: 2 * n * sp.eval_hermite(k, x))
_polynomial(sp.eval_hermitenorm, lambda n, k, x: n * sp.eval_hermitenorm(k, x))
_polynomial(sp.eval_laguerre, lambda n, k, x: -sp.eval_genlaguerre(k, 1.0, x))
_polynomial(sp.eval_genlaguerre, lambda n, k, a, x: -sp.eval_genlaguerre(k, a + 1, x))


def _expn_slope(n: Value, x: Value) -> Value:
    # Eₙ′ = −Eₙ₋₁, but SciPy has no E₋₁. So E₀ = exp(−x) / x is differentiated directly.
    last = np.where(n == 0, x, 1)
    return -np.where(n == 0, np.exp(-last) * (1 + 1 / last) / last, sp.expn(n - (n != 0), x))


_in_x(sp.expn, _expn_slope, saturates=True)
_in_x(sp.exp1, lambda x: -np.exp(-x) / x, saturates=True)
_in_x(sp.expi, lambda x: np.exp(x) / x, saturates=True)


def _spence_slope(x: Value) -> Value:
    # log x / (1 − x) is 0/0 at x = 1. SciPy's exprel is real, and ₁F₁(1; 2; ·) is the same function near 0.
    if not is_complex(x):
        return -1 / sp.exprel(np.log(x))
    near = np.abs(x - 1) < 0.5
    inner, outer = np.where(near, x, 1), np.where(near, 2, x)
    return np.where(near, -1 / sp.hyp1f1(1, 2, np.log(inner)), np.log(outer) / (1 - outer))


_in_x(sp.spence, _spence_slope)


def _integral_pair(ufunc: np.ufunc, odd: Function, even: Function) -> None:
    first = elementwise(f"{ufunc.__name__}_0", lambda x: ufunc(x)[0], lambda cp, x, t: t * odd(x), saturates=True)
    second = elementwise(
        f"{ufunc.__name__}_1", lambda x: ufunc(x)[1], lambda cp, x, t: t * (even(x) / x), saturates=True
    )
    implements(ufunc)(lambda x: (first(x), second(x)))


def _sine_over_x(x: Value) -> Value:
    # np.sinc is smooth through 0, but dividing a large x by π would round its phase.
    far = np.abs(x) > 100
    return np.where(far, np.sin(x) / np.where(far, x, 1), np.sinc(x / np.pi))


_integral_pair(sp.sici, _sine_over_x, np.cos)
_integral_pair(sp.shichi, lambda x: sp.hyp0f1(1.5, x * x / 4), np.cosh)
