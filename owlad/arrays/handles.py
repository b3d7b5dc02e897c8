"""The values that users hold: handles on immutable traced values.

A handle is peeled like any other level, so rules never see one. Assignment replaces the value
behind an `Array`, which is how aliases and views come to see it, as they do in NumPy.
"""

import math
import operator
import warnings
from typing import Any

import numpy as np

from owlad.arrays.indices import Index, Shape, conform, covers, is_basic, is_traced, normalise, selection, unravel
from owlad.arrays.inplace import ArrayAttributes, NoAttribute
from owlad.arrays.layout import Memory, SharedBuffer, axis_order
from owlad.arrays.write_log import WriteLog
from owlad.core.level import Level, is_live, live, peek, running
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, TracingError, UnsupportedError
from owlad.tracing.callers import calling_module, is_foreign, nearest_module
from owlad.tracing.numpy_protocols import UNLABELLED, has_labels
from owlad.tracing.registry import HOOKS, NUMPY
from owlad.tracing.traced import Traced

_NUMPY_METHODS = "numpy._core._methods"

_HANDLES = Level(math.inf)
_HANDLES.open = False  # So `live` steps through a handle, as it does through a closed level.


def _operators(ufunc: np.ufunc) -> tuple[Any, Any]:
    """An operator and its reflection, which keep the labels of a pandas operand."""

    def forward(self: Value, other: Value) -> Value:
        if type(other) in UNLABELLED or not has_labels(other):
            return NUMPY[ufunc](self, other)
        return HOOKS.with_labels(ufunc, self, other)

    def reflected(self: Value, other: Value) -> Value:
        if type(other) in UNLABELLED or not has_labels(other):
            return NUMPY[ufunc](other, self)
        return HOOKS.with_labels(ufunc, other, self)

    return forward, reflected


class Handle(Traced):
    """A traced value as the user sees it."""

    __slots__ = ()
    level = _HANDLES

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)

    __hash__ = Traced.__hash__

    def __eq__(self, other: Value) -> Value:
        """As in NumPy, a number differs from None and from any text: ``if tolerance == "auto"``."""
        return np.zeros(self.shape, bool)[()] if other is None or type(other) is str else NUMPY[np.equal](self, other)

    def __ne__(self, other: Value) -> Value:
        return ~(self == other) if other is None or type(other) is str else NUMPY[np.not_equal](self, other)

    def __repr__(self) -> str:
        return repr(peek(self))

    def _held(self, result: Value) -> Value:
        return hold(result)


def _comparison(ufunc: np.ufunc) -> Function:
    def compare(self: Value, other: Value) -> Value:
        # An optimiser that only compares values would return a result with no derivative at all.
        if calling_module().startswith("scipy.optimize") and is_live(self):
            raise TracingError("An optimiser of SciPy's compared traced values, which would lose their derivatives.")
        return NUMPY[ufunc](self, other)

    return compare


class Scalar(Handle):
    """A NumPy scalar. It is immutable: ``s += x`` makes a new one."""

    __slots__ = ("primal",)
    __iter__ = None  # type: ignore[assignment]
    shape = ()

    __lt__ = _comparison(np.less)
    __le__ = _comparison(np.less_equal)
    __gt__ = _comparison(np.greater)
    __ge__ = _comparison(np.greater_equal)

    def __init__(self, primal: Value) -> None:
        self.primal = primal

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        # np.mean of a list ends in `np.float64(total / n)`, unless the total says that it is an array.
        return _Ndarray if calling_module() == _NUMPY_METHODS else self.dtype.type

    @property
    def __len__(self) -> Any:  # type: ignore[override]
        raise NoAttribute("A traced scalar has no len().")

    def __getitem__(self, index: Any) -> Value:
        return hold(self.primal[normalise(index)])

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
            raise UnsupportedError("`x.shape = shape` needs an array that shares no entries. Write x.reshape(shape).")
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
            root._memory = Memory(root._value)
        return root._memory

    @property
    def layout(self) -> np.ndarray:
        """A plain array with the shape, strides and flags that this one would have in NumPy."""
        return self.memory.layout

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        # A library that believed this would pass the handle to C, instead of converting it first.
        return type(self) if is_foreign(calling_module()) else _Ndarray

    def __getitem__(self, index: Any) -> Value:
        sliced, index = type(index) is slice, normalise(index)
        if not (sliced or is_basic(index)):
            return hold(self.read(index))
        if self._log is None and self._value is not None and (not self.depth or self.version == self.root.version):
            value = HOOKS.get_basic(self._value, index=index)
            if not (sliced or value.shape or ... in index):
                return Scalar(value) if isinstance(value, Traced) else value
        elif selection(self.shape, index) or ... in index:
            value = None  # Read when it is needed: this view may only be written to.
        else:
            return hold(self.read(index, 1))
        view = HOOKS.view(self, operator.itemgetter(index), value, index)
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
                self.write((...,), HOOKS.put(self.primal, [(index, value)]))
                return
            index = tuple(part.copy() if type(part) is np.ndarray else part for part in index)
        self.write(index, conform(value, selection(self.shape, index), dtype))

    def derive(self, recipe: Function, part: str | None = None) -> Value:
        """`recipe` of this array, which is a view if NumPy's result would be."""
        if type(self) is Array and self._log is None and part is None:
            source, value = peek(self._value), recipe(live(self._value))
            if source.flags.c_contiguous and np.may_share_memory(peek(value), source):
                view = HOOKS.view(self, recipe, value)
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
            value = self._log.read(index, math.prod(selection(self.shape, index)) if size is None else size)
            if value is not None:
                return value
        return HOOKS.getitem(self.primal, index)

    def write(self, index: Index, value: Value) -> None:
        """Store a value that already has the shape and dtype of the entries at a plain `index`."""
        if self._memory is not None:
            check_writeable(self._memory.layout)
        if type(self._log) is SharedBuffer and isinstance(value, Traced):
            self._stop_sharing()
        self.version += 1
        if covers(index) and type(self._log) is not SharedBuffer and _laid_out_alike(value, self._value):
            self._value, self._log = value, None
        else:
            if self._log is None:
                if self._value.ndim > 1:
                    self._memory = self.memory  # A batch rule might not keep the order of the axes.
                self._log = WriteLog(self._value)
            self._log.append(index, value)
        if self._memory is not None:
            self._memory.refresh()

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


UNLABELLED.update({Scalar, Array})


def fillable() -> bool:
    """Whether the user's code, inside a transform, is asking: only it might store traced values."""
    return running() and not is_foreign(nearest_module())


def hold(value: Value) -> Value:
    """Put a result behind a handle. So is a plain float array, which traced values may yet fill."""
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


def check_writeable(layout: np.ndarray) -> None:
    """Raise if NumPy would refuse a write to an array with this layout."""
    if not layout.flags.writeable:
        raise ArgumentError("assignment destination is read-only, as it is in NumPy. Write to a copy.")


def _laid_out_alike(new: Value, old: Value) -> bool:
    """Results take their layout from their operands, so a write must keep it."""
    return old.ndim < 2 or axis_order(new) == axis_order(old)
