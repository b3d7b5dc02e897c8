"""Derive the rule that an op's author left out.

`df` is a linear map of the tangents, and `dr` is its transpose. Reverse mode through a linear map
applies the transpose, so differentiating either rule in reverse mode gives the other.
"""

from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from owlad.builders.opaque_rules import OpaqueRules
from owlad.core.broadcasting import cast, fit_adjoint, fit_tangent, float_dtype, zeros
from owlad.core.level import peek
from owlad.core.spec import Function, Spec, Value, Values
from owlad.errors import ArgumentTypeError, RuleError, TracingError
from owlad.modes.reverse import Pullback

_TRANSPOSING: ContextVar[tuple[Any, ...]] = ContextVar("owlad_transposing", default=())


def derive_missing_rules(spec: Spec, arity: int | None, opaque: bool = False) -> None:
    """Complete `spec.push` and `spec.pull`, for the inputs whose forward or reverse rule is None."""
    push, pull = spec.push, spec.pull
    assert push is not None and pull is not None
    from_push: Function = partial(transposed_push, spec.label, push)
    from_pull: Function = partial(transposed_pull, spec.label, pull)
    if opaque:
        rules = OpaqueRules(spec.label, push, pull)
        push, pull, from_push, from_pull = rules.push, rules.pull, rules.transposed_push, rules.transposed_pull
    given = [(spec.df_da, spec.dr_a), (spec.df_db, spec.dr_b)] if arity == 2 else [(spec.df, spec.dr)]
    if any(df is None and dr is None for df, dr in given):
        raise ArgumentTypeError(f"{spec.label}: each input needs a forward or a reverse rule. Only one may be None.")

    def lacking(idxs: list[int], side: int) -> tuple[list[int], list[int]]:
        """Those of `idxs` that lack their forward (0) or reverse (1) rule, and the others."""
        missing = [i for i in idxs if given[min(i, len(given) - 1)][side] is None]
        return missing, [i for i in idxs if i not in missing]

    def full_push(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        missing, others = lacking(idxs, 0)
        if not missing:
            return push(idxs, cp, args, tangents, **kw)
        ct = from_pull(missing, cp, args, tangents, kw)
        rest = [t if i in others else None for i, t in enumerate(tangents)]
        return push(others, cp, args, rest, **kw) + ct if others else ct

    def full_pull(idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        missing, others = lacking(idxs, 1)
        terms = dict(zip(others, pull(others, args, cp, ca, **kw) if others else (), strict=True))
        if missing:
            terms |= zip(missing, from_push(missing, args, cp, ca, kw), strict=True)
        return [terms[i] for i in idxs]

    spec.push = full_push if any(df is None for df, _ in given) else push
    spec.pull = full_pull if any(dr is None for _, dr in given) else pull


def transposed_push(label: str, push: Function, idxs: list[int], args: Values, cp: Value, ca: Value, kw: Any) -> Values:
    """The adjoints of the operands at `idxs`, from the forward rule."""

    def forward(*given: Value) -> Values:
        tangents = list(map(dict(zip(idxs, given, strict=True)).get, range(len(args))))
        pairs = zip(_each(push(idxs, cp, args, tangents, **kw), cp), _each(cp, cp), strict=True)
        return [zeros(c) if t is None else fit_tangent(t, c) for t, c in pairs]

    return _transpose(label, (push, idxs), forward, [args[i] for i in idxs], _each(ca, cp))


def transposed_pull(label: str, pull: Function, idxs: list[int], cp: Value, args: Values, ts: Values, kw: Any) -> Value:
    """The output's tangent, from the reverse rule and the tangents `ts` of the operands at `idxs`."""

    def backward(*ca: Value) -> Values:
        terms = pull(idxs, args, cp, ca if isinstance(cp, tuple) else ca[0], **kw)
        return [fit_adjoint(term, args[i]) for i, term in zip(idxs, terms, strict=True)]

    ct = _transpose(label, object(), backward, _each(cp, cp), [ts[i] for i in idxs])  # A fresh key: recursion is safe.
    return tuple(ct) if isinstance(cp, tuple) else ct[0]


def _transpose(label: str, key: Any, linear_map: Function, like: Values, seeds: Values) -> Values:
    remedy = "so the other rule cannot be derived from it. Give both rules."
    if key in _TRANSPOSING.get():
        raise RuleError(f"{label}: the rule applies its own op to a derivative, {remedy}")
    token = _TRANSPOSING.set((*_TRANSPOSING.get(), key))
    try:
        with np.errstate(all="ignore"):  # Scaling by −2 is exact, unless the rule iterates, underflows or overflows.
            pullback, scaled = (Pullback(linear_map, [s * _generic(x, k) for k, x in enumerate(like)]) for s in (1, -2))
            for y, z in zip(map(peek, pullback.ys), map(peek, scaled.ys), strict=True):
                allowed = np.max(np.abs(y) / 1000, initial=np.finfo(float_dtype(y)).tiny, where=np.isfinite(y))
                if np.any((np.abs(z + 2 * y) > allowed) & np.isfinite(z)):
                    raise RuleError(f"{label}: the rule is not linear in the derivative that it is given. Mend it.")
        return pullback(seeds, last=True)
    except (TracingError, ValueError) as error:  # NumPy raises a ValueError from a TracingError in an assignment.
        if not isinstance(cause := error.__cause__ if type(error) is ValueError else error, TracingError):
            raise
        compiled = "If it is compiled code, mark the op opaque=True."
        raise RuleError(f"{label}: the rule cannot be traced, {remedy} {compiled}\n{cause}") from error
    finally:
        _TRANSPOSING.reset(token)


def _generic(x: Value, k: int) -> Value:
    """Distinct, nonzero entries in the shape of `x`. At zero, a rule that skips zero tangents would look constant."""
    return cast(np.exp(1j * (np.arange(x.size) + (k + 1) / 3**0.5)).reshape(x.shape)[()], float_dtype(x))


def _each(x: Value, cp: Value) -> Values:
    return x if isinstance(cp, tuple) else [x]
