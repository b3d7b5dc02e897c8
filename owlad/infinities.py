"""Derivatives through infinite operands, as in ``ndtr((np.inf - mu) / sigma)``.

The chain rule gives 0·∞ there. But ∞ / σ is ∞ for every σ, and Φ(∞) is 1: an op that is marked `saturates` is
constant wherever an operand is infinite. So its slope at those entries is taken to be 0, within two limits.

- A pole has no infinite operand. `log(x)` keeps its infinite slope at 0, and a slope of 0 times that is still NaN.
  So the derivative of ``exp(log(x))`` at 0, which is 1, does not come out as 0.
- A result that is itself infinite has no derivative, and must not seem to have one: think of ``log(1 + exp(x))``
  once `exp` has overflowed. Reverse mode sees the results before it starts, and then leaves 0·∞ as it is.
  Forward mode sees them last, and makes their tangents NaN.

Finite operands run the op's own rule, so they add nothing to a compiled graph. One that was recorded on finite values
therefore still gives NaN for infinite ones.
"""

import cmath
import functools
import operator
from contextvars import Context, ContextVar
from typing import Any

import numpy as np

from owlad.core.broadcasting import is_inexact
from owlad.core.level import Layer, Level, live, peek
from owlad.core.spec import Function, Spec, Value, Values

SWEPT: ContextVar[tuple[tuple[Values, Values], ...]] = ContextVar("owlad_swept", default=())
"""The results and their adjoints, for each reverse sweep that is running."""

_ORDINARY = 0.5
"""Replaces the masked entries before a rule runs, so that higher derivatives meet no infinity either."""

# The processor flags 0·∞, so a reverse rule finds it without a pass over memory. Entering a ready-made context
# costs a tenth of what `np.errstate` does.
_RAISING = Context()
_RAISING.run(np.seterr, all="raise", under="ignore")


def _has_infinity(x: Value) -> bool:
    if type(x) is np.ndarray:
        # For a small array, a search of the bytes is several times as quick as a reduction.
        return 1 in np.isinf(x).tobytes() if x.size < 4096 else bool(np.isinf(x).any())
    if isinstance(x, (float, complex, np.inexact)):
        return cmath.isinf(x)
    return isinstance(x, Layer) and _has_infinity(peek(x))


def _is_kept(x: Value) -> bool:
    """Whether `x` has entries. For an array that its rule does not read, the tape keeps only the shape."""
    return isinstance(x, (Layer, np.ndarray, np.generic, int, float, complex))


def _may_be_infinite(x: Value) -> bool:
    return is_inexact(x) if isinstance(x, Layer) else _has_infinity(x)


def _any_infinite(values: Values) -> Value:
    return functools.reduce(operator.or_, map(np.isinf, filter(_may_be_infinite, values)), np.False_)


def _hidden(mask: Value, values: Values) -> list[Value]:
    return [np.where(mask, _ORDINARY, x) if _may_be_infinite(x) else x for x in values]


def forward_rule(level: Level, spec: Spec, push: Any, idxs: list[int], primals: Values, cp: Value) -> Any:
    """`push` itself if the operands are finite, and otherwise a form of it with slope 0 where they are not."""
    if len(idxs) == 1 and (spec.bilinear or idxs[0] == spec.quotient):
        found = _has_infinity(primals[1 - idxs[0]])  # The op is linear, and this operand gives its slope.
    else:
        found = _has_infinity(cp) if spec.bilinear else any(map(_has_infinity, primals))
    if level.manual or not found:
        return push
    level.saturated = level.saturated or not np.isfinite(peek(cp)).all()
    return _saturating_push(push, primals)


def _saturating_push(push: Function, primals: Values) -> Function:
    def saturating(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        with np.errstate(all="ignore"):
            mask = _any_infinite(primals)
            cp, *args = _hidden(mask, [cp, *args])
            return np.where(mask, sum(0 * tangents[i] for i in idxs), push(idxs, cp, args, tangents, **kw))

    return saturating


def result_tangent(primal: Value, tangent: Value) -> Value:
    """The tangent of a function's result, at a level that has given an infinite value slope 0."""
    return np.where(np.isfinite(primal) | ~np.isfinite(tangent), tangent, np.nan)[()]


def _results_are_finite() -> Value:
    """Whether every result that has an adjoint is finite. Without a driver, the results are not known."""
    pairs = [
        (live(y), seed) for ys, seeds in SWEPT.get() for y, seed in zip(ys, seeds, strict=True) if seed is not None
    ]
    return functools.reduce(operator.and_, [np.all(np.isfinite(y) | (seed == 0)) for y, seed in pairs] or [np.False_])


def _flags_invalid(spec: Spec) -> bool:
    """An op that says what it reads has a rule of plain arithmetic. Any other rule may hide the processor's flag."""
    return spec.reads is not None


def reverse_rule(spec: Spec, pull: Any) -> Function:
    """`pull`, with slope 0 where an operand is infinite."""
    flags_invalid = _flags_invalid(spec)

    def saturating(idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        if flags_invalid and not any([isinstance(x, Layer) for x in (ca, cp, *args)]):
            try:
                return _RAISING.copy().run(pull, idxs, args, cp, ca, **kw)
            except FloatingPointError:
                pass
        if not (any(map(_has_infinity, args)) or (not all(map(_is_kept, args)) and _has_infinity(cp))):
            return pull(idxs, args, cp, ca, **kw)
        with np.errstate(all="ignore"):
            kept = list(filter(_is_kept, args))
            infinite = _any_infinite(kept)
            if len(kept) < len(args) and _is_kept(cp):  # Judge by the output. Arithmetic has its poles at 0.
                infinite = infinite | functools.reduce(operator.and_, [x != 0 for x in kept], np.isinf(cp))
            unused = (ca == 0) & _results_are_finite()
            output = spec.op(*args) if len(kept) == len(args) and not _is_kept(cp) else cp
            mask = infinite & (unused | np.isfinite(output) if _is_kept(output) else unused)
            cp, *args = _hidden(mask, [cp, *args])
            return [np.where(mask, 0 * ca, term)[()] for term in pull(idxs, args, cp, ca, **kw)]

    return saturating


def fast_rules(spec: Spec, rule: Function, large_rule: Function, general: Function) -> tuple[Function, ...]:
    """The fast path's rules for scalars, small arrays and large arrays. They leave any 0·∞ to the `general` rule.

    For scalars, the fast path itself chooses `general` if the result is infinite.
    """
    if not spec.saturates:
        return rule, rule, large_rule
    if not _flags_invalid(spec):
        return general, general, general

    def checked(rule: Function, steps: Any, node: int, ca: Value) -> Any:
        if type(ca) is np.ndarray:
            try:
                return _RAISING.copy().run(rule, steps, node, ca)
            except FloatingPointError:
                pass
        return general(steps, node, ca)

    return rule, functools.partial(checked, rule), functools.partial(checked, large_rule)
