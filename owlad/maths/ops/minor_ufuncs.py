"""NumPy's less common elementwise functions: angles, signs, remainders and the parts of a float."""

import math

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, is_complex
from owlad.core.level import known
from owlad.core.spec import Op, Value
from owlad.maths.choices import Choice
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.piecewise import gate, is_zero, share
from owlad.maths.ops.shapes import as_array, as_float
from owlad.maths.ops.transcendental import gap, sigmoid
from owlad.maths.pieces import absolute
from owlad.maths.scipy_ufuncs import sp
from owlad.tracing.registry import NUMPY

_DEGREE, _LN2 = math.pi / 180, math.log(2)

NUMPY[np.radians] = elementwise("deg2rad", np.deg2rad, lambda cp, ap, at: at * _DEGREE, linear=True)
NUMPY[np.degrees] = elementwise("rad2deg", np.rad2deg, lambda cp, ap, at: at / _DEGREE, linear=True)

implements(np.fabs, wrap=None)(
    elementwise(
        "fabs", np.fabs, lambda cp, ap, at: at * np.sign(ap), reads=["ap"], kink=is_zero, pieces=absolute, c="fabs({0})"
    )
)
elementwise(
    "logaddexp2",
    np.logaddexp2,
    lambda cp, ap, at, bp: at * sigmoid(_LN2 * gap(ap, bp)),
    lambda cp, ap, bp, bt: bt * sigmoid(_LN2 * gap(bp, ap)),
    reads=["ap bp", "ap bp"],
)


def _flat_da(cp: Value, ap: Value, at: Value, bp: Value) -> Value:
    """The rule for an operand that only selects a branch, and so has the slope 0."""
    return gate(at, False)


def _flat_db(cp: Value, ap: Value, bp: Value, bt: Value) -> Value:
    return gate(bt, False)


elementwise(
    "copysign",
    np.copysign,
    lambda cp, ap, at, bp: at * (np.sign(ap) * np.sign(cp)),
    _flat_db,
    kink=lambda a, b: a == 0,
    jump=lambda a, b: b,
    pieces=lambda hold, a, b: np.copysign(1.0, hold.sign(b)) * np.abs(a),
    c="copysign({0}, {1})",
)
elementwise("nextafter", np.nextafter, lambda cp, ap, at, bp: at, _flat_db)
elementwise(
    "heaviside",
    np.heaviside,
    _flat_da,
    lambda cp, ap, bp, bt: gate(bt, ap == 0),
    jump=lambda a, b: a,
    pieces=lambda hold, a, b: np.where((side := hold.sign(a)) == 0, b, (1 + side) / 2),
)
elementwise(
    "fmod",
    np.fmod,
    lambda cp, ap, at, bp: at,
    lambda cp, ap, bp, bt: -bt * np.rint((ap - cp) / bp),
    jump=lambda a, b: np.where(a == 0, 1, np.fmod(a, b)),
    pieces=lambda hold, a, b: a - b * np.trunc(hold.cell(a / b)),
    c="fmod({0}, {1})",
)


def _unless_nan(a: Value, b: Value, extremum: Value) -> Value:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, extremum))


def _share_unless_nan(a: Value, b: Value, weight: Value) -> Value:
    return np.where(np.isnan(b) & ~np.isnan(a), 1, weight)


elementwise(
    "fmax",
    np.fmax,
    lambda cp, ap, at, bp: gate(at, _share_unless_nan(ap, bp, share(ap, bp))),
    lambda cp, ap, bp, bt: gate(bt, _share_unless_nan(bp, ap, share(bp, ap))),
    reads=["ap bp", "ap bp"],
    choice=Choice(lambda i, cp, *ab: ab[i] == np.fmax(*map(detach, ab)), skips_nan=True),
    pieces=lambda hold, a, b: _unless_nan(a, b, np.maximum(a, b)),
    kink=np.equal,
)
elementwise(
    "fmin",
    np.fmin,
    lambda cp, ap, at, bp: gate(at, _share_unless_nan(ap, bp, share(bp, ap))),
    lambda cp, ap, bp, bt: gate(bt, _share_unless_nan(bp, ap, share(ap, bp))),
    reads=["ap bp", "ap bp"],
    choice=Choice(lambda i, cp, *ab: ab[i] == np.fmin(*map(detach, ab)), skips_nan=True),
    pieces=lambda hold, a, b: _unless_nan(a, b, np.minimum(a, b)),
    kink=np.equal,
)


def _ldexp_df(cp: Value, ap: Value, at: Value, exponent: Value) -> Value:
    return _ldexp(at, exponent)


_ldexp: Op = elementwise("ldexp", np.ldexp, _ldexp_df, None, linear=True)
_exponent = elementwise("exponent", lambda a: np.frexp(a)[1])


@implements(np.frexp)
def _frexp(a: Value) -> tuple[Value, Value]:
    exponent = _exponent(a)
    return _ldexp(a, -exponent), exponent


_fraction = elementwise("fraction", lambda a: np.modf(a)[0], lambda cp, ap, at: at, linear=True)


@implements(np.modf, wrap=None)
def _modf(a: Value) -> tuple[Value, Value]:
    fraction = _fraction(a)
    return fraction, np.trunc(cast(a, fraction.dtype))


@implements(np.divmod, wrap=None)
def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    return np.floor_divide(pack(a), pack(b)), np.remainder(pack(a), pack(b))


NUMPY[np.fix] = lambda x: np.trunc(x)


@implements(np.angle)
def _angle(z: Value, deg: bool = False) -> Value:
    angle = np.arctan2(z.imag, z.real) if is_complex(z) else np.arctan2(0, detach(z))
    return angle / _DEGREE if deg else angle


@implements(np.i0)
def _i0(x: Value) -> Value:
    return sp.i0(as_float(x))


@implements(np.real_if_close, wrap=None)
def _real_if_close(a: Value, tol: float = 100) -> Value:
    a = as_array(a)
    if not is_complex(a):
        return a
    bound = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if known(np.all(abs(a.imag) < bound)) else a
