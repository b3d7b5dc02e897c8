"""Forward and Taylor mode: an entry with an infinite operand gets the tangent 0."""

from typing import Any

import numpy as np

from owlad.core.level import Level, peek
from owlad.core.spec import Function, Spec, Value, Values
from owlad.infinities.entries import has_infinity, made_finite, where_infinite


def forward_rule(level: Level, spec: Spec, push: Any, idxs: list[int], primals: Values, cp: Value) -> Any:
    """The rule to run in place of `push`, for an op that saturates. It is `push` itself if nothing is infinite."""
    if len(idxs) == 1 and (spec.bilinear or idxs[0] == spec.quotient):
        found = has_infinity(primals[1 - idxs[0]])  # The op is linear in its traced operand, and this sets the slope.
    elif spec.bilinear:
        found = has_infinity(cp)  # One test serves for both factors.
    else:
        found = any(map(has_infinity, primals))
    if level.manual or not found:  # The manual interface has no driver that would call `result_tangent`.
        return push
    if not np.isfinite(peek(cp)).all():
        level.saturated = True
    return _zero_at_infinities(push, primals)


def _zero_at_infinities(push: Function, primals: Values) -> Function:
    def rule(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        with np.errstate(all="ignore"):
            mask = where_infinite(primals)
            cp, *args = made_finite(mask, [cp, *args])
            zero = sum(0 * tangents[i] for i in idxs)  # It is NaN if a pole has made a tangent infinite.
            return np.where(mask, zero, push(idxs, cp, args, tangents, **kw))

    return rule


def result_tangent(primal: Value, tangent: Value) -> Value:
    """The tangent of a function's result, at a `saturated` level. An infinite result must not have a finite one."""
    return np.where(np.isfinite(primal) | ~np.isfinite(tangent), tangent, np.nan)[()]
