"""The implicit function theorem: the derivatives of x, where f(x, p) = 0.

The equations for the Taylor terms of x are block triangular, with J = ∂f/∂x all down the diagonal.
So each pass of x ← x − J⁻¹ f(x) makes one more order exact, and one factorisation serves them all.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import LinAlgError, NonFiniteError
from owlad.modes.batch import Flags
from owlad.solvers.ops import solution
from owlad.solvers.problem import Method, Problem, blank, join, lead_of, split
from owlad.solvers.roots.compiled import Code
from owlad.solvers.roots.equations import Equations
from owlad.solvers.roots.linear import Linear, UnusableError
from owlad.solvers.user_function import UserFunction
from owlad.tracing.orders import has_derivatives

_LINEAR = 0.1
_LOCK = threading.Lock()
_KEPT_ENTRIES = 1 << 20
_SIZES = 10.0 ** np.array([*range(-3, -151, -1), *range(-2, 14)])


def _divide(jacobian: Linear, x: Value, transposed: bool = False) -> Value:
    """J⁻¹x or J⁻ᵀx, for each item of `x`."""
    columns = join([x]).reshape(-1, jacobian.size).T
    return split(jacobian.divide(columns, transposed).T.ravel(), [x])[0]


def _is_isolated(equations: Equations, x: np.ndarray, jacobian: Linear, units: np.ndarray) -> bool:
    """Whether the root is simple: J predicts the change in f over some steps, in `units`, above the root's error.

    A solver stops just short of a double root, where J is tiny but may be perfectly conditioned.
    There every step is either lost in rounding or dominated by curvature.
    """

    def length(step: np.ndarray) -> float:
        return float(np.abs(step / units).max())

    def predicts(step: np.ndarray) -> bool:
        change = equations.trial(x + step) - r
        return length(jacobian.divide(change, rtol=1e-6) - step) <= _LINEAR * length(step)

    r = equations(x)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(x))
    weakest = jacobian.divide(jacobian.row_sizes(units) * weights, rtol=1e-6)
    weakest /= length(weakest)
    least = max(10 * length(jacobian.divide(r, rtol=1e-6)), 1e-15 * length(x * weakest / units))
    # Over a long step, one secant can match J by chance.
    steps = [sign * size for size in _SIZES if size >= least for sign in (1, -1)]
    return any(predicts(size * weakest) and (abs(size) <= 1e-3 or predicts(size / 3 * weakest)) for size in steps)


def _regular_jacobian(equations: Equations, x: np.ndarray) -> Linear:
    """J at the root `x`, or an error if the root has no derivative."""
    name, sizes = equations.name, np.abs(x)
    scalings = np.full_like(x, max(sizes.max(), 1)), np.where(sizes > 0, sizes, 1)
    try:
        with np.errstate(all="ignore"):
            jacobian = equations.jacobian(x)
            if any(_is_isolated(equations, x, jacobian, units) for units in scalings):
                return jacobian
    except UnusableError as error:
        if not error.is_finite:
            raise NonFiniteError(
                f"{name}: the Jacobian is not finite at the solution {_shown(equations, x)}. Rewrite the equation."
            ) from None
    raise LinAlgError(
        f"{name}: the Jacobian of {'f(x) − x' if name.endswith('fixed_point') else 'f'} is singular at the solution "
        f"{_shown(equations, x)}, which therefore has no derivative. It is a multiple root or one of a continuum: "
        "move the parameters off the fold, or replace a redundant equation."
    )


def _shown(equations: Equations, x: np.ndarray) -> str:
    return np.array2string(np.asarray(split(x, [equations.like])[0]), precision=6, threshold=6)


@dataclass
class OnEquations(Method):
    """A method whose first operand is like the unknown. It runs the user's function through `code`."""

    name: str
    code: Code

    verifies = True

    def equations(self, problem: Problem, args: Values) -> Equations:
        """Those of the original problem."""
        origin = problem.origin
        return Equations(self.name, lambda *xs: origin(None, *xs)[0], args[0], problem.parameters(args), self.code)


@dataclass
class Implicit(OnEquations):
    """Gives a root's derivatives. The operands are the root and the parameters.

    Factors are no array, so they cannot be an operand. They are `kept` under the operands' values, and are made again
    if they have been dropped.
    """

    kept: dict[Any, Linear] = field(default_factory=dict)

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        x, *terms = self._terms(problem, args, batched, self._jacobian(problem, args))
        return [np.broadcast_to(x, lead_of(args, batched) + x.shape), *terms]

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        # (∂f/∂x)ᵀλ = −u, and then the adjoint of p is (∂f/∂p)ᵀλ.
        count, first, lead = len(problem.ranks), problem.states, lead_of(args, batched)
        jacobian = self._jacobian(problem, args)
        values = [*self._terms(problem, args[:count], batched[:count], jacobian), *args[first:count]]
        flags = [*problem.state_flags(batched), *batched[first:count], *[bool(lead)] * problem.states]
        seeds = [np.broadcast_to(u, lead + args[0].shape) for u in args[count:]]
        states = range(first)
        multipliers = [-_divide(jacobian, u, transposed=True) for u in seeds]
        for _ in range(problem.order):
            pulled = self._adjoints(problem, [*values, *multipliers], flags, states)
            multipliers = [
                m - _divide(jacobian, u + v, transposed=True)
                for m, u, v in zip(multipliers, seeds, pulled, strict=True)
            ]
        # The states are traced as well, so that the function can write traced values into `np.zeros_like(x)`.
        return self._adjoints(problem, [*values, *multipliers], flags, [*states, *wanted])[problem.states :]

    def _terms(self, problem: Problem, args: Values, batched: Flags, jacobian: Linear) -> Values:
        x, first = args[0], problem.states
        terms = [blank(x, False, lead_of(args, batched))[()]] * (problem.states - 1)
        flags = [*problem.state_flags(batched), *batched[first:]]
        for _ in range(problem.order):
            residuals = self._slopes(problem, [x, *terms, *args[first:]], flags)[1:]
            terms = [term - _divide(jacobian, r) for term, r in zip(terms, residuals, strict=True)]
        return [x, *terms]

    def _slopes(self, problem: Problem, values: Values, flags: Flags) -> Values:
        return self.code.derivatives(
            (problem.f, *flags), lambda *xs: problem.slopes(None, xs, flags), values, problem.order
        )

    def _adjoints(self, problem: Problem, values: Values, flags: Flags, wanted: Sequence[int]) -> Values:
        purpose = problem.f, tuple(wanted), *flags
        return self.code.derivatives(
            purpose, lambda *xs: problem.adjoints(None, xs, flags, wanted), values, problem.order + 1
        )

    def _jacobian(self, problem: Problem, args: Values) -> Linear:
        self.code.begin(problem.verify)
        key = tuple(args[i].tobytes() for i in problem.posed)
        if (jacobian := self.kept.get(key)) is None:
            jacobian = _regular_jacobian(self.equations(problem, args), join(args[:1]))
            with _LOCK:
                room = _KEPT_ENTRIES // (jacobian.entries + sum(map(len, key)) // 8 + 1000)
                while len(self.kept) > room:
                    del self.kept[next(iter(self.kept))]
                self.kept[key] = jacobian
        return jacobian


def implicit_root(
    user: UserFunction, residual: Function, x: Value, parameters: Values, code: Code | None = None
) -> Value:
    """`x`, which solves ``residual(x, *parameters) = 0``, with its derivatives in the `parameters`.

    `x` is an array in double precision that has no derivatives yet, but may be batched or recorded. `residual` calls
    the `user`'s function, and gives an array like `x`. If its Jacobian is singular, this raises `LinAlgError`.
    """
    if not has_derivatives(*parameters):
        return x

    def f(t: None, x: Value, *values: Value) -> list[Value]:
        return [residual(x, *values)]

    return solution(user, Implicit(user.name, code or Code()), f, [], [x], parameters)[0]
