"""ndarray's in-place operators and methods, and its attributes about memory, for `Array`."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import as_strided

from owlad.arrays.indices import is_traced, normalise
from owlad.arrays.write_log import atomic
from owlad.core.broadcasting import cast
from owlad.core.level import is_live, live
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError, UnsupportedError
from owlad.tracing.doubts import out_of_sight, refused
from owlad.tracing.registry import HOOKS, NUMPY

POINTER_SIZE = np.dtype(object).itemsize

_STRIDES = (
    "as_strided can take a traced array only if it is float64, and is passed as it is, not through np.asarray. "
    "Use np.lib.stride_tricks.sliding_window_view, or an array of indices."
)


class NoAttribute(UnsupportedError, AttributeError):
    """An attribute that a traced value cannot have, so that `hasattr` says no."""


def _in_place(ufunc: np.ufunc) -> Function:
    @atomic
    def update(self: Value, other: Value) -> Value:
        result, dtype = live(NUMPY[ufunc](self, other)), self.dtype
        if result.shape != self.shape:
            raise ShapeError(f"in-place {ufunc.__name__}: a result of shape {result.shape} does not fit {self.shape}.")
        if result.dtype != dtype:
            if not np.can_cast(result.dtype, dtype, "same_kind"):
                raise ArgumentTypeError(f"in-place {ufunc.__name__}: a {result.dtype} result does not fit {dtype}.")
            result = cast(result, dtype)
        self.write((...,), result)
        return self

    return update


def _no_attribute(x: Value, name: str) -> NoAttribute:
    if is_live(x):
        out_of_sight(f"code that asked for their `{name}`", x)  # Not a refusal, since it may only be a `hasattr`.
    return NoAttribute(
        f"A traced value has no `{name}`, which would lose its derivative. "
        f"If none is wanted, write owlad.stop_gradient(x).{name}."
    )


def absent(name: str) -> property:
    """An attribute that NumPy's own values have, and that a traced one cannot."""

    def get(self: Value) -> NoReturn:
        raise _no_attribute(self, name)

    return property(get)


def _of_buffer(name: str) -> property:
    """An attribute that reads an array's bytes, which have no derivative."""

    def get(self: Value) -> Any:
        if (buffer := self.buffer()) is None:
            raise _no_attribute(self, name)
        return getattr(buffer, name)

    return property(get)


def _part(name: str) -> property:
    function = getattr(np, name)
    return property(function, lambda self, value: function(self).__setitem__(..., value), doc=f"The {name} part.")


class ArrayAttributes:
    """In-place operators and methods, `flat`, and the attributes of memory."""

    __slots__ = ()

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

    real = _part("real")
    imag = _part("imag")

    byteswap = _of_buffer("byteswap")
    ctypes = _of_buffer("ctypes")
    data = _of_buffer("data")
    dump = _of_buffer("dump")
    dumps = _of_buffer("dumps")
    getfield = _of_buffer("getfield")
    setfield = _of_buffer("setfield")
    tobytes = _of_buffer("tobytes")
    tofile = _of_buffer("tofile")
    __dlpack__ = _of_buffer("__dlpack__")
    __dlpack_device__ = _of_buffer("__dlpack_device__")

    @property
    def flat(self: Value) -> "Flat":
        return Flat(self)

    @flat.setter
    def flat(self: Value, value: Value) -> None:
        Flat(self)[:] = value

    @property
    def flags(self: Value) -> Any:
        return self.layout.flags

    @property
    def strides(self: Value) -> tuple[int, ...]:
        memory = self.memory
        if (
            not memory.strides_known
            and memory.mirrors
            and not (self.flags.c_contiguous and self.itemsize == POINTER_SIZE)
        ):
            raise refused(UnsupportedError(_STRIDES), self)  # They would not describe the alias that is in use.
        memory.strides_known = True
        return tuple(memory.place(self.layout, self.root.itemsize)[1:])

    @property
    def base(self: Value) -> Value:
        return None if self.root is self else self.root

    def setflags(self: Value, write: bool | None = None) -> None:
        self.layout.setflags(write=write)

    def fill(self: Value, value: Value) -> None:
        self[...] = value

    def sort(self: Value, axis: int = -1, *args: Any, **kw: Any) -> None:
        self[...] = np.sort(self, axis, *args, **kw)

    def partition(self: Value, kth: Any, axis: int = -1, *args: Any, **kw: Any) -> None:
        self[...] = np.partition(self, kth, axis, *args, **kw)

    def put(self: Value, *args: Any, **kw: Any) -> None:
        np.put(self, *args, **kw)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        raise refused(
            UnsupportedError("ndarray.resize cannot change a traced array in place. Write x = np.resize(x, shape)."),
            self,
        )

    def view(self: Value, dtype: Any = None, type: Any = None) -> Value:
        kinds = [kind for kind in (dtype, type) if kind is not None and kind is not np.ndarray]
        if all(self.dtype == kind for kind in kinds):
            return self[...]
        if (buffer := self.buffer()) is None:
            raise refused(
                UnsupportedError(
                    "ndarray.view cannot give a traced array another dtype or class. Use astype for a dtype, "
                    ".real and .imag for the parts of complex numbers, and `@` and np.block in place of np.matrix."
                ),
                self,
            )
        return buffer.view(*kinds)

    def _plain_array(self: Value, dtype: Any, copy: bool | None) -> np.ndarray:
        if copy or (dtype is not None and self.dtype != dtype) or (buffer := self.buffer()) is None:
            return np.array(live(self), dtype)
        return buffer

    def _alias(self: Value, strided: bool) -> np.ndarray:
        root, memory = self.root, self.memory
        if not (strided or memory.strides_known):
            return memory.mirror(self._entries).reshape(self.shape)
        # Strides may lead anywhere in the root, so all of it is laid out as it would be in NumPy.
        if root.itemsize != POINTER_SIZE or self.part is not None:
            raise refused(UnsupportedError(_STRIDES), self)
        entries = memory.mirror(lambda: memory.in_order(root._entries()))
        offset, *strides = memory.place(self.layout, POINTER_SIZE)
        return as_strided(entries[offset // POINTER_SIZE :], self.shape, strides)


class Flat:
    """`ndarray.flat`: the entries of an array in C order, to read and to write."""

    def __init__(self, base: Value) -> None:
        self.base = base
        self._positions = iter(range(base.size))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Value]:
        return self

    def __next__(self) -> Value:
        return self[next(self._positions)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.copy(), dtype)

    def copy(self) -> Value:
        return self.base.flatten()

    def __getitem__(self, index: Any) -> Value:
        if is_traced(index := normalise(index)):
            return self.copy()[index]
        return self.base._held(self.base.read_places(self.base.places(*index, flat=True)))

    @atomic
    def __setitem__(self, index: Any, value: Value) -> None:
        """As in NumPy, the values repeat if there are too few."""
        values = np.ravel(live(HOOKS.pack(value)))
        if is_traced(index := normalise(index)):
            entries = self.copy()
            entries[index] = _cycled(values, entries[index].shape, entries.dtype) if values.size > 1 else values[0]
            self.base[...] = entries.reshape(self.base.shape)
        elif values.size:
            places = self.base.places(*index, flat=True)
            self.base.write_places(places, _cycled(values, places.shape, self.base.dtype))


def _cycled(values: Value, shape: tuple[int, ...], dtype: np.dtype) -> Value:
    turns = np.arange(np.prod(shape, dtype=int)).reshape(shape) % values.size
    return cast(values[turns], dtype)
