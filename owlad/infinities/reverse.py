"""Reverse mode: an entry with an infinite operand passes on the adjoint 0."""

import functools
import operator
from contextvars import Context, ContextVar
from typing import Any

import numpy as np

from owlad.core.level import Layer, Level, live, peek
from owlad.core.spec import Function, Spec, Value, Values
from owlad.infinities.entries import has_infinity, made_finite, where_infinite

SWEEPS: ContextVar[tuple[tuple[Values, Values], ...]] = ContextVar("owlad_sweeps", default=())
"""For each reverse sweep that is running: the function's results and their adjoints."""

# The processor flags 0·∞, and in this context NumPy raises for the flag. So a rule needs no pass over memory to look
# for infinities. Entering a ready-made context costs a tenth of what `np.errstate` does.
_RAISING = Context()
_RAISING.run(np.seterr, all="raise", under="ignore")


def _raises_on_nan(spec: Spec) -> bool:
    """Whether 0·∞ in the op's rule is sure to be flagged. The ops that declare `reads` have rules of plain ufuncs."""
    return spec.reads is not None


def _has_entries(x: Value) -> bool:
    """False for an array that the rule does not read, of which the tape has kept only the shape."""
    return isinstance(x, (Layer, np.ndarray, np.generic, int, float, complex))


def reverse_rule(spec: Spec, pull: Any) -> Function:
    """The rule to run in place of `pull`, for an op that saturates."""
    raises_on_nan = _raises_on_nan(spec)

    def rule(idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        if raises_on_nan and not any([isinstance(x, Layer) for x in (ca, cp, *args)]):
            try:
                return _RAISING.copy().run(pull, idxs, args, cp, ca, **kw)
            except FloatingPointError:
                pass
        # The output stands in for an operand that the tape has dropped.
        if not any(map(has_infinity, args if all(map(_has_entries, args)) else (*args, cp))):
            return pull(idxs, args, cp, ca, **kw)
        with np.errstate(all="ignore"):
            mask = _constant_entries(spec, args, cp, ca)
            cp, *args = made_finite(mask, [cp, *args])
            zero = 0 * ca  # It is NaN if a pole has made the adjoint infinite.
            return [np.where(mask, zero, term)[()] for term in pull(idxs, args, cp, ca, **kw)]

    return rule


def _constant_entries(spec: Spec, args: Values, cp: Value, ca: Value) -> Value:
    """The entries that have an infinite operand, and whose output is finite or has no effect on a finite result."""
    kept = [x for x in args if _has_entries(x)]
    infinite = where_infinite(kept)
    if len(kept) < len(args) and _has_entries(cp):
        # An infinite output shows that the dropped operand was infinite, unless it is a pole, as in 1 / 0.
        infinite = infinite | functools.reduce(operator.and_, [x != 0 for x in kept], np.isinf(cp))
    elif len(kept) == len(args) and not _has_entries(cp):
        cp = spec.op(*args)
    without_effect = (ca == 0) & _results_are_finite([ca, cp, *args])
    return infinite & (without_effect | np.isfinite(cp) if _has_entries(cp) else without_effect)


def _results_are_finite(operands: Values) -> Value:
    """Whether every result that has an adjoint is finite, in this sweep and in those that it is a part of.

    With no sweep, as in the manual interface, the results are unknown and the answer is False.
    """
    finite: list[Value] = []
    sweeps, own_levels = SWEEPS.get(), _levels(operands)
    for depth, (ys, seeds) in enumerate(sweeps, 1):
        for y, seed in zip(ys, seeds, strict=True):
            if seed is None:
                continue
            if depth == len(sweeps) or _levels([y, seed]) <= own_levels:
                finite.append(np.all(np.isfinite(live(y)) | (seed == 0)))
            else:  # This sweep runs inside an op's `ff`, such as a solver's, which no outer level may enter.
                finite.append(np.isfinite(peek(y)).all() or not np.any(peek(seed)))
    return functools.reduce(operator.and_, finite) if finite else np.False_


def _levels(values: Values) -> set[Level]:
    """The levels that trace any of the `values`."""
    traced = [x for x in values if isinstance(x, Layer)]
    return {x.level for x in traced} | _levels([x.primal for x in traced]) if traced else set()


def fast_rules(spec: Spec, rule: Function, large_rule: Function, general: Function) -> tuple[Function, ...]:
    """The fast path's rules for scalars, small arrays and large arrays.

    Those for arrays hand over to the `general` rule if they meet 0·∞. For a scalar, the fast path itself records
    `general` if the output is not finite.
    """
    if not spec.saturates:
        return rule, rule, large_rule
    if not _raises_on_nan(spec):
        return general, general, general

    def attempt(rule: Function, steps: Any, node: int, ca: Value) -> Any:
        if type(ca) is np.ndarray:
            try:
                return _RAISING.copy().run(rule, steps, node, ca)
            except FloatingPointError:
                pass
        return general(steps, node, ca)

    return rule, functools.partial(attempt, rule), functools.partial(attempt, large_rule)
