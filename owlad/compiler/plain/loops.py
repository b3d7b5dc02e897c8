"""Offer a plain `for` or `while` to the graph. If its first steps differ from the rest, those run as Python."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.compiler.flow.bodies import BODY, Unrecordable
from owlad.compiler.flow.recording import ENDLESS
from owlad.compiler.flow.unrolling import blame_outer_body, innermost_recorder, note_unrolled
from owlad.compiler.graph.record import MAX_NODES
from owlad.compiler.plain.branches import is_open, truth
from owlad.compiler.plain.carrying import UNTRACED, PlainLoop
from owlad.compiler.plain.conversion import active
from owlad.compiler.plain.journal import refuse
from owlad.compiler.plain.places import Changes
from owlad.compiler.plain.sequences import Items, items_of
from owlad.compiler.plain.variables import Site
from owlad.core.spec import Function, Value
from owlad.tracing.callers import user_source

SHORT = 8
"""A loop of at most this many steps is unrolled, unless it may break. That gives quicker code."""

_MOST_PEELED = 2
"""The most steps that run as Python before the rest is offered again."""

_PATIENCE = 30
"""A loop is no longer offered in a recording once it has been declined this often. Most refusals count for ten."""


class Offer:
    """The offers of one run of one loop. `is_open` says whether another is worth making."""

    def __init__(self, site: Any, body: Function, test: Function | None) -> None:
        self.site, self.body, self.test, self.failures = Site(*site), body, test, 0
        self.conversion, self.source = active(), user_source()
        self.is_open = self.conversion is not None and self.source not in self.conversion.barred
        self.is_open = self.is_open and innermost_recorder().declined[self.source] < _PATIENCE

    def make(self, count: Value, item: Function | None, goes_on: Value) -> bool:
        """Try to run the remaining steps as one op, and say whether that has been done."""
        assert self.conversion is not None
        self.conversion.has_tried = True
        try:
            PlainLoop(self.conversion, self.source, self.site, self.body, self.test, item).run(count, goes_on)
        except Unrecordable as cause:
            blame_outer_body(cause)
            note_unrolled(self.source, cause.reason)
            self.failures += 1
            self.is_open = self.failures <= _MOST_PEELED and (type(cause) is Changes or cause.error is not None)
            self.is_open &= BODY.get() is None or type(count) is int  # A body cannot branch on a traced count.
            if not self.is_open:  # Where nothing was traced, the next call may well be different.
                innermost_recorder().declined[self.source] += 1 if cause.reason == UNTRACED else _PATIENCE // 3
            return False
        note_unrolled(self.source, None)
        return True


def steps(iterable: Any, site: Any, body: Function, test: Function | None) -> Any:
    """The items of a `for` that Python is to run itself. It gives none for the steps that have become an op.

    There is a `test` if the loop may break.
    """
    if (offer := Offer(site, body, test)).is_open:
        if (items := items_of(iterable)) is None:
            note_unrolled(offer.source, f"it goes over a {type(iterable).__name__}")
        elif test or type(items.count) is not int or items.count > SHORT:
            return _steps(offer, items)
        else:
            note_unrolled(offer.source, "it is short")
    return iterable


def _steps(offer: Offer, items: Items) -> Iterator[Any]:
    remaining = None
    for done in itertools.count():
        is_endless = type(items.count) is int and items.count == ENDLESS
        count = items.count - done if done and not is_endless else items.count
        if not offer.is_open or (type(count) is int and count < 2):
            break
        if offer.make(count, functools.partial(_item, items, done), np.True_ if offer.test else None):
            return
        remaining = remaining or iter(items)
        yield from itertools.islice(remaining, 1)
    yield from remaining or items


def _item(items: Items, done: int, step: Value) -> Any:
    return items.at(step + done if done else step)


def run_for(iterable: Any, site: Any, body: Function, test: Function | None) -> None:
    """A `for` inside a body that is being recorded."""
    for item in steps(iterable, site, body, test):
        body(item)
        if test is not None and not test():
            break


def goes_on(offer: Offer, test: Any) -> Any:
    """The hook for the test of a `while`. It gives False once the remaining steps have become an op."""
    if not offer.is_open:
        return test
    if is_open(test):
        return False if offer.make(ENDLESS, None, truth(test)) else test
    return bool(test) and not offer.make(int(ENDLESS), None, np.True_)


def run_while(site: Any, body: Function, test: Function) -> None:
    """A `while` inside a body that is being recorded."""
    offer = Offer(site, body, test)
    for _ in range(MAX_NODES):  # In a branch that no call takes, the loop need not end.
        if not goes_on(offer, test()):
            return
        body()
    refuse("may never end")
