"""The values that users hold: handles on immutable traced values.

A handle is peeled like any other level, so rules never see one. Assignment replaces the value
behind an `Array`, which is how aliases and views come to see it, as they do in NumPy.
"""

import contextlib
import math
import operator
import warnings
from collections import deque
from contextvars import ContextVar
from typing import Any

import numpy as np

from owlad.arrays.indices import (
    Index,
    Shape,
    conform,
    covers,
    is_basic,
    is_row,
    is_traced,
    normalise,
    selection,
    unravel,
)
from owlad.arrays.inplace import ArrayAttributes, NoAttribute, absent
from owlad.arrays.layout import Memory, SharedBuffer, axis_order
from owlad.arrays.write_log import WRITING, WriteLog
from owlad.core.level import Level, glance, is_live, known, live, peek, running
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, TracingError, UnsupportedError
from owlad.tracing.callers import caller_drops_zeros, calling_module, is_foreign, is_in_sparse_operator, nearest_module
from owlad.tracing.doubts import inspected, refused
from owlad.tracing.foreign_operands import ORDINARY, has_labels, has_traced_data, is_scipy_sparse, takes_over
from owlad.tracing.layers import levels_of
from owlad.tracing.orders import has_derivatives
from owlad.tracing.registry import HOOKS, NUMPY
from owlad.tracing.rewritten import REDIRECTED
from owlad.tracing.ties import note_comparison, note_text
from owlad.tracing.traced import Traced

_NUMPY_METHODS = "numpy._core._methods"
_ASKED_BY_ISSCALAR = ("numpy._core.numeric", "abc")
_REPEATABLE = (list, tuple, str, bytes, deque)

WRITE_WATCHERS: ContextVar[tuple[Function, ...]] = ContextVar("owlad_write_watchers", default=())
"""Each is given an array before a write to it. So the arrays that a loop's body updates can be found."""

_HANDLES = Level(math.inf)
_HANDLES.open = False  # So `live` steps through a handle, as it does through a closed level.


def _is_integer(x: Value) -> bool:
    return issubclass(type(x), Scalar) and x.dtype.kind in "iu"


def _operators(ufunc: np.ufunc, on_sparse: Function | None = None) -> tuple[Any, Any]:
    """An operator and its reflection, which keep the labels of a pandas operand, and a sparse one's pattern."""

    def unusual(self: Value, other: Value, *operands: Value) -> Value:
        if (
            on_sparse
            and is_scipy_sparse(other)
            and (has_traced_data(other) or (is_live(self) and ufunc is not np.matmul))
        ):
            return on_sparse(*[HOOKS.traced_sparse(x) if x is other else x for x in operands])
        if takes_over(self, other, ufunc):
            return NotImplemented
        if ufunc is np.multiply and isinstance(other, _REPEATABLE) and _is_integer(self):
            return NotImplemented  # Python then repeats the sequence, as it does for NumPy's integers.
        return HOOKS.with_labels(ufunc, *operands) if has_labels(other) else NUMPY[ufunc](*operands)

    def forward(self: Value, other: Value) -> Value:
        return NUMPY[ufunc](self, other) if type(other) in ORDINARY else unusual(self, other, self, other)

    def reflected(self: Value, other: Value) -> Value:
        return NUMPY[ufunc](other, self) if type(other) in ORDINARY else unusual(self, other, other, self)

    return forward, reflected


class Handle(Traced):
    """A traced value as the user sees it."""

    __slots__ = ()
    level = _HANDLES

    __add__, __radd__ = _operators(np.add, operator.add)
    __sub__, __rsub__ = _operators(np.subtract, operator.sub)
    __mul__, __rmul__ = _operators(np.multiply, operator.mul)
    __truediv__, __rtruediv__ = _operators(np.divide, operator.truediv)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul, operator.matmul)

    __hash__ = Traced.__hash__
    __array_namespace__ = absent("__array_namespace__")

    def __eq__(self, other: Value) -> Value:
        """As in NumPy, a number differs from None and from any text: ``if tolerance == "auto"``."""
        if self._never_equals(other):
            return np.zeros(self.shape, bool)[()]
        if REDIRECTED:
            note_comparison(self, other)
        return super().__eq__(other)

    def __ne__(self, other: Value) -> Value:
        if self._never_equals(other):
            return ~(self == other)
        if REDIRECTED:
            note_comparison(self, other)
        return super().__ne__(other)

    def _never_equals(self, other: Value) -> bool:
        """A coefficient that `numpy.polynomial` would drop counts as not 0, since its derivative need not be."""
        if type(other) is int and not other and not self.shape and caller_drops_zeros():
            is_differentiated = any(level.differentiates for level in levels_of(live(self)))
            return is_differentiated or (bool(np.any(peek(self) == 0)) and has_derivatives(self))
        return other is None or type(other) is str

    def __repr__(self) -> str:
        return repr(peek(self))

    def _held(self, result: Value) -> Value:
        return hold(result)

    def _as_array(self, result: Value) -> Value:
        return Array(result.primal) if type(result) is Scalar else result


def _comparison(method: Function) -> Function:
    def compare(self: Value, other: Value) -> Value:
        # An optimiser that only compares values would return a result with no derivative at all.
        if calling_module().startswith("scipy.optimize") and is_live(self):
            raise refused(
                TracingError("An optimiser of SciPy's compared traced values, which would lose their derivatives."),
                self,
            )
        if REDIRECTED:
            note_comparison(self, other)
        return method(self, other)

    return compare


class Scalar(Handle):
    """A NumPy scalar. It is immutable: ``s += x`` makes a new one."""

    __slots__ = ("primal",)
    __iter__ = None  # type: ignore[assignment]
    shape = ()
    base = None

    as_integer_ratio, hex, view = map(absent, ("as_integer_ratio", "hex", "view"))
    data, flags, flat, strides, tobytes = map(absent, ("data", "flags", "flat", "strides", "tobytes"))

    __lt__ = _comparison(Traced.__lt__)
    __le__ = _comparison(Traced.__le__)
    __gt__ = _comparison(Traced.__gt__)
    __ge__ = _comparison(Traced.__ge__)

    def __init__(self, primal: Value) -> None:
        self.primal = primal

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        if (module := calling_module()) == _NUMPY_METHODS:
            return _Ndarray  # np.mean of a list ends in `np.float64(total / n)`, unless the total is an array.
        if module in _ASKED_BY_ISSCALAR and is_in_sparse_operator() and is_live(self):
            return type(self)  # SciPy would multiply its entries by a scalar itself, and then fail to store them.
        if is_foreign(module):
            inspected(self)
        return self.dtype.type

    def __hash__(self) -> int:
        """An integer or a bool has no derivative to lose, so it can be a key. A graph then guards its value."""
        return hash(known(self)) if self.dtype.kind in "biu" else object.__hash__(self)

    def _shown(self) -> Any:
        """The value to write as text. A graph guards an integer's, since the text may be a key too."""
        plain = peek(self)
        note_text(self)
        if plain.dtype.kind in "biu" and not plain.shape:
            with contextlib.suppress(TracingError):  # It has outlived its graph.
                known(self)
        return plain

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)

    def __str__(self) -> str:
        return str(self._shown())

    def __repr__(self) -> str:
        return repr(self._shown())

    @property
    def __len__(self) -> Any:  # type: ignore[override]
        raise NoAttribute("A traced scalar has no len().")

    def __getitem__(self, index: Any) -> Value:
        index = normalise(index)
        entry = hold(self.primal[index])
        return self._as_array(entry) if any(part is ... for part in index) else entry

    def _stored(self, result: Value) -> Value:
        return result if nearest_module(numpy_too=False) == _NUMPY_METHODS else super()._stored(result)


class _Ndarray(np.ndarray):
    """What an Array gives as its `__class__`. Not ndarray itself, which SciPy would hand to C."""


class Array(ArrayAttributes, Handle):
    """An ndarray that owns its entries. `version` counts the writes to them."""

    __slots__ = ("_log", "_memory", "_value", "_viewed", "version")
    __hash__ = None  # type: ignore[assignment]
    _viewed: bool  # Set only once a view is taken, which keeps the constructor short.
    depth = 0
    part: str | None = None

    def __init__(self, value: Value) -> None:
        self._value = value
        self._log: Any = None
        self._memory: Memory | None = None
        self.version = 0

    @classmethod
    def sharing(cls, buffer: np.ndarray) -> "Array":
        """An alias of a plain array, until a traced value is stored in it."""
        array = cls(buffer)
        array._log = SharedBuffer(buffer)
        return array

    @property
    def primal(self) -> Value:  # type: ignore[override]
        if self._log is not None:
            with WRITING:
                if self._log is not None:
                    self._value = self._log.flush()
                if type(self._log) is WriteLog:
                    self._log = None
        return self._value

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        reshaped: Value = self.reshape(shape) if not hasattr(self, "_viewed") else None
        if type(self) is not Array or type(self._log) is SharedBuffer or type(reshaped) is not HOOKS.view:
            raise cannot_reshape(self)
        self._value, self._memory = reshaped.primal, None
        del self._viewed

    @property
    def dtype(self) -> np.dtype:
        return self._value.dtype

    @property
    def root(self) -> "Array":
        """The array that owns the entries."""
        return self

    @property
    def memory(self) -> Memory:
        """What stands in for the root's memory."""
        root = self.root
        if root._memory is None:
            with WRITING:
                root._memory = root._memory or Memory(root._value)
        return root._memory

    @property
    def layout(self) -> np.ndarray:
        """A plain array with the shape, strides and flags that this one would have in NumPy."""
        return self.memory.layout

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        if not is_foreign(calling_module()):
            return _Ndarray
        inspected(self)
        return type(self)  # A library that took it for an ndarray would pass it to C, instead of converting it first.

    def __getitem__(self, index: Any) -> Value:
        sliced, index = type(index) is slice, normalise(index)
        if not (sliced or is_basic(index)):
            value = self.read(index)
            return HOOKS.row(self, index, value) if value.shape and is_row(index) else hold(value)
        version = self.root.version if self.depth else self.version  # Taken first, in case another thread writes.
        if self._log is None and self._value is not None and self.version == version:
            value = HOOKS.get_basic(self._value, index=index)
            if not (sliced or value.shape or ... in index):
                return Scalar(value) if isinstance(value, Traced) else value
        elif selection(self.shape, index) or ... in index:
            value = None  # Read when it is needed: this view may only be written to.
        else:
            return hold(self.read(index, 1))
        view = HOOKS.view(self, operator.itemgetter(index), value, index)
        view.version = version
        return view if isinstance(value, Traced) else view.offered()

    def __setitem__(self, index: Any, value: Value) -> None:
        index, dtype = normalise(index), self.dtype
        value = live(value if isinstance(value, Traced) else HOOKS.pack(value))
        if not isinstance(value, Traced):
            value = np.array(value, dtype)[()]
        elif value.dtype.kind == "c" and dtype.kind != "c":
            warnings.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning, 2)
        if not is_basic(index):
            if is_traced(index):
                with WRITING:
                    self.write((...,), HOOKS.put(self.primal, [(index, value)]))
                return
            index = tuple(part.copy() if type(part) is np.ndarray else part for part in index)
        value = conform(value, selection(self.shape, index), dtype)
        with WRITING:
            self.write(index, value)

    def derive(self, recipe: Function, part: str | None = None) -> Value:
        """`recipe` of this array, which is a view if NumPy's result would be."""
        version = self.version
        if type(self) is Array and self._log is None and part is None:
            source, value = glance(self._value), recipe(live(self._value))
            if source.flags.c_contiguous and np.may_share_memory(glance(value), source):
                view = HOOKS.view(self, recipe, value)
                view.version = version
                return view if isinstance(value, Traced) else view.offered()
        layout = recipe(self.layout)
        if not np.may_share_memory(layout, self.layout):
            return hold(recipe(live(self)))
        view = HOOKS.view(self, recipe, None, layout=layout)
        view.part = part or self.part
        return view.offered()

    def read(self, index: Index, size: int | None = None) -> Value:
        """The `size` entries at `index`, without a flush if that can be helped."""
        if self._log is not None and (size is not None or not is_traced(index)):
            size = math.prod(selection(self.shape, index)) if size is None else size
            with WRITING:
                value = self._log and self._log.read(index, size)
            if value is not None:
                return value
        return HOOKS.getitem(self.primal, index)

    def write(self, index: Index, value: Value) -> None:
        """Store a value that already has the shape and dtype of the entries at a plain `index`. Hold WRITING."""
        if self._memory is not None:
            check_writeable(self._memory.layout)
        for watcher in WRITE_WATCHERS.get():
            watcher(self)
        if type(self._log) is SharedBuffer and isinstance(value, Traced):
            self._stop_sharing()
        if covers(index) and type(self._log) is not SharedBuffer and _laid_out_alike(value, self._value):
            self._value, self._log = value, None
        else:
            if self._log is None:
                if self._value.ndim > 1:
                    self._memory = self.memory  # A batch rule might not keep the order of the axes.
                self._log = WriteLog(self._value)
            self._log.append(index, value)
        self.version += 1  # Only now, so that a reader who sees this version sees the write.
        if self._memory is not None:
            self._memory.refresh()

    def rebind(self, value: Value) -> None:
        """Make `value` the entries, without a write. It must be laid out as they are."""
        self._value, self._log = value, None
        self.version += 1

    @property
    def is_shared(self) -> bool:
        """Whether a plain array shares the entries."""
        return type(self.root._log) is SharedBuffer

    def places(self, index: Any, flat: bool = False) -> np.ndarray:
        """The flat positions in the root of the entries at a plain `index`, or at a `flat` one."""
        self.memory.number()
        places = (self.layout.flat if flat else self.layout)[index]
        return places.real.astype(np.intp)

    def read_places(self, places: np.ndarray) -> Value:
        """The entries at these positions of the root."""
        root = self.root
        value = root.read(unravel(places, root.shape), places.size)
        return value if self.part is None else getattr(value, self.part)

    def write_places(self, places: np.ndarray, value: Value) -> None:
        """Store a value with the shape of `places`, and this array's dtype, at those positions."""
        check_writeable(self.layout)
        if not places.size:
            return
        root = self.root
        index = unravel(places, root.shape)
        if self.part is not None:
            old = root.read(index)
            value = value + 1j * old.imag if self.part == "real" else old.real + 1j * value
        root.write(index, value)

    def buffer(self) -> np.ndarray | None:
        """A plain array that shares these entries; None if any is traced."""
        if type(self._log) is not SharedBuffer:
            if isinstance(value := live(self), Traced):
                return None
            self._value = np.array(value, order="K" if all(value.strides) else "C")
            self._log = SharedBuffer(self._value)
            self.version += 1
        return self._log.buffer.view()

    def _stop_sharing(self) -> None:
        self._value = self._log.buffer.copy("K")
        self._log.surrender()
        self._log = None


def fillable() -> bool:
    """Whether a new array must accept traced values: a transform is running, and the caller is not a library."""
    return running() and not is_foreign(nearest_module())


def hold(value: Value) -> Value:
    """A result as the user gets it: in a handle if it is traced, or is a float array that may be filled later."""
    if isinstance(value, Traced):
        if value.level is _HANDLES:
            return value
        return Array(value) if value.shape else Scalar(value)
    if type(value) is np.ndarray:
        return Array(value) if value.shape and value.dtype.kind in "fc" and fillable() else value
    if isinstance(value, (tuple, list)):
        items = map(hold, value)
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def cannot_reshape(x: Array) -> Exception:
    """The error for ``x.shape = shape`` on an array that shares its entries."""
    message = "`x.shape = shape` needs an array that shares no entries. Write x.reshape(shape)."
    return refused(UnsupportedError(message), x)


def check_writeable(layout: np.ndarray) -> None:
    """Raise if NumPy would refuse a write to an array with this layout."""
    if not layout.flags.writeable:
        raise ArgumentError("assignment destination is read-only, as it is in NumPy. Write to a copy.")


def _laid_out_alike(new: Value, old: Value) -> bool:
    """Results take their layout from their operands, so a write must keep it."""
    return old.ndim < 2 or axis_order(new) == axis_order(old)
