"""After a tie, make sure that the path which the function took has the function's slope.

The derivative in one random direction is held to the slopes of chords on each side. Those differ from each other at a
kink, at a jump and in noise, and then there is no verdict. Where they agree and the derivative does not, the function
is run again a few hundred roundings away, where no shortcut applies. Its result is used if it passes the same test.
"""

import contextlib
import itertools
from contextvars import copy_context
from typing import Any

import numpy as np

from owlad.core.level import OPEN_LEVELS, Level
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.modes.forward import DF, Forward, push_forward
from owlad.modes.reverse import Pullback, Tape
from owlad.tracing.callers import warn
from owlad.tracing.ties import Ties
from owlad.transforms.extra_runs import ExtraRuns, items_of, numbers_in, top_level

_RTOL = 3e-4
_STEPS = (1, -1, 3, -3)
_LONG = 100
_MOST_OPS = 10_000
_NUDGES = itertools.count()


def with_true_slope(f: Function, values: Values, result: Any, level: Level) -> Any:
    """`result`, which is ``f(values)``; or that of a better run; or `result` with a warning."""
    if not (level.ties.source or level.ties.unseen):
        return result
    ties, here, ys = level.ties, items_of(values, 0), items_of(numbers_in(result), 0)
    if level.in_step or level.detached or not any(x.dtype.kind in "fc" and x.size for x in here):
        return result
    probe = _Probe(ExtraRuns(f, level), here, reverse=type(level) is Tape and _is_one_real(ys, here))
    first = probe.derivative(here) if ties.source else copy_context().run(probe.short_derivative, here)
    ties = ties if ties.source else probe.ties
    if first is None or not ties.source:
        return result
    with np.errstate(all="ignore"):
        # The steps of a bisection hide its slope from short chords.
        is_wrong = probe.contradicts(*first) or (ties.converged and probe.contradicts(*first, stride=_LONG))
        # Fewer ties mean that this run missed a cache which the real one hit, and so proves nothing.
        is_suspect = ties.exact and (is_wrong or probe.ties.exact < ties.exact)
        second = probe.derivative(list(map(_nudged, here))) if is_suspect else None
        is_better = (
            second and _is_close(second[0], _joined(ys), probe.eps) and not probe.contradicts(first[0], second[1])
        )
    if is_better:
        return f(list(map(_nudged, values)))
    if is_wrong and np.all(np.isfinite(first[1])):
        warn(
            "This derivative is not the slope of the function's values nearby. The code compares a traced value with "
            f"one that equals it, or nearly, or rounds it, at {ties.source.file}:{ties.source.line}. A formula for one "
            "special point, a bisection and a rounding all give the right value and the wrong slope.\n"
            "Move off the special point, or solve the equation with owlad.solvers.root."
        )
    return result


def _is_one_real(ys: Values, xs: Values) -> bool:
    return [y.size for y in ys] == [1] and all(x.dtype.kind == "f" for x in (*xs, *ys))


def _joined(ys: Values) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, ys)])


def _is_close(a: np.ndarray, b: np.ndarray, eps: float) -> bool:
    largest = np.max(np.abs(b), initial=0, where=np.isfinite(b))
    return a.shape == b.shape and np.allclose(a, b, eps**0.4, eps**0.75 * largest + eps**2, equal_nan=True)


def _direction(x: np.ndarray, rng: np.random.Generator) -> Value:
    return (rng.uniform(0.5, 1, x.shape) * np.where(x == 0, 1, x)).astype(x.dtype)[()]


def _nudged(x: Value) -> Value:
    """`x`, off every tie. Each entry and each call gets another nudge, since a cache may remember the last."""
    if x.dtype.kind not in "fc":
        return x
    limits = np.finfo(x.dtype)
    most = 1 << (limits.nmant // 5)  # 1024 roundings in double precision, and 16 in single.
    roundings = (1 + (37 * next(_NUDGES) + 101 * np.arange(x.size)) % most).astype(limits.dtype).reshape(x.shape)
    return x * (1 + limits.eps * roundings) + np.cbrt(limits.tiny) * roundings


class _TooLong(BaseException):
    """It is no `Exception`, so no user's code catches it."""


class _Rationed(Forward):
    """Forward mode that gives up after `_MOST_OPS` ops."""

    ops = 0

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        self.ops += 1
        if self.ops > _MOST_OPS:
            raise _TooLong
        return super().apply(spec, args, kw)


class _Probe:
    """The function along one line through the point `here`."""

    def __init__(self, runs: ExtraRuns, here: Values, reverse: bool) -> None:
        self.runs, self.here, self.reverse, rng = runs, here, reverse, np.random.default_rng(0)
        self.direction = [_direction(x, rng) if x.dtype.kind in "fc" else None for x in here]
        self.eps = max(float(np.finfo(x.dtype).eps) for x in here if x.dtype.kind in "fc")
        self.step = self.eps**0.25
        self.ties = Ties()  # Those of the last run.
        self._values: dict[int, np.ndarray | None] = {}

    def derivative(self, xs: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """The function's numbers at `xs`, and their derivatives along the line; None if it fails."""

        def numbers(*inputs: Value) -> list[Value]:
            ys, level = numbers_in(self.runs.f(inputs)), top_level(inputs)
            self.ties = level.ties if level and level.ties else Ties()
            return ys

        def compute() -> list[Value]:
            if not self.reverse:
                return list(map(_joined, push_forward(numbers, xs, self.direction)))
            pullback = Pullback(numbers, xs)
            adjoints = pullback([np.ones(y.shape, y.dtype)[()] for y in pullback.ys], last=True)
            return [_joined(pullback.ys), np.reshape(_joined(adjoints) @ _joined(self.direction), 1)]

        found = self.runs.attempt(compute)
        return None if found is None else (found[0], found[1])

    def short_derivative(self, xs: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """`derivative`, or None if the function takes many ops, as a loop that was worth compiling does."""
        OPEN_LEVELS.set(())  # With no graph being recorded, each loop runs as Python.

        def trial() -> list[Value]:
            level = _Rationed()
            inputs = [x if v is None else DF(x, v, level) for x, v in zip(xs, self.direction, strict=True)]
            level.while_open(self.runs.f, inputs)
            return []

        with contextlib.suppress(_TooLong):
            self.runs.attempt(trial)
            return self.derivative(xs)
        return None

    def _chord(self, k: int, y: np.ndarray) -> np.ndarray:
        """The slope from `y` to the function's values `k` steps away. It is NaN where there are none."""
        if k not in self._values:
            pairs = zip(self.here, self.direction, strict=True)
            found = self.runs.plain([x if v is None else np.asarray(x + k * self.step * v) for x, v in pairs])
            self._values[k] = None if found is None else _joined(found)
        other = self._values[k]
        return np.full(y.shape, np.nan) if other is None or other.shape != y.shape else (other - y) / (k * self.step)

    def _rounding(self, y: np.ndarray) -> float:
        return 1000 * self.eps * np.max(np.abs(y), initial=0, where=np.isfinite(y)) / self.step

    def confirms(self, y: np.ndarray, slope: np.ndarray) -> bool:
        """Whether one chord from `y` has this slope, and that is not zero."""
        return bool(np.any(slope)) and np.allclose(slope, self._chord(1, y), _RTOL, self._rounding(y))

    def contradicts(self, y: np.ndarray, slope: np.ndarray, stride: int = 1) -> bool:
        """Whether the chords from `y` agree on another slope."""
        if self.confirms(y, slope):
            return False
        chords = np.stack([self._chord(stride * k, y) for k in _STEPS])
        mean = np.mean(chords, axis=0)
        slack = 4 * np.max(np.abs(chords - mean), axis=0) + _RTOL * np.abs(mean) + self._rounding(y)
        return bool(np.any(np.isfinite(mean) & ~(np.abs(slope - mean) <= slack)))
