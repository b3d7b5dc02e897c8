"""Running sums and products, and `prod`. No rule divides by an entry, so they are right at zeros, at every order."""

import math
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from owlad.builders.builtin import build_piso, build_siso, linear
from owlad.builders.composite import implements
from owlad.core.spec import Function, Op, Value
from owlad.errors import ArgumentError
from owlad.maths.choices import Choice
from owlad.maths.forms import Reduced, Running
from owlad.maths.ops.arithmetic import add, mul
from owlad.maths.ops.casts import conj
from owlad.maths.ops.concatenate import concatenate
from owlad.maths.ops.piecewise import gate
from owlad.maths.ops.reductions import in_dtype, included, over_axes, reduce, unreduce
from owlad.maths.ops.shapes import Shape, flat_or_along

_cumsum: Op = linear(
    "cumsum",
    np.cumsum,
    lambda ap, cp, ca, axis: np.flip(_cumsum(np.flip(ca, axis), axis=axis), axis),
    batch=lambda args, batched, axis: _cumsum(args[0], axis=axis + 1),
    structure=Running(add),
    python="np.cumsum({0}, {axis})",
)


def _delayed(a: Value, first: int) -> Value:
    """Each entry's predecessor along the last axis, and `first` for the one that has none."""
    return concatenate([np.full((*a.shape[:-1], min(a.shape[-1], 1)), first, a.dtype), a[..., :-1]], -1)


def _recurrence_ff(a: Value, b: Value) -> Value:
    a, b = np.broadcast_arrays(a, b)
    c = np.array(b, np.result_type(a, b), order="C")
    *lanes, n = c.shape
    if math.prod(lanes) < n and c.dtype.char in "fdFD":
        # The recurrence is a unit bidiagonal system, which BLAS solves in one pass for each 1-d slice.
        solve, band = get_blas_funcs("tbsv", dtype=c.dtype), np.zeros((2, n), c.dtype, order="F")
        for lane in np.ndindex(*lanes):
            band[1, :-1] = -a[lane][1:]
            c[lane] = solve(1, band, c[lane], lower=1, diag=1)
    else:
        for k in range(1, n):
            c[..., k] += a[..., k] * c[..., k - 1]
    return c


def _recurrence_adjoint(ap: Value, ca: Value) -> Value:
    # The same recurrence, run backwards: s_k = conj(a_(k+1)) s_(k+1) + c̄_k.
    return _recurrence(_delayed(conj(ap)[..., ::-1], 0), ca[..., ::-1])[..., ::-1]


def _recurrence_dr(ap: Value, bp: Value, cp: Value, ca: Value) -> tuple[Value, Value]:
    s = _recurrence_adjoint(ap, ca)
    return s * conj(_delayed(cp, 0)), s


_recurrence: Op = build_piso(
    "recurrence",
    _recurrence_ff,
    lambda cp, ap, at, bp: _recurrence(ap, at * _delayed(cp, 0)),
    lambda cp, ap, bp, bt: _recurrence(ap, bt),
    lambda ap, bp, cp, ca: _recurrence_dr(ap, bp, cp, ca)[0],
    lambda ap, bp, cp, ca: _recurrence_adjoint(ap, ca),
    lambda cp, ap, at, bp, bt: _recurrence(ap, at * _delayed(cp, 0) + bt),
    _recurrence_dr,
    cores=(1, 1),
    quotient=1,
    structure=Running(add),
)
"""c_k = a_k c_(k−1) + b_k along the last axis, from c_0 = b_0."""

# c_k = a_k c_(k−1), so c′_k = a_k c′_(k−1) + c_(k−1) a′_k.
_cumprod = build_siso(
    "cumprod",
    lambda a: np.cumprod(a, -1),
    lambda cp, ap, at: _recurrence(ap, _delayed(cp, 1) * at),
    lambda ap, cp, ca: conj(_delayed(cp, 1)) * _recurrence_adjoint(ap, ca),
    cores=(1,),
    structure=Running(mul),
    python="np.cumprod({0}, -1)",
)


@implements(np.cumsum)
def cumsum(a: Value, axis: int | None = None, dtype: Any = None) -> Value:
    """The running sum along `axis`; with `axis=None`, after flattening."""
    a, axis = flat_or_along(in_dtype(a, dtype), axis)
    return in_dtype(_cumsum(a, axis=axis), dtype)


@implements(np.cumprod)
def cumprod(a: Value, axis: int | None = None, dtype: Any = None) -> Value:
    """The running product along `axis`; with `axis=None`, after flattening."""
    a, axis = flat_or_along(in_dtype(a, dtype), axis)
    return in_dtype(np.moveaxis(_cumprod(np.moveaxis(a, axis, -1)), -1, axis), dtype)


def _cumulative(function: Function, scan: Function, identity: int) -> None:
    @implements(function)
    def cumulative(x: Value, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Value:
        if axis is None and x.ndim > 1:
            raise ArgumentError(f"np.{function.__name__} needs an `axis` for an array of shape {x.shape}.")
        x, axis = flat_or_along(x, axis)
        c = scan(x, axis, dtype)
        start = np.full((*c.shape[:axis], 1, *c.shape[axis + 1 :]), identity, c.dtype)
        return concatenate([start, c], axis) if include_initial else c


if hasattr(np, "cumulative_sum"):  # NumPy 2.1
    _cumulative(np.cumulative_sum, cumsum, 0)
    _cumulative(np.cumulative_prod, cumprod, 1)


def _leaders(ap: Value, cp: Value) -> tuple[Value, Value, Value]:
    """Where a running extremum is attained, where it stays as it was, and how many entries tie for it."""
    hits, stays = (ap == cp).astype(cp.dtype), (cp == _delayed(cp, 0)).astype(cp.dtype)
    return hits, stays, np.maximum(_recurrence(stays, hits), 1)


def _running_df(cp: Value, ap: Value, at: Value) -> Value:
    hits, stays, ties = _leaders(ap, cp)
    return _recurrence(stays, gate(at, hits)) / ties


def _running_dr(ap: Value, cp: Value, ca: Value) -> Value:
    hits, stays, ties = _leaders(ap, cp)
    return gate(_recurrence_adjoint(stays, ca / ties), hits)


def _running(label: str, ufunc: np.ufunc) -> Function:
    def tied(a: Value) -> Value:
        """The entries that attain the running extremum, in the 1-d slices where two of them tie."""
        c = op(a)
        return (a == c) & np.any(a[..., 1:] == c[..., :-1], -1, keepdims=True)

    op: Op = build_siso(
        label,
        lambda a: ufunc.accumulate(a, -1),
        _running_df,
        _running_dr,
        cores=(1,),
        choice=Choice(lambda i, cp, a: (a == cp) | np.isnan(cp)),
        kink=tied,
    )
    return lambda a, axis, dtype: np.moveaxis(op(np.moveaxis(a, axis, -1)), -1, axis)


SCANS = {
    np.add: cumsum,
    np.multiply: cumprod,
    np.maximum: _running("cummax", np.maximum),
    np.minimum: _running("cummin", np.minimum),
}
"""``scan(a, axis, dtype)``, for the ufuncs whose `accumulate` is one op."""


def _others(a: Value, axis: Shape) -> Value:
    """For each entry, the product of the others: of those before it, times those after it."""
    last = range(a.ndim - len(axis), a.ndim)
    moved = np.moveaxis(a, axis, last)
    lanes = moved.reshape((*moved.shape[: last.start], math.prod(moved.shape[last.start :])))
    before, after = _cumprod(_delayed(lanes, 1)), _cumprod(_delayed(lanes[..., ::-1], 1))[..., ::-1]
    return np.moveaxis((before * after).reshape(moved.shape), last, axis)


_prod = build_siso(
    "prod",
    np.multiply.reduce,
    lambda cp, ap, at, axis: np.sum(at * _others(ap, axis), axis),
    lambda ap, cp, ca, axis: unreduce(ca, ap.shape, axis) * conj(_others(ap, axis)),
    batch=over_axes("prod"),
    reads=["ap"],
    structure=Reduced(mul, 1),
    python="np.prod({0}, {axis})",
)


@implements(np.prod)
def prod(
    a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Value = None, where: Value = True
) -> Value:
    """The product of `a` over `axis`, or over every axis."""
    total = reduce(_prod, included(in_dtype(a, dtype), where, 1), axis, keepdims)
    return in_dtype(total if initial is None else total * in_dtype(initial, total.dtype), dtype)
