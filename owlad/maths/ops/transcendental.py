"""Exponentials, logarithms, and the circular and hyperbolic functions.

Each derivative is written in a form that neither cancels nor overflows, at second order too.
"""

import math

import numpy as np
import scipy.special

from owlad.builders.elementwise import elementwise
from owlad.core.spec import Op
from owlad.errors import ArgumentTypeError
from owlad.tracing.registry import NUMPY, Function, Value
from owlad.tracing.traced import is_complex

_LN2, _LN10 = math.log(2), math.log(10)
_A, _C = ("a",), ("c",)

exp = elementwise("exp", np.exp, lambda t, c, a: t * c, reads=_C)
exp2 = elementwise("exp2", np.exp2, lambda t, c, a: t * c * _LN2, reads=_C)
expm1 = elementwise("expm1", np.expm1, lambda t, c, a: t * np.exp(a), reads=_A)
log = elementwise("log", np.log, lambda t, c, a: t / a, reads=_A)
log2 = elementwise("log2", np.log2, lambda t, c, a: t / a / _LN2, reads=_A)
log10 = elementwise("log10", np.log10, lambda t, c, a: t / a / _LN10, reads=_A)
log1p = elementwise("log1p", np.log1p, lambda t, c, a: t / (1 + a), reads=_A)

sin = elementwise("sin", np.sin, lambda t, c, a: t * np.cos(a), reads=_A)
cos = elementwise("cos", np.cos, lambda t, c, a: -t * np.sin(a), reads=_A)
tan = elementwise("tan", np.tan, lambda t, c, a: t * (1 + c * c), reads=_C)
sinh = elementwise("sinh", np.sinh, lambda t, c, a: t * np.cosh(a), reads=_A)
cosh = elementwise("cosh", np.cosh, lambda t, c, a: t * np.sinh(a), reads=_A)


def _sech2_ff(a: Value) -> Value:
    # With e = exp(−2|a|), sech² a = 4e / (1 + e)². The usual 1 − tanh² a is all rounding by a = 19.
    if is_complex(a) or not np.ndim(a):
        e = np.exp(-2 * np.where(np.real(a) < 0, -a, a))
        return 4 * e / np.square(1 + e)
    e = np.exp(e := -2 * np.abs(a), out=e)
    denominator = np.square(denominator := 0.5 + 0.5 * e, out=denominator)
    return np.divide(e, denominator, out=e)


sech2 = elementwise("sech2", _sech2_ff, lambda t, c, a: -2 * t * (c * np.tanh(a)))
tanh = elementwise("tanh", np.tanh, lambda t, c, a: t * sech2(a), reads=_A)

# 1 − a² as an op: the factored form keeps its value accurate near 1, and the rule its slope near 0.
one_minus_square = elementwise("one_minus_square", lambda a: (1 - a) * (1 + a), lambda t, c, a: -2 * t * a, reads=_A)

atan = elementwise("atan", np.arctan, lambda t, c, a: t / (1 + a * a), reads=_A)
atanh = elementwise("atanh", np.arctanh, lambda t, c, a: t / one_minus_square(a), reads=_A)


def _inverse(label: str, ufunc: np.ufunc, from_output: Function, from_input: Function) -> Op:
    """An inverse function, given its slope's reciprocal. On a branch cut only the output knows the side."""
    return elementwise(label, ufunc, lambda t, c, a: t / (from_output(c) if is_complex(a) else from_input(a)))


asin = _inverse("asin", np.arcsin, np.cos, lambda a: np.sqrt(one_minus_square(a)))
acos = _inverse("acos", np.arccos, lambda c: -np.sin(c), lambda a: -np.sqrt(one_minus_square(a)))
asinh = _inverse("asinh", np.arcsinh, np.cosh, lambda a: np.hypot(a, 1))
acosh = _inverse("acosh", np.arccosh, np.sinh, lambda a: np.sqrt(a - 1) * np.sqrt(a + 1))


def _over_square_radius(x: Value, a: Value, b: Value) -> Value:
    radius = np.hypot(a, b)
    return x / radius / radius


atan2 = elementwise(
    "atan2",
    np.arctan2,
    lambda t, c, a, b: t * _over_square_radius(b, a, b),
    lambda t, c, a, b: -t * _over_square_radius(a, a, b),
    reads=("ab", "ab"),
)


def _sigmoid_ff(a: Value) -> Value:
    return 0.5 + 0.5 * np.tanh(0.5 * a) if is_complex(a) else scipy.special.expit(a)


sigmoid = elementwise("sigmoid", _sigmoid_ff, lambda t, c, a: 0.25 * t * sech2(0.5 * a), reads=_A)
sigmoid.__doc__ = "1 / (1 + exp(−a)), entry by entry, without overflow."
NUMPY[scipy.special.expit] = sigmoid


def _gap_ff(a: Value, b: Value) -> Value:
    with np.errstate(invalid="ignore"):
        difference = np.subtract(a, b)
    return np.where(a == b, 0, difference)[()] if np.isnan(difference).any() else difference


# a − b, but 0 between equal infinities, so that two impossible paths share their weight.
gap = elementwise("gap", _gap_ff, lambda t, c, a, b: t, lambda t, c, a, b: -t, linear=True)

logaddexp = elementwise(
    "logaddexp",
    np.logaddexp,
    lambda t, c, a, b: t * sigmoid(gap(a, b)),
    lambda t, c, a, b: t * sigmoid(gap(b, a)),
    reads=("ab", "ab"),
)


def _softplus_ff(a: Value) -> Value:
    return np.log1p(np.exp(a)) if is_complex(a) else np.maximum(a, 0) + np.log1p(np.exp(-np.abs(1.0 * a)))


softplus = elementwise("softplus", _softplus_ff, lambda t, c, a: t * sigmoid(a), reads=_A)
softplus.__doc__ = "log(1 + exp a), entry by entry, without overflow."


def _softsign_slope(a: Value) -> Value:
    if is_complex(a):
        raise ArgumentTypeError("softsign takes real values. For complex ones, write a / (1 + abs(a)).")
    return np.square(1 / (1 + np.abs(a)))


softsign = elementwise(
    "softsign", lambda a: a / (1 + np.abs(1.0 * a)), lambda t, c, a: t * _softsign_slope(a), reads=_A
)
softsign.__doc__ = "a / (1 + |a|), entry by entry, for a real a."
