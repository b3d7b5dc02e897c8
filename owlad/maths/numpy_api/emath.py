"""np.emath: the functions that turn complex when an argument leaves their real domain."""

import numpy as np

from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.level import known
from owlad.core.spec import Function, Value
from owlad.maths.ops.shapes import as_array


def _widened(x: Value, limit: float | None = None) -> Value:
    """`x`, made complex if an entry is negative; or, given a `limit`, if an entry's magnitude exceeds it."""
    x = as_array(x)
    if is_complex(x) or not known(np.any(x < 0 if limit is None else abs(x) > limit)):
        return x
    return x.astype(np.result_type(x.dtype, np.complex64))


def _unary(name: str, limit: float | None = None) -> None:
    ufunc: Function = getattr(np, name)
    implements(getattr(np.emath, name))(lambda x: ufunc(_widened(x, limit)))


for _name in ("sqrt", "log", "log2", "log10"):
    _unary(_name)
for _name in ("arccos", "arcsin", "arctanh"):
    _unary(_name, limit=1)


@implements(np.emath.logn)
def _logn(n: Value, x: Value) -> Value:
    return np.log(_widened(x)) / np.log(_widened(n))


@implements(np.emath.power)
def _power(x: Value, p: Value) -> Value:
    p = as_array(p)
    return _widened(x) ** (p * 1.0 if p.dtype.kind == "i" and known(np.any(p < 0)) else p)
