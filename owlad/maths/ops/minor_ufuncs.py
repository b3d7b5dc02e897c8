"""NumPy's lesser elementwise functions: angles, signs, remainders and the parts of a float."""

import math

import numpy as np
import scipy.special

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.builders.elementwise import elementwise
from owlad.core.broadcasting import cast
from owlad.core.spec import Op
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.piecewise import gate, share
from owlad.maths.ops.shapes import as_array, as_float
from owlad.maths.ops.transcendental import gap, sigmoid
from owlad.tracing.registry import NUMPY, Value
from owlad.tracing.traced import is_complex, known

_DEGREE, _LN2 = math.pi / 180, math.log(2)

NUMPY[np.radians] = elementwise("deg2rad", np.deg2rad, lambda t, c, a: t * _DEGREE, linear=True)
NUMPY[np.degrees] = elementwise("rad2deg", np.rad2deg, lambda t, c, a: t / _DEGREE, linear=True)

implements(np.fabs, wrap=None)(elementwise("fabs", np.fabs, lambda t, c, a: t * np.sign(a), reads=("a",)))
elementwise(
    "logaddexp2",
    np.logaddexp2,
    lambda t, c, a, b: t * sigmoid(_LN2 * gap(a, b)),
    lambda t, c, a, b: t * sigmoid(_LN2 * gap(b, a)),
    reads=("ab", "ab"),
)


def _flat(t: Value, *values: Value) -> Value:
    """The partial in an operand that only picks a branch."""
    return gate(t, False)


elementwise("copysign", np.copysign, lambda t, c, a, b: t * (np.sign(a) * np.sign(c)), _flat)
elementwise("nextafter", np.nextafter, lambda t, c, a, b: t, _flat)
elementwise("heaviside", np.heaviside, _flat, lambda t, c, a, b: gate(t, a == 0))
elementwise("fmod", np.fmod, lambda t, c, a, b: t, lambda t, c, a, b: -t * np.rint((a - c) / b))


def _share_unless_nan(a: Value, b: Value, weight: Value) -> Value:
    return np.where(np.isnan(b) & ~np.isnan(a), 1, weight)


elementwise(
    "fmax",
    np.fmax,
    lambda t, c, a, b: gate(t, _share_unless_nan(a, b, share(a, b))),
    lambda t, c, a, b: gate(t, _share_unless_nan(b, a, share(b, a))),
    reads=("ab", "ab"),
)
elementwise(
    "fmin",
    np.fmin,
    lambda t, c, a, b: gate(t, _share_unless_nan(a, b, share(b, a))),
    lambda t, c, a, b: gate(t, _share_unless_nan(b, a, share(a, b))),
    reads=("ab", "ab"),
)


def _ldexp_partial(t: Value, c: Value, a: Value, exponent: Value) -> Value:
    return _ldexp(t, exponent)


_ldexp: Op = elementwise("ldexp", np.ldexp, _ldexp_partial, None, linear=True)
_exponent = elementwise("exponent", lambda a: np.frexp(a)[1])


@implements(np.frexp)
def _frexp(a: Value) -> tuple[Value, Value]:
    exponent = _exponent(a)
    return _ldexp(a, -exponent), exponent


_fraction = elementwise("fraction", lambda a: np.modf(a)[0], lambda t, c, a: t, linear=True)


@implements(np.modf)
def _modf(a: Value) -> tuple[Value, Value]:
    fraction = _fraction(a)
    return fraction, np.trunc(cast(a, fraction.dtype))


@implements(np.divmod)
def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    return np.floor_divide(pack(a), pack(b)), np.remainder(pack(a), pack(b))


NUMPY[np.fix] = lambda x: np.trunc(x)


@implements(np.angle)
def _angle(z: Value, deg: bool = False) -> Value:
    angle = np.arctan2(z.imag, z.real) if is_complex(z) else np.arctan2(0, detach(z))
    return angle / _DEGREE if deg else angle


@implements(np.i0)
def _i0(x: Value) -> Value:
    return scipy.special.i0(as_float(x))


@implements(np.real_if_close, wrap=None)
def _real_if_close(a: Value, tol: float = 100) -> Value:
    a = as_array(a)
    if not is_complex(a):
        return a
    bound = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if known(np.all(abs(a.imag) < bound)) else a
