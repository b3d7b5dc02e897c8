"""Decide whether a loop or a branch is recorded as one op, and keep the reasons for those that run as Python."""

from collections.abc import Iterable
from typing import Any

from owlad.compiler.flow.bodies import BODY, Unrecordable
from owlad.compiler.graph.record import Recorder
from owlad.core.hooks import Source
from owlad.core.level import Layer, open_levels
from owlad.core.spec import Value
from owlad.modes.batch import Batch
from owlad.tracing.layers import levels_of
from owlad.transforms.capture.provenance import Run


def innermost_recorder() -> Any:
    """The level of the graph that is being recorded, if it may have nested nodes that the user has not asked for.

    It may not inside a `checkpoint` that compares two runs op by op.
    """
    levels = open_levels()
    if any(isinstance(level, Run) for level in levels):
        return None
    return next((level for level in reversed(levels) if isinstance(level, Recorder) and level.nests), None)


def any_batched(values: Iterable[Value]) -> bool:
    """Whether any of the values differs between the items of a batch, so that Python cannot follow it."""
    return any(type(level) is Batch for x in values if isinstance(x, Layer) for level in levels_of(x))


def blame_outer_body(cause: Unrecordable) -> None:
    """Raise `cause` again if it is an enclosing body that cannot be recorded."""
    body = BODY.get()
    while body is not None:
        if cause is body.objection:
            raise cause
        body = body.parent


def note_unrolled(source: Source, reason: str | None) -> None:
    """Note why the loop at `source` runs as Python; or, with None, that it has been recorded after all."""
    for level in [level for level in open_levels() if isinstance(level, Recorder)][:1]:
        level.unrolled.pop(source, None)
        level.unrolled.update({} if reason is None else {source: reason})
