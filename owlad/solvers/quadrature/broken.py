"""The integral of a function with jumps and kinks, with derivatives of any order.

The breaks are found on plain numbers, and QUADPACK is given them. If one is at c + δ, then the integral over the plain
pieces lacks that of f⁻ − f⁺ from c to c + δ. Its value is zero, and Leibniz's rule gives its derivatives.
"""

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from owlad.core.level import known
from owlad.core.spec import Function, Value, Values
from owlad.errors import NonFiniteError, TracingError
from owlad.modes.taylor import expand
from owlad.solvers.leibniz import drift
from owlad.solvers.ops import solution
from owlad.solvers.quadrature.breaks import MAX_BREAKS, NO_STATE, Break, Breaks, TooManyBreaks, anchor, at_rest
from owlad.solvers.quadrature.method import Quadrature
from owlad.solvers.quadrature.tangents import note_breaks
from owlad.solvers.switches.crossings import delay
from owlad.solvers.switches.piecewise import Piece
from owlad.solvers.switches.ways import Ways
from owlad.solvers.user_function import UserFunction
from owlad.tracing.callers import warn
from owlad.tracing.orders import order_of


@dataclass(eq=False)
class Broken:
    """The function ``(points, a, b, *parameters) -> [integral and error]``, for an `Evaluation`."""

    user: UserFunction
    ways: Ways
    method: Quadrature
    _last: tuple[Any, Breaks | None] = field(default=(None, None))

    def __call__(self, points: np.ndarray, a: Value, b: Value, *parameters: Value) -> list[Value]:
        limits = known(a), known(b)
        with np.errstate(all="ignore"):
            breaks = self._breaks(np.minimum(*limits), np.maximum(*limits), parameters)
        method = replace(self.method, breaks=breaks.places if breaks else ())
        note_breaks(len(method.breaks))
        (both,) = solution(self.user, method, self.ways.f, [*limits, points], [], parameters)
        change = zero = np.zeros(both.shape[:-1], both.dtype)
        if breaks and order_of(*parameters):
            for crossing in breaks.found:
                sign = crossing.direction * np.sign(limits[1] - limits[0])
                change = change + sign * _term(crossing, breaks, zero, parameters)
        for sign, end in ((1, b), (-1, a)):
            if order_of(end):  # A break may be on the limit, and then it is the piece inside that counts.
                f = _held(breaks.ends[known(end)]) if breaks else self.ways.f
                change = change + sign * _beyond(f, end, zero, parameters)
        return [both + np.stack([change, zero], axis=-1)]

    def _breaks(self, low: Value, high: Value, parameters: Values) -> Breaks | None:
        """The breaks; or None if the function cannot be followed."""
        plain = [known(x) for x in parameters]
        key = [x.tobytes() for x in (low, high, *plain)]
        if key == self._last[0]:  # Each derivative comes here again.
            return self._last[1]
        if not low < high:
            return None
        start, _ = anchor(self.ways.f, plain, low, high)
        for way in self.ways.each([start, *plain], [i for i, x in enumerate(parameters, 1) if order_of(x)]):
            try:
                breaks = Breaks(way, plain, low, high)
            except TracingError:  # Some branch does not take what this way follows.
                continue
            except TooManyBreaks:
                if order_of(*parameters):
                    warn(f"quad: the integrand has over {MAX_BREAKS} breaks. Their moves are not differentiated.")
                return None
            self._last = (key, breaks) if 0 in way.varying else self._last
            return breaks
        return None


def _held(piece: Piece) -> Function:
    """One smooth piece, as a function of x and the parameters."""
    return lambda *operands: piece.path.strictly(*operands, *piece.outcomes)


def _beyond(f: Function, x: Value, zero: Value, parameters: Values) -> Value:
    """The integral of `f` from the plain value of `x` to `x` itself."""
    return drift(None, lambda x, y, *parameters: [f(x, *parameters)[0] + zero], x, zero, parameters)


def _term(crossing: Break, breaks: Breaks, zero: Value, parameters: Values) -> Value:
    """What a break's move adds to the integral, in the direction in which it was crossed."""
    g, operands = crossing.switching_function, [*parameters, *crossing.old.outcomes]
    if crossing.rate is None:
        if order_of(g(crossing.before, NO_STATE, *operands)) and (
            order_of(*parameters) > 1 or _jumps(crossing, breaks)
        ):
            warn(
                f"quad: the integrand grazes a switch near {crossing.before:g}, whose place has no derivative there. "
                "The integral's may be wrong. Move the parameters off that point."
            )
        return zero
    delta = delay(at_rest, g, crossing.before, NO_STATE, operands, crossing.rate)
    if not order_of(delta):
        return zero
    total = zero
    for sign, piece, x in zip((1, -1), (crossing.old, crossing.new), crossing.sides, strict=True):
        if _has_limit(_held(piece), x, np.copysign(crossing.gap, x - crossing.before), breaks, order_of(*parameters)):
            total = total + sign * _beyond(_held(piece), x + delta, zero, parameters)
    return total


def _jumps(crossing: Break, breaks: Breaks) -> bool:
    def gap_at(x: float) -> float:
        old, new = (_held(piece)(x, *breaks.parameters)[0] for piece in (crossing.old, crossing.new))
        return np.abs(old - new).max(initial=0)

    return not gap_at(crossing.before) <= 1e-6 * gap_at(crossing.before - crossing.direction * breaks.unit / 16)


def _has_limit(f: Function, x: Value, inward: float, breaks: Breaks, order: int) -> bool:
    """Whether a piece has a term at its end `x`. It has none if it vanishes there, as √(x − c) does at first order.

    It is an error if the piece, or a slope of it that this `order` needs, does not settle there.
    """

    def terms(distance: float) -> np.ndarray:
        place = np.float64(x + distance)
        with np.errstate(all="ignore"):
            if order == 1:
                return f(place, *breaks.parameters)[0][None]
            return np.stack(expand(lambda s: f(s, *breaks.parameters), [(place, np.float64(1))], order - 1)[0])

    near, farther, scale = terms(0.0), terms(256 * inward), 0.0
    if order == 1 and np.all(np.abs(near) <= 0.9 * np.abs(farther)):
        return False
    if np.allclose(near, farther, 1e-5, 0):
        return True
    with contextlib.suppress(ArithmeticError, ValueError):
        scale = np.nan_to_num(np.abs(terms(np.sign(inward) * breaks.unit / 16)))
        lengths = (breaks.unit ** np.arange(order)).reshape(-1, *[1] * (near.ndim - 1))
        scale = (scale * lengths).max() / lengths
    if not np.all(np.abs(near - farther) <= 1e-5 * (np.abs(near) + scale)):
        raise NonFiniteError(
            f"quad: the integrand, or a slope of it, has no limit at the break near {x:g}, which moves. Split the "
            "integral there, and measure x from that place, so that the singularity stays at 0."
        )
    return True
