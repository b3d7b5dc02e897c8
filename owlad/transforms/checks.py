"""`check_grads`: hold every mode to finite differences and to the other modes, order by order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.builders.batch import Batch
from owlad.builders.registry import Function, Value
from owlad.errors import ArgumentTypeError
from owlad.transforms.boundary import Call, check_callable
from owlad.transforms.modes import Pullback, Values, expand, map_items, push_forward
from owlad.transforms.series import check_order

_STEPS = (1e-3, 3e-5, 1e-6)
_STEPS_SINGLE = (3e-2, 4e-3)


def _inner(xs: Values, ys: Values) -> float:
    return float(sum(np.vdot(x, y).real for x, y in zip(xs, ys, strict=True)))


def _norm(xs: Values) -> float:
    return float(np.sqrt(_inner(xs, xs)))


def _distance(xs: Values, ys: Values) -> float:
    return _norm([np.asarray(x, np.result_type(x, float)) - y for x, y in zip(xs, ys, strict=True)])


class _Checker:
    """Checks a function of values, then the functions that are its derivatives."""

    def __init__(self, names: list[str], rtol: float | None, atol: float, seed: int) -> None:
        self.names, self.rtol, self.atol = names, rtol, atol
        self.rng = np.random.default_rng(seed)

    def random(self, like: Value) -> Value:
        if like.dtype.kind not in "fc":
            return np.zeros(like.shape)[()]
        draw = self.rng.uniform(0.5, 1.5, (2, *like.shape)) * self.rng.choice([-1, 1], (2, *like.shape))
        return (draw[0] + 1j * draw[1] if like.dtype.kind == "c" else draw[0]).astype(like.dtype)[()]

    def check(self, f: Function, xs: Values, order: int, inside: tuple[str, ...] = ()) -> None:
        pullback = Pullback(f, xs)
        ys = pullback.ys
        eps = max(float(np.finfo(x.dtype).eps) for x in (*xs, *ys) if x.dtype.kind in "fc")
        exact = self.rtol or 1e3 * eps**0.75
        seeds = [self.random(y) for y in ys]
        adjoints, direction = pullback(seeds), [self.random(x) for x in xs]

        def require(mode: str, what: str, error: float, allowed: float, oracle: str) -> None:
            if not error <= allowed + self.atol:
                raise AssertionError(
                    f"check_grads: {' over '.join((mode, *inside))} mode is wrong at order {len(inside) + 1}, in "
                    f"{what}: it differs from {oracle} by {error:.3g}, where {allowed + self.atol:.3g} is allowed."
                )

        for i, name in enumerate(self.names):
            v = [t if j == i else None for j, t in enumerate(direction)]
            dys = push_forward(f, xs, v)[1]
            require(
                "forward", name, *self._against_differences(f, xs, i, direction[i], ys, dys, eps), "finite differences"
            )
            scale = _norm(seeds) * _norm(dys) + _norm([adjoints[i]]) * _norm([direction[i]]) + eps**0.25 * _norm(ys)
            error = abs(_inner(seeds, dys) - _inner([adjoints[i]], [direction[i]]))
            require("reverse", name, error, exact * scale, "the adjoint of forward mode")

        def forward(*values: Value) -> list[Value]:
            return push_forward(f, values, direction)[1]

        def reverse(*values: Value) -> list[Value]:
            return Pullback(f, values)(seeds)

        everything = " and ".join(self.names)
        if not inside:
            for k, (got, expected) in enumerate(self._series(f, xs, direction, order), 1):
                allowed = exact * (_norm(expected) + _norm(ys))
                require(
                    "Taylor", f"{everything}, at term {k}", _distance(got, expected), allowed, "nested forward mode"
                )
        if len(inside) < 2:
            for what, got, expected in self._batches(f, xs, pullback, direction, seeds, not inside):
                require("batched", what, _distance(got, expected), exact * (_norm(expected) + _norm(ys)), "a loop")
        if order > 1:
            self.check(forward, xs, order - 1, ("forward", *inside))
            self.check(reverse, xs, order - 1, ("reverse", *inside))

    def _against_differences(
        self, f: Function, xs: Values, i: int, v: Value, ys: Values, dys: Values, eps: float
    ) -> tuple[float, float]:
        """The error against a fourth-order central difference, and what is allowed, at the best step."""
        scale = float(np.max(np.abs(xs[i]), initial=0)) or 1.0
        rtol = self.rtol or (1e-6 if eps < 1e-10 else 2e-2)
        outcomes = []
        for h in (
            step * size
            for size in dict.fromkeys((min(scale, 1.0), scale, 1.0))
            for step in (_STEPS if eps < 1e-10 else _STEPS_SINGLE)
        ):
            try:
                with np.errstate(all="ignore"):
                    runs = [
                        _values(f, [x + k * h * v if j == i else x for j, x in enumerate(xs)]) for k in (1, -1, 2, -2)
                    ]
            except (ValueError, np.linalg.LinAlgError):  # The step left the function's domain.
                continue
            slopes = [
                (8 * (a - b) - (c - d)) / (12 * h) if y.dtype.kind in "fc" else 0 * dy
                for y, dy, a, b, c, d in zip(ys, dys, *runs, strict=True)
            ]
            outcomes.append(
                (
                    _distance(dys, slopes),
                    rtol * _norm(dys)
                    + 30 * eps * (_norm(ys) + 1e-3 * _norm(dys)) / h
                    + 1e-4 * rtol * bool(_norm(dys) < eps**0.5),
                )
            )
            if outcomes[-1][0] <= outcomes[-1][1]:
                return outcomes[-1]
        return min(outcomes, default=(np.nan, 0.0), key=lambda outcome: np.nan_to_num(outcome[0], nan=np.inf))

    def _series(self, f: Function, xs: Values, direction: Values, order: int) -> list[tuple[Any, Any]]:
        expansions, pairs = expand(f, list(zip(xs, direction, strict=True)), order), []
        for k in range(1, order + 1):
            f = _next_term(f, direction, k)
            pairs.append(([terms[k] for terms in expansions], f(*xs)))
        return pairs

    def _batches(
        self, f: Function, xs: Values, pullback: Pullback, direction: Values, seeds: Values, each: bool
    ) -> list[tuple[str, Values, Values]]:
        def compare(what: str, g: Function, first: Values, second: Values, flags: Sequence[bool]) -> Any:
            second = [b if flag else a for a, b, flag in zip(first, second, flags, strict=True)]
            stacks = [np.stack([a, b]) if flag else a for a, b, flag in zip(first, second, flags, strict=True)]
            looped = [np.stack(pair) for pair in zip(_values(g, first), _values(g, second), strict=True)]
            return what, map_items(g, stacks, flags, Batch(2)), looped

        nearby = [x * (1 + 1e-3 * self.random(x).real) for x in xs]
        results = [compare(" and ".join(self.names), f, xs, nearby, [True] * len(xs))]
        if each:
            for i, name in enumerate(self.names if len(xs) > 1 else ()):
                results.append(compare(name, f, xs, nearby, [j == i for j in range(len(xs))]))
            others = [self.random(x) for x in xs], [self.random(y) for y in seeds]
            results.append(
                compare("tangents", lambda *v: push_forward(f, xs, v)[1], direction, others[0], [True] * len(xs))
            )
            results.append(compare("adjoints", lambda *u: pullback(u), seeds, others[1], [True] * len(seeds)))
        return results


def _values(f: Function, xs: Values) -> list[Value]:
    """`f` at plain values. A level is opened, so that `f` runs as it does when it is traced."""
    return [y if y.dtype != bool else y.astype(int) for y in push_forward(f, xs, [None] * len(xs))[0]]


def _next_term(f: Function, direction: Values, k: int) -> Callable[..., list[Value]]:
    return lambda *values: [t / k for t in push_forward(f, values, direction)[1]]


def check_grads(
    f: Function, args: Sequence[Any], order: int = 2, *, rtol: float | None = None, atol: float = 0.0, seed: int = 0
) -> None:
    """Check every derivative of `f` at `args`, up to `order`.

    At each order, forward mode is held to finite differences, and reverse mode to being its
    adjoint, in random directions. The check then recurses into both modes. Taylor mode is held to
    nested forward mode, and batching to a loop. Choose a point at which `f` is smooth.

    Parameters
    ----------
    args
        A tuple of arguments, all of which are differentiated.
    rtol, atol
        The error allowed. By default it is 1e-6 of the derivative against finite differences
        (2e-2 in float32), plus their rounding error, and about 2e-9 between modes.

    Raises
    ------
    AssertionError
        Naming the mode, the order and the argument that failed.

    Examples
    --------
    >>> check_grads(lambda a, b: np.sin(a) @ b, (np.ones((2, 3)), np.arange(3.0)))
    """
    check_callable("check_grads", f)
    if not isinstance(args, (tuple, list)):
        raise ArgumentTypeError("check_grads: args must be a tuple, as in check_grads(f, (x,)).")
    call = Call("check_grads", f, args, argnums=range(len(args)))
    names = [f"argument {i}{path}" for i, child in enumerate(call.structure.children) for path in child.paths()]
    if check_order("check_grads", order) and names:
        _Checker(names, rtol, atol, seed).check(call, call.inputs, order)
