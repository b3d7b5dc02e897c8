"""Sums, extrema and norms over axes."""

import functools
import math
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.handles import Array
from owlad.arrays.squared_norms import remembering
from owlad.builders.builtin import build_op, build_siso, linear
from owlad.builders.composite import composite, implements
from owlad.builders.fast_path import with_fast_path
from owlad.core.broadcasting import cast, dtype_of, is_complex, is_inexact, shape_of
from owlad.core.level import bind
from owlad.core.spec import BUILTIN, Function, Op, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.choices import Choice
from owlad.maths.forms import Reduced
from owlad.maths.ops.arithmetic import add, mul
from owlad.maths.ops.casts import conj
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.piecewise import gate, max2, min2
from owlad.maths.ops.shapes import Shape, as_array, as_axes, as_axis, as_float, shifted, stretch
from owlad.maths.pieces import MAX_RANKED, Hold, of_order, of_signs, ranks
from owlad.modes.reverse import DR
from owlad.tracing.registry import NUMPY

_FEW_ENTRIES = 1000


def kept_shape(shape: Shape, axis: Shape) -> Shape:
    """The shape of a reduction with ``keepdims=True``."""
    return tuple(1 if i in axis else n for i, n in enumerate(shape))


def unreduce(c: Value, shape: Shape, axis: Shape) -> Value:
    """The result of a reduction, shaped to broadcast against its operand of `shape`."""
    return c.reshape(kept_shape(shape, axis)) if c.shape else c


def over_axes(label: str) -> Function:
    """The batch rule of the reduction `label`, whose keyword `axis` is a tuple."""
    return lambda args, batched, axis, **kw: bind(BUILTIN[label], args, {"axis": shifted(axis), **kw})


def reduce(op: Op, a: Value, axis: Any, keepdims: bool) -> Value:
    """Apply a reduction, given NumPy's `axis` and `keepdims`."""
    a = pack(a)
    shape = shape_of(a)
    axes = as_axes(axis, len(shape)) if shape or axis not in (0, -1) else ()
    c = op(a, axis=axes)
    return c.reshape(kept_shape(shape, axes)) if keepdims else c


def in_dtype(a: Value, dtype: Any) -> Value:
    """`a` cast to a NumPy function's `dtype` argument, unless that is None."""
    return as_array(a) if dtype is None else cast(pack(a), np.dtype(dtype))


def included(a: Value, where: Value, neutral: Value) -> Value:
    """`a` with `neutral` in place of the entries that a reduction's `where` argument leaves out."""
    if where is True:
        return a
    where = pack(where)
    if np.broadcast_shapes(shape_of(where), a.shape) != a.shape:
        raise ShapeError(f"`where` has shape {shape_of(where)}, which does not broadcast to the array's {a.shape}.")
    return np.where(where, a, in_dtype(neutral, a.dtype))


def _sum_dr(ap: Value, cp: Value, ca: Value, axis: Shape) -> Value:
    if type(ca) is np.float64 and ap.size < _FEW_ENTRIES:  # Small ufuncs are quicker on a contiguous array.
        filled = np.empty(ap.shape)
        filled.fill(ca)
        return filled[()]
    return stretch(unreduce(ca, ap.shape, axis), ap.shape)


_sum = linear(
    "sum",
    np.add.reduce,
    _sum_dr,
    batch=over_axes("sum"),
    moves=True,
    structure=Reduced(add, 0),
    python="np.sum({0}, {axis})",
)
_sum = with_fast_path(_sum)


@composite
def sum(
    a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Value = None, where: Value = True
) -> Value:
    """The sum of `a` over `axis`, or over every axis."""
    if dtype is None and initial is None and where is True:
        return reduce(_sum, a, axis, keepdims)
    total = reduce(_sum, included(in_dtype(a, dtype), where, 0), axis, keepdims)
    if initial is not None:
        total = total + in_dtype(initial, total.dtype)
    return total if dtype is None else in_dtype(total, dtype)


def count(a: Value, axis: Any, keepdims: bool, where: Value) -> Value:
    """The number of entries in each reduction of `a`. Dividing by it does not change a float's dtype."""
    shape = shape_of(a)
    if where is True:
        return math.prod(shape[i] for i in as_axes(axis, len(shape)))
    counts = sum(np.broadcast_to(pack(where), shape), axis, keepdims=keepdims)
    return counts.astype(np.finfo(a.dtype).dtype) if is_inexact(a) else counts


@composite
def mean(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Value = True) -> Value:
    """The mean of `a` over `axis`, or over every axis."""
    a = as_float(a) if dtype is None else in_dtype(a, dtype)
    if a.dtype == np.float16:  # Its sums overflow long before its means do.
        return mean(a, axis, np.float32, keepdims=keepdims, where=where).astype(np.float16)
    average = reduce(_sum, included(a, where, 0), axis, keepdims) / count(a, axis, keepdims, where)
    return average if dtype is None else cast(average, a.dtype)


def _of_all_entries(function: Function, average: bool) -> Function:
    """`function`, with a shortcut for a plain ``np.sum(x)`` or ``np.mean(x)``, in which most objectives end."""

    @functools.wraps(function)
    def call(a: Value, *args: Any, **kw: Any) -> Value:
        if args or kw or type(a) is not Array or type(x := a.primal) is not DR or x.primal.dtype.char != "d":
            return function(a, *args, **kw)
        total = _sum(a, axis=tuple(range(x.primal.ndim)))
        return total / x.primal.size if average else total

    return call


NUMPY[np.sum], NUMPY[np.mean] = _of_all_entries(sum, average=False), _of_all_entries(mean, average=True)


def _tie_shares(ap: Value, cp: Value, axis: Shape) -> Value:
    hits = (ap == unreduce(cp, ap.shape, axis)).astype(np.finfo(cp.dtype).dtype)
    return hits / hits.sum(axis=axis, keepdims=True)


def _tied(ufunc: np.ufunc, a: Value, axis: Shape) -> Value:
    """The entries that tie for the maximum or the minimum."""
    hits = a == (np.max if ufunc is np.maximum else np.min)(a, axis, keepdims=True)
    return hits & (np.sum(hits, axis, keepdims=True) > 1)


def _extremum_pieces(ufunc: np.ufunc, hold: Hold, a: Value, axis: Shape) -> Value:
    if not 0 < (count := math.prod(a.shape[i] for i in axis)) <= MAX_RANKED:
        return NotImplemented
    lanes = np.moveaxis(a, axis, range(-len(axis), 0))
    lanes = lanes.reshape(*lanes.shape[: a.ndim - len(axis)], count)
    order = ranks(hold, lanes, -1)
    hits = order == (np.max if ufunc is np.maximum else np.min)(order, -1, keepdims=True)
    return np.sum(np.where(hits, lanes, 0), -1) / np.sum(hits, -1)


def _extremum(label: str, ufunc: np.ufunc, structure: Reduced, *keys: Any) -> None:
    op = build_siso(
        label,
        ufunc.reduce,
        lambda cp, ap, at, axis: _sum(gate(at, _tie_shares(ap, cp, axis)), axis=axis),
        lambda ap, cp, ca, axis: gate(unreduce(ca, ap.shape, axis), _tie_shares(ap, cp, axis)),
        batch=over_axes(label),
        choice=Choice(lambda i, cp, a, axis: (a == unreduce(cp, a.shape, axis)) | np.isnan(a)),
        kink=functools.partial(_tied, ufunc),
        pieces=functools.partial(_extremum_pieces, ufunc),
        structure=structure,
        python=f"np.{label}({{0}}, {{axis}})",
        textbook=lambda cp, a, axis: ([a == cp],),
    )

    @implements(*keys)
    def extremum(
        a: Value, axis: Any = None, *, keepdims: bool = False, initial: Value = None, where: Value = True
    ) -> Value:
        if initial is None and where is True:
            return reduce(op, a, axis, keepdims)
        if initial is None:
            raise ArgumentError(f"np.{label} has no identity, so with `where` it needs `initial` too.")
        a = as_array(a)
        initial = in_dtype(initial, a.dtype)
        if not a.size:
            return np.broadcast_to(initial, np.sum(np.empty(a.shape), axis, keepdims=keepdims).shape)[()]
        return ufunc(reduce(op, included(a, where, initial), axis, keepdims), initial)


_extremum("max", np.maximum, Reduced(max2, -math.inf), np.max, np.amax)
_extremum("min", np.minimum, Reduced(min2, math.inf), np.min, np.amin)


def _truth_test(function: Function, structure: Reduced, jump: Function) -> Op:
    label = function.__name__
    op = build_op(
        label,
        function,
        batch=over_axes(label),
        jump=jump,
        pieces=of_signs(function),
        structure=structure,
        python=f"np.{label}({{0}}, {{axis}})",
    )

    @implements(function, wrap=None)
    def test(a: Value, axis: Any = None, *, keepdims: bool = False, where: Value = True) -> Value:
        return reduce(op, included(as_array(a), where, function is np.all), axis, keepdims)

    return op


def _position(function: Function) -> None:
    def from_winner(a: Value, axis: int) -> Value:
        """Each entry minus the chosen one, so that a tie gives 0; and 1 for the chosen entry itself."""
        places = np.arange(a.shape[axis]).reshape((-1, *[1] * (a.ndim - axis - 1)))
        winner = np.expand_dims(op(a, axis=axis), axis) == places
        return np.where(winner, 1, a - np.sum(np.where(winner, a, 0), axis, keepdims=True))

    op: Op = build_op(
        function.__name__,
        function,
        batch=lambda args, batched, axis: op(args[0], axis=axis + 1),
        jump=from_winner,
        pieces=of_order(function),
        python=f"np.{function.__name__}({{0}}, {{axis}})",
    )

    @implements(function, wrap=None)
    def position(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
        c = op(np.ravel(a), axis=0) if axis is None or not a.shape else op(a, axis=as_axis(axis, a.ndim))
        return c.reshape(kept_shape(a.shape, as_axes(axis, a.ndim))) if keepdims else c


any_op = _truth_test(np.any, Reduced(add, 0), lambda a, axis: np.where(np.any(a, axis, keepdims=True), 1, a))
_truth_test(np.all, Reduced(mul, 1), lambda a, axis: a)
_position(np.argmax)
_position(np.argmin)


def _scaled_exp(a: Value, axis: Any) -> tuple[Value, Value]:
    """exp(a − m), and m: the largest entry. Any m gives the same result in the end, so it needs no derivative."""
    peak = np.max(np.real(detach(a)), axis=axis, keepdims=True)
    return np.exp(a - np.where(np.isfinite(peak), peak, 0)), peak


@composite
def log_sum_exp(a: Value, axis: Any = None, keepdims: bool = False) -> Value:
    """log Σ exp a over `axis`, without overflow.

    Entries of −∞ have derivative 0, even where all are −∞ and so is the result.

    Examples
    --------
    >>> print(log_sum_exp([1000.0, 1000.0]).round(4))
    1000.6931
    """
    weights, peak = _scaled_exp(as_float(a), axis)
    total = sum(weights, axis, keepdims=keepdims)
    peak = peak.reshape(total.shape)
    # Where all entries are −∞ the total is 0. Adding 1 there keeps the slope of log finite, and the peak gives the −∞.
    return np.log(total + (peak == -np.inf)) + peak


@composite
def softmax(a: Value, axis: Any = None) -> Value:
    """exp a / Σ exp a over `axis`, without overflow. As in SciPy, the default is every axis."""
    weights, _ = _scaled_exp(as_float(a), axis)
    return weights / sum(weights, axis, keepdims=True)


def _l2norm_ff(a: Value, axis: Shape) -> Value:
    a = np.abs(a) if is_complex(a) else np.asarray(a, None if dtype_of(a).kind == "f" else float)
    with np.errstate(over="ignore", under="ignore"):
        c = np.sqrt(np.add.reduce(a * a, axis))
    info = np.finfo(c.dtype)
    if np.all((c > np.sqrt(info.tiny) / info.eps) & (c < info.max)):
        return c
    # The squares left the range of floats: scale by a power of two, which is exact.
    exponent = np.frexp(np.max(np.abs(a), axis, keepdims=True, initial=0))[1]
    return np.ldexp(np.sqrt(np.add.reduce(np.ldexp(a, -exponent) ** 2, axis)), exponent.reshape(c.shape))[()]


def _scaled_norm(a: Value, axis: Shape) -> Value:
    """m·√Σ(a/m)², with m the largest |a|, so that no square overflows or underflows."""
    largest = np.max(np.abs(a), axis, keepdims=True, initial=0)
    scale = np.where((largest > 0) & (largest < np.inf), largest, 1)
    root = np.sqrt(np.sum(np.square(a / scale), axis))
    return scale.reshape(root.shape) * root


def _direction(ap: Value, cp: Value, axis: Shape) -> Value:
    return ap / unreduce(np.where(cp == 0, 1, cp), ap.shape, axis)


_l2norm = build_siso(
    "l2norm",
    _l2norm_ff,
    lambda cp, ap, at, axis: _sum(np.real(conj(_direction(ap, cp, axis)) * at), axis=axis),
    lambda ap, cp, ca, axis: _direction(ap, cp, axis) * unreduce(ca, ap.shape, axis),
    batch=over_axes("l2norm"),
    kink=lambda a, axis: np.all(a == 0, axis, keepdims=True),
    decomposition=_scaled_norm,
    python="np.hypot.reduce(np.abs({0}), {axis}, initial=0)",
    textbook=lambda cp, a, axis: ([a / cp],),
)


@composite
def _l2norm_of(a: Value, axis: Any = None, keepdims: bool = False) -> Value:
    """√Σ|a|² over `axis`, without overflow or underflow. Its gradient at 0 is 0."""
    return reduce(_l2norm, a, axis, keepdims)


@composite
def l2norm_sqr(a: Value, axis: Any = None, keepdims: bool = False) -> Value:
    """Σ|a|² over `axis`. It is smooth at 0."""
    a = as_float(a)
    return sum(a.real**2 + a.imag**2 if is_complex(a) else np.square(a), axis, keepdims=keepdims)


l2norm = remembering(_l2norm_of, l2norm_sqr)
l2norm.__name__ = l2norm.__qualname__ = "l2norm"


@composite
def l1norm(a: Value, axis: Any = None, keepdims: bool = False) -> Value:
    """Σ|a| over `axis`."""
    return sum(np.abs(pack(a)), axis, keepdims=keepdims)
