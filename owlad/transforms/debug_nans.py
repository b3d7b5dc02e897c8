"""Find the op, and the user's line, at which a derivative stops being finite."""

import contextlib
import linecache
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from owlad.core.hooks import WATCHER, Source
from owlad.core.level import peek, running
from owlad.core.spec import Spec, Value
from owlad.errors import NonFiniteError
from owlad.modes.masked_adjoints import Scattered, dense
from owlad.tracing.callers import user_source


class Fault(NamedTuple):
    """An op that gave a derivative which is not finite. Faults sort by when they happened."""

    serial: int
    label: str
    kind: str
    source: Source | None

    def error(self) -> NonFiniteError:
        """The error that reports this fault."""
        place = "a line that ran before debug_nans was entered"
        if self.source is not None:
            file, line = self.source
            place = f'File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'
        return NonFiniteError(
            f"{self.label}: the derivative is {self.kind}, at\n  {place}\n"
            "Keep the operand away from that point, or leave those entries out with np.where."
        )


def _kind(derivative: Value) -> str | None:
    """How a derivative fails to be finite, if it does."""
    if derivative is None or np.isfinite(plain := peek(derivative)).all():
        return None
    return "NaN" if np.isnan(plain).any() else "infinite"


class FiniteWatcher:
    """Raises for an adjoint at once. A tangent may yet be masked out, so it is followed to the results."""

    def __init__(self) -> None:
        self._faults: dict[int, tuple[Value, Fault]] = {}

    def adjoint(self, spec: Spec, adjoint: Value, source: Source | None) -> None:
        # A scatter only moves an adjoint that has been checked already.
        if type(adjoint) is not Scattered and (kind := _kind(dense(adjoint))):
            raise Fault(0, spec.label, kind, source).error()

    def tangent(self, spec: Spec, tangent: Value, inputs: Sequence[Value] = ()) -> None:
        if kind := _kind(tangent):
            fault = self._first(inputs) or Fault(len(self._faults), spec.label, kind, user_source())
            if not running():  # The manual interface has no results to wait for.
                raise fault.error()
            self._faults.setdefault(id(tangent), (tangent, fault))

    def results(self, tangents: Sequence[Value]) -> None:
        if fault := self._first(tangents):
            raise fault.error()

    def _first(self, tangents: Sequence[Value]) -> Fault | None:
        return min((self._faults[id(t)][1] for t in tangents if id(t) in self._faults), default=None)


@contextlib.contextmanager
def debug_nans() -> Iterator[None]:
    """A context in which the first derivative that is NaN or infinite raises.

    The error is a `FloatingPointError` that names the op, and the file and line that called it.
    Entries that `np.where` or indexing leaves out do not count. Every op is slower meanwhile, and
    code that `jit` has already compiled is not checked.

    Examples
    --------
    >>> import numpy as np, owlad
    >>> with owlad.debug_nans():
    ...     owlad.grad(lambda x: np.sqrt(x) + x)(0.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    owlad.errors.NonFiniteError: sqrt: the derivative is infinite, at...
    """
    token = WATCHER.set(FiniteWatcher())
    try:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            yield
    finally:
        WATCHER.reset(token)
