"""Exponentials, logarithms, and the circular and hyperbolic functions.

Each derivative is written in a form that neither cancels nor overflows, at second order too.
"""

import math
from typing import Any

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Op, Value
from owlad.errors import ArgumentTypeError
from owlad.maths.pieces import Hold, of_inverse
from owlad.maths.scipy_ufuncs import sp
from owlad.tracing.registry import NUMPY

_LN2, _LN10 = math.log(2), math.log(10)

exp = elementwise("exp", np.exp, lambda cp, ap, at: at * cp, reads=["cp"], saturates=True, c="exp({0})")
exp2 = elementwise("exp2", np.exp2, lambda cp, ap, at: at * cp * _LN2, reads=["cp"], saturates=True, c="exp2({0})")
expm1 = elementwise("expm1", np.expm1, lambda cp, ap, at: at * np.exp(ap), reads=["ap"], saturates=True, c="expm1({0})")
log = elementwise("log", np.log, lambda cp, ap, at: at / ap, reads=["ap"], c="log({0})")
log2 = elementwise("log2", np.log2, lambda cp, ap, at: at / ap / _LN2, reads=["ap"], c="log2({0})")
log10 = elementwise("log10", np.log10, lambda cp, ap, at: at / ap / _LN10, reads=["ap"], c="log10({0})")
log1p = elementwise("log1p", np.log1p, lambda cp, ap, at: at / (1 + ap), reads=["ap"], c="log1p({0})")

sin = elementwise("sin", np.sin, lambda cp, ap, at: at * np.cos(ap), reads=["ap"], c="sin({0})")
cos = elementwise("cos", np.cos, lambda cp, ap, at: -at * np.sin(ap), reads=["ap"], c="cos({0})")
sinh = elementwise("sinh", np.sinh, lambda cp, ap, at: at * np.cosh(ap), reads=["ap"], saturates=True, c="sinh({0})")
cosh = elementwise("cosh", np.cosh, lambda cp, ap, at: at * np.sinh(ap), reads=["ap"], saturates=True, c="cosh({0})")


def _sech2(a: Value) -> Value:
    # With e = exp(−2|a|), sech² a = 4e / (1 + e)². The usual 1 − tanh² a has no correct digit left by a = 19.
    e = np.exp(-2 * (np.where(np.real(a) < 0, -a, a) if is_complex(a) else np.abs(a)))
    if not is_complex(a):
        return 4 * e / np.square(1 + e)
    near = np.abs(np.real(a)) < 1  # The poles are on the imaginary axis, and 1 + e cancels beside them.
    return np.where(near, np.square(1 / np.cosh(np.where(near, a, 0))), 4 * e / np.square(np.where(near, 1, 1 + e)))[()]


def _sech2_ff(a: Value) -> Value:
    """The same, with fewer temporary arrays."""
    if is_complex(a) or not np.ndim(a):
        return _sech2(a)
    e = np.exp(e := -2 * np.abs(a), out=e)
    denominator = np.square(denominator := 0.5 + 0.5 * e, out=denominator)
    return np.divide(e, denominator, out=e)


sech2 = elementwise(
    "sech2",
    _sech2_ff,
    lambda cp, ap, at: -2 * at * (cp * np.tanh(ap)),
    decomposition=_sech2,
    python="(1 / np.cosh({0})) ** 2",
)
tanh = elementwise(
    "tanh",
    np.tanh,
    lambda cp, ap, at: at * sech2(ap),
    reads=["ap"],
    c="tanh({0})",
    textbook=lambda cp, a: ([1 - cp**2],),
)
# Far from the real axis tan z tends to ±i, and 1 + tan² z cancels.
tan = elementwise(
    "tan",
    np.tan,
    lambda cp, ap, at: at * (sech2(1j * ap) if is_complex(ap) else 1 + cp * cp),
    reads=["ap cp"],
    c="tan({0})",
)

# 1 − a² as one op. Its value is factored, for accuracy near a = 1. Its slope −2a is not, for accuracy near a = 0.
one_minus_square = elementwise(
    "one_minus_square",
    lambda a: (1 - a) * (1 + a),
    lambda cp, ap, at: -2 * at * ap,
    reads=["ap"],
    c="(1 - {0}) * (1 + {0})",
    python="(1 - {0}) * (1 + {0})",
)

atan = elementwise(
    "atan",
    np.arctan,
    lambda cp, ap, at: at / (one_minus_square(1j * ap) if is_complex(ap) else 1 + ap * ap),
    reads=["ap"],
    saturates=True,
    pieces=of_inverse(np.tan, 0.0, alternates=False),
    c="atan({0})",
)
atanh = elementwise(
    "atanh",
    np.arctanh,
    lambda cp, ap, at: at / one_minus_square(ap),
    reads=["ap"],
    c="atanh({0})",
    textbook=lambda cp, a: ([1 / (1 - a**2)],),
)


def _inverse(
    label: str,
    ufunc: np.ufunc,
    from_output: Function,
    from_input: Function,
    square: int = 1,
    **marks: Any,
) -> Op:
    """An inverse function, given the reciprocal of its slope.

    That is ``from_input(a)`` for a real a, and ``from_output(a, c)`` for a complex one: on a branch cut, only the
    output c tells which side was taken. The branch points are the inputs with this `square`.
    """
    return elementwise(
        label,
        ufunc,
        lambda cp, ap, at: at / (from_output(ap, cp) if is_complex(ap) else from_input(ap)),
        reads=["ap cp"],
        saturates=True,
        branch_point=lambda a: a * a == square if square > 0 or is_complex(a) else False,
        c=label + "({0})",
        **marks,
    )


def _root_like(estimate: Value, a: Value, unit: complex) -> Value:
    """±`unit`·√(1 − a²), given an `estimate` of it from the output. The estimate's own slope cancels near a = 0."""
    near = np.abs(a) < 0.5
    root = unit * np.sqrt(one_minus_square(np.where(near, a, 0)))
    return np.where(near, np.where(np.real(root * np.conj(estimate)) < 0, -root, root), estimate)


asin = _inverse(
    "asin",
    np.arcsin,
    lambda a, c: np.cos(c),
    lambda a: np.sqrt(one_minus_square(a)),
    pieces=of_inverse(np.sin, 0.0, alternates=True),
    textbook=lambda cp, a: ([1 / np.sqrt(1 - a**2)],),
)
acos = _inverse(
    "acos",
    np.arccos,
    lambda a, c: _root_like(-np.sin(c), a, 1),
    lambda a: -np.sqrt(one_minus_square(a)),
    pieces=of_inverse(np.cos, np.pi / 2, alternates=True),
    textbook=lambda cp, a: ([-1 / np.sqrt(1 - a**2)],),
)
asinh = _inverse("asinh", np.arcsinh, lambda a, c: np.cosh(c), lambda a: np.hypot(a, 1), square=-1)
acosh = _inverse(
    "acosh", np.arccosh, lambda a, c: _root_like(np.sinh(c), a, 1j), lambda a: np.sqrt(a - 1) * np.sqrt(a + 1)
)


def _over_square_radius(x: Value, a: Value, b: Value) -> Value:
    radius = np.hypot(a, b)
    return x / radius / radius


def _atan2_pieces(hold: Hold, a: Value, b: Value) -> Value:
    # The angle from the vertical has its cut where neither half plane reaches.
    side = np.copysign(1.0, hold.sign(a))
    return side * (np.pi / 2 - hold.smooth(np.arctan2, b, side * a))


atan2 = elementwise(
    "atan2",
    np.arctan2,
    lambda cp, ap, at, bp: at * _over_square_radius(bp, ap, bp),
    lambda cp, ap, bp, bt: -bt * _over_square_radius(ap, ap, bp),
    saturates=True,
    pieces=_atan2_pieces,
    c="atan2({0}, {1})",
    textbook=lambda cp, a, b: ([b / (a**2 + b**2)], [-a / (a**2 + b**2)]),
)


def _sigmoid_ff(a: Value) -> Value:
    if not is_complex(a):
        return sp.expit(a)
    left = np.real(a) < -1  # There ½ + ½ tanh(a/2) cancels.
    e = np.exp(np.where(left, a, 0))
    return np.where(left, e / (1 + e), 0.5 + 0.5 * np.tanh(0.5 * a))[()]


sigmoid = elementwise(
    "sigmoid",
    _sigmoid_ff,
    lambda cp, ap, at: 0.25 * at * sech2(0.5 * ap),
    reads=["ap"],
    c="1 / (1 + exp(-{0}))",
    python="1 / (1 + np.exp(-{0}))",
    textbook=lambda cp, a: ([cp * (1 - cp)],),
)
sigmoid.__doc__ = "1 / (1 + exp(−a)), entry by entry, without overflow."
NUMPY[sp.expit] = sigmoid


def _gap_ff(a: Value, b: Value) -> Value:
    with np.errstate(invalid="ignore"):
        difference = np.subtract(a, b)
    return np.where(a == b, 0, difference)[()] if np.isnan(difference).any() else difference


# a − b, but 0 between equal infinities. So logaddexp(−∞, −∞) has the slope ½ in each operand, and not NaN.
gap = elementwise(
    "gap",
    _gap_ff,
    lambda cp, ap, at, bp: at,
    lambda cp, ap, bp, bt: -bt,
    linear=True,
    c="{0} == {1} ? 0 : {0} - {1}",
    python="np.where({0} == {1}, 0, {0} - {1})",
)

logaddexp = elementwise(
    "logaddexp",
    np.logaddexp,
    lambda cp, ap, at, bp: at * sigmoid(gap(ap, bp)),
    lambda cp, ap, bp, bt: bt * sigmoid(gap(bp, ap)),
    reads=["ap bp", "ap bp"],
    c="({0} > {1} ? {0} : {1}) + log1p(exp({0} == {1} ? 0 : -fabs({0} - {1})))",
    textbook=lambda cp, a, b: ([np.exp(a - cp)], [np.exp(b - cp)]),
)


def _softplus_ff(a: Value) -> Value:
    return np.log1p(np.exp(a)) if is_complex(a) else np.maximum(a, 0) + np.log1p(np.exp(-np.abs(1.0 * a)))


softplus = elementwise(
    "softplus",
    _softplus_ff,
    lambda cp, ap, at: at * sigmoid(ap),
    reads=["ap"],
    c="({0} < 0 ? 0 : {0}) + log1p(exp(-fabs({0})))",
    python=lambda c, a: None if is_complex(c) else "np.logaddexp({0}, 0)",
)
softplus.__doc__ = "log(1 + exp a), entry by entry, without overflow."


def _softsign_slope(a: Value) -> Value:
    if is_complex(a):
        raise ArgumentTypeError("softsign takes real values. For complex ones, write a / (1 + abs(a)).")
    return np.square(1 / (1 + np.abs(a)))


softsign = elementwise(
    "softsign",
    lambda a: a / (1 + np.abs(1.0 * a)),
    lambda cp, ap, at: at * _softsign_slope(ap),
    reads=["ap"],
    kink=lambda a: a == 0,
    pieces=lambda hold, a: a / (1 + np.abs(a)),
    c="{0} / (1 + fabs({0}))",
    python="{0} / (1 + np.abs({0}))",
)
softsign.__doc__ = "a / (1 + |a|), entry by entry, for a real a."
