"""Hypergeometric functions, in every argument; orthogonal polynomials and exponential integrals, in their last."""

import math
from functools import partial

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Op, Value, Values
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special import parameter_series
from owlad.maths.special.nth_derivatives import from_slope, in_double


def _in_x(ufunc: np.ufunc, slope: Function, saturates: bool = False) -> None:
    """The op of a function that has a derivative in its last argument only."""
    last = ufunc.nin - 1
    elementwise(
        ufunc.__name__, ufunc, *[None] * last, from_slope(last, lambda cp, *args: slope(*args)), saturates=saturates
    )


def _in_x_only(name: str, operands: Values, n: int) -> np.ndarray:
    """The n-th derivative in x: a ratio of Pochhammer symbols, times the function with each parameter raised by n."""
    *upper, lower, x = operands
    if name == "hyp2f1":  # With a = c, SciPy gives (1 − x)⁻ᵇ, even for an integer a ≤ 0, at which the series would end.
        is_power = (upper[0] == lower) & (upper[1] != lower)
        upper[0], lower = np.where(is_power, 1, upper[0]), np.where(is_power, 1, lower)
    factor, ended = 1.0, np.zeros(x.shape, bool)
    for k in range(n):
        product = math.prod(a + k for a in upper)
        factor, ended = factor * (-product if name == "hyperu" else product / (lower + k)), ended | (product == 0)
    # A polynomial's derivatives end with a constant, and then 0. SciPy's raised function may be infinite there.
    constant = math.prod(a + n for a in upper) == 0
    return np.where(ended, 0, factor * np.where(constant, 1, getattr(sp, name)(*(p + n for p in (*upper, lower)), x)))


def _derivative_ff(*operands: np.ndarray, name: str, orders: tuple[int, ...]) -> np.ndarray:
    if any(orders[:-1]):
        return parameter_series.derivative(*operands, name=name, orders=orders)
    return _in_x_only(name, operands, orders[-1])


def _hypergeometric(ufunc: np.ufunc) -> None:
    """The op of a function, and that of its derivative of any `orders` in its operands."""

    def slope(position: int, cp: Value, *args: Value, orders: tuple[int, ...] = (0,) * ufunc.nin) -> Value:
        return derivative(*args, orders=tuple(order + (i == position) for i, order in enumerate(orders)))

    rules = [from_slope(i, partial(slope, i)) for i in range(ufunc.nin)]
    ff = in_double(partial(_derivative_ff, name=ufunc.__name__))
    derivative: Op = elementwise(f"{ufunc.__name__}_derivative", ff, *rules)
    elementwise(ufunc.__name__, ufunc, *rules)


for _ufunc in (sp.hyp0f1, sp.hyp1f1, sp.hyp2f1, sp.hyperu):
    _hypergeometric(_ufunc)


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
