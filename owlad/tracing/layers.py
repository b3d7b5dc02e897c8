"""Find the levels that trace a value. Each one wraps it in a layer."""

from collections.abc import Iterator

from owlad.core.level import Layer, Level, live
from owlad.core.spec import Value


def levels_of(x: Value) -> Iterator[Level]:
    """The open levels that trace `x`, innermost first."""
    while isinstance(x := live(x), Layer):
        yield x.level
        x = x.primal
