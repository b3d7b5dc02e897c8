"""`quad`: a definite integral, whose derivatives are integrals of the integrand's."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.integrate

from owlad.arrays.conversion import holds_traced
from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentError, ConvergenceError, NonFiniteError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Flags
from owlad.solvers.discontinuities import check_switches
from owlad.solvers.leibniz import drift
from owlad.solvers.ops import solution
from owlad.solvers.problem import Method, Problem, join, split
from owlad.solvers.user_function import UserFunction, positive, real
from owlad.tracing.orders import order_of

MAX_SEPARATE = 5000
"""The most entries that each get a subdivision of their own. More than that share one."""

_BRIEF = 32
_NOISE = 3e-14
_SLACK = 1e3


@dataclass
class _Quadrature(Method):
    """Integrates a function. The first two operands are the limits."""

    rtol: float
    atol: float
    limit: int
    points: np.ndarray | None

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        def integrand(x: Value) -> Values:
            return problem.slopes(x, args[2:], batched[2:])

        if problem.order:
            return self._integrate_derivative(integrand, problem, args, ())
        return self._integrate("the integral", integrand, *args[:2])

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        def integrand(x: Value) -> Values:
            return problem.adjoints(x, args[2:], batched[2:], wanted)

        return self._integrate_derivative(integrand, problem, args, wanted)

    def _integrate_derivative(
        self, integrand: Function, problem: Problem, args: Values, wanted: Sequence[int]
    ) -> Values:
        nodes, parameters = set(), problem.parameters(args)

        def noting(x: Value) -> Values:
            nodes.add(x)
            return problem.origin(x, *parameters)

        def with_tail(x: Value) -> Values:
            blocks = integrand(x)
            if all(np.isfinite(y).all() for y in blocks) or not _has_died_out(problem.origin, x, parameters):
                return blocks
            return [np.zeros_like(y) for y in blocks]

        with np.errstate(all="ignore"):  # A value that is not finite, and that matters, becomes an error.
            self._integrate("the integral", noting, *args[:2])
            check_switches("quad", problem, args, wanted, np.array(sorted(nodes))[:, None])
            return self._integrate("the integral of the integrand's derivative", with_tail, *args[:2])

    def _integrate(self, what: str, integrand: Callable[[Value], Values], a: float, b: float) -> Values:
        if np.isnan(a) or np.isnan(b):
            raise ArgumentError(f"quad: the limits must be numbers or ±np.inf, but they are {a} and {b}.")
        low, high = sorted((a, b))
        if self.points is not None and np.isinf([low, high]).any():
            raise ArgumentError("quad: `points` needs finite limits. Split the integral at those points instead.")
        with np.errstate(all="ignore"):  # Only the shapes are wanted, and the function may be singular here.
            like = integrand(np.float64(_inside(low, high)))
        if low == high:
            return [np.zeros_like(x) for x in like]

        def entries(x: float) -> np.ndarray:
            blocks = integrand(np.float64(x))
            if any((y.shape, y.dtype) != (z.shape, z.dtype) for y, z in zip(blocks, like, strict=True)):
                blocks = [_conform(y, z, x) for y, z in zip(blocks, like, strict=True)]
            if not np.isfinite(vector := join(blocks)).all():
                raise NonFiniteError(
                    f"quad: {what} meets a value that is not finite, at {x:g}. If the integrand has a "
                    "singularity there, split the range at it; if it overflows, rewrite it or narrow the range."
                )
            return vector

        sizes = [x.nbytes // 8 for x in like]
        if sum(sizes) > MAX_SEPARATE:
            total = self._together(what, entries, sizes, low, high)
        else:
            total = self._separately(what, functools.cache(entries), sizes, low, high)
        return split(total if a < b else -total, like)

    def _quadpack(self, f: Function, low: float, high: float, atol: float, rtol: float, limit: int) -> Any:
        limit += 0 if self.points is None else len(self.points)
        return scipy.integrate.quad(f, low, high, (), True, atol, rtol, limit, self.points)

    def _scales(self, entries: Function, sizes: list[int], low: float, high: float) -> np.ndarray:
        """For each entry, roughly the integral of the largest magnitude in its array."""
        stops = np.cumsum(sizes)
        scales = [
            self._quadpack(lambda x, part=part: np.abs(entries(x)[part]).max(initial=0), low, high, 0, 0.1, 2)[0]
            for part in map(slice, stops - sizes, stops)
        ]
        return np.repeat(np.abs(scales), sizes)

    def _separately(self, what: str, entries: Function, sizes: list[int], low: float, high: float) -> np.ndarray:
        """QUADPACK on each entry. It only ever bisects, so the entries share most evaluations."""
        scales = self._scales(entries, sizes, low, high)
        return np.array([self._one(what, lambda x, i=i: entries(x)[i], s, low, high) for i, s in enumerate(scales)])

    def _one(self, what: str, f: Function, scale: float, low: float, high: float) -> float:
        # An entry far below the `scale` of its array may be all rounding error, so it gets only a brief try at rtol.
        own = abs(self._quadpack(lambda x: abs(f(x)), low, high, 0, 0.1, 1)[0])
        for atol, limit in ((_NOISE * own, min(_BRIEF, self.limit)), (_NOISE * scale, self.limit)):
            total, error, _, *failure = self._quadpack(f, low, high, atol, self.rtol, limit)
            divergent = "divergent" in str(failure)
            if not failure or (error <= _NOISE * scale and not divergent):
                return total
        # Extrapolation gives even a divergent integral a small error, which then means nothing.
        if max(error, abs(total)) <= self.atol or (
            not divergent and error <= max(self.atol, _SLACK * self.rtol * scale)
        ):
            return total
        raise self._failed(what, failure[0], error)

    def _together(self, what: str, entries: Function, sizes: list[int], low: float, high: float) -> np.ndarray:
        scales = np.maximum(self._scales(entries, sizes, low, high), self.atol)
        total, error, report = scipy.integrate.quad_vec(
            lambda x: entries(x) / scales,
            *(low, high, self.rtol, self.rtol, "max"),
            limit=self.limit,
            points=self.points,
            full_output=True,
        )
        if not error <= _SLACK * self.rtol * max(1, np.abs(total).max()):
            raise self._failed(what, report.message, error * scales.max())
        return total * scales

    def _failed(self, what: str, message: str, error: float) -> ConvergenceError:
        reason = " ".join(message.split()).partition(". ")[0].rstrip(".")
        return ConvergenceError(
            f"quad: {what} did not converge (estimated error {error:.2g}). {reason}. If it is finite, name "
            "the integrand's breaks in `points`, raise `limit`, or loosen `rtol`."
        )


def _inside(low: float, high: float) -> float:
    """A point of the range that is unlikely to be a special one."""
    if np.isfinite(low):
        return low + 0.382 * (high - low if np.isfinite(high) else 1)
    return high - 0.382 if np.isfinite(high) else 0.382


def _has_died_out(f: Function, x: Value, parameters: Values) -> bool:
    """Whether the integrand is far out in a tail, as 1 / (1 + eˣ) is where its derivative comes to ∞ / ∞."""
    overflows: list[str] = []
    with np.errstate(over="call", call=lambda kind, flag: overflows.append(kind)):
        size = np.abs(f(x, *parameters)[0]).max()
    return size < 1e-100 and (size > 0 or bool(overflows))


def _conform(y: Value, like: Value, x: float) -> Value:
    """A branch of the integrand may return a bare 0, or a real value where the others are complex."""
    if not y.shape and y == 0:
        return np.zeros_like(like)
    if y.shape != like.shape or not np.can_cast(y.dtype, like.dtype):
        raise ShapeError(
            f"quad: the integrand is {y.dtype} of shape {y.shape} at {x:g}, but {like.dtype} of shape "
            f"{like.shape} elsewhere. Make every branch return the same."
        )
    return y.astype(like.dtype)


def quad(
    f: Function,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    rtol: float = 1e-11,
    atol: float = 1e-14,
    limit: int = 500,
    points: Any = None,
) -> Value:
    """The integral of ``f(x, *args)`` over x from `a` to `b`, by QUADPACK.

    It is differentiable in the limits, in `args` and in whatever `f` captures, by Leibniz's rule:
    dI = f(b) db − f(a) da + ∫ ∂f/∂p dp dx. Each derivative gets its own error control.

    Parameters
    ----------
    f
        It takes one number, and returns a real or complex number or array.
    a, b
        Real numbers, or ``±np.inf``.
    rtol
        The relative error to aim for in each entry.
    atol
        An error that is accepted where `rtol` cannot be met.
    limit
        The most subintervals.
    points
        Plain numbers at which `f` has jumps, kinks, singularities or narrow peaks.

    Returns
    -------
    number or array
        The integral alone, with the shape of the integrand.

    Examples
    --------
    >>> import owlad
    >>> area = lambda k: quad(lambda x: np.exp(-k * x), 0, np.inf)
    >>> print(area(2.0).round(10), owlad.grad(area)(2.0).round(10))
    0.5 -0.25
    """
    function = UserFunction("quad", f, args)
    lower, upper = real("quad", "the limits", a), real("quad", "the limits", b)
    if lower.ndim or upper.ndim:
        raise ShapeError(
            f"quad: each limit must be one number, but their shapes are {lower.shape} and {upper.shape}. "
            "Use owlad.vmap for many."
        )
    if holds_traced(points):
        raise ArgumentError("quad: `points` must be plain numbers. For a break that moves, split the integral at it.")
    method = _Quadrature(
        max(positive("quad", "rtol", rtol), 2e-14),
        positive("quad", "atol", atol),
        int(positive("quad", "limit", limit)) + 1,
        None if points is None else np.array(points, float).ravel(),
    )

    def integrand(x: Value, *parameters: Value) -> list[Value]:
        return [function([x], parameters)]

    (total,) = solution(function, method, integrand, [detach(lower), detach(upper)], [], function.parameters)
    start = np.zeros(total.shape, total.dtype)
    for sign, end in ((1, upper), (-1, lower)):
        if order_of(end):
            total = total + sign * drift(function, lambda x, y, *p: integrand(x, *p), end, start, function.parameters)
    return function.finish(total, a, b)
