"""The method behind `quad`. An integral's derivatives are integrals of the integrand's, each with its own panels."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentError
from owlad.modes.batch import Flags
from owlad.solvers.discontinuities import check_switches
from owlad.solvers.problem import Method, Problem, split
from owlad.solvers.quadrature.entries import Entries, inside
from owlad.solvers.quadrature.remembered import Remembered
from owlad.solvers.quadrature.search import Search, Settings
from owlad.solvers.recorded import fast, graph_of
from owlad.solvers.recorded.graphs import following
from owlad.solvers.switches.hidden import is_smooth

_HOT = 30
_NESTED = ContextVar("owlad_inside_quad", default=False)


@dataclass
class Quadrature(Settings, Method):
    """Integrates a function. The first three operands are the limits and the points.

    The result has a last axis with the integral and its estimated error. The terms of the `breaks` are added
    elsewhere. Any others, which the function hides, are looked for by their size.
    """

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        def integrand(x: Value) -> Values:
            return problem.slopes(x, args[3:], batched[3:])

        if problem.order:
            totals = self._derivative(integrand, problem, args, ())
        else:
            totals = self._integrate("the integral", integrand, problem, args, is_value=True)
        return [np.stack([y, error * (i == 0)], axis=-1) for i, (y, error) in enumerate(totals)]

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        count = len(problem.ranks)
        values = [*args[3:count], *(seed[..., 0] for seed in args[count:])]

        def integrand(x: Value) -> Values:
            return problem.adjoints(x, values, batched[3:], wanted)

        return [y for y, _ in self._derivative(integrand, problem, args, wanted)]

    def _derivative(self, integrand: Function, problem: Problem, args: Values, wanted: Sequence[int]) -> Values:
        parameters, quick = problem.parameters(args), _recorded_when_hot(integrand)

        def with_tail(x: Value) -> Values:
            blocks = quick(x)
            if all(np.isfinite(y).all() for y in blocks) or not _has_died_out(problem.origin, x, parameters):
                return blocks
            return [np.zeros_like(y) for y in blocks]

        with np.errstate(all="ignore"):  # A value that is not finite, and that matters, becomes an error.
            if not _is_known_to_be_smooth(problem.origin, np.float64(inside(*sorted(args[:2]))), parameters):
                self._check_for_unseen_breaks(problem, args, wanted)
            return self._integrate("the integral of the integrand's derivative", with_tail, problem, args)

    def _check_for_unseen_breaks(self, problem: Problem, args: Values, wanted: Sequence[int]) -> None:
        nodes, parameters = set(), problem.parameters(args)

        def noting(x: Value) -> Values:
            blocks = problem.origin(x, *parameters)
            nodes.add(x)  # Only now, since the function may overflow at a point of the survey.
            return blocks

        self._integrate("the integral", noting, problem, args)
        path = np.array(sorted(nodes))
        with _nested():
            for part in np.split(path, np.searchsorted(path, sorted(self.breaks))):
                inner = part[1:-1] if self.breaks else part  # A node may lie on a break.
                if len(inner) > 1:
                    check_switches("quad", problem, args, wanted, inner[:, None])

    def _integrate(
        self, what: str, integrand: Function, problem: Problem, args: Values, is_value: bool = False
    ) -> Values:
        """For each of the integrand's arrays, its integral and the estimated error, along a first axis."""
        a, b, points = args[:3]
        if np.isnan([a, b, *points]).any():
            raise ArgumentError(f"quad: the limits and points must be numbers or ±np.inf, not {a}, {b} and {points}.")
        low, high = sorted((a, b))
        with _nested() as outermost:
            entries = Entries(what, integrand, low, high)
            if low == high:
                return split(np.zeros((2, sum(entries.sizes))), entries.like)
            origin, parameters, tangents = problem.origin, problem.parameters(args), []
            if outermost and np.isfinite([low, high]).all() and isinstance(origin, Remembered):
                tangents = origin.tangents(parameters, low, high)
            points = np.concatenate([points, self.breaks, tangents])
            search = Search(self, entries, origin, parameters, low, high, points, bool(tangents))
            rows = search.integrate(thorough=outermost and is_value, careful=outermost)
        return split(rows * [[1 if a < b else -1], [1]], entries.like)


def _is_known_to_be_smooth(f: Function, x: Value, parameters: Values) -> bool:
    listing = graph_of(f, [x, *parameters])
    return listing is not None and is_smooth(following(listing, listing.inputs[:1]))


def _recorded_when_hot(f: Function) -> Function:
    """A derivative's integrand, which is recorded as a graph once it has been called often enough for that to pay."""
    calls, current = 0, f

    def call(x: Value) -> Values:
        nonlocal calls, current
        if (calls := calls + 1) == _HOT:
            current = fast(f, [x])
        return current(x)

    return call


@contextlib.contextmanager
def _nested() -> Iterator[bool]:
    """Yields whether this is the outermost integral. An inner one is often 0 everywhere, in the outer's tail."""
    outermost, token = not _NESTED.get(), _NESTED.set(True)
    try:
        yield outermost
    finally:
        _NESTED.reset(token)


def _has_died_out(f: Function, x: Value, parameters: Values) -> bool:
    """Whether the integrand is far out in a tail, as 1 / (1 + eˣ) is where its derivative comes to ∞ / ∞."""
    overflows: list[str] = []
    with np.errstate(over="call", call=lambda kind, flag: overflows.append(kind)):
        size = np.abs(f(x, *parameters)[0]).max()
    return size < 1e-100 and (size > 0 or bool(overflows))
