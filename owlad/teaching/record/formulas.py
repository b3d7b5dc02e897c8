"""The formula of a rule, found by running the rule itself on symbols.

So a formula is always that of the rule that ran, and users' ops get formulas too.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.core.broadcasting import is_inexact
from owlad.core.level import Level, peek
from owlad.core.spec import Keywords, Spec, Value
from owlad.modes.masked_adjoints import dense
from owlad.modes.sweep import pull
from owlad.teaching.notation import WHOLE_UP_TO, Expression, Name, is_literal
from owlad.tracing.traced import Traced

MOST_OPS = 10
"""The most ops in a formula that is worth reading. A longer rule is only named."""


class Symbol(Traced):
    """A value, with the formula that gave it and the number of ops in that."""

    __slots__ = ("formula", "level", "ops", "primal")

    def __init__(self, primal: Value, formula: Any, level: Level, ops: int = 0) -> None:
        self.primal, self.formula, self.level, self.ops = primal, formula, level, ops


class _Unreadable(Exception):
    pass


class Symbolic(Level):
    """The level at which each op is written down as well as run."""

    differentiates = False

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        ops = 1 + sum(x.ops for x in args if self.owns(x))
        unnamed_array = any(type(x) is np.ndarray and x.size > WHOLE_UP_TO for x in args)
        if ops > MOST_OPS or unnamed_array or spec.effect:
            raise _Unreadable
        out = self.lower(spec, [x.primal if self.owns(x) else x for x in args], kw)
        formula = Expression(spec, list(map(self.formula, args)), kw)
        if isinstance(out, tuple):
            return tuple(Symbol(x, formula._replace(output=i), self, ops) for i, x in enumerate(out))
        return Symbol(out, formula, self, ops)

    def formula(self, x: Value) -> Any:
        """What to write for `x`."""
        return x.formula if self.owns(x) else 0 if x is None else peek(x)

    def symbol(self, x: Value, name: Any) -> Value:
        """`x` as a symbol, if it is a named step's value."""
        return Symbol(x, name, self) if type(name) is Name and not hasattr(x, "nnz") else x

    def derivative(self, x: Value, name: Name) -> Symbol:
        """A symbol for the tangent or the adjoint of `x`."""
        return Symbol(np.ones_like(x)[()], name._replace(derivative=True), self)


def tangent_formulas(op: Expression, args: Sequence[Value], idxs: list[int], out: Value, first: int) -> Any:
    """A formula for the tangent of each output of `op`, the first being step number `first`; or None."""

    def rule(level: Symbolic, primals: list[Value], cp: Value) -> Sequence[Value]:
        assert op.spec.push is not None
        tangents = [level.derivative(x, op.operands[i]) if i in idxs else None for i, x in enumerate(args)]
        ct = op.spec.push(idxs, cp, primals, tangents, **op.kw)
        return ct if isinstance(cp, tuple) else [ct]

    return _formulas(rule, op, args, out, first)


def adjoint_formulas(op: Expression, args: Sequence[Value], idxs: list[int], out: Value, first: int) -> Any:
    """A formula for the term that `op` adds to the adjoint of each operand in `idxs`; or None."""

    def rule(level: Symbolic, primals: list[Value], cp: Value) -> Sequence[Value]:
        if isinstance(out, tuple):
            ca: Any = {i: level.derivative(x, Name(first + i)) for i, x in enumerate(out) if is_inexact(x)}
        else:
            ca = level.derivative(out, Name(first))
        return list(map(dense, pull(op.spec, dict.fromkeys(idxs, False), primals, cp, ca, op.kw)))

    return _formulas(rule, op, args, out, first)


def _formulas(rule: Callable[..., Any], op: Expression, args: Sequence[Value], out: Value, first: int) -> Any:
    # A rule with an effect, or one that may call the user's function, must not run a second time.
    if op.spec.effect or not all(map(is_literal, op.kw.values())):
        return None
    level = Symbolic()
    primals = list(map(level.symbol, args, op.operands))
    if isinstance(out, tuple):
        cp = tuple(level.symbol(x, Name(first + i)) for i, x in enumerate(out))
    else:
        cp = level.symbol(out, Name(first))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return level.while_open(lambda: list(map(level.formula, rule(level, primals, cp))))
        except Exception:  # The formula is too long, or the rule cannot be traced. Its numbers are still shown.
            return None
