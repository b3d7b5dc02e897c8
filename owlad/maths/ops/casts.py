"""Casts, copies, the parts of complex numbers, and arrays made like a traced one."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack, value_of
from owlad.arrays.handles import Array, Handle, fillable, hold
from owlad.builders.builtin import linear
from owlad.builders.composite import implements
from owlad.core.broadcasting import dtype_of, is_complex
from owlad.core.level import glance, is_live
from owlad.core.spec import Function, Laws, Value
from owlad.maths.forms import BROADCAST, C
from owlad.maths.ops.arithmetic import hypot
from owlad.maths.ops.comparisons import truncation_jump
from owlad.maths.pieces import Hold
from owlad.tracing.registry import NUMPY
from owlad.tracing.traced import Traced

implements(np.hypot, wrap=None)(hypot)  # This makes hypot(a, b)**2 smooth at 0: see arrays/squared_norms.py.


def _cast_jump(a: Value, dtype: np.dtype) -> Value:
    return a if dtype.kind == "b" else truncation_jump(a) if dtype.kind in "iu" else 1


def _cast_pieces(hold: Hold, a: Value, dtype: np.dtype) -> Value:
    if dtype.kind not in "biu":
        return NotImplemented
    return (hold.sign(a) if dtype.kind == "b" else hold.cell(a)).astype(dtype)


# The sweep casts each adjoint to its primal's dtype, so these reverse rules need no cast of their own.
cast_op = linear(
    "cast",
    lambda a, dtype: np.asarray(a).astype(dtype)[()],
    lambda ap, cp, ca, dtype: ca,
    pointwise=True,
    jump=_cast_jump,
    pieces=_cast_pieces,
    laws=Laws(converts=True),
    c=C("{0}", "{0}", "{0}"),
    python="np.asarray({0}).astype({dtype})",
)
_real = linear("real", np.real, lambda ap, cp, ca: ca, pointwise=True, python="np.real({0})")
_imag = linear("imag", np.imag, lambda ap, cp, ca: 1j * ca, pointwise=True, python="np.imag({0})")
_conj = linear("conj", np.conjugate, lambda ap, cp, ca: np.conj(ca), pointwise=True)
_copy = linear(
    "copy", np.copy, lambda ap, cp, ca, order: ca, pointwise=True, structure=BROADCAST, python="np.copy({0}, {order})"
)


@implements(np.astype, wrap=None)
def cast(a: Value, dtype: Any, *, copy: bool = True) -> Value:
    """`a` in another dtype. A cast to integers or booleans has a zero derivative."""
    a, dtype = pack(a), np.dtype(dtype)
    if dtype.kind == "O":
        return np.array(a, object)
    if dtype_of(a) == dtype and isinstance(a, Traced):
        return np.copy(a) if copy and (a.shape or isinstance(a, Array)) else a
    return cast_op(a, dtype=dtype)


@implements(np.copy, wrap=None)
def copy(a: Value, order: Any = "K", subok: bool = False) -> Value:
    """A new array. Traced values are immutable and can be shared, so only a change of layout needs an op."""
    value = value_of(a)
    if not isinstance(value, Traced):
        value = np.copy(value, order)
    elif value.ndim > 1:
        if order == "A":
            order = "F" if isinstance(a, Array) and a.flags.fnc else "C"
        flags = glance(value).flags
        if not (flags.f_contiguous if order == "F" else flags.c_contiguous):
            value = _copy(value, order=order)
    if not isinstance(a, Handle):
        return value
    return Array(value) if isinstance(value, Traced) else hold(value)


@implements(np.real, wrap=None)
def _real_part(a: Value) -> Value:
    if not is_complex(a):
        return a
    return a.derive(np.real, "real") if isinstance(a, Array) else _real(a)


@implements(np.imag, wrap=None)
def _imaginary_part(a: Value) -> Value:
    if not is_complex(a):
        zeros = np.zeros_like(a)
        if not isinstance(a, Array):
            return zeros[()]
        zeros.setflags(write=False)
        return zeros
    return a.derive(np.imag, "imag") if isinstance(a, Array) else _imag(a)


@implements(np.conjugate)
def conj(a: Value) -> Value:
    """The complex conjugate. A real value is returned as it is, which rules rely on for speed."""
    return _conj(a) if is_complex(a) else a


def _stand_in(x: Any) -> Any:
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Traced) else x


def _from_shape_and_dtype(function: Function) -> Function:
    return lambda *args, **kw: function(*map(_stand_in, args), **kw)


for _function in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast):
    NUMPY[_function] = _from_shape_and_dtype(_function)


@implements(np.full_like, wrap=None)
def _full_like(
    a: Value, fill_value: Value, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Value:
    like = a.layout if isinstance(a, Array) and a.ndim > 1 else np.empty(a.shape, bool)
    dtype = a.dtype if dtype is None else dtype
    fill = value_of(fill_value)
    if isinstance(fill, Traced):
        full: Value = Array(np.zeros_like(like, dtype, order, shape=shape))
        full[...] = fill
        full = full.primal
    else:
        full = np.full_like(like, fill, dtype, order, shape=shape)
    if not isinstance(a, Handle):
        return full
    return Array(full) if isinstance(full, Traced) or (full.dtype.kind in "fc" and (fillable() or is_live(a))) else full


for _like, _fill in ((np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1)):
    NUMPY[_like] = lambda a, *args, _fill=_fill, **kw: _full_like(a, _fill, *args, **kw)
