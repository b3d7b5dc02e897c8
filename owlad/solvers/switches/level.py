"""The level that sees each decision of a function: each sign and each rounding that its jumps and kinks come from.

It traces what varies along a solution, such as the time and the state. An op with a `pieces` mark is written out in
decisions, whose outcomes the level can hold. The function is then smooth, and continues beyond its switches.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from owlad.core.broadcasting import dtype_of
from owlad.core.level import Level
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.maths.ops.comparisons import detach
from owlad.tracing.traced import Traced


class Site(NamedTuple):
    """One decision in a run of a function. It takes the cell of each entry if it `rounds`, and else the sign."""

    label: str
    rounds: bool
    shape: tuple[int, ...]

    def outcome(self, x: Value) -> Value:
        """What is decided for the switching value `x`."""
        return (np.floor(x) + np.ceil(x)) / 2 if self.rounds else np.sign(x)

    def bounds(self, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest switching values for which `outcome` may be held."""
        if self.rounds:
            return np.floor(outcome), np.ceil(outcome)
        return np.where(outcome < 0, -np.inf, 0.0), np.where(outcome > 0, np.inf, 0.0)

    def beyond(self, outcome: Value, direction: Value) -> Value:
        """The outcome once the switching value has passed its upper bound (`direction` 1) or its lower one (−1)."""
        if self.rounds:
            return outcome + direction * np.where(outcome % 1, 1.0, 0.5)
        return direction


class Followed(Traced):
    """A value that one of the levels below follows, and does not change."""

    __slots__ = ("level", "made_by", "primal")

    def __init__(self, primal: Value, level: Level, made_by: tuple[Any, Values] = (None, ())) -> None:
        self.primal, self.level, self.made_by = primal, level, made_by


class _Following(Level):
    differentiates = False
    has_numpy_scalars = True  # So a power of a negative number is NaN, and not complex.

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        out = self.lower(spec, [self.peeled(x) for x in args], kw)
        if spec is detach.spec:
            return out
        return tuple(Followed(x, self) for x in out) if isinstance(out, tuple) else Followed(out, self, (spec.ff, args))

    def peeled(self, x: Value) -> Value:
        """`x` without this level."""
        return x.primal if self.owns(x) else x


class Reading(_Following):
    """Notes what Python reads of its values, to branch on or to index with. Other reads would mean other ops."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: list[bytes] = []

    def known(self, x: Value) -> Value:
        self.reads.append(np.asarray(x.primal).tobytes())
        return x.primal


class Deciding(_Following):
    """Asks ``decide(site, x)`` for the outcome of each decision, and notes the `sites` and their switching `values`.

    Without `kinks`, an op that only has a kink is left as it is.
    """

    def __init__(self, decide: Callable[[Site, Value], Value], kinks: bool) -> None:
        super().__init__()
        self.sites: list[Site] = []
        self.values: list[Value] = []
        self._decide, self._kinks = decide, kinks
        self._label, self._is_smooth = "", False

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        if self._is_smooth or not any(self.owns(x) and x.dtype.kind in "fc" for x in args):
            return super().apply(spec, args, kw)
        is_real = all(dtype_of(x).kind != "c" for x in args) if spec.pieces else False
        if is_real and spec.pieces and (self._kinks or spec.jump or not spec.kink):
            self._label = spec.label
            with np.errstate(invalid="ignore"):  # A difference of two infinities.
                out = spec.pieces(self, *args, **kw)
            if out is not NotImplemented:
                return out
        return super().apply(spec, args, kw)

    def sign(self, x: Value) -> Value:
        return self._decision(x, rounds=False)

    def cell(self, x: Value) -> Value:
        return self._decision(x, rounds=True)

    def origin(self, x: Value) -> tuple[Function | None, Values]:
        return x.made_by if self.owns(x) else (None, ())

    def smooth(self, op: Function, *args: Value) -> Value:
        self._is_smooth = True
        try:
            return op(*args)
        finally:
            self._is_smooth = False

    def _decision(self, x: Value, rounds: bool) -> Value:
        site = Site(self._label, rounds, np.shape(x))
        if not self.owns(x) or x.dtype.kind != "f":
            return site.outcome(1.0 * x)
        outcome = self._decide(site, x.primal)
        self.sites.append(site)
        self.values.append(x.primal)
        return outcome.astype(x.dtype) if outcome.dtype != x.dtype else outcome
