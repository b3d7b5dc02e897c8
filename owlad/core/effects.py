"""Let a computation start again without repeating what it has done to the outside world."""

import copy
import functools
from contextvars import ContextVar
from typing import Any

from owlad.tracing.registry import Function, Value


class Journal:
    """The results of the effects that have happened. After `rewind`, they are read back in order."""

    def __init__(self) -> None:
        self.results: list[Value] = []
        self.position = 0

    def rewind(self) -> None:
        """Start another attempt."""
        self.position = 0


JOURNAL: ContextVar[Journal | None] = ContextVar("owlad_journal", default=None)


def journalled(ff: Function) -> Function:
    """The `ff` of an op with an effect, run at most once for each place in a journal."""

    @functools.wraps(ff)
    def once(*args: Value, **kw: Any) -> Value:
        if (journal := JOURNAL.get()) is None:
            return ff(*args, **kw)
        if journal.position == len(journal.results):
            journal.results.append(copy.deepcopy(ff(*args, **kw)))
        journal.position += 1
        return journal.results[journal.position - 1]

    return once
