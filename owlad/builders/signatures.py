"""The signature of each kind of rule, for editors and type checkers. Extra operands and keywords follow these."""

from typing import Any, Protocol

from owlad.core.spec import Value, Values


class Df(Protocol):
    """The output's tangent, from that of a single input."""

    def __call__(self, cp: Value, ap: Value, at: Value, /, *extras: Any, **kw: Any) -> Value: ...


class Dr(Protocol):
    """The adjoint of a single input."""

    def __call__(self, ap: Value, cp: Value, ca: Value, /, *extras: Any, **kw: Any) -> Value: ...


class PairDf(Protocol):
    """The output's tangent, from that of one of a pair: ``(cp, ap, at, bp)`` or ``(cp, ap, bp, bt)``."""

    def __call__(self, cp: Value, ap: Value, second: Value, third: Value, /, *extras: Any, **kw: Any) -> Value: ...


class BothDf(Protocol):
    """The output's tangent, from those of both of a pair."""

    def __call__(self, cp: Value, ap: Value, at: Value, bp: Value, bt: Value, /, *extras: Any, **kw: Any) -> Value: ...


class PairDr(Protocol):
    """The adjoint of one of a pair, or of both."""

    def __call__(self, ap: Value, bp: Value, cp: Value, ca: Value, /, *extras: Any, **kw: Any) -> Value: ...


class ManyDf(Protocol):
    """The output's tangent, from those of the inputs at `idxs`, which are in `ts`."""

    def __call__(self, idxs: list[int], cp: Value, inputs: Values, ts: Values, /, *extras: Any, **kw: Any) -> Value: ...


class ManyDr(Protocol):
    """An adjoint for each of the inputs at `idxs`."""

    def __call__(self, idxs: list[int], inputs: Values, cp: Value, ca: Value, /, *extras: Any, **kw: Any) -> Value: ...
