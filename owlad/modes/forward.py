"""Forward mode: dual numbers, which carry a tangent beside each primal."""

from typing import Any

from owlad.core.broadcasting import fit_tangent, zeros
from owlad.core.hooks import WATCHER
from owlad.core.level import Keywords, Level
from owlad.core.spec import Spec
from owlad.tracing.registry import Value
from owlad.tracing.traced import Traced, is_inexact


class DF(Traced):
    """A dual number: `primal` + ε·`tangent`, where each level has an ε of its own."""

    __slots__ = ("level", "primal", "tangent")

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
        ct = spec.push(idxs, cp, primals, tangents, **kw)
        if isinstance(cp, tuple):
            return tuple(self._pair(spec, p, t, tangents) for p, t in zip(cp, ct, strict=True))
        return self._pair(spec, cp, ct, tangents)

    def lift(self, x: Value) -> Value:
        return DF(x, zeros(x), self)

    def _pair(self, spec: Spec, cp: Value, ct: Value, tangents: list[Value]) -> Value:
        if ct is None or not is_inexact(cp):
            return cp
        ct = fit_tangent(self.beneath(spec, ct), cp)
        if watcher := WATCHER.get():
            watcher.tangent(spec, ct, tangents)
        return DF(cp, ct, self)
