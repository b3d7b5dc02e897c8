"""A hook for watching derivatives as they are made, and the user's line that made them."""

import os
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from typing import NamedTuple, Protocol

import numpy as np

from owlad.core.spec import Spec
from owlad.tracing.registry import Value

_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)


class Source(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int


class Watcher(Protocol):
    """Sees each derivative that a rule gives."""

    def tangent(self, spec: Spec, tangent: Value, inputs: Sequence[Value] = ()) -> None: ...

    def results(self, tangents: Sequence[Value]) -> None: ...

    def adjoint(self, spec: Spec, adjoint: Value, source: Source | None) -> None: ...


WATCHER: ContextVar[Watcher | None] = ContextVar("owlad_watcher", default=None)

SWEEPING: ContextVar[Source | None] = ContextVar("owlad_sweeping", default=None)
"""The line whose reverse rule is running, on a tape that keeps lines."""


def user_source() -> Source:
    """The line of the user's that is running, or whose adjoint is being taken."""
    if source := SWEEPING.get():
        return source
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)
