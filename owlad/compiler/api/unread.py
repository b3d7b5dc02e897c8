"""Prove that a function does not read some values that its bytecode could read.

That is so of weights that it overwrites, that it needs only for their shapes, or that only a branch not taken uses. If
they change at each step, the guard would fail at each call. So a copy of the function is recorded, in which they are
sealed: they have a shape and a dtype, but any use of their entries is noted.
"""

import contextlib
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, Scalar
from owlad.compiler.api.calls import PythonCall
from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.recording import Recording
from owlad.compiler.graph.nodes import INPUT, Node
from owlad.compiler.graph.record import Recorded, Recorder
from owlad.core.level import peek
from owlad.core.spec import Value
from owlad.errors import TracingError
from owlad.transforms.capture.lift import Lifted, Plan
from owlad.transforms.capture.saved_state import SavedState


class _Seal(Recorder):
    """A closed level, which notes any use of its values."""

    def __init__(self) -> None:
        super().__init__()
        self.open = self.was_broken = False

    def sealed(self, x: Any) -> Value:
        """A value with the shape and the dtype of `x`."""
        example = np.asarray(peek(x))
        recorded = Recorded(example[()], Node(INPUT, (), {}, example.shape, example.dtype), self)
        return Array(recorded) if example.shape else Scalar(recorded)

    def outlived(self, x: Value) -> Value:
        self.was_broken = True
        raise TracingError("jit: a sealed value was read.")


class _Copier(Lifted):
    """Copies as much of `target` as is needed to put the `replacements`, which are keyed by id, in it."""

    def __init__(self, target: Any, replacements: dict[int, Any]) -> None:
        self._replacements = replacements
        super().__init__("jit", target, skip=())

    def _visit(self, x: Any, depth: int) -> Plan | None:
        if (replacement := self._replacements.get(id(x))) is not None:
            return lambda build: replacement
        return super()._visit(x, depth)


def is_unread(
    unread: Collection[str],
    search: Search,
    paths: Sequence[str],
    call: PythonCall,
    record: Callable[[PythonCall], Recording],
    digest: Hashable,
) -> bool:
    """Whether `call` gives the graph with this `digest` without reading the values at the paths `unread`.

    `search` has found those values, starting from roots that are named by `paths`.
    """
    seal, arguments = _Seal(), call.arguments
    with contextlib.suppress(Exception):  # Whatever goes wrong with the copy, the values simply stay guarded.
        sealed = {id(x): seal.sealed(x) for path, x in search.numbers if path in unread}
        copier = _Copier((call.f, arguments.objects, arguments.leaves, arguments.static), sealed)
        f, objects, leaves, static = copier.with_values(copier.values)
        # The copy may still reach an original, as through a class or a module.
        if any(id(x) in sealed for _, x in Search((f, *objects), paths).numbers):
            return False
        saved = SavedState((f, objects))  # The copy shares its other parts, such as a log, with the original.
        try:
            recording = record(PythonCall(f, arguments._replace(objects=objects, leaves=leaves, static=static)))
        finally:
            saved.restore()
        return recording.faithful and not seal.was_broken and recording.digest() == digest
    return False
