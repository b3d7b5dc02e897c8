"""`check_grads`: hold every mode to finite differences and to the other modes, order by order."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentTypeError, BranchError
from owlad.kinks.reports import WARNING, Site, describe
from owlad.modes.batch import Batch, map_items
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.modes.taylor import expand
from owlad.transforms.arguments import Call, check_callable
from owlad.transforms.debug_kinks import reporting_kinks
from owlad.transforms.taylor import check_order

# For double and for single precision: the steps of the differences, and the relative error allowed.
_DOUBLE = (1e-3, 3e-5, 1e-6), 1e-6
_SINGLE = (3e-2, 4e-3), 2e-2


def _inner(xs: Values, ys: Values) -> float:
    return float(sum(np.vdot(x * 1.0, y).real for x, y in zip(xs, ys, strict=True)))


def _norm(xs: Values) -> float:
    return float(np.sqrt(_inner(xs, xs)))


def _distance(xs: Values, ys: Values) -> float:
    return _norm([np.asarray(x, np.result_type(x, float)) - y for x, y in zip(xs, ys, strict=True)])


def _values(f: Function, xs: Values) -> list[Value]:
    """`f` at plain values. A level is opened, so that `f` runs as it does when it is traced."""
    return push_forward(f, xs, [None] * len(xs))[0]


def _along(f: Function, direction: Values, divisor: int = 1) -> Function:
    return lambda *values: [t / divisor for t in push_forward(f, values, direction)[1]]


class _Mismatch(AssertionError):
    """A derivative differs from its oracle."""


class _Options(NamedTuple):
    names: list[str]
    rtol: float | None
    atol: float
    rng: np.random.Generator


class _Check:
    """The checks of a function of values at `xs`. It is the derivative, by the modes `inside`, of the user's."""

    def __init__(self, f: Function, xs: Values, options: _Options, inside: tuple[str, ...] = ()) -> None:
        self.f, self.xs, self.options, self.inside = f, xs, options, inside
        self.pullback = Pullback(f, xs)
        self.ys = self.pullback.ys
        self.eps = max(float(np.finfo(x.dtype).eps) for x in (*xs, *self.ys) if x.dtype.kind in "fc")
        self.between_modes = options.rtol or 1e3 * self.eps**0.75
        self.seeds, self.direction = self.random(self.ys), self.random(xs)

    def random(self, likes: Values) -> list[Value]:
        def one(like: Value) -> Value:
            if like.dtype.kind not in "fc":
                return np.zeros(like.shape)[()]
            rng, shape = self.options.rng, (2, *like.shape)
            parts = rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)
            return (parts[0] + 1j * parts[1] if like.dtype.kind == "c" else parts[0]).astype(like.dtype)[()]

        return list(map(one, likes))

    def require(self, mode: str, what: str, oracle: str, error: float, allowed: float) -> None:
        allowed += self.options.atol
        if not error <= allowed:
            raise _Mismatch(
                f"check_grads: {' over '.join((mode, *self.inside))} mode is wrong at order {len(self.inside) + 1}, "
                f"in {what}: it differs from {oracle} by {error:.3g}, where {allowed:.3g} is allowed."
            )

    def require_same(self, mode: str, what: str, oracle: str, got: Values, expected: Values) -> None:
        allowed = self.between_modes * (_norm(expected) + _norm(self.ys))
        self.require(mode, what, oracle, _distance(got, expected), allowed)

    def run(self, order: int) -> None:
        """Check this order, then recurse into both of the function's derivatives."""
        self.forward_and_reverse()
        if not self.inside:
            self.taylor(order)
        if len(self.inside) < 2:
            with contextlib.suppress(BranchError):  # A function that branches on values cannot be batched.
                self.batching()
        if order > 1:
            forward, reverse = _along(self.f, self.direction), lambda *values: Pullback(self.f, values)(self.seeds)
            _Check(forward, self.xs, self.options, ("forward", *self.inside)).run(order - 1)
            _Check(reverse, self.xs, self.options, ("reverse", *self.inside)).run(order - 1)

    def forward_and_reverse(self) -> None:
        adjoints = self.pullback(self.seeds)
        for i, (name, v, adjoint) in enumerate(zip(self.options.names, self.direction, adjoints, strict=True)):
            dys = push_forward(self.f, self.xs, [v if j == i else None for j in range(len(self.xs))])[1]
            self.require("forward", name, "finite differences", *self.against_differences(i, dys))
            # ⟨u, J v⟩ = ⟨Jᵀu, v⟩
            error = abs(_inner(self.seeds, dys) - _inner([adjoint], [v]))
            scale = _norm(self.seeds) * _norm(dys) + _norm([adjoint]) * _norm([v]) + self.eps**0.25 * _norm(self.ys)
            self.require("reverse", name, "the adjoint of forward mode", error, self.between_modes * scale)

    def difference(self, i: int, h: float) -> list[Value]:
        """The central difference of fourth order in argument i."""
        with np.errstate(all="ignore"):
            points = [[*self.xs[:i], self.xs[i] + k * h * self.direction[i], *self.xs[i + 1 :]] for k in (1, -1, 2, -2)]
            return [
                (8 * (a - b) - (c - d)) / (12 * h) if a.dtype.kind in "fc" else np.zeros(a.shape)
                for a, b, c, d in zip(*[_values(self.f, point) for point in points], strict=True)
            ]

    def against_differences(self, i: int, dys: Values) -> tuple[float, float]:
        """The error and what is allowed, at the first step that passes, or else at the best."""
        steps, rtol = _DOUBLE if self.eps < 1e-10 else _SINGLE
        rtol, size, slope = self.options.rtol or rtol, float(np.max(np.abs(self.xs[i]), initial=0)), _norm(dys)
        outcomes = []
        for scale, step in itertools.product(dict.fromkeys((min(size, 1.0) or 1.0, size or 1.0, 1.0)), steps):
            h = scale * step
            rounding = 30 * self.eps * (_norm(self.ys) + 1e-3 * slope) / h
            # A derivative that is zero has no scale of its own, and its difference is all noise.
            is_zero = slope < self.eps**0.5 and (self.inside or slope <= 1e3 * self.eps)
            allowed = rtol * slope + rounding + (1e-4 * rtol if is_zero else 0)
            with contextlib.suppress(ValueError, np.linalg.LinAlgError):  # The step may leave the domain.
                outcomes.append((_distance(dys, self.difference(i, h)), allowed))
                if outcomes[-1][0] <= allowed:
                    return outcomes[-1]
        return min(outcomes, default=(np.nan, 0.0), key=lambda outcome: np.nan_to_num(outcome[0], nan=np.inf))

    def taylor(self, order: int) -> None:
        expansions, term = expand(self.f, list(zip(self.xs, self.direction, strict=True)), order), self.f
        for k in range(1, order + 1):
            term = _along(term, self.direction, divisor=k)
            what = f"{' and '.join(self.options.names)}, at term {k}"
            self.require_same("Taylor", what, "nested forward mode", [terms[k] for terms in expansions], term(*self.xs))

    def batching(self) -> None:
        def compare(what: str, g: Function, first: Values, second: Values, only: int | None = None) -> None:
            flags = [only in (None, j) for j in range(len(first))]
            second = [b if flag else a for a, b, flag in zip(first, second, flags, strict=True)]
            stacks = [np.stack([a, b]) if flag else a for a, b, flag in zip(first, second, flags, strict=True)]
            batched = map_items(g, stacks, flags, Batch(2))
            looped = [np.stack(pair) for pair in zip(_values(g, first), _values(g, second), strict=True)]
            self.require_same("batched", what, "a loop", batched, looped)

        f, xs, names = self.f, self.xs, self.options.names
        if not self.inside:
            compare("tangents", lambda *v: push_forward(f, xs, v)[1], self.direction, self.random(xs))
            compare("adjoints", lambda *u: self.pullback(u), self.seeds, self.random(self.seeds))
        nearby = [x * (1 + 1e-3 * r.real) for x, r in zip(xs, self.random(xs), strict=True)]
        compare(" and ".join(names), f, xs, nearby)
        for i, name in enumerate(names if len(xs) > 1 and not self.inside else ()):
            compare(name, f, xs, nearby, only=i)


def check_grads(
    f: Function, args: Sequence[Any], order: int = 2, *, rtol: float | None = None, atol: float = 0.0, seed: int = 0
) -> None:
    """Check every derivative of `f` at `args`, up to `order`.

    At each order, forward mode is held to finite differences, and reverse mode to being its
    adjoint, in random directions. The check then recurses into both modes. Taylor mode is held to
    nested forward mode, and batching to a loop, unless `f` branches on a value. Choose a point at
    which `f` is smooth.

    Parameters
    ----------
    args
        A tuple of arguments, all of which are differentiated.
    rtol, atol
        The error allowed. By default it is 1e-6 of the derivative against finite differences
        (2e-2 in float32), plus their rounding error, and about 2e-9 between modes.
    seed
        Seeds the random directions.

    Raises
    ------
    AssertionError
        Naming the mode, the order and the argument that failed, and any kink that `args` lie on.

    Examples
    --------
    >>> check_grads(lambda a, b: np.sin(a) @ b, (np.ones((2, 3)), np.arange(3.0)))
    """
    check_callable("check_grads", f)
    if not isinstance(args, (tuple, list)):
        raise ArgumentTypeError("check_grads: args must be a tuple, as in check_grads(f, (x,)).")
    call = Call("check_grads", f, args, argnums=range(len(args)))
    names = [f"argument {i}{path}" for i, child in enumerate(call.structure.children) for path in child.paths()]
    if not (check_order("check_grads", order) and names):
        return
    kinks: list[Site] = []
    try:
        with reporting_kinks(kinks.extend, order=2):
            check = _Check(call, call.inputs, _Options(names, rtol, atol, np.random.default_rng(seed)))
            check.run(order)
    except _Mismatch as mismatch:
        with reporting_kinks(kinks.extend, order=1), np.errstate(all="ignore"):
            push_forward(call, call.inputs, check.direction)
        advice = f"\nThis point is at a kink or a tie, where a derivative is only a convention:{describe(kinks)}"
        raise AssertionError(f"{mismatch}{advice if kinks else ''}") from None
    if kinks:
        WARNING.report(kinks)
