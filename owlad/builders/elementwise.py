"""Builders for the two commonest kinds of op, whose rules follow from one statement."""

from typing import Any

import numpy as np

from owlad.builders import fast_path
from owlad.builders.build import attach, build_op
from owlad.core.level import bind
from owlad.core.spec import Op
from owlad.errors import UnsupportedError
from owlad.tracing.registry import NUMPY, Function, Value
from owlad.tracing.traced import is_complex


def elementwise(label: str, ff: Function, *partials: Function | None, push: Function | None = None, **marks: Any) -> Op:
    """Build an elementwise op from its derivative, and register it if `ff` is a ufunc.

    Each of `partials` is ``(t, c, *operands) -> t * ∂c/∂operand``, or None for an operand such as
    a Bessel function's order, which cannot be traced. A diagonal Jacobian is its own transpose,
    so that one statement is both the forward and the reverse rule. With no partials, the op is
    piecewise constant.
    """
    rules = [partial or _refusal(label, i) for i, partial in enumerate(partials)]

    def sum_of_partials(idxs: Any, cp: Value, args: Any, tangents: Any, **kw: Any) -> Value:
        total = rules[idxs[0]](tangents[idxs[0]], cp, *args, **kw)
        for i in idxs[1:]:
            total = total + rules[i](tangents[i], cp, *args, **kw)
        return total

    def pull(idxs: Any, args: Any, cp: Value, ca: Value, **kw: Any) -> list[Value]:
        if is_complex(cp) and not op.spec.linear:
            # Under the real inner product, the adjoint of multiplying by z is multiplying by z̄.
            return [np.conj(rules[i](np.conj(ca), cp, *args, **kw)) for i in idxs]
        return [rules[i](ca, cp, *args, **kw) for i in idxs]

    keywords = marks.pop("keywords", False)
    if not rules:
        op = build_op(label, ff, pointwise=True, **marks)
    else:
        op = build_op(label, ff, push or sum_of_partials, pull, pointwise=True, partials=rules, **marks)
        real = not isinstance(ff, np.ufunc) or f"{'d' * ff.nin}->d" in ff.types
        if len(rules) <= 2 and real and not keywords:
            op = attach(op.spec, (fast_path.unary, fast_path.binary)[len(rules) - 1](op.spec, op))
    if isinstance(ff, np.ufunc):
        NUMPY.setdefault(ff, op)
    return op


def _refusal(label: str, position: int) -> Function:
    def refuse(*args: Value, **kw: Any) -> Value:
        raise UnsupportedError(
            f"{label} has no derivative in its argument {position}. Keep that argument constant, "
            "or wrap it in owlad.stop_gradient."
        )

    return refuse


def linear(label: str, ff: Function, transpose: Function, **marks: Any) -> Op:
    """Build an op that is linear in its first operand, and so is its own forward rule.

    ``transpose(ca, ap, *rest, **kw)`` is the adjoint map; it may read only the shape and dtype
    of `ap`. The other operands are integers or booleans, such as indices.
    """

    def push(idxs: Any, cp: Value, args: Any, tangents: Any, **kw: Any) -> Value:
        return bind(op.spec, (tangents[0], *args[1:]), kw)

    def pull(idxs: Any, args: Any, cp: Value, ca: Value, **kw: Any) -> tuple[Value]:
        return (transpose(ca, *args, **kw),)

    op = build_op(label, ff, push, pull, linear=True, **marks)
    return op
