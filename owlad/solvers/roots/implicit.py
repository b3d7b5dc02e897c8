"""The implicit function theorem: the derivatives of x, where f(x, p) = 0.

The equations for the Taylor terms of x are block triangular, with J = ∂f/∂x all down the diagonal.
So each pass of x ← x − J⁻¹ f(x) makes one more order exact, and one factorisation serves them all.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from owlad.core.spec import Function, Value, Values
from owlad.errors import LinAlgError, NonFiniteError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Flags
from owlad.solvers.ops import solution
from owlad.solvers.problem import Method, Problem, blank, join, lead_of, split
from owlad.solvers.user_function import UserFunction
from owlad.tracing.orders import has_derivatives

_LINEAR = 0.1


def _divide(factors: Values, x: Value, trans: int = 0) -> Value:
    """J⁻¹x or J⁻ᵀx, for each item of `x`."""
    lu, pivots = factors
    columns = join([x]).reshape(-1, len(lu)).T
    return split(lapack.dgetrs(lu, pivots, columns, trans)[0].T.ravel(), [x])[0]


def _is_isolated(residual: Function, x: np.ndarray, jacobian: np.ndarray, factors: Values, units: Value) -> bool:
    """Whether the root is simple: J predicts the change in f over some step, in `units`, above the root's error.

    A solver stops just short of a double root, where J is tiny but may be perfectly conditioned.
    There every step is either lost in rounding or dominated by curvature.
    """

    def length(step: np.ndarray) -> float:
        return np.abs(step / units).max()

    r = residual(x)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(x))
    weakest = _divide(factors, np.abs(jacobian * units).max(axis=1) * weights)
    weakest /= length(weakest)
    size, least = 1e-3, max(10 * length(_divide(factors, r)), 1e-14 * length(x * weakest / units), 1e-150)
    while size >= least:
        for step in (size * weakest, -size * weakest):
            with contextlib.suppress(ValueError, ArithmeticError):  # The step left the function's domain.
                if length(_divide(factors, residual(x + step) - r) - step) <= _LINEAR * size:
                    return True
        size /= 10
    return False


@dataclass
class Factorisation(Method):
    """Gives the LU factors of J at a root. The first operand is that root."""

    name: str

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        x, jacobian = args[0], problem.jacobian(None, args[0], args)
        where = np.array2string(np.asarray(x), precision=6, threshold=6)
        if not np.isfinite(jacobian).all():
            raise NonFiniteError(
                f"{self.name}: the Jacobian is not finite at the solution {where}. Rewrite the equation."
            )
        lu, pivots, zero_pivot = lapack.dgetrf(jacobian)

        def residual(vector: np.ndarray) -> np.ndarray:
            return join(problem.f(None, *split(vector, [x]), *args[1:]))

        sizes = np.abs(vector := join([x]))
        scalings = max(sizes.max(), 1), np.where(sizes > 0, sizes, 1)
        with np.errstate(all="ignore"):
            if zero_pivot or not any(_is_isolated(residual, vector, jacobian, (lu, pivots), s) for s in scalings):
                raise LinAlgError(
                    f"{self.name}: the Jacobian of {'f' if self.name != 'fixed_point' else 'f(x) − x'} is singular at "
                    f"the solution {where}, which therefore has no derivative. It is a multiple root or one of a "
                    "continuum: move the parameters off the fold, or replace a redundant equation."
                )
        return [lu, pivots]


class Implicit(Method):
    """Gives a root's derivatives. The operands are J's LU factors and pivots, the root, and the parameters."""

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        x, *terms = self._terms(problem, args, batched)
        return [np.broadcast_to(x, lead_of(args, batched) + x.shape), *terms]

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        # (∂f/∂x)ᵀλ = −u, and then the adjoint of p is (∂f/∂p)ᵀλ.
        count, first, lead = len(problem.ranks), 2 + problem.states, lead_of(args, batched)
        values = [*self._terms(problem, args[:count], batched[:count]), *args[first:count]]
        flags = [*problem.state_flags(batched), *batched[first:count], *[bool(lead)] * problem.states]
        seeds = [np.broadcast_to(u, lead + args[2].shape) for u in args[count:]]
        states = range(2, first)
        multipliers = [-_divide(args[:2], u, trans=1) for u in seeds]
        for _ in range(problem.order):
            pulled = problem.adjoints(None, [*values, *multipliers], flags, states)
            multipliers = [
                m - _divide(args[:2], u + v, trans=1) for m, u, v in zip(multipliers, seeds, pulled, strict=True)
            ]
        # The states are traced as well, so that the function can write traced values into `np.zeros_like(x)`.
        return problem.adjoints(None, [*values, *multipliers], flags, [*states, *wanted])[problem.states :]

    def _terms(self, problem: Problem, args: Values, batched: Flags) -> Values:
        x, first = args[2], 2 + problem.states
        terms = [blank(x, False, lead_of(args, batched))[()]] * (problem.states - 1)
        flags = [*problem.state_flags(batched), *batched[first:]]
        for _ in range(problem.order):
            residuals = problem.slopes(None, [x, *terms, *args[first:]], flags)[1:]
            terms = [term - _divide(args[:2], r) for term, r in zip(terms, residuals, strict=True)]
        return [x, *terms]


def implicit_root(user: UserFunction, residual: Function, x: Value, parameters: Values) -> Value:
    """`x`, which solves ``residual(x, *parameters) = 0``, with its derivatives in the `parameters`.

    `x` is an array in double precision that has no derivatives yet, but may be batched or recorded. `residual` calls
    the `user`'s function, and gives an array like `x`. If its Jacobian is singular, this raises `LinAlgError`.
    """
    if not has_derivatives(*parameters):
        return x

    def f(t: None, x: Value, *values: Value) -> list[Value]:
        return [residual(x, *values)]

    factors = solution(user, Factorisation(user.name), f, [], [x], [detach(p) for p in parameters])
    return solution(user, Implicit(), f, factors, [x], parameters)[0]
