"""NumPy, except that while a transform runs its constructors give arrays that accept traced values.

>>> import owlad, owlad.numpy as np
>>> def f(x):
...     y = np.zeros(3)
...     y[1:] = x
...     return np.sum(y**2)
>>> owlad.grad(f)(2.0)
np.float64(8.0)

The fits and classes of `polynomial` take traced values too. Every other name is NumPy's own object,
and outside a transform so is every result.
"""

import sys
from typing import Any

import numpy

from owlad.numpy.constructors import (  # noqa: F401 (`__all__` is NumPy's)
    arange,
    array,
    asanyarray,
    asarray,
    asarray_chkfinite,
    ascontiguousarray,
    asfortranarray,
    constructor,
    fromiter,
    full,
    full_like,
    require,
)
from owlad.numpy.series.modules import polynomial  # noqa: F401

zeros = constructor(numpy.zeros)
ones = constructor(numpy.ones)
empty = constructor(numpy.empty)
zeros_like = constructor(numpy.zeros_like)
ones_like = constructor(numpy.ones_like)
empty_like = constructor(numpy.empty_like)
eye = constructor(numpy.eye)
identity = constructor(numpy.identity)
tri = constructor(numpy.tri)
tril = constructor(numpy.tril)
triu = constructor(numpy.triu)
diag = constructor(numpy.diag)
diagflat = constructor(numpy.diagflat)
vander = constructor(numpy.vander)
linspace = constructor(numpy.linspace)
logspace = constructor(numpy.logspace)
geomspace = constructor(numpy.geomspace)
meshgrid = constructor(numpy.meshgrid)
fromfunction = constructor(numpy.fromfunction)
copy = constructor(numpy.copy)
tile = constructor(numpy.tile)
repeat = constructor(numpy.repeat)
pad = constructor(numpy.pad)
concatenate = constructor(numpy.concatenate)
stack = constructor(numpy.stack)
hstack = constructor(numpy.hstack)
vstack = constructor(numpy.vstack)
column_stack = constructor(numpy.column_stack)
block = constructor(numpy.block)

__all__ = list(numpy.__all__)

# Pickle finds a function by these two names, which were copied from NumPy's.
for _name in set(__all__) & set(globals()) - {"polynomial"}:
    globals()[_name].__module__, globals()[_name].__qualname__ = "owlad", f"numpy.{_name}"

# These make `import owlad.numpy.linalg` work, and give NumPy's own modules.
for _name in ("fft", "linalg", "random"):
    sys.modules[f"{__name__}.{_name}"] = getattr(numpy, _name)


def __getattr__(name: str) -> Any:
    return getattr(numpy, name)


def __dir__() -> list[str]:
    return dir(numpy)
