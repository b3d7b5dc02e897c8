"""A hook for watching derivatives as they are made, and the user's line that they belong to."""

from contextvars import ContextVar
from typing import NamedTuple, Protocol

from owlad.core.spec import Spec, Value, Values


class Source(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int


class Watcher(Protocol):
    """Sees each derivative that a rule gives."""

    def tangent(self, spec: Spec, tangent: Value, inputs: Values = ()) -> None: ...

    def results(self, tangents: Values) -> None: ...

    def adjoint(self, spec: Spec, adjoint: Value, source: Source | None) -> None: ...


WATCHER: ContextVar[Watcher | None] = ContextVar("owlad_watcher", default=None)

SWEEPING: ContextVar[Source | None] = ContextVar("owlad_sweeping", default=None)
"""The line whose reverse rule is running, on a tape that keeps lines."""
