"""The calls that NumPy does not hand over to a traced value: its constructors, its scalar types, and some methods."""

import functools
from typing import Any

import numpy as np

import owlad.numpy
from owlad.arrays.conversion import holds_traced, pack
from owlad.core.level import is_live
from owlad.core.spec import Value
from owlad.numpy.constructors import as_fillable, constructor
from owlad.rewriting.libraries import array_behind
from owlad.rewriting.runtime import resolve
from owlad.rewriting.table import replaces

for _name, _constructor in list(vars(owlad.numpy).items()):
    if _name in np.__all__ and callable(_constructor):
        replaces(getattr(np, _name))(_constructor)

replaces(np.ndarray.copy)(constructor(np.ndarray.copy))
replaces(np.fromfunction)(lambda function, *args, **kw: owlad.numpy.fromfunction(resolve(function), *args, **kw))


def _converting(name: str, /, *args: Any, **kw: Any) -> Value:
    """A conversion to an array."""
    x = args[0] if args else None
    if type(x) is np.ndarray and x.dtype.kind != "O":
        # Code asks `is` whether it got a copy, so an array that needs no conversion gets no handle.
        result = getattr(np, name)(*args, **kw)
        return result if result is x or result.base is not None else as_fillable(result)
    return getattr(owlad.numpy, name)(*map(array_behind, args[:1]), *args[1:], **kw)


for _name in ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"):
    replaces(getattr(np, _name))(functools.partial(_converting, _name))


def _as_scalar_type(kind: Any, /, *args: Any) -> Value:
    if len(args) != 1 or not holds_traced(args[0]):
        return kind(*args)
    x = pack(args[0]).astype(kind)
    return x if x.ndim else x[()]


for _kind in {np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128, np.clongdouble}:
    replaces(_kind)(functools.partial(_as_scalar_type, _kind))


def _as_method(name: str, /, x: np.ndarray, *args: Any, **kw: Any) -> Value:
    """A method of a plain array that is given a traced value, or of an object array that holds some."""
    if is_live((x, *args, *kw.values())):
        return getattr(owlad.numpy.asarray(pack(x)), name)(*args, **kw)
    return getattr(x, name)(*args, **kw)


for _name in ("astype", "clip", "dot", "searchsorted"):
    replaces(getattr(np.ndarray, _name))(functools.partial(_as_method, _name))
