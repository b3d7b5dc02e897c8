"""The formula of a rule, found by running the rule itself on symbols.

So users' ops get formulas too. Where a rule takes care over rounding or special points, the op's `textbook` mark has a
plainer formula, which is shown if it gives the same numbers here.
"""

import itertools
import warnings
from collections.abc import Callable, Sequence
from numbers import Number, Real
from typing import Any

import numpy as np

from owlad.core.broadcasting import fit_adjoint, is_inexact, shape_of
from owlad.core.level import Level, peek
from owlad.core.spec import Keywords, Spec, Value
from owlad.maths.ops.arithmetic import div
from owlad.modes.masked_adjoints import dense
from owlad.modes.sweep import pull
from owlad.teaching.notation import WHOLE_UP_TO, Expression, Name, is_hint, is_identity, is_literal, only_warns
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
        unnamed_array = any(type(x) is np.ndarray and x.size > WHOLE_UP_TO and not is_identity(x) for x in args)
        if ops > MOST_OPS or unnamed_array or spec.effect:
            raise _Unreadable
        out = self.lower(spec, [x.primal if self.owns(x) else x for x in args], kw)
        operands = list(map(self.formula, args))
        if only_warns(spec, kw, args, out):
            return args[0]
        if spec.symbol and all(isinstance(x, Number) for x in operands) and isinstance(out, Number):
            return Symbol(out, out, self)
        is_neutral = len(args) == 2 and isinstance(operands[1], Number) and operands[1] == spec.laws.neutral
        if (
            (is_neutral or spec.laws.converts)
            and shape_of(args[0]) == shape_of(out)
            and np.array_equal(peek(args[0]), out)
        ):
            return Symbol(out, operands[0], self, ops - 1)
        # A factorisation that is made for a formula is not a part of it.
        shown = [x for x in operands if not (type(x) is Expression and is_hint(x))]
        formula = Expression(spec, shown, kw)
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
        return Symbol(_uneven(x), name._replace(derivative=True), self)


def _uneven(x: Value) -> Value:
    """Values like `x` that all differ, so that two formulas do not agree on them by chance."""
    return np.linspace(1.5, 2.5, x.size).astype(x.dtype).reshape(x.shape)[()]


def tangent_formulas(op: Expression, args: Sequence[Value], idxs: list[int], out: Value, first: int) -> Any:
    """A formula for the tangent of each output of `op`, the first being step number `first`; or None."""

    def rule(level: Symbolic, primals: list[Value], cp: Value) -> Sequence[Value]:
        tangents = [level.derivative(x, op.operands[i]) if i in idxs else None for i, x in enumerate(args)]
        push: Any = op.spec.push
        if op.spec.textbook and not isinstance(out, tuple):
            true = push(idxs, out, list(args), list(map(peek, tangents)), **op.kw)
            for slopes in itertools.product(*_slopes(op, primals, cp, level, idxs)):
                terms = [_times(tangents[i], slope) for i, slope in zip(idxs, slopes, strict=True)]
                terms = [term if op.spec.pointwise else np.sum(term) for term in terms]
                if _agree(total := sum(terms[1:], terms[0]), true):
                    return [total]
        ct = push(idxs, cp, primals, tangents, **op.kw)
        return ct if isinstance(cp, tuple) else [ct]

    return _formulas(rule, op, args, out, first)


def adjoint_formulas(op: Expression, args: Sequence[Value], idxs: list[int], out: Value, first: int) -> Any:
    """A formula for the term that `op` adds to the adjoint of each operand in `idxs`; or None."""

    def term(i: int, primals: Sequence[Value], cp: Value, ca: Value) -> Value:
        return dense(pull(op.spec, {i: False}, primals, cp, ca, op.kw)[0])

    def plainest(level: Symbolic, i: int, primals: list[Value], cp: Value, ca: Value) -> Value:
        for slope in _slopes(op, primals, cp, level, [i])[0]:
            if _agree(written := fit_adjoint(_times(ca, slope), args[i]), term(i, args, out, peek(ca))):
                return written
        return term(i, primals, cp, ca)

    def rule(level: Symbolic, primals: list[Value], cp: Value) -> Sequence[Value]:
        if isinstance(out, tuple):
            ca: Any = {i: level.derivative(x, Name(first + i)) for i, x in enumerate(out) if is_inexact(x)}
        else:
            ca = level.derivative(out, Name(first))
            if op.spec.textbook:
                return [plainest(level, i, primals, cp, ca) for i in idxs]
        return list(map(dense, pull(op.spec, dict.fromkeys(idxs, False), primals, cp, ca, op.kw)))

    return _formulas(rule, op, args, out, first)


def _slopes(op: Expression, primals: list[Value], cp: Value, level: Symbolic, idxs: list[int]) -> list[list[Value]]:
    """The textbook's slopes for the operands in `idxs`. Numbers are symbols too, so that log(2) stays as it is."""
    assert op.spec.textbook is not None
    symbols = [Symbol(np.float64(x), x, level) if isinstance(x, Real) else x for x in primals]
    try:
        slopes = op.spec.textbook(cp, *symbols, **op.kw) if op.spec.pointwise or not cp.shape else None
    except (np.linalg.LinAlgError, _Unreadable):
        slopes = None
    return [slopes[i] if slopes else [] for i in idxs]


def _times(derivative: Value, slope: Value) -> Value:
    """``derivative * slope``, as a quotient if the slope is 1 / x."""
    formula = getattr(slope, "formula", None)
    top = formula.operands[0] if type(formula) is Expression and formula.spec is div.spec else None
    if not (isinstance(top, Number) and top in (1, -1)):
        return derivative * slope
    below = Symbol(top / slope.primal, slope.formula.operands[1], slope.level, slope.ops - 1)
    return (derivative if top == 1 else -derivative) / below


def _agree(written: Value, true: Value) -> bool:
    """Whether a textbook's formula gives the rule's numbers. One such as 1 − tanh² x may have cancelled a little."""
    if true is None:
        return not np.any(peek(written))
    rounding = 100 * np.finfo(true.dtype).eps
    return bool(np.allclose(peek(written), true, rtol=rounding**0.5, atol=rounding * np.max(np.abs(true), initial=0)))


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
