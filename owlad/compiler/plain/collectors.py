"""Lists that a loop appends to at only some of its steps, as in ``if i % 100 == 0: snapshots.append(u.copy())``.

The loop is recorded twice. The first time it only counts the items. The second time it stores them in arrays of that
length.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Array
from owlad.compiler.flow.attempts import Kind, kind_of
from owlad.compiler.flow.bodies import BODY, Unrecordable
from owlad.compiler.plain.collected import items_like, rows_of
from owlad.compiler.plain.conversion import Conversion
from owlad.compiler.plain.journal import JOURNALS, Journal, refuse, watch
from owlad.compiler.plain.places import Place
from owlad.compiler.plain.variables import Tree, tree_of
from owlad.core.hooks import Source
from owlad.core.level import Layer, live

NOT_BY_APPEND = "it adds to a list under a condition, other than by `append`"


class NeedsCollector(BaseException):
    """Asks the outermost loop to start again, with a collector for the list `items`."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items


def ask_for_collector(items: list[Any]) -> None:
    """Raise `NeedsCollector`, if the outermost body is that of a plain loop which could collect these items."""
    for journal in JOURNALS.get()[:1]:
        is_new = id(items) not in journal.collectors
        if journal.is_outermost_loop and is_new and journal.body.ages.is_older(items, journal.body):
            raise NeedsCollector(items)


class Collector:
    """Takes the calls of `append` on the list `items`, while a loop is recorded.

    Attributes
    ----------
    counter
        The place of the number of items so far, which the loop carries.
    columns
        For each number or array in an item, the stack of them all. It is None while the items are being counted.
    named
        The appended arrays that have other names too.
    """

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        cell = [0]
        self.counter = Place(id(cell), 0, cell)
        self.columns: list[Array] | None = None
        self.named: list[Any] = []
        self._like: Tree | None = None
        self._kinds: list[Kind] = []

    def append(self, x: Any, /) -> None:
        tree = tree_of(x)
        if self._like is None:
            self._like, self._kinds = tree, list(map(kind_of, tree.values))
        is_like = tree.is_like(self._like) and self._kinds == list(map(kind_of, tree.values))
        if not (is_like and tree.numbers and tree.holds_only_data):
            refuse("appends items that are not all numbers or arrays of one type")
        if any(id(part) in JOURNALS.get()[0].holders for part in tree.mutable):
            refuse("appends a list, a dict or a dataclass that has another name")
        self.named += [root for root in tree.roots if root is not None and not _is_temporary(root)]
        watch(self.counter.owner)
        count = self.counter.read()
        for column, value in zip(self.columns or (), tree.values, strict=False):
            column[count] = value
        self.counter.write(count + 1)

    def allocate(self, count: int) -> None:
        """Make room for this many items."""
        self.columns = [Array(np.zeros((count, *kind.shape), kind.dtype)) for kind in self._kinds] if count else []

    def check(self, journal: Journal) -> None:
        """Raise if the step has used the list in any other way."""
        if id(self.items) in journal.read or journal.depths[id(self.items)]:
            raise Unrecordable("it reads a list that it appends to under a condition")

    def extend(self, conversion: Conversion, carried: Sequence[Any], site: Source) -> None:
        """Append the items to the list. In Python, those with names might be any of the `carried` arrays."""
        if not self.columns or self._like is None:
            return
        columns = [x if isinstance(live(x), Layer) else live(x).copy() for x in self.columns]
        for column in columns if self.named else ():
            column.setflags(write=False)
            conversion.link(column, [*self.named, *carried], site)
        rows = list(map(rows_of, columns, self._kinds))
        self.items.extend(items_like(self._like, rows, len(columns[0])))


def _is_temporary(root: Any) -> bool:
    """Whether an array has just been computed, and has never been read through a name."""
    body = BODY.get()
    assert body is not None
    is_new = type(root) is not np.ndarray and body.owns(root.primal) and not root.version
    return is_new and id(root) not in JOURNALS.get()[0].arrays
