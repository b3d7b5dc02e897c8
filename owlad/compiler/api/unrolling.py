"""Decide whether a loop or a branch is recorded as one op, and keep the reasons for those that run as Python."""

from collections.abc import Iterable

from owlad.compiler.flow.bodies import BODY, Unrecordable
from owlad.compiler.graph.record import Recorder
from owlad.core.hooks import Source
from owlad.core.level import Layer, open_levels
from owlad.core.spec import Value
from owlad.modes.batch import Batch
from owlad.tracing.callers import warn
from owlad.tracing.layers import levels_of

_LONG = 1000
"""The number of steps from which a loop op warns if it is unrolled."""


def is_recording() -> bool:
    """Whether a graph is being recorded."""
    return any(isinstance(level, Recorder) for level in open_levels())


def any_batched(values: Iterable[Value]) -> bool:
    """Whether any of the values differs between the items of a batch, so that Python cannot follow it."""
    return any(type(level) is Batch for x in values if isinstance(x, Layer) for level in levels_of(x))


def note_unrolled(source: Source, cause: Unrecordable, name: str = "", steps: Value = 0) -> None:
    """Note why the loop at `source` runs as Python. If an enclosing body is at fault, that recording ends instead."""
    body = BODY.get()
    while body is not None:
        if cause is body.objection:
            raise cause
        body = body.parent
    recorders = [level for level in open_levels() if isinstance(level, Recorder)]
    if recorders:
        recorders[0].unrolled.setdefault(source, cause.reason)
    if type(steps) is int and steps >= _LONG and cause.error is None:
        warn(f"jit: this {name} of {steps:,} steps is unrolled, which is slow, because {cause.reason}.", RuntimeWarning)
