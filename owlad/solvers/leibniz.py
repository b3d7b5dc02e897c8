"""Leibniz's rule at every order: derivatives in the limits of an integral and the times of an ODE.

A traced time is t + δ, where t is its plain value. The solver runs between plain times, and the
solution at t + δ is its Taylor series Σ y_k δᵏ. The value of δ is zero, so powers above the order of
differentiation contribute nothing, and a finite sum is exact. The first term is
f(y, t) at a plain t, so a first derivative never traces the time.
"""

from collections.abc import Sequence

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


class Evaluation(Method):
    """Evaluates the function once, and solves nothing. The first operand is a setting, such as the time.

    So it makes one op of a function whose control flow depends on values, which `jit` and `vmap` can then hold.
    """

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        return problem.slopes(args[0], args[1:], batched[1:])

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        return problem.adjoints(args[0], args[1:], batched[1:], wanted)


def _terms_in_time(name: str, f: Function, order: int) -> Function:
    """A function for the Taylor terms 1 … `order`, about t, of the solution of y′ = f(t, y, *parameters)."""

    def terms_at(t: Value, y: Value, *parameters: Value) -> list[Value]:
        if np.isinf(t):  # The integral has converged, and moving this limit does nothing.
            return [np.zeros((order, *y.shape), y.dtype)]
        terms = [y, *f(t, y, *parameters)]
        for k in range(1, order):
            (slope,) = expand(lambda s, z: f(s, z, *parameters), [(t, np.float64(1)), terms], k)
            terms.append(slope[k] / (k + 1))
        if not np.all(np.isfinite(stacked := np.stack(terms[1:]))):
            raise NonFiniteError(
                f"{name}: the function, or a derivative of it, is not finite at {t:g}, so that limit or switch "
                "cannot be moved. Wrap its place in owlad.stop_gradient if it is fixed. If an integrand is singular "
                "at a limit that moves, substitute x = a + (b - a) u, and integrate over u from 0 to 1."
            )
        return [stacked]

    return terms_at


def drift(user: UserFunction | None, f: Function, t: Value, y: Value, parameters: Values) -> Value:
    """The change y(t + δ) − y(t) along y′ = f(t, y, *parameters). It is zero, but carries the derivatives in `t`.

    `t` is one time, or a vector of them with a state for each in `y`. Without a `user`, `f` runs on the traced values
    themselves, and not inside an op.
    """
    if t.ndim:
        return map_items(lambda s, z: [drift(user, f, s, z, parameters)], [t, y], [True, True], Batch(len(t)))[0]
    order = order_of(t)
    if order_of(t, y, *parameters) == 1:
        # The slope's own derivative is multiplied by δ = 0, and may be infinite, as that of √(r² − x²) is at r.
        y, parameters = detach(y), [detach(p) for p in parameters]
    if user is None:
        (terms,) = _terms_in_time("solver", f, order)(detach(t), y, *parameters)
    else:
        (terms,) = solution(user, Evaluation(), _terms_in_time(user.name, f, order), [detach(t)], [], [y, *parameters])
    finite = np.where(np.isinf(t), 0.0, t)
    delta = finite - detach(finite)
    # The last term's own derivatives count only if some level does not trace the time.
    total = (detach(terms[-1]) if order == order_of(t, y, *parameters) else terms[-1]) * delta
    for k in range(order - 2, -1, -1):
        total = (total + terms[k]) * delta
    return total
