"""Distinct values and set operations. Of equal entries, the first carries the derivative."""

import functools
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.builders.composite import composite, implements
from owlad.core.spec import Function, Value
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.concatenate import concatenate
from owlad.maths.ops.indexing import along, getitem
from owlad.maths.ops.shapes import as_array, flat_or_along
from owlad.maths.ops.sorting import check_ties, searchsorted, sort

_occurrences = build_op("unique", lambda a, **kw: np.unique(a, True, True, True, **kw)[1:], ragged=True)


@composite
def unique(
    ar: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Value:
    """The distinct entries of `ar` in order, and if asked their first places, the inverse map and their counts."""
    ar = as_array(ar)
    index, inverse, counts = _occurrences(ar, axis=axis, equal_nan=equal_nan)
    ar, axis = flat_or_along(ar, axis)
    values = getitem(ar, along(axis, index))
    extras = [x for x, wanted in ((index, return_index), (inverse, return_inverse), (counts, return_counts)) if wanted]
    return (values, *extras) if extras else values


@implements(np.unique, wrap=None)
@functools.wraps(unique)
def _checked_unique(ar: Value, *args: Any, **kw: Any) -> Value:
    result = unique(ar, *args, **kw)
    if kw.get("axis") is None and len(args) < 4:
        check_ties("unique", ar)
    return result


def _named(function: Function, *wanted: bool) -> None:
    named_tuple = type(function(0))
    implements(function)(lambda x, /: named_tuple(*unique(x, *wanted, equal_nan=False)))


_named(np.unique_all, True, True, True)
_named(np.unique_inverse, False, True, False)
_named(np.unique_counts, False, False, True)
implements(np.unique_values)(lambda x, /: unique(x, equal_nan=False))


@implements(np.isin)
def isin(
    element: Value, test_elements: Value, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Value:
    """Whether each entry of `element` is among `test_elements`."""
    element, members = as_array(detach(element)), sort(detach(test_elements), None)
    if not members.size:
        return np.full(element.shape, invert)[()]
    found = getitem(members, np.minimum(searchsorted(members, element), members.size - 1)) == element
    return ~found if invert else found


if hasattr(np, "in1d"):  # Until NumPy 2.4
    implements(np.in1d)(lambda ar1, *args, **kw: isin(np.ravel(ar1), *args, **kw))


def _as_set(a: Value, assume_unique: bool) -> Value:
    return np.ravel(as_array(a)) if assume_unique else unique(a)


@implements(np.union1d)
def _union1d(ar1: Value, ar2: Value) -> Value:
    return unique(concatenate([ar1, ar2], None))


@implements(np.setdiff1d)
def _setdiff1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Value:
    values = _as_set(ar1, assume_unique)
    return getitem(values, isin(values, ar2, invert=True))


@implements(np.setxor1d)
def _setxor1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Value:
    return sort(concatenate([_setdiff1d(ar1, ar2, assume_unique), _setdiff1d(ar2, ar1, assume_unique)]))


@implements(np.intersect1d)
def _intersect1d(ar1: Value, ar2: Value, assume_unique: bool = False, return_indices: bool = False) -> Value:
    (first, first_places), (second, second_places) = unique(ar1, True), unique(ar2, True)
    shared = isin(first, second)
    values = getitem(first, shared).astype(np.result_type(first, second))
    if not return_indices:
        return values
    return values, getitem(first_places, shared), getitem(second_places, isin(second, first))
