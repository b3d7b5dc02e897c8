"""The derivatives of the times and states of events. Each occurrence is a crossing of a surface."""

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.core.level import peek
from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError
from owlad.maths.ops.comparisons import detach
from owlad.modes.reverse import Pullback
from owlad.scipy.forms.integrate.events import Events, Occurrences
from owlad.scipy.forms.integrate.ivp_problem import Ivp
from owlad.solvers.leibniz import Evaluation
from owlad.solvers.ops import solution
from owlad.solvers.switches.crossings import delay, is_transversal, rate_of, state_at
from owlad.solvers.undefined import distinct, without_derivative
from owlad.solvers.user_function import UserFunction
from owlad.tracing.orders import has_derivatives


def traced_events(ivp: Ivp, found: Events, rows: Value) -> tuple[list[Value], list[Value]]:
    """The times and the states with their derivatives, given the solution at the probes of each event."""
    fun, events, args, _ = ivp.functions()
    times, states, done = [x.times for x in found.each], [x.states for x in found.each], 0
    for i, (event, occurrences) in enumerate(zip(events, found.each, strict=True)):
        if count := 2 * len(times[i]):
            ys, done = rows[done : done + count], done + count
            rates, surface = UserFunction("solve_ivp", fun, args), UserFunction("solve_ivp", event, args)
            if not has_derivatives(ys, *rates.parameters, *surface.parameters):
                continue
            moves = _moves(rates, surface, occurrences, ys)
            # SciPy's values are on the event's surface to the last digit, which a restart from there relies on.
            times[i], states[i] = times[i] + moves[:, 0].real, states[i] + moves[:, 1:]
    return times, states


def _moves(rates: UserFunction, surface: UserFunction, occurrences: Occurrences, ys: Value) -> Value:
    """For each occurrence, a row with the changes in the time and in the state that keep it on the `surface`.

    Their values are zero.
    """
    count = len(rates.parameters)

    def f(t: Value, y: Value, *parameters: Value) -> list[Value]:
        return [rates.like_state(rates([t, y], parameters[:count]), y, "y0")]

    def g(t: Value, y: Value, *parameters: Value) -> Value:
        return surface([t, y], parameters[count:]).reshape(())

    def rows(_: Value, probes: Value, errors: Value, ys: Value, *parameters: Value) -> list[Value]:
        """A last column marks the occurrences that have no derivative."""
        failed = np.append(np.zeros(1 + ys.shape[-1], ys.dtype), 1)
        moves = [_move(f, g, *each, parameters) for each in zip(probes, ys, errors, strict=True)]
        return [np.stack([failed if x is None else np.concatenate([x, [0]]) for x in moves])]

    causes = [ys.reshape(len(ys) // 2, 2, -1), *rates.parameters, *surface.parameters]
    operands = [occurrences.probes, occurrences.errors.real, *causes]
    (moves,) = solution(surface, Evaluation(), rows, [np.float64(0)], [], operands)
    moves, failed = moves[:, :-1], detach(moves)[:, -1:] != 0
    if 1 in distinct(1 * failed):
        times, marks = np.broadcast_arrays(peek(occurrences.times), peek(failed[:, 0]))
        reason = (
            f"the solution grazes the surface of an event at t = {times[marks][0]:g}, or the event's function jumps "
            "there. If it does cross, lower rtol and atol. To find a turning point, make the slope the event; in place "
            "of a condition such as y > c, return y - c."
        )
        moves = without_derivative(ConvergenceError, "solve_ivp", reason, causes, moves, failed)
    return value_of(rates.finish(value_of(surface.finish(moves, ys)), ys))


def _move(f: Function, g: Function, probes: Value, ys: Value, errors: Value, parameters: Values) -> Value | None:
    """The changes at one occurrence, or None if they do not exist.

    Where `f` switches on the surface, only its first side counts. The probes then lie on that side, and the changes
    at them are extrapolated to the surface.
    """
    if probes[0] == probes[1]:
        return _crossing(f, g, probes[0], ys[0], errors, parameters)
    near, far = (_crossing(f, g, t, y, errors, parameters) for t, y in zip(probes, ys, strict=True))
    levels = [g(t, y, *map(detach, parameters)) for t, y in zip(probes, detach(ys), strict=True)]
    if near is None or far is None or not 0 < levels[0] * np.sign(levels[1]) < abs(levels[1]):
        return None
    return near + (near - far) * (levels[0] / (levels[1] - levels[0]))


def _crossing(f: Function, g: Function, t: Value, y: Value, errors: Value, parameters: Values) -> Value | None:
    """The changes that keep `g` at its value; or None if its rate cannot be told from zero."""
    state, plain = detach(y), [detach(p) for p in parameters]
    (normal,) = Pullback(lambda y: [g(t, y, *plain)], [state])([np.float64(1)], last=True)
    if not is_transversal(f, g, t, state, plain, np.abs(normal) @ errors, np.inf):
        return None
    delta = delay(f, g, t, y, parameters, rate_of(f, g, t, state, plain))
    return np.concatenate([delta[None], state_at(f, t + delta, y, parameters) - state])
