"""NumPy's constructors and scalar types, which NumPy does not hand over to a traced argument."""

import functools
from typing import Any

import numpy as np

import owlad.numpy
from owlad.arrays.conversion import holds_traced, pack
from owlad.core.spec import Value
from owlad.rewriting.table import replaces

for _name, _constructor in list(vars(owlad.numpy).items()):
    if _name in np.__all__ and callable(_constructor):
        replaces(getattr(np, _name))(_constructor)


def _as_scalar_type(kind: Any, *args: Any) -> Value:
    if len(args) != 1 or not holds_traced(args[0]):
        return kind(*args)
    x = pack(args[0]).astype(kind)
    return x if x.ndim else x[()]


for _kind in {np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128, np.clongdouble}:
    replaces(_kind)(functools.partial(_as_scalar_type, _kind))
