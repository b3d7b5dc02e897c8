"""A model of the memory that a user's array would have in NumPy.

NumPy's meaning depends on memory in two ways. Strides decide which results are views, and
``np.asarray`` makes an alias that knows nothing of handles.
"""

import gc
import weakref
from collections.abc import Callable

import numpy as np

from owlad.arrays.indices import Index
from owlad.core.level import glance
from owlad.core.spec import Value
from owlad.errors import TracingError
from owlad.tracing.constants.copies import COPY_LIMIT
from owlad.tracing.doubts import refused


def axis_order(value: Value) -> list[int]:
    """The axes of a value, from the slowest in memory to the fastest. Batch axes are left out."""
    plain, axes = glance(value), list(range(value.ndim))
    strides = plain.strides[plain.ndim - value.ndim :]
    if plain.flags.c_contiguous or any(n > 1 and not step for n, step in zip(value.shape, strides, strict=True)):
        return axes
    return sorted(axes, key=lambda axis: -abs(strides[axis]))


class Memory:
    """A plain array, `layout`, with the strides that NumPy's own would have.

    A view applies its recipe to the layout too, so NumPy itself works out what is shared and what
    is read-only. Once `number` has run, each entry of the layout holds its flat position.
    """

    def __init__(self, value: Value) -> None:
        order = axis_order(value)
        self.layout = np.empty([value.shape[axis] for axis in order], complex if value.dtype.kind == "c" else np.intp)
        if order != sorted(order):
            self.layout = self.layout.transpose(np.argsort(order))
        self._unnumbered: np.ndarray | None = self.layout.view()
        self.strides_known = False  # Someone has read `strides`, and may apply them to what np.asarray gives.
        self.mirrors: dict[int, tuple[weakref.ref[np.ndarray], Callable[[], np.ndarray]]] = {}

    def number(self) -> None:
        """Fill the layout. That costs a pass, which an array that is only read never pays."""
        if (layout := self._unnumbered) is not None:
            places = np.arange(layout.size).reshape(layout.shape)
            layout[...] = places * (1 + 1j) if layout.dtype.kind == "c" else places
            self._unnumbered = None

    def place(self, view: np.ndarray, itemsize: int) -> list[int]:
        """The offset and then the strides of a `view` of the layout, in bytes, for entries of this size."""
        offset = view.__array_interface__["data"][0] - self.layout.__array_interface__["data"][0]
        return [n * itemsize // self.layout.itemsize for n in (offset, *view.strides)]

    def window(self, buffer: np.ndarray, view: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The view of a `buffer` with this layout that matches a `view` of the layout."""
        offset, *strides = self.place(view, buffer.itemsize)
        return np.ndarray(view.shape, dtype, buffer.ravel("K"), offset, strides)

    def in_order(self, entries: np.ndarray) -> np.ndarray:
        """A copy of the root's flattened entries, in the order that they have in memory."""
        return entries.reshape(self.layout.shape).transpose(axis_order(self.layout)).flatten()

    def mirror(self, source: Callable[[], np.ndarray]) -> np.ndarray:
        """An object array that is kept equal to `source()`, for as long as anyone holds it."""
        mirrors, key = self.mirrors, id(entries := source())
        mirrors[key] = weakref.ref(entries, lambda _: mirrors.pop(key, None)), source
        return entries

    def refresh(self) -> None:
        """Show a write in the object arrays that `np.asarray` has given out."""
        for reference, source in list(self.mirrors.values()) if self.mirrors else ():
            if (entries := reference()) is not None:
                entries[...] = source()


class SharedBuffer:
    """The entries of an array that holds no traced value, in a plain array that others may hold.

    It stands where the log of writes would, and applies each write at once.
    """

    def __init__(self, buffer: np.ndarray) -> None:
        self.buffer = buffer

    def flush(self) -> np.ndarray:
        """The entries as they are now. A large array is lent, like any other that a user passes."""
        return self.buffer if self.buffer.nbytes > COPY_LIMIT else self.buffer.copy("K")

    def append(self, index: Index, value: Value) -> None:
        """Apply a plain write."""
        self.buffer[index] = value

    def read(self, index: Index, size: int) -> Value:
        """The entries at a plain `index`."""
        return self.buffer[index].copy()

    def surrender(self) -> None:
        """Let the buffer go, or raise if someone else could still read it."""
        owner = weakref.ref(self.buffer.base if isinstance(self.buffer.base, np.ndarray) else self.buffer)
        self.buffer = self.buffer.copy("K")
        if owner() is not None:
            gc.collect()
        if owner() is not None:
            raise refused(
                TracingError(
                    "A traced value was stored in an array that shares its memory with a plain NumPy array "
                    "(through np.asarray), which would lose its derivative.\n"
                    "Write np.array in place of np.asarray, so that each has its own entries."
                )
            )
