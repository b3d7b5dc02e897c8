"""Forward mode: dual numbers, which carry a tangent beside each primal."""

from typing import Any

from owlad.core.broadcasting import PLAIN, fit_tangent, is_inexact, zero_derivative, zeros
from owlad.core.hooks import WATCHER
from owlad.core.level import Level
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.infinities.constant_entries import note_origin, sparing_constants
from owlad.infinities.forward import forward_rule, result_tangent
from owlad.tracing.doubts import refused
from owlad.tracing.traced import Traced


class DF(Traced):
    """A dual number: `primal` + ε·`tangent`, where each level has an ε of its own."""

    __slots__ = ("level", "origin", "primal", "tangent")

    def __init__(self, primal: Value, tangent: Value, level: Level) -> None:
        self.primal = primal
        self.tangent = tangent
        self.level = level


class Forward(Level):
    """The level of `jvp`."""

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        idxs, primals, tangents = [], list(args), [None] * len(args)
        for i, x in enumerate(args):
            if type(x) is DF and x.level is self:
                idxs.append(i)
                primals[i], tangents[i] = x.primal, x.tangent
        cp = self.lower(spec, primals, kw)
        if spec.push is None:
            return cp
        ct = self._push(spec, args, idxs, cp, primals, tangents, kw)
        if isinstance(cp, tuple):
            return tuple(self._pair(spec, p, t, tangents) for p, t in zip(cp, ct, strict=True))
        out = self._pair(spec, cp, ct, tangents)
        if spec.choice or self.has_origins:
            note_origin(self, spec, args, kw, out)
        return out

    def _push(self, spec: Any, args: Any, idxs: Any, cp: Value, primals: Values, tangents: Values, kw: Any) -> Value:
        push = forward_rule(self, spec, spec.push, idxs, primals, cp) if spec.saturates else spec.push
        push = sparing_constants(push, spec, args, idxs, kw) if spec.branch_point and self.has_origins else push
        try:
            return push(idxs, cp, primals, tangents, **kw)
        except Exception as error:  # The plain function would not have raised this, so it may not handle it.
            refused(error, args[idxs[0]])
            raise

    def lift(self, x: Value) -> Value:
        return DF(x, zeros(x), self)

    def _pair(self, spec: Spec, cp: Value, ct: Value, tangents: list[Value]) -> Value:
        if ct is None or not is_inexact(cp):
            return cp
        if not (type(ct) is type(cp) in PLAIN and ct.dtype is cp.dtype and ct.shape == cp.shape):
            ct = fit_tangent(self.beneath(spec, ct), cp)
        if watcher := WATCHER.get():
            watcher.tangent(spec, ct, tangents)
        return DF(cp, ct, self)


def push_forward(f: Function, primals: Values, tangents: Values) -> tuple[list[Value], list[Value]]:
    """The results of `f` and their tangents. An input whose tangent is None is a constant."""
    level = Forward()
    ys = level.run(f, [p if t is None else DF(p, t, level) for p, t in zip(primals, tangents, strict=True)])
    pairs = [(y.primal, y.tangent) if level.owns_result(y) else (y, zero_derivative(y)) for y in ys]
    if watcher := WATCHER.get():
        watcher.results([t for _, t in pairs])
    dys = [result_tangent(p, t) if level.saturated else t for p, t in pairs]
    return [p for p, _ in pairs], level.kinks.settle(dys) if level.kinks else dys
