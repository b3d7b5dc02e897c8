"""Views: arrays that read and write through another, as the results of slicing and transposing do in NumPy."""

import math
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, cannot_reshape, check_writeable
from owlad.arrays.indices import Index, Shape, covers, is_traced, selection
from owlad.arrays.layout import SharedBuffer
from owlad.arrays.write_log import WRITING
from owlad.core.level import known, peek
from owlad.core.spec import Function, Value
from owlad.tracing.callers import is_foreign, nearest_module
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced

MAX_DEPTH = 8
"""The longest chain of views. A view beyond it reads its root directly."""


class View(Array):
    """An ndarray that is `recipe` of its `parent`, and reads and writes through it.

    `index` is set when the recipe is plain slicing, and `part` when the entries are the real or the
    imaginary parts of the root's. `version` is the root's, as last seen.
    """

    __slots__ = ("_layout", "depth", "index", "parent", "part", "recipe", "root")
    root: Array

    def __init__(
        self, parent: Array, recipe: Function, value: Value, index: Any = None, layout: np.ndarray | None = None
    ) -> None:
        self._value, self._log, self._layout = value, None, layout
        self.parent, self.recipe, self.index = parent, recipe, index
        root = self.root = parent.root if parent.depth else parent
        self.part, self.depth, self.version = parent.part, parent.depth + 1, root.version
        parent._viewed = True
        if self.depth > MAX_DEPTH:
            self._layout = self.layout
            self.fix_place()
            self.parent, self.recipe, self.index, self.depth = self.root, None, None, 1  # type: ignore[assignment]

    def offered(self) -> Value:
        """This view. If nothing in it is traced, a library that needs a real ndarray gets a plain view instead."""
        buffer = self.buffer() if is_foreign(nearest_module()) else None
        return self if buffer is None else buffer

    @property
    def primal(self) -> Value:  # type: ignore[override]
        if self._value is not None and self.version == self.root.version:
            return self._value
        with WRITING:
            if self.index is not None:
                value = self.parent.read(self.index)
            else:
                value = self.read_places(self.places(...)) if self.recipe is None else self.recipe(self.parent.primal)
            if type(self.root._log) is not SharedBuffer:  # Writes to a shared buffer do not change the version.
                self._value, self.version = value, self.root.version
        return value

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        return (self.layout if self._value is None else self._value).shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        raise cannot_reshape(self)

    @property
    def dtype(self) -> np.dtype:
        return self.root.dtype if self.part is None else np.finfo(self.root.dtype).dtype

    @property
    def layout(self) -> np.ndarray:
        if self._layout is None:
            self._layout = np.asarray(self.recipe(self.parent.layout))
        return self._layout

    def fix_place(self) -> None:
        """Guard the traced integers, if any, that say which of the root's entries these are."""
        if self.depth > 1:
            self.parent.fix_place()  # type: ignore[attr-defined]

    def places(self, index: Any, flat: bool = False) -> np.ndarray:
        self.fix_place()
        return super().places(index, flat)

    def read(self, index: Index, size: int | None = None) -> Value:
        stale = self._value is None or self.version != self.root.version
        if stale and self.root._log is not None and not is_traced(index):
            size = math.prod(selection(self.shape, index)) if size is None else size
            if size == 1 or 4 * size < self.size:
                return self.read_places(self.places(index))
        return HOOKS.getitem(self.primal, index)

    def write(self, index: Index, value: Value) -> None:
        if self.index is not None and covers(index):
            if self._layout is not None:
                check_writeable(self._layout)
            self.parent.write(self.index, value)
        else:
            self.write_places(self.places(index), value)

    def buffer(self) -> np.ndarray | None:
        if (whole := self.root.buffer()) is None:
            return None
        if self.recipe is not None:
            return np.asarray(self.recipe(self.parent.buffer()))
        return self.memory.window(whole, self.layout, self.dtype)


class Row(View):
    """The entries of `parent` at `place`: a basic index, except that some of its integers are traced.

    They stay traced, so that one graph serves every row, until a position in memory is needed.
    """

    __slots__ = ("place",)

    def __init__(self, parent: Array, place: Index, value: Value) -> None:
        self.place = place
        # The entries of a shared array may change at any time.
        super().__init__(parent, lambda a: HOOKS.getitem(a, place), None if parent.is_shared else value)

    def _plain_place(self, untrace: Function) -> Index:
        return tuple(int(untrace(part)) if isinstance(part, Traced) else part for part in self.place)

    @property
    def layout(self) -> np.ndarray:
        """Its shape and its strides are the same for every row, so this needs no guard."""
        if self._layout is None:
            self._layout = np.asarray(self.parent.layout[self._plain_place(peek)])
        return self._layout

    def fix_place(self) -> None:
        self._plain_place(known)
        super().fix_place()

    def read(self, index: Index, size: int | None = None) -> Value:
        return HOOKS.getitem(self.primal, index)

    def write(self, index: Index, value: Value) -> None:
        if self.recipe is None:
            return super().write(index, value)
        if self._layout is not None:
            check_writeable(self._layout)
        row = value if covers(index) else HOOKS.put(self.primal, [(index, value)])
        self.parent.write((...,), HOOKS.put(self.parent.primal, [(self.place, row)]))

    def buffer(self) -> np.ndarray | None:
        if self.recipe is None:
            return super().buffer()
        whole = self.parent.buffer()
        return None if whole is None else np.asarray(whole[self._plain_place(known)])


HOOKS.view, HOOKS.row = View, Row
