"""Notes that a derivative may have been lost although no error came out.

Raising an error is not enough, since any code can catch it. So each level keeps the first error that tracing caused,
and the first place where its values went out of owlad's sight. owlad/transforms/plain_check.py acts on these notes.
"""

from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import TypeVar

from owlad.core.level import Layer, Level, is_live, live, open_levels
from owlad.core.spec import Value
from owlad.errors import TracingError
from owlad.tracing.callers import codes_of, is_deferring, risk_in, users_frames
from owlad.tracing.layers import levels_of

Error = TypeVar("Error", bound=Exception)


@dataclass
class Doubts:
    """What has happened to the values of one level."""

    refusal: Exception | None = None  # An error that plain values would not have caused.
    frames: list[FrameType] = field(default_factory=list)  # The calls that led to it, outermost first.
    blind_spot: str | None = None  # Code that held traced values, and may have treated them unlike floats.
    complex_objects: bool = False  # An object array got complex ones, whose `.real` and `.imag` NumPy gets wrong.
    boxers: set[CodeType] = field(default_factory=set)  # The functions that put traced values in object arrays.


def _doubts(x: Value) -> list[Doubts]:
    """The notes of the running levels, and of those that trace `x`, which is all that a worker thread can find."""
    levels = [*open_levels(), *levels_of(x)]
    for level in levels:
        if level.doubts is None and level.open:
            level.doubts = Doubts()
    return [level.doubts for level in levels if level.doubts is not None]


def refused(error: Error, x: Value = None) -> Error:
    """`error`, noted as one that tracing caused, in a use of `x`. Write ``raise refused(...)``."""
    for doubts in _doubts(x):
        if doubts.refusal is None:
            doubts.refusal, doubts.frames = error, users_frames()[::-1]
    return error


def untraced(x: Value, message: str) -> Value:
    """The plain value of `x`, or an error with `message` if that would lose a derivative."""
    x = live(x)
    if isinstance(x, Layer):
        raise refused(TracingError(message + x.level.advice), x)
    return x


def out_of_sight(where: str, x: Value = None) -> None:
    """Note that `x` has been handed to code that owlad cannot follow."""
    for doubts in _doubts(x):
        doubts.blind_spot = doubts.blind_spot or where


def pass_outwards(level: Level) -> None:
    """Give the running levels the notes of `level`, whose values do not lead a worker thread to those levels."""
    if (inner := level.doubts) is None:
        return
    for doubts in _doubts(None):
        if doubts.refusal is None:
            doubts.refusal, doubts.frames = inner.refusal, inner.frames
        doubts.blind_spot = doubts.blind_spot or inner.blind_spot
        doubts.complex_objects |= inner.complex_objects


def boxed(x: Value) -> None:
    """Note that `x` is going into an object array.

    Other code rejects such an array in its own words, or skips it as not numeric, without touching an entry. The
    user's own arithmetic on one is safe, unless there is an `except` nearby to hide a rejection.
    """
    frames = users_frames()
    codes = codes_of(frames)
    for doubts in _doubts(x):
        doubts.complex_objects |= x.dtype.kind == "c"
        if doubts.blind_spot is None and not codes <= doubts.boxers:
            doubts.boxers |= codes
            doubts.blind_spot = next(filter(None, map(risk_in, reversed(frames))), None)


def inspected(x: Value) -> None:
    """Note that a library is finding out what `x` is, unless it is about to hand the operation back to owlad."""
    if is_live(x) and not is_deferring():
        boxed(x)
