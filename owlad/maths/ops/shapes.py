"""Shape changes, all built on three linear ops: reshape, transpose and broadcast. They give views where NumPy does."""

import math
import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import linear
from owlad.builders.composite import implements, viewing
from owlad.core.broadcasting import shape_of
from owlad.core.level import glance
from owlad.core.spec import Laws, Op, Value
from owlad.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError
from owlad.maths.forms import BROADCAST, Rearranged, Source
from owlad.tracing.traced import Traced

Shape = tuple[int, ...]


def as_array(x: Any) -> Value:
    """An array argument as a value with a shape and a dtype, which a Python scalar lacks."""
    x = pack(x)
    return x if hasattr(x, "shape") else _scalar(x)


def _scalar(x: Any) -> Value:
    if not isinstance(x, (int, float, complex)):
        raise ArgumentTypeError(f"Expected an array or a number, not {x!r:.60}.")
    return np.asarray(x)[()]


def as_float(x: Any) -> Value:
    """As `as_array`, with integers and booleans as float64."""
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def as_ints(x: Any) -> Shape:
    """A shape or a set of axes, given as one integer or as several, as a tuple."""
    return tuple(map(operator.index, x)) if type(x) in (tuple, list, range) or shape_of(x) else (operator.index(x),)


def as_axis(axis: Any, ndim: int) -> int:
    """An axis as a non-negative integer."""
    if not -ndim <= operator.index(axis) < ndim:
        raise IndexingError(f"axis {axis} is out of bounds for an array with {ndim} axes.")
    return operator.index(axis) % ndim


def as_axes(axis: Any, ndim: int) -> Shape:
    """NumPy's `axis` argument as a tuple of non-negative integers, in which None means all."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(as_axis(i, ndim) for i in as_ints(axis))
    if len(set(axes)) < len(axes):
        raise IndexingError(f"an axis is repeated in {axis}.")
    return axes


def flat_or_along(a: Value, axis: int | None) -> tuple[Value, int]:
    """An array and a non-negative axis, for the functions in which ``axis=None`` flattens."""
    a = as_array(a)
    if axis is None or not a.shape:
        a = np.ravel(a)
    return a, 0 if axis is None else as_axis(axis, a.ndim)


def with_axes(a: Value, ndim: int) -> Value:
    """`a` with leading unit axes, until it has at least `ndim`."""
    a = as_array(a)
    return a if a.ndim >= ndim else reshape(a, (1,) * (ndim - a.ndim) + a.shape)


def shifted(axes: Shape) -> Shape:
    """The numbers of the same axes, once a batch axis is put in front."""
    return tuple(i + 1 for i in axes)


def _reshape_sources(old: Shape, new: Shape, /, shape: Shape) -> list[Source] | None:
    if [n for n in old if n != 1] != [n for n in new if n != 1]:
        return None
    long_axes = (axis for axis, n in enumerate(new) if n != 1)
    return [(0, 1, None if n == 1 else next(long_axes)) for n in old]


_reshape: Op = linear(
    "reshape",
    lambda a, shape: np.asarray(a).reshape(shape),
    lambda ap, cp, ca, shape: ca.reshape(ap.shape),
    batch=lambda args, batched, shape: _reshape(args[0], shape=args[0].shape[:1] + shape),
    moves=True,
    laws=Laws(converts=True, last_wins=True),
    structure=Rearranged(_reshape_sources),
    python="np.reshape({0}, {shape})",
)

transpose_op: Op = linear(
    "transpose",
    lambda a, axes: a.transpose(axes),
    lambda ap, cp, ca, axes: transpose_op(ca, axes=tuple(map(axes.index, range(len(axes))))),
    batch=lambda args, batched, axes: transpose_op(args[0], axes=(0, *shifted(axes))),
    moves=True,
    structure=Rearranged(lambda old, new, axes: [(0, 1, axes.index(axis)) for axis in range(len(old))]),
    python="np.transpose({0}, {axes})",
)


def _broadcast_ff(a: Value, shape: Shape) -> Value:
    if type(a) is np.float64:  # The adjoint of a full sum. np.broadcast_to would take six times as long.
        return np.ndarray(shape, float, a, strides=(0,) * len(shape))  # type: ignore[arg-type]
    return np.broadcast_to(a, shape)


def _broadcast_batch(args: Any, batched: Any, shape: Shape) -> Value:
    size, *item = args[0].shape
    return broadcast_op(reshape(args[0], (size, *(1,) * (len(shape) - len(item)), *item)), shape=(size, *shape))


broadcast_op = linear(
    "broadcast",
    _broadcast_ff,
    lambda ap, cp, ca, shape: ca,
    batch=_broadcast_batch,
    pointwise=True,
    laws=Laws(converts=True, last_wins=True),
    structure=BROADCAST,
    python="np.broadcast_to({0}, {shape})",
)


def stretch(a: Value, shape: Shape) -> Value:
    """`np.broadcast_to` for rules, whose shapes need no checking."""
    if isinstance(a, Traced):
        return a if a.shape == shape else broadcast_op(a, shape=shape)
    return _broadcast_ff(a, shape)


@implements(np.broadcast_to, wrap=viewing)
def _broadcast_to(a: Value, shape: Any, subok: bool = False) -> Value:
    shape = as_ints(shape)
    if np.broadcast_shapes(shape_of(a), shape) != shape:
        raise ShapeError(f"broadcast_to: cannot broadcast shape {shape_of(a)} to {shape}.")
    return broadcast_op(a, shape=shape)


def _item(a: Value) -> np.ndarray:
    """A plain array that is laid out as `a` is, without any batch axes."""
    plain = np.asarray(glance(a))
    return plain[(0,) * (plain.ndim - len(shape_of(a))) + (...,)] if plain.size else np.empty(shape_of(a))


def _is_fortran(a: Value, order: str | None) -> bool:
    if order not in (None, *"CFAcfa"):
        raise ArgumentError(f"reshape and ravel take the order 'C', 'F' or 'A' (ravel also 'K'), not {order!r}.")
    return np.isfortran(_item(a)) if order in ("A", "a") else order in ("F", "f")


@implements(np.reshape, wrap=viewing)
def reshape(a: Value, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None) -> Value:
    """The entries of `a` in a new shape, in which one length may be −1."""
    shape, size = as_ints(newshape if shape is None else shape), math.prod(shape_of(a))
    if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0 and size % rest == 0:
        shape = tuple(size // rest if n == -1 else n for n in shape)
    if math.prod(shape) != size or min(shape, default=0) < 0:
        raise ShapeError(f"reshape: cannot give an array of shape {shape_of(a)} the shape {shape}.")
    if copy:
        a = np.positive(a)
    if order != "C" and _is_fortran(a, order):
        return transpose(reshape(transpose(a), shape[::-1]))
    return a if shape == shape_of(a) and isinstance(a, Traced) else _reshape(a, shape=shape)


@implements(np.ravel, wrap=viewing)
def flatten(a: Value, order: str = "C") -> Value:
    """The entries of `a` as a vector."""
    if order in ("K", "k"):
        return flatten(transpose(a, np.argsort([-abs(step) for step in _item(a).strides], kind="stable")))
    if order != "C" and _is_fortran(a, order):
        return flatten(transpose(a))
    return reshape(a if np.asarray(glance(a)).flags.c_contiguous else np.copy(a, "C"), -1)


@implements(np.transpose, wrap=viewing)
def transpose(a: Value, axes: Any = None) -> Value:
    """`a` with its axes reversed, or put in the order `axes`."""
    ndim = len(shape_of(a))
    order = tuple(range(ndim - 1, -1, -1)) if axes is None else as_axes(axes, ndim)
    if len(order) != ndim:
        raise ShapeError(f"transpose: the axes {axes} do not match an array of shape {shape_of(a)}.")
    return a if order == tuple(range(ndim)) else transpose_op(a, axes=order)


@implements(np.swapaxes, wrap=viewing)
def swap(a: Value, axis1: int = -2, axis2: int = -1) -> Value:
    """`a` with two axes exchanged."""
    order = list(range(len(shape_of(a))))
    i, j = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[i], order[j] = j, i
    return transpose_op(a, axes=tuple(order))


implements(np.matrix_transpose, np.linalg.matrix_transpose, wrap=None)(swap)


@implements(np.moveaxis, wrap=viewing)
def _moveaxis(a: Value, source: Any, destination: Any) -> Value:
    source, destination = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(source) != len(destination):
        raise ShapeError("moveaxis: `source` and `destination` must name equally many axes.")
    others, moved = (i for i in range(a.ndim) if i not in source), dict(zip(destination, source, strict=True))
    return transpose(a, [moved[i] if i in moved else next(others) for i in range(a.ndim)])


@implements(np.expand_dims, wrap=viewing)
def _expand_dims(a: Value, axis: Any) -> Value:
    ndim, lengths = a.ndim + len(as_ints(axis)), iter(a.shape)
    axes = as_axes(axis, ndim)
    return reshape(a, [1 if i in axes else next(lengths) for i in range(ndim)])


@implements(np.squeeze, wrap=viewing)
def _squeeze(a: Value, axis: Any = None) -> Value:
    axes = [i for i, n in enumerate(a.shape) if n == 1] if axis is None else as_axes(axis, a.ndim)
    if any(a.shape[i] != 1 for i in axes):
        raise ShapeError(f"squeeze: axis {axis} of shape {a.shape} does not have length 1.")
    return reshape(a, [n for i, n in enumerate(a.shape) if i not in axes])
