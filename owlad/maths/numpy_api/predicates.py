"""NumPy's tests, counts, dtype queries and printing functions. None of their results has a derivative."""

import functools
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.handles import Array
from owlad.builders.builtin import elementwise
from owlad.builders.composite import composite, implements
from owlad.core.broadcasting import dtype_of, is_complex, shape_of
from owlad.core.level import is_live, known, live, peek
from owlad.core.spec import Function, Value
from owlad.kinks.checks import check_jump
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.concatenate import stack
from owlad.maths.ops.shapes import as_array
from owlad.maths.ops.sorting import is_users
from owlad.maths.pieces import Hold
from owlad.tracing.registry import NUMPY
from owlad.tracing.traced import Traced


def _close_pieces(hold: Hold, a: Value, b: Value, rtol: Value, atol: Value, equal_nan: bool) -> Value:
    width = atol + rtol * np.abs(b)
    return (a >= b - width) & (a <= b + width)


_close = elementwise("isclose", np.isclose, pieces=_close_pieces)


def _verdict(truths: Value) -> Value:
    """Python's bool, as NumPy gives, unless a batch or a graph is still tracing it."""
    verdict = np.all(truths)
    return verdict if isinstance(verdict, Traced) else bool(verdict)


def _guard(function: Function, whole: bool = True) -> Function:
    """As `composite`, for a test that two values agree. It has the jump check of `==`, since it often guards a 0/0.

    A test of two `whole` arrays that are both traced is not checked: it is taken for one of symmetry or of convergence.
    """
    peeling, label = composite(function), function.__name__.strip("_")

    def gaps(a: Value, b: Value) -> Value:
        return np.where(np.all(detach(a) == detach(b)), a - b, 1) if whole else a - b

    @functools.wraps(function)
    def test(*args: Value, **kw: Value) -> Value:
        verdict, pair = peeling(*args, **kw), [pack(x) for x in args[:2]]
        exempt = verdict is False or (whole and all(isinstance(x, Traced) and x.size > 1 for x in pair))
        if len(pair) == 2 and any(map(is_users, pair)) and not exempt:
            check_jump(label, gaps, list(map(live, pair)), {}, to_rounding=True)
        return verdict

    return test


@implements(np.isclose, wrap=functools.partial(_guard, whole=False))
def _isclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Value:
    return _close(a, b, rtol, atol, equal_nan=equal_nan)


@implements(np.allclose, wrap=_guard)
def _allclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Value:
    return _verdict(_close(a, b, rtol, atol, equal_nan=equal_nan))


@implements(np.array_equal, wrap=_guard)
def _array_equal(a1: Value, a2: Value, equal_nan: bool = False) -> Value:
    a, b = pack(a1), pack(a2)
    if shape_of(a) != shape_of(b) or not {dtype_of(a).kind, dtype_of(b).kind} <= {*"biufc"}:
        return False
    return _verdict((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b)


@implements(np.array_equiv)
def _array_equiv(a1: Value, a2: Value) -> Value:
    a, b = as_array(a1), as_array(a2)
    broadcasts = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))
    return broadcasts and _verdict(a == b)


@implements(np.isposinf)
def _isposinf(x: Value) -> Value:
    return np.isinf(x) & ~np.signbit(x)


@implements(np.isneginf)
def _isneginf(x: Value) -> Value:
    return np.isinf(x) & np.signbit(x)


@implements(np.iscomplex)
def _iscomplex(x: Value) -> Value:
    return x.imag != 0 if is_complex(x) else np.zeros(x.shape, bool)[()]


@implements(np.isreal)
def _isreal(x: Value) -> Value:
    return ~_iscomplex(x)


@implements(np.count_nonzero, wrap=None)
def _count_nonzero(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return np.sum(pack(a) != 0, axis, keepdims=keepdims)


@implements(np.flatnonzero, wrap=None)
def _flatnonzero(a: Value) -> Value:
    return np.nonzero(np.ravel(a))[0]


@implements(np.argwhere, wrap=None)
def _argwhere(a: Value) -> Value:
    return stack(np.nonzero(np.atleast_1d(a)), 1)[:, : a.ndim]


def _as_text(function: Function) -> None:
    NUMPY[function] = lambda a, *args, **kw: function(np.asarray(peek(a)), *args, **kw)


_as_text(np.array2string)
_as_text(np.array_str)
_as_text(np.array_repr)

NUMPY[np.common_type] = lambda *arrays: np.common_type(*(np.empty(0, x.dtype) for x in arrays))
NUMPY[np.min_scalar_type] = lambda a, /: a.dtype if a.shape else np.min_scalar_type(known(a))


def _of_layouts(function: Function) -> None:
    @implements(function, wrap=None)
    def shares(a: Value, b: Value, /, *args: Any, **kw: Any) -> bool:
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and not (is_live(a) or is_live(b)):
            return function(np.asarray(a), np.asarray(b), *args, **kw)  # A handle may be an alias of a plain array.
        if isinstance(a, Array) and isinstance(b, Array):
            return function(a.layout, b.layout, *args, **kw)
        return isinstance(a, Traced) and a is b and bool(a.shape)


_of_layouts(np.shares_memory)
_of_layouts(np.may_share_memory)
