"""What a pandas Series or DataFrame becomes when it meets a traced value.

The same code must give the same number inside a transform as outside it. So the result keeps its
labels, and pandas' meaning wherever that is not NumPy's: in indexing, and in the reductions.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.handles import Array
from owlad.arrays.inplace import NoAttribute
from owlad.arrays.views import View
from owlad.core.level import known
from owlad.core.spec import Function, Value
from owlad.errors import UnsupportedError
from owlad.tracing.callers import calling_module, package_of
from owlad.tracing.doubts import refused
from owlad.tracing.foreign_operands import has_labels, has_own_arithmetic, takes_over
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced

_SKIPPING: dict[Any, Function] = {
    np.sum: np.nansum,
    np.prod: np.nanprod,
    np.mean: np.nanmean,
    np.std: np.nanstd,
    np.var: np.nanvar,
    np.max: np.nanmax,
    np.min: np.nanmin,
    np.argmax: np.nanargmax,
    np.argmin: np.nanargmin,
}
"""NumPy passes these functions on to pandas' methods, which skip NaNs. Each maps to its NaN-skipping form."""

_KEEPING = (np.astype, np.clip, np.cumprod, np.cumsum, np.round)


class UnknownLabels:
    """The name of an index of placeholders, which jit uses for row labels that change from call to call."""


def _known_labels(index: Any) -> Any:
    if type(index.name) is UnknownLabels:
        raise refused(UnsupportedError("The row labels of this table are not known while it is being compiled."))
    return index


def _reduction(function: Function, skipping: Function | None = None, **defaults: Any) -> Any:
    def reduce(self: "Labelled", axis: Any = 0, skipna: bool = True, numeric_only: bool = False, **kw: Any) -> Value:
        axis = {"index": 0, "columns": 1}.get(axis, axis)
        result = ((skipping or _SKIPPING[function]) if skipna else function)(self.values, axis=axis, **defaults | kw)
        return self._reduced(result, axis)

    return reduce


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Any:
    def method(self: "Labelled", *other: Value) -> Value:
        if other and takes_over(self, other[0], ufunc):
            return NotImplemented
        return _apply(ufunc, *((*other, self) if reflected else (self, *other)))

    return method


class Labelled(View, labelled=True):
    """The traced array `values`, with a pandas Index for each of its `axes`."""

    __slots__ = ("axes",)
    axes: list[Any]

    sum = _reduction(np.sum)
    prod = _reduction(np.prod)
    mean = _reduction(np.mean)
    std = _reduction(np.std, ddof=1)
    var = _reduction(np.var, ddof=1)
    max = _reduction(np.max)
    min = _reduction(np.min)
    argmax = _reduction(np.argmax)
    argmin = _reduction(np.argmin)
    median = _reduction(np.median, np.nanmedian)

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    pow, dot = __pow__, __matmul__
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __neg__ = _operator(np.negative)
    __abs__ = abs = _operator(np.absolute)

    @property
    def values(self) -> Value:
        """The entries, as an array."""
        return self.parent

    @property
    def iloc(self) -> "_Indexer":
        """The entries, by position."""
        return _Indexer(self, "iloc")

    @property
    def loc(self) -> "_Indexer":
        """The entries, by label."""
        return _Indexer(self, "loc")

    @property
    def T(self) -> Value:  # type: ignore[override]
        return labelled(self.values.T, self.axes[::-1])

    def clip(self, lower: Value = None, upper: Value = None) -> Value:  # type: ignore[override]
        return _apply(np.clip, self, lower, upper)

    def cumsum(self, axis: int = 0) -> Value:
        return labelled(np.where(np.isnan(self.values), np.nan, np.nancumsum(self.values, axis)), self.axes)

    def cumprod(self, axis: int = 0) -> Value:
        return labelled(np.where(np.isnan(self.values), np.nan, np.nancumprod(self.values, axis)), self.axes)

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Value:
        """The entries, as an array."""
        return self.values.astype(self.dtype if dtype is None else dtype, copy=copy)

    def copy(self, order: Any = "K") -> Value:
        return labelled(self.values.copy("K"), self.axes)

    def __getattr__(self, name: str) -> Any:
        if name not in Labelled.__slots__ and name[0] != "_" and self.ndim == 2 and _is_users(calling_module()):
            if name == "columns":
                return _known_labels(self.axes[1])
            if name in self.axes[1] and not hasattr(sys.modules["pandas"].DataFrame, name):
                return _Indexer(self)[name]
        if name[0] == "_" or not hasattr(sys.modules["pandas"].Series, name):
            raise AttributeError(f"A traced column or table has no attribute {name!r}.")
        error = NoAttribute(
            f"A traced value has no attribute {name!r}: a pandas column that meets one keeps only its "
            "arithmetic, indexing and reductions. Use NumPy's functions on it."
        )
        raise refused(error, self) if _is_users(calling_module()) else error

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kw: Any) -> Value:
        if method != "__call__" or kw or any(has_own_arithmetic(type(x)) for x in args):
            return super().__array_ufunc__(ufunc, method, *args, **kw)
        return _apply(ufunc, *args)

    def __array_function__(self, function: Function, types: Any, args: Any, kw: Any) -> Value:
        if function in _SKIPPING and args and args[0] is self and _is_users(calling_module()):
            axis = args[1] if len(args) > 1 else kw.get("axis")
            return self._reduced(_SKIPPING[function](self.values, *args[1:], **kw), axis)
        result = super().__array_function__(function, types, tuple(map(_unlabelled, args)), kw)
        return labelled(result, self.axes) if function in _KEEPING else result

    def _reduced(self, result: Value, axis: Any) -> Value:
        return labelled(result, [x for i, x in enumerate(self.axes) if i != axis])

    def __contains__(self, label: Any) -> bool:
        return label in _known_labels(self.axes[-1])

    def __iter__(self) -> Iterator[Value]:
        return iter(_known_labels(self.axes[1]) if self.ndim == 2 and _is_users(calling_module()) else self.values)

    def __getitem__(self, key: Any) -> Value:
        return (_Indexer(self) if _is_users(calling_module()) else self.values)[key]

    def __setitem__(self, key: Any, value: Value) -> None:
        (_Indexer(self) if _is_users(calling_module()) else self.values)[key] = value


class _Indexer:
    """Indexing as pandas does it: by `[]`, or by `loc` or `iloc` if `way` names one."""

    def __init__(self, array: Labelled, way: str | None = None) -> None:
        self.array, self.way = array, way

    def __getitem__(self, key: Any) -> Value:
        index, axes = self._locate(key)
        return labelled(self.array.values[index], axes)

    def __setitem__(self, key: Any, value: Value) -> None:
        self.array.values[self._locate(key)[0]] = value

    def _searched(self, key: Any) -> list[Any]:
        """The axes in whose labels `key` is looked up."""
        axes = self.array.axes
        if self.way == "iloc" or (self.way is None and _is_by_position(key)):
            return []
        if self.way is None:
            return axes[:1] if type(key) is slice else axes[-1:]
        keys = key if type(key) is tuple else (key,)
        return [axis for axis, k in zip(axes, keys, strict=False) if not (type(k) is slice and k == slice(None))]

    def _locate(self, key: Any) -> tuple[Any, list[Any]]:
        """The index of the entries that `key` chooses, and their labels."""
        array, pandas, key = self.array, sys.modules["pandas"], known(key)
        for index in self._searched(key):
            _known_labels(index)
        if array.ndim == 1 and isinstance(key, (int, np.integer)) and array.axes[0].is_unique:
            position = key if self.way == "iloc" else array.axes[0].get_loc(key)
            if isinstance(position, (int, np.integer)):  # So that a loop over the entries takes linear time.
                return position, []
        if getattr(key, "ndim", 0) == 2:
            raise refused(
                UnsupportedError("A traced DataFrame cannot be indexed by a table of booleans. Use np.where.")
            )
        places = np.arange(array.size).reshape(array.shape)
        table = (pandas.Series, pandas.DataFrame)[array.ndim - 1](places, *array.axes)
        chosen = (getattr(table, self.way) if self.way else table)[key]
        return np.unravel_index(np.asarray(chosen), array.shape), getattr(chosen, "axes", [])


def _is_by_position(key: Any) -> bool:
    """Whether ``table[key]`` chooses rows by position, as it does for a mask and for a slice of integers."""
    if type(key) is slice:
        return all(x is None or isinstance(x, (int, np.integer)) for x in (key.start, key.stop))
    return type(key) is np.ndarray and key.dtype == bool


def _is_users(module: str) -> bool:
    """Whether a module that calls a method expects pandas' meaning. Libraries expect an array."""
    return package_of(module) not in ("owlad", "numpy", "scipy")


def labelled(values: Value, axes: list[Any]) -> Value:
    """`values` with these labels, if it is a traced array of their shape."""
    if not axes or not isinstance(values, Array) or values.shape != tuple(map(len, axes)):
        return values
    table = Labelled(values if not values.depth else values.copy("K"), lambda x: x, None, (...,))
    table.axes = axes
    return table


def _unlabelled(x: Any) -> Any:
    return x.values if type(x) is Labelled else x


def _apply(function: Function, *args: Value) -> Value:
    """An elementwise function or a matrix product of operands of which some have labels."""
    labels: list[list[Any]] = [x.axes if has_labels(x) else [] for x in args]
    longest = max(labels, key=len)
    if function is np.matmul:
        paired = [(labels[0][-1], labels[1][0])] if all(labels) else []
        longest = labels[0][:-1] + labels[1][1:]
    else:
        paired = [pair for axes in labels for pair in zip(axes[::-1], longest[::-1], strict=False)]
    if not all(a.equals(b) for a, b in paired):
        raise refused(
            UnsupportedError(
                "A traced value was computed from pandas data whose labels differ, and owlad does not align them.\n"
                "Align the data first (a.align(b), b.reindex_like(a)), or use .to_numpy() to pair entries by position."
            )
        )
    result = function(*[_unlabelled(x) if x is None or isinstance(x, Traced) else pack(x) for x in args])
    return labelled(result, longest)


HOOKS.with_labels = _apply
