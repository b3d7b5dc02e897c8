"""Tell code that prepares only the derivatives that are needed, as a solver does, which those are.

A graph may be differentiated after it has been recorded. The body of a loop knows the levels that will do so. Any other
graph cannot, so it notes the values that were asked about, and is then never differentiated in those.
"""

from owlad.core.level import Layer, Level, live
from owlad.core.spec import Value
from owlad.tracing.layers import levels_of


def order_of(*values: Value) -> int:
    """The order to which a function of `values` is differentiated."""
    _note_question(values)
    return sum(getattr(level, "order", 1) for level in _differentiating(values))


def has_derivatives(*values: Value) -> bool:
    """Whether a function of `values` is differentiated. If it is, the caller must provide for every order."""
    return bool(_differentiating(values)) or bool(order_of(*values))


def _differentiating(values: tuple[Value, ...]) -> set[Level]:
    levels = {level for x in values for level in levels_of(x)}
    return {level for own in levels for level in (own, *own.later_levels) if level.differentiates}


def _note_question(values: tuple[Value, ...]) -> None:
    for x in values:
        while isinstance(x := live(x), Layer):
            x.level.note_fixed_order(x)
            x = x.primal
