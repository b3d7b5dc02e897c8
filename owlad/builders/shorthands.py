"""Short forms of the builders, for elementwise and linear ops. One rule gives both modes for each kind."""

from typing import Any

import numpy as np

from owlad.builders.build import build_aiso, build_op, build_piso, build_siso
from owlad.builders.fast_path import with_fast_path
from owlad.builders.signatures import Dr
from owlad.builders.transposition import transposed_push
from owlad.core.broadcasting import is_complex
from owlad.core.level import bind
from owlad.core.spec import Function, Op, Value, Values
from owlad.errors import UnsupportedError
from owlad.tracing.registry import NUMPY


def elementwise(label: str, ff: Function, *dfs: Function | None, **marks: Any) -> Op:
    """Build an op that acts entry by entry, from one forward rule for each operand.

    Its Jacobian is diagonal, and so is its own transpose: the same rules serve reverse mode.

    Parameters
    ----------
    *dfs : ``df(cp, ap, at)``; or ``df_da(cp, ap, at, bp)`` and ``df_db(cp, ap, bp, bt)``; and so on
        In each, the tangent follows its own operand. None marks an operand that cannot be
        differentiated, such as a polynomial's degree. With no rules, see `build_op`.

    Examples
    --------
    >>> import owlad
    >>> bell = elementwise("bell", lambda a: np.exp(-a * a), lambda cp, ap, at: -2 * ap * cp * at)
    >>> print(owlad.diff(bell, 2)(0.0))
    -2.0
    """
    rules = [_refusal(label, i) if df is None else df for i, df in enumerate(dfs)]
    builtin, count = marks.get("builtin", False), len(rules)

    def push(idxs: list[int], cp: Value, args: Values, tangents: Values, /, *extras: Value, **kw: Any) -> Value:
        terms = [rules[i](cp, *args[: i + 1], tangents[i], *args[i + 1 :], *extras, **kw) for i in idxs]
        return sum(terms[1:], terms[0])

    def dr(i: int) -> Function:
        def rule(*values: Value, **kw: Any) -> Value:
            args, cp, ca = [*values[:count], *values[count + 2 :]], values[count], values[count + 1]
            if not builtin and (is_complex(cp) or is_complex(args[i])):  # It need not be analytic, as |z| is not.
                return transposed_push(label, push, [i], args, cp, ca, kw)[0]
            # Under the real inner product, the adjoint of multiplying by z is multiplying by z̄.
            conjugate = cp.dtype.kind == "c" and not op.spec.linear
            args.insert(i + 1, np.conj(ca) if conjugate else ca)
            return np.conj(rules[i](cp, *args, **kw)) if conjugate else rules[i](cp, *args, **kw)

        return rule

    def pull(idxs: list[int], args: Values, cp: Value, ca: Value, /, *extras: Value, **kw: Any) -> Values:
        return [dr(i)(*args, cp, ca, *extras, **kw) for i in idxs]

    marks |= {"pointwise": True, "partials": rules or None}
    match rules:
        case []:
            op = build_op(label, ff, **marks)
        case [df]:
            op = build_siso(label, ff, df, dr(0), **marks)
        case [df_da, df_db]:
            op = build_piso(label, ff, df_da, df_db, dr(0), dr(1), **marks)
        case _:
            op = build_aiso(label, ff, push, pull, zeros=False, arity=count, **marks)
    real = not isinstance(ff, np.ufunc) or f"{'d' * ff.nin}->d" in ff.types
    if builtin and real and count in (1, 2) and not marks.get("extras"):
        op = with_fast_path(op)
    if builtin and isinstance(ff, np.ufunc):
        NUMPY.setdefault(ff, op)
    return op


def _refusal(label: str, position: int) -> Function:
    def refuse(*args: Value, **kw: Any) -> Value:
        remedy = "Keep that argument constant, or wrap it in owlad.stop_gradient."
        raise UnsupportedError(f"{label} has no derivative in its argument {position}. {remedy}")

    return refuse


def linear(label: str, ff: Function, dr: Dr | None, **marks: Any) -> Op:
    """Build an op that is linear in its one input, and so is its own forward rule.

    Parameters
    ----------
    dr : ``dr(ap, cp, ca)``
        The transpose of `ff`, applied to `ca`. It may read only the shapes and dtypes of `ap` and
        `cp`. If it is None, `ff` must be plain NumPy, and is traced to find it.

    Examples
    --------
    >>> import owlad
    >>> running = linear("running", lambda a: np.cumsum(a), lambda ap, cp, ca: np.cumsum(ca[::-1])[::-1])
    >>> owlad.grad(lambda x: running(x).sum())(np.zeros(3))
    array([3., 2., 1.])
    """

    def df(cp: Value, ap: Value, at: Value, /, *extras: Value, **kw: Any) -> Value:
        return ff(at, *extras, **kw) if dr is None else bind(op.spec, (at, *extras), kw)

    op = build_siso(label, ff, df, dr, **marks | {"linear": True})
    return op
