"""The reductions that skip NaNs. A skipped entry gets no derivative, and passes on no NaN."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex, is_inexact
from owlad.core.spec import Function, Value
from owlad.maths.ops.assertions import within
from owlad.maths.ops.reductions import included
from owlad.maths.ops.shapes import as_array


def _replaced(a: Value, neutral: Value) -> Value:
    a = as_array(a)
    return np.where(np.isnan(a), neutral, a) if is_inexact(a) else a


def _by_replacing(function: Function, plain: Function, neutral: int) -> None:
    implements(function)(lambda a, *args, **kw: plain(_replaced(a, neutral), *args, **kw))


_by_replacing(np.nansum, np.sum, 0)
_by_replacing(np.nanprod, np.prod, 1)
_by_replacing(np.nancumsum, np.cumsum, 0)
_by_replacing(np.nancumprod, np.cumprod, 1)


def _by_masking(function: Function, plain: Function) -> None:
    @implements(function)
    def moment(a: Value, *args: Any, where: Value = True, **kw: Any) -> Value:
        a = as_array(a)
        return plain(a, *args, where=~np.isnan(a) & pack(where), **kw)


_by_masking(np.nanmean, np.mean)
_by_masking(np.nanvar, np.var)
_by_masking(np.nanstd, np.std)


def _extremum(function: Function, plain: Function, worst: float) -> None:
    @implements(function)
    def extremum(
        a: Value, axis: Any = None, *, keepdims: bool = False, initial: Value = None, where: Value = True
    ) -> Value:
        a = as_array(a)
        c = plain(_replaced(a, worst), axis, keepdims=keepdims, **_given(initial, where))
        if initial is not None or not is_inexact(a):
            return c
        return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, c)[()]


def _given(initial: Value, where: Value) -> dict[str, Value]:
    return {"where": where} if initial is None else {"where": where, "initial": initial}


_extremum(np.nanmax, np.max, -np.inf)
_extremum(np.nanmin, np.min, np.inf)


def _position(function: Function, plain: Function, worst: float) -> None:
    message = f"np.{function.__name__}: a slice is all NaN."

    @implements(function, wrap=None)
    def position(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
        a = as_array(a)
        place = plain(_replaced(a, worst), axis, keepdims=keepdims)
        spoilt = np.all(np.isnan(a), axis, keepdims=keepdims)
        return within(np.where(spoilt, -1, place)[()], low=0, high=np.inf, message=message)


_position(np.nanargmax, np.argmax, -np.inf)
_position(np.nanargmin, np.argmin, np.inf)


def _finite(x: Value, nan: Value, posinf: Value, neginf: Value) -> Value:
    info = np.finfo(x.dtype)
    c = included(x, ~np.isnan(x), nan)
    c = included(c, x != np.inf, info.max if posinf is None else posinf)
    return included(c, x != -np.inf, info.min if neginf is None else neginf)


@implements(np.nan_to_num, wrap=None)
def _nan_to_num(x: Value, copy: bool = True, nan: Value = 0.0, posinf: Value = None, neginf: Value = None) -> Value:
    if not is_inexact(x):
        return x.copy() if copy else x
    c = _finite(x.real, nan, posinf, neginf)
    if is_complex(x):
        c = c + 1j * _finite(x.imag, nan, posinf, neginf)
    if copy or not x.shape:
        return c
    x[...] = c
    return x
