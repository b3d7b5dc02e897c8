"""Piecewise constant ops. Differentiating levels return their plain result; the others trace it."""

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.build import build_op
from owlad.builders.composite import implements
from owlad.builders.elementwise import elementwise
from owlad.errors import ShapeError
from owlad.tracing.registry import NUMPY, Value
from owlad.tracing.traced import is_inexact

floor = elementwise("floor", np.floor)
ceil = elementwise("ceil", np.ceil)

for _ufunc in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
    *(np.isnan, np.isinf, np.isfinite, np.signbit, np.rint, np.trunc, np.floor_divide, np.spacing),
    *(np.left_shift, np.right_shift, np.bitwise_count, np.gcd, np.lcm),
):
    elementwise(_ufunc.__name__, _ufunc)

_round = elementwise("round", np.round)


@implements(np.round, np.around)
def round(a: Value, decimals: int = 0) -> Value:
    """Round to `decimals` places, halves to even. The derivative is zero."""
    return _round(a, decimals=decimals) if decimals or not is_inexact(pack(a)) else NUMPY[np.rint](a)


detach = elementwise("stop_gradient", lambda a: a)
"""The identity, without a derivative."""

_nonzero = build_op("nonzero", np.nonzero, ragged=True)


@implements(np.nonzero)
def _nonzero_of(a: Value) -> tuple[Value, ...]:
    if not a.shape:
        raise ShapeError("np.nonzero needs an array, not a scalar. Use np.atleast_1d.")
    return _nonzero(a)
