"""Warn if the function has a jump whose position depends on a differentiated parameter or on the state.

Moving such a jump changes the solution by a term that no derivative of the function shows, so the
sensitivity equation and Leibniz's rule both miss it. A solver takes many short steps near a jump,
so the search looks between its steps. A kink is a jump in the function's first derivative, and so
adds such a term to the solution's second derivative.
"""

import contextlib
import warnings
from collections.abc import Collection
from functools import partial

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import DerivativeWarning
from owlad.modes.taylor import expand
from owlad.solvers.problem import Problem, join, split
from owlad.transforms.capture.lift import restrict

_SMALLEST = 1e-5
_NUDGE = 1e-7
_HALVINGS = 40
_MAX_TERMS = 3


def check_switches(name: str, problem: Problem, args: Values, wanted: Collection[int], path: np.ndarray) -> None:
    """Warn of a moving jump along `path`. Each row is a time, followed by the state at that time if there is one."""
    places = [i for i in problem.posed if i >= problem.settings + problem.states]
    states = args[problem.settings : problem.settings + min(problem.states, 1)]
    # The terms of an operand that has been expanded come right after it.
    varied = {i for i in places if i in wanted or i + 1 not in (*problem.posed, len(problem.ranks))}
    rng = np.random.default_rng(0)
    state_move = np.abs(path).max(axis=0) * rng.uniform(0.5, 1, path.shape[1]) * (np.arange(path.shape[1]) > 0)
    moves = {i: (np.abs(args[i]) + (args[i] == 0)) * rng.uniform(0.5, 1, args[i].shape) for i in varied}
    fixed = problem.parameters(args)
    order = min(problem.order + bool(wanted) - 1, _MAX_TERMS)

    def terms(t: Value, state: Values, parameters: Values) -> Values:
        """The function's Taylor terms in a random direction, which must all be continuous."""
        free = [*range(len(state)), *(len(state) + places.index(i) for i in moves)]
        values, directions = [*state, *parameters], [*split(state_move[1:], states), *moves.values()]
        series = [(values[i], direction.astype(values[i].dtype)) for i, direction in zip(free, directions, strict=True)]
        return expand(restrict(partial(problem.origin, t), values, free), series, order)[0]

    def f(point: np.ndarray, nudge: float = 0.0) -> np.ndarray:
        parameters = [args[i] + nudge * moves[i] if i in varied else args[i] for i in places] if nudge else fixed
        point = point + nudge * state_move
        t, state = point[0], split(point[1:], states)
        return join(terms(t, state, parameters) if order > 0 else problem.origin(t, *state, *parameters))

    with np.errstate(all="ignore"):
        for row, entry in _suspects(path[:, 0], np.array([f(point) for point in path])):
            with contextlib.suppress(ValueError, ArithmeticError):  # A probe left the function's domain.
                if _is_moving_jump(lambda *probe, entry=entry: f(*probe)[entry], path[row], path[row + 1]):
                    break
        else:
            return
    warnings.warn(
        f"{name}: the function {'jumps or has a kink' if order > 0 else 'jumps'} near {path[row, 0]:g}, at a place "
        "that moves with what is being differentiated. The derivative leaves out the effect of that move. Smooth "
        "the function there, or solve up to that place and on from it.",
        DerivativeWarning,
        stacklevel=2,
    )


def _suspects(times: np.ndarray, values: np.ndarray) -> list[tuple[int, int]]:
    """Each (step, entry) at which the function changes far faster than in the neighbouring steps."""
    changes, largest = np.abs(np.diff(values, axis=0)), np.abs(values).max(axis=0, initial=0)
    rates = np.pad(changes / np.abs(np.diff(times))[:, None], ((1, 1), (0, 0)))
    sudden = rates[1:-1] > 3 * np.maximum(rates[:-2], rates[2:])
    sudden &= changes > np.maximum(_SMALLEST * largest, 1e-12 * largest.max(initial=0))
    return [(int(row), int((sudden[row] * changes[row]).argmax())) for row in np.flatnonzero(sudden.any(axis=1))]


def _is_moving_jump(f: Function, a: Value, b: Value) -> bool:
    """Whether bisection finds a jump in `f` between `a` and `b`, which a small change of parameters moves."""
    fa, fb = f(a), f(b)
    change = abs(fb - fa)
    for _ in range(_HALVINGS):
        fm = f(middle := (a + b) / 2)
        a, fa, b, fb = (a, fa, middle, fm) if abs(fm - fa) > abs(fb - fm) else (middle, fm, b, fb)
        if not change / 4 < abs(fb - fa) < 4 * change:
            return False
    return any(
        abs(f(point, nudge) - other) < abs(fb - fa) / 10
        for point, other in ((a, fb), (b, fa))
        for nudge in (_NUDGE, -_NUDGE)
    )
