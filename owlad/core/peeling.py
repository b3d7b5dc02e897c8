"""The ways from a traced value down to the plain one inside it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from owlad.errors import TracingError
from owlad.tracing.registry import Value

if TYPE_CHECKING:
    from owlad.core.level import Level


class Layer:
    """A value of one level, around a primal of a lower one. `Traced` makes it act as an array."""

    __slots__ = ()

    level: "Level"
    primal: Value


def live(x: Value) -> Value:
    """`x` without its handle, and without the levels that it has outlived."""
    while isinstance(x, Layer) and not x.level.open:
        x = x.level.outlived(x)
    return x


def known(x: Value) -> Value:
    """The plain value of `x`, for Python to branch on. A batch refuses; a graph adds a guard."""
    while isinstance(x := live(x), Layer):
        x = x.level.known(x)
    return x


def peek(x: Value) -> Value:
    """The plain array under `x`, for display only: no level learns that it was read."""
    while isinstance(x, Layer):
        x = x.primal
    return x


def is_live(x: Any) -> bool:
    """Whether `x`, or anything in a nest of sequences and object arrays, is traced at an open level."""
    if type(x) in (list, tuple) or (type(x) is np.ndarray and x.dtype == object):
        return any(map(is_live, x.flat if type(x) is np.ndarray else x))
    return isinstance(live(x), Layer)


def untraced(x: Value, message: str) -> Value:
    """The plain value of `x`, or an error with `message` if that would lose a derivative."""
    x = live(x)
    if isinstance(x, Layer):
        raise TracingError(message + x.level.advice)
    return x
