"""The lists that a plain loop appends to. It carries the last few items of each, and stacks the new ones."""

import contextlib
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from owlad.compiler.flow.attempts import Kind
from owlad.compiler.flow.bodies import Unrecordable
from owlad.compiler.plain.collected import items_like, rows_of
from owlad.compiler.plain.collectors import NOT_BY_APPEND, Collector
from owlad.compiler.plain.journal import Journal
from owlad.compiler.plain.variables import Tree, tree_of


class _Growing(NamedTuple):
    """A list that each step appends to. The step may read the last `depth` of the earlier items: the list's tail."""

    items: list[Any]
    depth: int


class Lists:
    """What is known of the lists that one loop appends to.

    Attributes
    ----------
    growing
        By id, those that gain the same number of items at every step.
    collectors
        By id, the collector for each of the others.
    appended
        Each item that the last recorded step has appended to a growing list, after that list.
    """

    def __init__(self) -> None:
        self.growing: dict[int, _Growing] = {}
        self.collectors: dict[int, Collector] = {}
        self.appended: list[tuple[list[Any], Tree]] = []

    def tails(self) -> dict[Any, list[Any]]:
        """By the id of its list, each tail as it is now."""
        return {key: items[-depth:] for key, (items, depth) in self.growing.items() if depth}

    @contextlib.contextmanager
    def with_tails(self, given: Mapping[Any, Any]) -> Iterator[None]:
        """Give the lists other tails for a time."""
        own = self.tails()
        self._set_tails({key: given[key] for key in own})
        try:
            yield
        finally:
            self._set_tails(own)

    def _set_tails(self, tails: Mapping[int, list[Any]]) -> None:
        for key, tail in tails.items():
            self.growing[key].items[-len(tail) :] = tail

    def add_collector(self, items: list[Any]) -> None:
        """Note that a list gains items at only some steps."""
        self.collectors[id(items)] = Collector(items)
        self.growing.pop(id(items), None)

    def start_step(self, journal: Journal) -> None:
        """Tell the journal of a step what is known."""
        self.appended = []
        journal.growing, journal.collectors = list(self.growing), self.collectors
        for collector in self.collectors.values():
            journal.body.ages.note(collector.counter.owner, before=journal.body)

    def take(self, journal: Journal, items: list[Any], before: list[Any]) -> bool:
        """Note what the step has appended to a list, and say whether more of it must be carried than has been."""
        key = id(items)
        if key in self.collectors:
            raise Unrecordable(NOT_BY_APPEND)
        if not all(map(operator.is_, items, before)):
            raise Unrecordable("it changes the items of a list that it appends to")
        if key not in self.growing or self.growing[key].depth < journal.depths[key]:
            self.growing[key] = _Growing(items, journal.depths[key])
            return True
        if key in journal.read or (key in journal.counted and len(items) != len(before) + 1):
            raise Unrecordable("it reads a list that it appends to, other than the last few items")
        self.appended += [(items, tree_of(x)) for x in items[len(before) :]]
        if not all(tree.holds_only_data for _, tree in self.appended):
            raise Unrecordable("it appends objects that are not numbers or arrays")
        return False

    def extend(self, columns: list[Any], kinds: list[Kind], steps: int) -> None:
        """Append the items of every step to the growing lists, given the stack of each number or array in them."""
        rows = iter(map(rows_of, columns, kinds))
        series: dict[int, list[list[Any]]] = {}  # For each list, the items of each `append` in the step.
        for items, tree in self.appended:
            series.setdefault(id(items), []).append(items_like(tree, [next(rows) for _ in tree.numbers], steps))
        for key, each in series.items():
            self.growing[key].items.extend([x for of_step in zip(*each, strict=True) for x in of_step])
