"""The values that users hold: handles on immutable traced values.

A handle is peeled like any other level, so rules never see one. Assignment replaces the value
behind an `Array`, which is how aliases and views come to see it, as they do in NumPy.
"""

import math
import operator
from typing import Any

import numpy as np

from owlad.builders.fit import cast
from owlad.builders.level import Level, running
from owlad.builders.registry import NUMPY, Function, Value
from owlad.builders.traced import Traced, known, live, peek
from owlad.builders.writes import WriteLog, is_basic
from owlad.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError

_HANDLES = Level(math.inf)
_HANDLES.open = False  # So `live` steps through a handle, as it does through a closed level.


class Handle(Traced):
    """A traced value as the user sees it."""

    __slots__ = ()
    level = _HANDLES

    def __repr__(self) -> str:
        return repr(peek(self))


class Scalar(Handle):
    """A NumPy scalar. It is immutable: ``s += x`` makes a new one."""

    __slots__ = ("primal",)

    def __init__(self, primal: Value) -> None:
        self.primal = primal

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self.dtype.type

    def __getitem__(self, index: Any) -> Value:
        return hold(self.primal[normalise(index)])


class _Ndarray(np.ndarray):
    """What an Array gives as its `__class__`. Not ndarray itself, which SciPy would hand to C."""


def _in_place(ufunc: np.ufunc) -> Function:
    def update(self: "Array", other: Value) -> "Array":
        result = NUMPY[ufunc](self, other)
        if result.shape != self.shape:
            raise ShapeError(f"in-place {ufunc.__name__}: a result of shape {result.shape} does not fit {self.shape}.")
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise ArgumentTypeError(f"in-place {ufunc.__name__}: a {result.dtype} result does not fit {self.dtype}.")
        self.write((...,), cast(live(result), self.dtype))
        return self

    return update


class Array(Handle):
    """An ndarray that owns its entries. `version` counts the writes to them."""

    __slots__ = ("_log", "_positions", "_value", "version")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Value) -> None:
        self._value = value
        self._log: WriteLog | None = None
        self._positions: np.ndarray | None = None
        self.version = 0

    @property
    def primal(self) -> Value:  # type: ignore[override]
        if self._log is not None:
            self._value, self._log = self._log.flush(), None
        return self._value

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype:
        return self._value.dtype

    @property
    def root(self) -> "Array":
        """The array that owns the entries."""
        return self

    @property
    def positions(self) -> np.ndarray:
        """The flat position of each entry in the root."""
        if self._positions is None:
            self._positions = np.arange(self.size).reshape(self.shape)
        return self._positions

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return _Ndarray

    __iadd__ = _in_place(np.add)
    __isub__ = _in_place(np.subtract)
    __imul__ = _in_place(np.multiply)
    __itruediv__ = _in_place(np.divide)
    __ifloordiv__ = _in_place(np.floor_divide)
    __imod__ = _in_place(np.remainder)
    __ipow__ = _in_place(np.power)
    __imatmul__ = _in_place(np.matmul)
    __iand__ = _in_place(np.bitwise_and)
    __ior__ = _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)

    def __getitem__(self, index: Any) -> Value:
        index = normalise(index)
        if not is_basic(index):
            return hold(self.read(index))
        if self.root._log is None:
            value = NUMPY[operator.getitem](self.primal, index)
            if not value.shape and ... not in index:
                return hold(value)
            if not isinstance(value, Traced) and not running():
                return value.copy()
        elif selection(self.shape, index) or ... in index:
            value = None  # Read when it is needed: this view may only be written to.
        else:
            return hold(self.read(index))
        return View(self, operator.itemgetter(index), value, index)

    def __setitem__(self, index: Any, value: Value) -> None:
        index, value = normalise(index), live(NUMPY[np.asarray](value))
        if any(isinstance(part, Traced) for part in index):
            self.write((...,), NUMPY[operator.setitem](self.primal, [(index, value)]))
            return
        if not isinstance(value, Traced):
            value = np.array(value, self.dtype)[()]
        index = tuple(part.copy() if type(part) is np.ndarray else part for part in index)
        self.write(index, conform(value, selection(self.shape, index), self.dtype))

    def fill(self, value: Value) -> None:
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **kw: Any) -> None:
        self[...] = np.sort(self, axis, *args, **kw)

    def put(self, *args: Any, **kw: Any) -> None:
        np.put(self, *args, **kw)

    def view(self) -> Value:
        return self[...]

    def read(self, index: tuple[Any, ...]) -> Value:
        """The value at `index`, without a flush if that can be helped."""
        if self._log is not None and not any(isinstance(part, Traced) for part in index):
            value = self._log.read(index, math.prod(selection(self.shape, index)))
            if value is not None:
                return value
        return NUMPY[operator.getitem](self.primal, index)

    def write(self, index: tuple[Any, ...], value: Value) -> None:
        """Store a value that already has the shape and dtype of the entries at a plain `index`."""
        self.version += 1
        if _covers(index, self.shape) and _laid_out_alike(value, self._value):
            self._value, self._log = value, None
            return
        if self._log is None:
            self._log = WriteLog(self._value)
        self._log.append(index, value)


class View(Array):
    """An ndarray that is `recipe` of its `parent`, and reads and writes through it.

    `index` is set when the recipe is plain slicing. `version` is the root's, as last seen.
    """

    __slots__ = ("index", "parent", "recipe", "root")
    root: Array

    def __init__(self, parent: Array, recipe: Function, value: Value, index: Any = None) -> None:
        self._value = value
        self._log = self._positions = None
        self.parent, self.recipe, self.index = parent, recipe, index
        self.root = parent.root
        self.version = self.root.version

    @property
    def primal(self) -> Value:  # type: ignore[override]
        if self._value is None or self.version != self.root.version:
            self._value = self.recipe(self.parent.primal) if self.index is None else self.parent.read(self.index)
            self.version = self.root.version
        return self._value

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.positions if self._value is None else self._value).shape

    @property
    def dtype(self) -> np.dtype:
        return self.root.dtype

    @property
    def positions(self) -> np.ndarray:
        if self._positions is None:
            self._positions = np.asarray(self.recipe(self.parent.positions))
        return self._positions

    def _in_root(self, index: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.root.shape:
            return (None,) * self.positions[index].ndim
        return normalise(np.unravel_index(self.positions[index], self.root.shape))

    def read(self, index: tuple[Any, ...]) -> Value:
        stale = self._value is None or self.version != self.root.version
        if stale and self.root._log is not None and is_basic(index) and not selection(self.shape, index):
            return self.root.read(self._in_root(index))
        return NUMPY[operator.getitem](self.primal, index)

    def write(self, index: tuple[Any, ...], value: Value) -> None:
        if self.index is not None and _covers(index, self.shape):
            self.parent.write(self.index, value)
        elif not self.positions.flags.writeable:
            raise ArgumentError("assignment destination is read-only, as it is in NumPy. Write to a copy.")
        elif value.size:
            self.root.write(self._in_root(index), value)


def hold(value: Value) -> Value:
    """Put a result behind a handle. So is a plain float array, which traced values may yet fill."""
    if isinstance(value, Traced):
        if value.level is _HANDLES:
            return value
        return Array(value) if value.shape else Scalar(value)
    if type(value) is np.ndarray:
        return Array(value) if value.shape and value.dtype.kind in "fc" and running() else value
    if isinstance(value, (tuple, list)):
        items = map(hold, value)
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def normalise(index: Any) -> tuple[Any, ...]:
    """A NumPy index as a tuple of ints, slices of ints, None, Ellipsis, bools and arrays."""
    if type(index) is int:
        return (index,)
    return tuple(map(_normalise_part, index)) if type(index) is tuple else (_normalise_part(index),)


def _normalise_part(part: Any) -> Any:
    if type(part) is slice:
        for end in (part.start, part.stop, part.step):
            if end is not None and type(end) is not int:
                ends = (part.start, part.stop, part.step)
                return slice(*(end if end is None else operator.index(end) for end in ends))
        return part
    if type(part) is int or part is None or part is ...:
        return part
    part = live(NUMPY[np.asarray](part))
    if not isinstance(part, Traced):
        part = np.asarray(part)
        part = part if part.size or part.dtype == bool else part.astype(np.intp)
    if part.dtype.kind not in "biu":
        raise IndexingError(f"An index must be made of integers or booleans, not {part.dtype}.")
    if part.shape or (isinstance(part, Traced) and part.dtype != bool):
        return part
    return known(part).item()


def conform(value: Value, shape: tuple[int, ...], dtype: np.dtype) -> Value:
    """`value` as assignment would store it in entries of `shape` and `dtype`."""
    value = cast(value, dtype)
    if value.shape == shape:
        return value
    extra = value.ndim - len(shape)
    core = value.shape[max(extra, 0) :]
    if math.prod(core) != value.size or any(n not in (1, m) for n, m in zip(core[::-1], shape[::-1], strict=False)):
        raise ShapeError(f"assignment: cannot broadcast a value of shape {value.shape} into shape {shape}.")
    return np.broadcast_to(value.reshape(core) if extra > 0 else value, shape)


_BYTE = np.zeros(1, bool)


def selection(shape: tuple[int, ...], index: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that `index` selects, with NumPy's errors if it is out of range."""
    return np.ndarray(shape, bool, _BYTE, strides=(0,) * len(shape))[index].shape


def _covers(index: tuple[Any, ...], shape: tuple[int, ...]) -> bool:
    return all(part is ... or (type(part) is slice and part == slice(None)) for part in index)


def _laid_out_alike(new: Value, old: Value) -> bool:
    """Whether a reshape is a view depends on the layout, which a write must therefore keep."""
    new, old = peek(new), peek(old)
    return new.strides == old.strides or (new.flags.c_contiguous and old.flags.c_contiguous)
