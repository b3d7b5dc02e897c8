"""Hypergeometric functions, orthogonal polynomials and exponential integrals, in their last argument."""

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.nth_derivatives import from_slope


def _in_x(ufunc: np.ufunc, slope: Function, saturates: bool = False) -> None:
    """The op of a function that has a derivative in its last argument only."""
    last = ufunc.nin - 1
    elementwise(
        ufunc.__name__, ufunc, *[None] * last, from_slope(last, lambda cp, *args: slope(*args)), saturates=saturates
    )


_in_x(sp.hyp0f1, lambda b, x: sp.hyp0f1(b + 1, x) / b)
_in_x(sp.hyp1f1, lambda a, b, x: a / b * sp.hyp1f1(a + 1, b + 1, x))
# With a = 0 or b = 0 the function is constant. That parameter is not raised, or the slope would be 0·∞ at x = 1.
_in_x(sp.hyp2f1, lambda a, b, c, x: a * b / c * sp.hyp2f1(a + (a != 0), b + (b != 0), c + 1, x))
_in_x(sp.hyperu, lambda a, b, x: -a * sp.hyperu(a + 1, b + 1, x))


def _polynomial(ufunc: np.ufunc, slope: Function) -> None:
    """The op of a polynomial of degree n. Its `slope` gets n, k = n − 1 (or 0 if n is 0), and the other operands."""
    _in_x(ufunc, lambda n, *args: (n != 0) * slope(n, n - (n != 0), *args))


_polynomial(sp.eval_legendre, lambda n, k, x: sp.eval_gegenbauer(k, 1.5, x))
_polynomial(sp.eval_chebyt, lambda n, k, x: n * sp.eval_chebyu(k, x))
_polynomial(sp.eval_chebyu, lambda n, k, x: 2 * sp.eval_gegenbauer(k, 2.0, x))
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
_in_x(sp.spence, lambda x: -1 / sp.exprel(np.log(x)))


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
