"""Sorting and searching. The sorting order has no derivative, so sorting is indexing by that order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Handle
from owlad.builders.builtin import build_op
from owlad.builders.composite import composite, implements
from owlad.core.broadcasting import cast, is_complex
from owlad.core.level import Layer, live
from owlad.core.spec import Function, Op, Value, Values
from owlad.errors import ArgumentError, ShapeError
from owlad.kinks.checks import check_jump, nudged
from owlad.maths.forms import Routine
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.indexing import getitem, take_along_axis
from owlad.maths.ops.shapes import as_array, as_ints, flat_or_along
from owlad.maths.pieces import Hold, of_order


def _gaps(a: Value, axis: int, **kw: Any) -> Value:
    """The differences between neighbours in sorted order. The order jumps where one is 0."""
    return np.diff(take_along_axis(a, _argsort(a, axis=axis, kind="stable"), axis), axis=axis)


def tied(a: Value, axis: int) -> Value:
    """The entries that equal another one along `axis`."""
    order = _argsort(a, axis=axis, kind="stable")
    ascending = np.moveaxis(take_along_axis(a, order, axis), axis, -1)
    same, end = (
        ascending[..., 1:] == ascending[..., :-1],
        np.zeros((*ascending.shape[:-1], min(a.shape[axis], 1)), bool),
    )
    ties = np.concatenate([same, end], -1) | np.concatenate([end, same], -1)
    return take_along_axis(np.moveaxis(ties, -1, axis), _argsort(order, axis=axis, kind="stable"), axis)


def _ordering(label: str, ff: Function) -> Op:
    op: Op = build_op(
        label,
        ff,
        batch=lambda args, batched, axis, **kw: op(args[0], axis=axis + 1, **kw),
        jump=_gaps,
        pieces=of_order(lambda a, **kw: op(a, **kw)),
    )
    return op


def _partition_order_ff(a: Value, kth: Any, axis: int) -> Value:
    # np.argpartition and np.partition may order each side differently. So match np.partition's entries by rank.
    order = np.empty(a.shape, np.intp)
    places = np.argsort(np.partition(a, kth, axis), axis, kind="stable")
    np.put_along_axis(order, places, np.argsort(a, axis, kind="stable"), axis)
    return order


_argsort = _ordering("argsort", np.argsort)
_argpartition = _ordering("argpartition", np.argpartition)
_partition_order = _ordering("partition_order", _partition_order_ff)


@implements(np.argsort, wrap=None)
def argsort(a: Value, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: Any = None) -> Value:
    """The indices that sort `a` along `axis`."""
    a, axis = flat_or_along(a, axis)
    return _argsort(a, axis=axis, kind="stable" if stable else kind)


@implements(np.sort)
def sort(a: Value, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: Any = None) -> Value:
    """`a` in ascending order along `axis`. Equal entries keep their order, and so their derivatives."""
    a, axis = flat_or_along(a, axis)
    (a,), finish = nudged("sort", tied, [a], {"axis": axis})
    return finish(take_along_axis(a, _argsort(a, axis=axis, kind="stable"), axis))


@implements(np.sort_complex)
def _sort_complex(a: Value) -> Value:
    return sort(a) if is_complex(a) else cast(sort(a), np.sort_complex(np.zeros(1, a.dtype)).dtype)


@implements(np.argpartition, wrap=None)
def _argpartition_of(a: Value, kth: Any, axis: int | None = -1, kind: Any = None, order: None = None) -> Value:
    a, axis = flat_or_along(a, axis)
    return _argpartition(a, kth=as_ints(kth), axis=axis)


@implements(np.partition)
def _partition(a: Value, kth: Any, axis: int | None = -1, kind: Any = None, order: None = None) -> Value:
    a, axis = flat_or_along(a, axis)
    (a,), finish = nudged("partition", tied, [a], {"axis": axis})
    return finish(take_along_axis(a, _partition_order(a, kth=as_ints(kth), axis=axis), axis))


@implements(np.lexsort)
def _lexsort(keys: Sequence[Value], axis: int = -1) -> Value:
    first, *rest = (detach(key) for key in keys)
    order = argsort(first, axis, stable=True)
    for key in rest:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis, stable=True), axis)
    return order


def _searchsorted_ff(a: Value, v: Value, side: Any) -> Value:
    if a.ndim == 1:
        return np.searchsorted(a, v, side)
    lanes = np.broadcast_shapes(a.shape[:-1], v.shape[:-1])
    a, v = (np.broadcast_to(x, (*lanes, x.shape[-1])) for x in (a, v))
    return np.array([np.searchsorted(a[i], v[i], side) for i in np.ndindex(*lanes)], np.intp).reshape(v.shape)


_BISECTION = Routine(
    "search",
    "a[n] v[m]",
    "places[m]:intp",
    """
    /* Bisection, in an order that has NaN last. */
    for (long i = 0; i < m; i++) {
        long low = 0, high = n;
        while (low < high) {
            long middle = low + (high - low) / 2;
            real first = right ? v[i] : a[middle], second = right ? a[middle] : v[i];
            int ascends = first < second || (isnan(second) && !isnan(first));
            if (ascends == right) high = middle;
            else low = middle + 1;
        }
        places[i] = low;
    }
    """,
    sizes=lambda n, m, side: {"right": int(side == "right")},
)


def _searchsorted_pieces(hold: Hold, a: Value, v: Value, side: Any) -> Value:
    above = hold.sign(v[..., :, None] - a[..., None, :])
    return np.sum(above >= 0 if side == "right" else above > 0, -1)


_searchsorted = build_op(
    "searchsorted", _searchsorted_ff, cores=(1, 1), structure=_BISECTION, pieces=_searchsorted_pieces
)


def from_edge(edges: Value, v: Value) -> Value:
    """Each entry of `v` minus the next of the ascending `edges`, or minus the last. It is 0 exactly on an edge."""
    return v - getitem(edges, np.minimum(searchsorted(edges, v), edges.size - 1)) if edges.size else np.ones(())


def interval_of(edges: Value, v: Value, side: str = "right") -> Value:
    """The number of the interval between ascending `edges` that each entry of `v` is in, or is nearest to.

    An entry that is on an edge goes to that `side` of it.
    """
    return searchsorted(edges[1:-1], v, side)


def beside_knots(label: str, x: Value, knots: Value) -> tuple[Values, Function]:
    """Prepare the kink check (`nudged`) for the points that lie exactly on a knot, and for those knots."""
    (x,), finish = nudged(label, lambda x: from_edge(detach(knots), x) == 0, [x], {})
    (knots,), also = nudged(label, lambda knots: from_edge(np.sort(detach(x), None), knots) == 0, [knots], {})
    return (x, knots), lambda y: also(finish(y))


@composite
def searchsorted(a: Value, v: Value, side: str = "left", sorter: Value = None) -> Value:
    """The places in the sorted vector `a` at which the entries of `v` would keep it sorted."""
    a, v = as_array(a), as_array(v)
    if a.ndim != 1:
        raise ShapeError(f"np.searchsorted searches a vector, not an array of shape {a.shape}.")
    if sorter is not None:
        a = take_along_axis(a, sorter)
    return _searchsorted(a, np.ravel(v), side=side).reshape(v.shape)[()]


@implements(np.searchsorted, wrap=None)
def _searchsorted_of(a: Value, v: Value, side: str = "left", sorter: Value = None) -> Value:
    places = searchsorted(a, v, side, sorter)
    _check_edges("searchsorted", a, v)
    return places


def is_users(x: Value) -> bool:
    """Whether `x` is a traced value from the user's code, and not from inside one of owlad's functions."""
    return isinstance(x, Handle) or (isinstance(x, Layer) and x.level.manual)


def _check_edges(label: str, edges: Value, v: Value) -> None:
    if is_users(edges := as_array(edges)) | is_users(v := as_array(v)):
        check_jump(label, lambda edges, v: from_edge(getitem(edges, argsort(edges)), v), [live(edges), live(v)], {})


def check_ties(label: str, a: Value) -> None:
    """The jump check of a function whose result changes where two entries of the user's array `a` are equal."""
    if is_users(a := as_array(a)):
        check_jump(label, _gaps, [np.ravel(live(a))], {"axis": 0})


def _descends_ff(bins: Value) -> Value:
    rises, falls = np.any(bins[..., 1:] > bins[..., :-1], -1), np.any(bins[..., 1:] < bins[..., :-1], -1)
    if np.any(rises & falls):
        raise ArgumentError("np.digitize: the bins must only rise, or only fall.")
    return falls


_descends = build_op("descends", _descends_ff, cores=(1,))


@implements(np.digitize, wrap=None)
def _digitize(x: Value, bins: Value, right: bool = False) -> Value:
    places = _bin_numbers(x, bins, right)
    _check_edges("digitize", bins, x)
    return places


@composite
def _bin_numbers(x: Value, bins: Value, right: bool) -> Value:
    bins = as_array(bins)
    descends = _descends(detach(bins))
    places = searchsorted(np.where(descends, bins[::-1], bins), x, "left" if right else "right")
    return np.where(descends, len(bins) - places, places)[()]
