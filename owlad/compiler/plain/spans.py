"""Slices whose length changes with a loop's counter, such as ``a[k + 1 :, k]``.

A graph has fixed shapes. So such a slice keeps the whole of its axis, and a mask says which entries belong to it. It
can be computed with, reduced and stored. Any other use makes the loop run as Python.
"""

import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.compiler.flow.bodies import BODY, require
from owlad.core.spec import Function, Value
from owlad.tracing.callers import calling_module, package_of


class Extent(NamedTuple):
    """The entries from `start` up to `stop` of an axis of this `size`. Equal keys mean equal entries at every step."""

    key: Hashable
    start: Value
    stop: Value
    size: int

    @property
    def mask(self) -> Value:
        places = np.arange(self.size)
        return (places >= self.start) & (places < self.stop)


Extents = tuple[Extent | None, ...]


def _unsupported(*args: Any, **kw: Any) -> NoReturn:
    body = BODY.get()
    assert body is not None
    raise body.object_to("uses a slice whose length changes, in a way that needs that length")


class Span(NDArrayOperatorsMixin):
    """An array with an extent for each axis, or None for one that is whole.

    ``read()`` gives its entries on the whole axes. One that is a view of an array can `write` them too.
    """

    __array_priority__ = 100
    __array__ = __len__ = __iter__ = __bool__ = __float__ = _unsupported

    def __init__(self, read: Function, extents: Extents, write: Function | None = None) -> None:
        self.read, self.extents, self.write = read, extents, write

    def __getattr__(self, name: str) -> NoReturn:
        if package_of(calling_module()) == "owlad":
            raise AttributeError(name)
        _unsupported()

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        """The user's `isinstance` must not find that this is no array."""
        return Span if package_of(calling_module()) in ("owlad", "numpy", "abc") else _unsupported()

    @property
    def mask(self) -> Value:
        """Which entries belong to it."""
        masks = [x.mask.reshape((-1, *[1] * k)) for k, x in enumerate(reversed(self.extents)) if x is not None]
        return functools.reduce(operator.and_, masks)

    def filled(self, fill: Any) -> Value:
        """The entries, with `fill` in place of those that do not belong."""
        return np.where(self.mask, value := self.read(), value.dtype.type(fill))

    def assign(self, value: Any) -> None:
        """``self[...] = value``."""
        if self.write is None or len(_broadcast([self, value])) != len(self.extents) or _widens(self, value):
            _unsupported()
        self.write(np.where(self.mask, _entries(value), self.read()))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.assign(value) if index is ... or (type(index) is slice and index == slice(None)) else _unsupported()

    def __getitem__(self, index: Any) -> "Span":
        parts = index if type(index) is tuple else (index,)
        if any(not (x is None or (type(x) is slice and x == slice(None))) for x in parts):
            _unsupported()
        remaining = iter(self.extents)
        return Span(lambda: self.read()[index], (*[x and next(remaining) for x in parts], *remaining))

    @property
    def T(self) -> "Span":
        return Span(lambda: self.read().T, self.extents[::-1])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **kw: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not (kw or out):
            return _product(*args)
        if method != "__call__" or kw or ufunc.nout != 1 or ufunc.signature or (out and type(out[0]) is not Span):
            _unsupported()
        result = _new(ufunc(*map(_entries, args)), _broadcast(args))
        if out is None:
            return result
        if not np.can_cast(result.read().dtype, out[0].read().dtype, "same_kind"):
            _unsupported()
        out[0].assign(result)
        return out[0]

    def __array_function__(self, function: Function, types: Any, args: Any, kw: Any) -> Any:
        try:
            return _FUNCTIONS.get(function, _unsupported)(*args, **kw)
        except TypeError:
            _unsupported()

    def copy(self) -> "Span":
        return _new(self.read(), self.extents)

    def sum(self, axis: int | None = None) -> Any:
        remaining = (
            () if axis is None else tuple(x for k, x in enumerate(self.extents) if k != axis % len(self.extents))
        )
        return _new(np.sum(self.filled(0), axis), remaining)

    def dot(self, other: Any) -> Any:
        return _product(self, other)


def _entries(x: Any) -> Value:
    return x.read() if type(x) is Span else value_of(x)


def _new(value: Value, extents: Extents) -> Any:
    """An array that owns its entries."""
    if not any(extents):
        return hold(value)
    entries = [value]
    return Span(lambda: entries[0], extents, lambda new: entries.__setitem__(0, new.astype(value.dtype)))


def _extents(x: Any) -> Extents:
    return x.extents if type(x) is Span else (None,) * np.ndim(x)


def _broadcast(operands: Sequence[Any]) -> Extents:
    """The extents of an elementwise result. Along an axis with one, each operand must have it, or length 1."""
    result: list[Extent | None] = []
    described = [list(zip(_extents(x), np.shape(_entries(x)), strict=True))[::-1] for x in operands]
    for k in range(max(map(len, described))):
        axes = [axes[k] for axes in described if k < len(axes)]
        extent = next((x for x, _ in axes if x), None)
        if extent and any(x.key != extent.key if x else n != 1 for x, n in axes):
            _unsupported()
        result.append(extent)
    return tuple(result[::-1])


def _widens(target: Span, value: Any) -> bool:
    """Whether a value has an extent along an axis on which `target` has none."""
    return any(x and not own for own, x in zip(target.extents[::-1], _extents(value)[::-1], strict=False))


def _product(a: Any, b: Any) -> Any:
    """``a @ b``, for vectors and matrices."""
    left, right = _extents(a), _extents(b)
    if not (0 < len(left) < 3 and 0 < len(right) < 3) or (left[-1] and left[-1].key) != (right[0] and right[0].key):
        _unsupported()
    return _new(
        operator.matmul(*[x.filled(0) if type(x) is Span else value_of(x) for x in (a, b)]), left[:-1] + right[1:]
    )


def _outer(a: Any, b: Any) -> Any:
    if len(_extents(a)) != 1 or len(_extents(b)) != 1:
        _unsupported()
    return _new(_entries(a)[:, None] * _entries(b), _extents(a) + _extents(b))


def _of_vector(f: Function) -> Function:
    """``f(span, extent)``, for a vector of real numbers that must not be empty."""

    def reduce(x: Span) -> Value:
        if len(x.extents) != 1 or (extent := x.extents[0]) is None or x.read().dtype.kind != "f":
            _unsupported()
        require(extent.stop > extent.start)
        return hold(f(x, extent))

    return reduce


def _place_of(search: Function, fill: float) -> Function:
    return _of_vector(lambda x, extent: np.maximum(search(x.filled(fill)) - extent.start, 0))


_FUNCTIONS: dict[Any, Function] = {
    np.sum: Span.sum,
    np.copy: Span.copy,
    np.dot: _product,
    np.outer: _outer,
    np.linalg.norm: lambda x: np.linalg.norm(hold(x.filled(0))),
    np.mean: _of_vector(lambda x, extent: np.sum(x.filled(0)) / (extent.stop - extent.start).astype(x.read().dtype)),
    np.max: _of_vector(lambda x, extent: np.max(x.filled(-np.inf))),
    np.min: _of_vector(lambda x, extent: np.min(x.filled(np.inf))),
    np.argmax: _place_of(np.argmax, -np.inf),
    np.argmin: _place_of(np.argmin, np.inf),
}
