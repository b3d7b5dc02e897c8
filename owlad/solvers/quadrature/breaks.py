"""Find the jumps and kinks of an integrand, on plain numbers, by following its smooth pieces to both limits."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.solvers.quadrature.survey import DISTANCES, sample
from owlad.solvers.recorded import fast
from owlad.solvers.switches.crossings import is_transversal, rate_of
from owlad.solvers.switches.piecewise import OUT_OF_DOMAIN, Path, Piece, Piecewise, operands_of
from owlad.solvers.switches.scan import Bracket, Scan

MAX_BREAKS = 1000
"""The most breaks that are located in one integral."""

NO_STATE = np.float64(0)
"""A break is a crossing of an ODE whose state is of no account."""

_INTERVALS = 16
_DEAD_PIECES = 8


def at_rest(x: Value, y: Value, *operands: Value) -> list[Value]:
    """The slope of `NO_STATE`."""
    return [NO_STATE]


@dataclass
class Break:
    """The `old` piece holds at `before` and the `new` one at `after`, the next number in the `direction` ±1.

    `rate` is the slope of the switching function. It is None if that only touches its bound, or is flat there.
    The two pieces are evaluated at the `sides`, a `gap` away, since one such as x / |x| has no value on its bound.
    """

    old: Piece
    new: Piece
    margin: int
    before: Value
    after: Value
    direction: int
    rate: float | None = None
    gap: float = 0.0
    sides: Values = ()

    @property
    def switching_function(self) -> Function:
        g = self.old.switching_function(self.margin)
        return lambda x, y, *operands: g(x, *operands)


class TooManyBreaks(Exception):
    """There are more than `MAX_BREAKS`."""


@dataclass
class Breaks:
    """The breaks of the function of `way` between `low` and `high`.

    Attributes
    ----------
    found, places
        The breaks, and the distinct places at which the piece changes.
    ends
        The piece that holds at each limit.
    unit
        A length over which the integrand is likely to change.
    """

    way: Piecewise
    parameters: Values
    low: float
    high: float
    found: list[Break] = field(default_factory=list)
    places: list[float] = field(default_factory=list)
    _switches: dict[Path, Function] = field(default_factory=dict)

    def __post_init__(self) -> None:
        start, self.unit = anchor(self.way.f, self.parameters, self.low, self.high)
        piece, self._largest = self.way.at([start, *self.parameters]), 0.0
        self.ends = {end: self._follow(piece, start, end) for end in (self.low, self.high)}

    def _follow(self, piece: Piece, x: Value, end: float) -> Piece:
        """Note each break from `x` to `end`, and give the last piece."""
        direction, step, dead = 1 if end > x else -1, self.unit, 0
        for _ in range(MAX_BREAKS - len(self.places)):
            scan = Scan(self._margins_of(piece, x), x)
            bracket = self._first_crossing(scan, end, direction * step)
            for margin in np.flatnonzero(scan.dips <= 1e-13 * scan.peaks).tolist():
                place = np.float64(scan.dip_places[margin])
                self.found.append(Break(piece, self._beyond(piece, place, margin), margin, place, place, direction))
            if bracket is None:
                return piece
            length = abs(bracket.after - x)
            dead = dead + 1 if np.isinf(end) and self._is_dead((x + bracket.after) / 2, length) else 0
            piece, x = self._cross(piece, scan, bracket, direction), np.float64(bracket.after)
            step = min(max(length / 2, step / 4), self.unit if np.isfinite(end) else np.inf) if length else step
            if dead == _DEAD_PIECES:  # The breaks may go on for ever, as those of |sin x| e⁻ˣ do.
                return piece
        raise TooManyBreaks

    def _margins_of(self, piece: Piece, start: Value) -> Function:
        operands = operands_of(piece, self.parameters)
        if piece.path not in self._switches:
            self._switches[piece.path] = fast(piece.path.switches, [start, *operands])
        switches = self._switches[piece.path]

        def margins(x: float) -> np.ndarray:
            with contextlib.suppress(*OUT_OF_DOMAIN):
                return piece.margins(switches(np.float64(x), *operands)[0])
            return np.full(len(piece.entries), np.nan)

        return margins

    def _first_crossing(self, scan: Scan, end: float, step: float) -> Bracket | None:
        if (scan.values < 0).any():  # Several switches are at one place, and each has its turn.
            return Bracket(scan.start, scan.start, np.flatnonzero(scan.values < 0))
        step = np.sign(step) * max(abs(step), 64 * abs(np.spacing(scan.start)))
        while scan.place != end and abs(step) < 1e3 * max(DISTANCES[-1], self.unit) and len(scan.values) > 1:
            if bracket := scan.advance(end if abs(step) >= abs(end - scan.place) else scan.place + step):
                return bracket
            step *= 1 if np.isfinite(end) and abs(step) >= self.unit else 2 if abs(step) < 1e3 * self.unit else 32
        return None

    def _is_dead(self, x: float, length: float) -> bool:
        sizes = sample(lambda x: np.abs(np.ravel(self.way.f(x, *self.parameters)[0])), [x])
        mass = 0.0 if sizes is None else np.nan_to_num(sizes).max(initial=0) * length
        self._largest = max(self._largest, mass)
        return mass < 1e-17 * self._largest

    def _beyond(self, piece: Piece, x: Value, margin: int) -> Piece:
        """The next piece; or, if that cannot run because it is halfway between two, the one that holds."""
        with contextlib.suppress(*OUT_OF_DOMAIN):
            return self.way.after(piece, [x, *self.parameters], [margin])
        return self.way.at([x, *self.parameters])

    def _cross(self, piece: Piece, scan: Scan, bracket: Bracket, direction: int) -> Piece:
        before, after, margin = np.float64(bracket.before), np.float64(bracket.after), int(bracket.margins[0])
        nearby = abs(scan.margins(before - direction * self.unit / _INTERVALS)[margin])
        leap = abs(scan.margins(after)[margin] - scan.margins(before)[margin])
        if bracket.margins[-1] == len(scan.values) - 1 or leap > 1e-3 * nearby > 0:  # A switch that was not seen.
            return self.way.at([after, *self.parameters])
        crossing = Break(piece, self._beyond(piece, after, margin), margin, before, after, direction)
        at = at_rest, crossing.switching_function, before, NO_STATE, [*self.parameters, *piece.outcomes]
        step = None if 0 in self.way.varying else max(1e-5 * self.unit, 64 * abs(np.spacing(before)))
        if is_transversal(*at, 1e-14 * nearby * (nearby < 1e300), np.inf, step):
            crossing.rate = rate_of(*at, step)
        crossing.gap = 4 * max(abs(after - before), abs(np.spacing(before)), 1e-17 * self.unit)
        crossing.sides = before - direction * crossing.gap, after + direction * crossing.gap
        for earlier in self.found[-1:]:
            # A piece with no length must cancel out, even if it hides the same switch in an op.
            if earlier.new is piece and earlier.sides and abs(before - earlier.after) <= 2 * crossing.gap:
                crossing.sides = earlier.sides[1], crossing.sides[1]
        self.found.append(crossing)
        if np.abs(np.array(self.places) - before).min(initial=np.inf) > 64 * crossing.gap:
            self.places.append(before)
        return crossing.new


def anchor(f: Function, parameters: Values, low: float, high: float) -> tuple[Value, float]:
    """A point of the range that is unlikely to be a special one, and a length; if need be, where the mass is."""
    if np.isfinite([low, high]).all():
        return np.float64(low + 0.382 * (high - low)), (high - low) / _INTERVALS
    centre = np.clip(0.0, low, high)
    xs = centre + 0.382 * np.concatenate([[1, -1], DISTANCES, -DISTANCES]) * max(1, 1e-9 * abs(centre))
    xs = xs[(low < xs) & (xs < high) & (np.abs(xs - centre) > 1e-10 * abs(centre))]
    sizes = sample(lambda x: np.abs(np.ravel(f(x, *parameters)[0])), xs)
    best = xs[0 if sizes is None else np.argmax(np.nan_to_num(sizes).max(axis=1, initial=0) * np.abs(xs - centre))]
    return best, abs(best - centre) / 4
