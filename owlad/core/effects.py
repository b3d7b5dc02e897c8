"""Let a computation start again without repeating what it has done to the outside world."""

import copy
import functools
from contextvars import ContextVar
from typing import Any

from owlad.core.spec import Function, Value


class EffectLog:
    """The results of the effects that have happened. After `rewind`, they are read back in order."""

    def __init__(self) -> None:
        self.results: list[Value] = []
        self.position = 0

    def rewind(self) -> None:
        """Start another attempt."""
        self.position = 0


EFFECT_LOG: ContextVar[EffectLog | None] = ContextVar("owlad_effect_log", default=None)

EFFECTS_BARRED: ContextVar[bool] = ContextVar("owlad_effects_barred", default=False)
"""Set while a solver runs a function as often as it sees fit, which other processes could not follow."""


def logged(ff: Function) -> Function:
    """The `ff` of an op with an effect, run at most once for each place in a log."""

    @functools.wraps(ff)
    def once(*args: Value, **kw: Any) -> Value:
        if (log := EFFECT_LOG.get()) is None:
            return ff(*args, **kw)
        if log.position == len(log.results):
            log.results.append(copy.deepcopy(ff(*args, **kw)))
        log.position += 1
        return log.results[log.position - 1]

    return once
