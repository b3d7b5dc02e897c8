"""Leibniz's rule at every order: derivatives in the limits of an integral and the times of an ODE.

A traced time is t + δ, where t is its plain value. The solver runs between plain times, and the
solution at t + δ is its Taylor series Σ y_k δᵏ. The value of δ is zero, so powers above the order of
differentiation contribute nothing, and a finite sum is exact. The first term is
f(y, t) at a plain t, so a first derivative never traces the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import NonFiniteError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch, Flags, map_items
from owlad.modes.taylor import expand
from owlad.solvers.ops import solution
from owlad.solvers.problem import Method, Problem
from owlad.solvers.user_function import UserFunction
from owlad.tracing.orders import order_of


@dataclass
class _Evaluation(Method):
    """Evaluates the function once, and solves nothing. The first operand is the time."""

    name: str

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        results = problem.slopes(args[0], args[1:], batched[1:])
        if not np.all(np.isfinite(results[0])):
            raise NonFiniteError(
                f"{self.name}: the function, or a derivative of it, is not finite at {args[0]:g}, so the result has "
                "no derivative in that limit. Wrap the limit in owlad.stop_gradient if it is fixed."
            )
        return results

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        return problem.adjoints(args[0], args[1:], batched[1:], wanted)


def _terms_in_time(f: Function, order: int) -> Function:
    """A function for the Taylor terms 1 … `order`, about t, of the solution of y′ = f(t, y, *parameters)."""

    def terms_at(t: Value, y: Value, *parameters: Value) -> list[Value]:
        if np.isinf(t):  # The integral has converged, and moving this limit does nothing.
            return [np.zeros((order, *y.shape), y.dtype)]
        terms = [y, *f(t, y, *parameters)]
        for k in range(1, order):
            (slope,) = expand(lambda s, z: f(s, z, *parameters), [(t, np.float64(1)), terms], k)
            terms.append(slope[k] / (k + 1))
        return [np.stack(terms[1:])]

    return terms_at


def drift(user: UserFunction, f: Function, t: Value, y: Value, parameters: Values) -> Value:
    """The change y(t + δ) − y(t) along y′ = f(t, y, *parameters). It is zero, but carries the derivatives in `t`.

    `t` is one time, or a vector of them with a state for each in `y`.
    """
    if t.ndim:
        return map_items(lambda s, z: [drift(user, f, s, z, parameters)], [t, y], [True, True], Batch(len(t)))[0]
    order = order_of(t)
    if order_of(t, y, *parameters) == 1:
        # The slope's own derivative is multiplied by δ = 0, and may be infinite, as that of √(r² − x²) is at r.
        y, parameters = detach(y), [detach(p) for p in parameters]
    (terms,) = solution(user, _Evaluation(user.name), _terms_in_time(f, order), [detach(t)], [], [y, *parameters])
    finite = np.where(np.isinf(t), 0.0, t)
    delta = finite - detach(finite)
    total = terms[-1] * delta
    for k in range(order - 2, -1, -1):
        total = (total + terms[k]) * delta
    return total
