"""Let a recording go on without running its loops.

A recording needs only the shapes and dtypes of most values. So a loop's results, and all that follows from them, get
guesses for examples. The true values are computed only if Python asks for one, as an `if` does.
"""

import contextlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from owlad.compiler.graph.blocks import Loop, Nested
from owlad.compiler.graph.nodes import CONSTANT, PICK, Node
from owlad.core.level import bind
from owlad.core.spec import Function, Keywords, Spec, Value

CAREFUL: ContextVar[bool] = ContextVar("owlad_careful", default=False)
"""Set while a function is recorded again because an assumption failed. Then loops run at once, and the rules inside
them allow for infinities."""


def carefully(f: Function, *args: Any) -> Any:
    """``f(*args)``, with CAREFUL set."""
    token = CAREFUL.set(True)
    try:
        return f(*args)
    finally:
        CAREFUL.reset(token)


def harmless(shape: tuple[int, ...], dtype: np.dtype, integer: int = 0) -> Value:
    """A value that nearly every op accepts: a half, or half an identity matrix."""
    if dtype.kind in "fc" and len(shape) > 1:
        return np.broadcast_to(np.eye(*shape[-2:], dtype=dtype) / 2, shape).copy()
    return np.full(shape, 0.5 if dtype.kind in "fc" else integer, dtype)[()]


def guessed(spec: Spec, examples: Sequence[Value], kw: Keywords) -> Value:
    """A finite value with the shape, dtype and layout of an op's result. It raises if the op refuses the examples."""
    if type(spec.structure) is not Nested:
        with np.errstate(all="ignore"):
            out = spec.ff(*examples, **kw)
        return tuple(map(_finite, out)) if isinstance(out, tuple) else _finite(out)
    if type(form := kw["form"]) is Loop:
        return tuple(_finite(np.array(x, order="C")[()]) for x in examples[1 : 1 + form.carries])
    return tuple(harmless(y.shape, y.dtype) for y in form.outputs)


def _finite(x: Value) -> Value:
    x = np.asarray(x)[()] if type(x) in (float, int, complex, bool) else x
    if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "fc" and not (finite := np.isfinite(x)).all():
        return np.where(finite, x, 0.5)[()]
    return x


def _is_simple(spec: Spec) -> bool:
    """Whether an op is sure to be quick and quiet on values that the user never gave it. A solver is not."""
    marks = spec.pointwise, spec.linear, spec.bilinear, spec.structure is not None, spec.decomposition
    return spec.builtin and not (spec.effect or spec.ragged) and (any(marks) or spec.laws.transparent)


class Postponed:
    """The `nodes` whose examples are guesses, and the true `values` of others, from which theirs can be computed."""

    def __init__(self) -> None:
        self.nodes: set[Node] = set()
        self.values: dict[Node, Value] = {}

    def guess(self, spec: Spec, examples: Sequence[Value], operands: Sequence[Node], kw: Keywords) -> Value:
        """A guess at an op's result, or None if the op is to run on true values."""
        waits = type(spec.structure) is Nested or any(x in self.nodes and x not in self.values for x in operands)
        if waits and _is_simple(spec):
            with contextlib.suppress(Exception):  # The true values will show whether the error is real.
                out = guessed(spec, examples, kw)
                pairs = zip(operands, examples, strict=True)
                self.values |= {x: value for x, value in pairs if x not in self.nodes and not _is_constant(x)}
                return out
        return None

    def value(self, node: Node) -> Value:
        """The true value of a node."""
        values, pending = self.values, [node]
        while pending:
            if (x := pending[-1]) in values:
                pending.pop()
            elif missing := [operand for operand in x.args if operand not in values]:
                pending += missing
            elif x.spec is CONSTANT:
                values[x] = x.value
            elif x.spec is PICK:
                values[x] = values[x.args[0]][x.kw["position"]]
            else:
                values[x] = bind(x.spec, [values[operand] for operand in x.args], x.kw)
        return values[node]


def _is_constant(node: Node) -> bool:
    """Whether the node holds a copy of a user's array, which may itself change, or is the transpose of such a copy."""
    return node.spec is CONSTANT or (len(node.args) == 1 and node.args[0].spec is CONSTANT and node.fortran)
