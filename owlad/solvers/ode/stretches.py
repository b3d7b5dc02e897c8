"""Integrate an ODE with switches on plain numbers, and divide its solution into smooth stretches.

Each stretch solves one piece of the function, up to where a margin of that piece becomes negative.
"""

import collections
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError
from owlad.solvers.ode.scipy_steps import Stepper, System
from owlad.solvers.problem import join, split
from owlad.solvers.switches.crossings import is_transversal, rate_of
from owlad.solvers.switches.piecewise import OUT_OF_DOMAIN, Path, Piece, Piecewise
from owlad.solvers.switches.scan import Bracket, Scan

MAX_SWITCHES = 10_000
"""The most switches in one solve."""

MAX_KINKS = 200
"""The most times that the state may cross a switch at which the function is continuous, if they need not be found."""

MIN_STEPS = 32
_RETURNS = 4


class Point(NamedTuple):
    """A plain time and state."""

    t: Value
    y: Value


@dataclass
class Crossing:
    """The end of a stretch, where `margin` of its piece changes sign between `before` and `after`.

    Attributes
    ----------
    rate
        How fast the switching function changes, if the solution cuts the switch and does not graze it.
    is_tie
        The solution lay on the switch, and has left it because of the crossing before.
    doubt
        The lowest order of derivative that cannot be trusted if the switch moves; 0 if all can.
    """

    before: Point
    after: Point
    margin: int
    rate: float | None = None
    is_tie: bool = False
    doubt: int = 0


@dataclass
class Stretch:
    """A piece of the function, and where it ends. The solution `touches` some of its bounds without crossing them."""

    piece: Piece
    crossing: Crossing | None = None
    touches: list[tuple[Point, int]] = field(default_factory=list)


class TooManyKinks(ConvergenceError):
    """The function is continuous at all the switches so far, and the solver would be quicker without finding them."""


class _Crossed(Exception):
    """Stops the stepper."""


class Survey:
    """One solve. It fills `rows` with the state at each of the `times`, and lists the `stretches`.

    With `all_kinks`, it goes on however many kinks there are.
    """

    def __init__(
        self, way: Piecewise, stepper: Stepper, atol: np.ndarray, times: np.ndarray, parameters: Values, all_kinks: bool
    ) -> None:
        self.way, self.atol, self.times, self.parameters, self._all_kinks = way, atol, times, parameters, all_kinks
        self.span = abs(times[-1] - times[0])
        is_multistep = stepper.method in ("LSODA", "BDF")  # It samples f once a step, and could miss a pulse.
        self.stepper = replace(
            stepper, max_step=min(stepper.max_step, self.span / MIN_STEPS if is_multistep else np.inf)
        )
        self.stretches: list[Stretch] = []
        self.rows: list[np.ndarray] = []
        self.has_jumps, self.kinks = False, 0
        self._slack: dict[Path, np.ndarray] = {}
        self._returns: collections.Counter[Hashable] = collections.Counter()

    def run(self, y0: Value) -> None:
        """Solve from `y0` at the first time."""
        self._like, start = y0, Point(self.times[0], y0)
        piece, self._step = self.way.at([*start, *self.parameters]), self.span
        self.rows += [join([y0])] * np.count_nonzero(self.times == start.t)
        while len(self.stretches) <= MAX_SWITCHES:
            self.stretches.append(stretch := Stretch(piece))
            if (found := self._integrate(stretch, start)) is None:
                return
            piece = self._cross(stretch, *found)
            start = found[1]
        raise ConvergenceError(
            f"odeint: the function has switched {MAX_SWITCHES:,} times, which is the limit, by t = {start.t:g}. "
            "If it chatters there, smooth it. Otherwise solve over shorter intervals."
        )

    def _bound(self, f: Function, piece: Piece) -> Function:
        """One of a path's functions, of the time and the state as a real vector."""
        operands = [*self.parameters, *piece.outcomes]
        return lambda t, vector: join(f(np.float64(t), *split(vector, [self._like]), *operands))

    def _integrate(self, stretch: Stretch, start: Point) -> tuple[Point, Point, np.ndarray, Scan] | None:
        """Solve one stretch. Gives the points on either side of its end, and the margins that are crossed there."""
        piece, first = stretch.piece, join([start.y])
        switches, slack = self._bound(piece.path.switches, piece), self._slack_of(piece)
        ends, interpolants, elapsed = [0.0], [lambda s: first], self.times - start.t

        def vector_at(s: float) -> np.ndarray:
            return interpolants[-1 if abs(s) > abs(ends[-2:][0]) else np.searchsorted(np.abs(ends), abs(s))](s)

        def point_at(s: float) -> Point:
            return Point(start.t + s, split(vector_at(s), [self._like])[0])

        def visit(solver: Any) -> None:
            ends.append(solver.t)
            interpolants.append(solver.dense_output())
            bracket = scan.advance(solver.t)
            reached = np.abs(elapsed[len(self.rows) :]).searchsorted(
                abs(bracket.after if bracket else solver.t), "right"
            )
            self.rows += map(vector_at, elapsed[len(self.rows) :][:reached])
            if bracket:
                self._step = abs(ends[-1] - ends[-2])
                raise _Crossed(bracket)

        scan = Scan(
            lambda s: piece.margins(switches(start.t + s, vector_at(s))) + slack, 0.0, lambda s: np.spacing(start.t + s)
        )
        bracket = Bracket(0.0, 0.0, np.flatnonzero(scan.values < 0))
        try:
            if bracket.margins.size:
                raise _Crossed(bracket)
            if start.t != self.times[-1]:
                system = System("the solver", self._bound(piece.path.f, piece))
                self.stepper.run(system, start.t, self.times[-1], first, self.atol, visit)
        except _Crossed as crossed:
            (bracket,) = crossed.args
        for margin in np.flatnonzero(scan.dips < 0.01 * scan.peaks):
            point = point_at(scan.dip_places[margin])
            if self._is_touch(piece, point, margin, scan):
                stretch.touches.append((point, margin))
        if not bracket.margins.size:
            self.rows += [vector_at(ends[-1])] * (len(self.times) - len(self.rows))
            return None
        # A piece such as x / |x| has no value exactly on its bound.
        before, back = bracket.before, bracket.after - bracket.before
        while (
            abs(before) > abs(back) > 0
            and abs(back) < 1e-9 * self._step
            and (scan.margins(before)[bracket.margins] == 0).any()
        ):
            before, back = before - back, 4 * back
        self._swing = np.abs(scan.margins(ends[-1]) - scan.margins(ends[-2:][0]))
        return point_at(before), point_at(bracket.after), bracket.margins, scan

    def _slack_of(self, piece: Piece) -> np.ndarray:
        """How far each margin may go below 0 before that counts. Noise must not make a solution switch to and fro."""
        return self._slack.setdefault(piece.path, np.zeros(len(piece.path.sites) + 1))[piece.site_of]

    def _noise(self, f: Function, point: Point) -> np.ndarray:
        """How much the error that is allowed in the state could change ``f(t, vector)``."""
        vector = join([point.y])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (3, len(vector)))
        moves = (self.atol + self.stepper.rtol * np.abs(vector)) * signs
        here = f(point.t, vector)
        with np.errstate(invalid="ignore"):
            changes = np.array([f(point.t, vector + move) - here for move in (*moves, -moves[0])])
        return np.abs(np.where(np.isfinite(changes), changes, 0)).max(0)

    def _band(self, piece: Piece, point: Point, peaks: np.ndarray) -> np.ndarray:
        """The size below which each margin may as well be 0. Errors add up over many steps, so it is generous."""
        noise = self._noise(self._bound(piece.path.switches, piece), point)[piece.entries]
        return np.maximum(3 * noise, np.minimum(1000 * noise, 1e-6 * peaks)) + 1e-14 * peaks

    def _jumps(self, piece: Piece, before: Point, following: Piece, after: Point) -> bool:
        """Whether the function is discontinuous between two pieces."""
        old, new = self._bound(piece.path.f, piece), self._bound(following.path.f, following)
        slopes = old(before.t, join([before.y])), new(after.t, join([after.y]))
        drift = np.abs(new(after.t + 64 * (after.t - before.t), join([after.y])) - slopes[1])
        noise = 30 * (self._noise(old, before) + self._noise(new, after)) + drift + 1e-13 * np.abs(slopes).max(0)
        return bool(np.any(np.abs(slopes[1] - slopes[0]) > noise + 1e-3 * self.atol / self.span))

    def _following(self, piece: Piece, point: Point, margins: Any) -> Piece:
        """The piece beyond some margins. If that cannot run, since it is halfway between two, the one that holds."""
        operands = [*point, *self.parameters]
        try:
            following = self.way.after(piece, operands, margins)
            if np.isfinite(following.path.strictly(*operands, *following.outcomes)[0]).all():
                return following
        except OUT_OF_DOMAIN:
            return self.way.at(operands)
        return holding if (holding := self.way.at(operands)).key != piece.key else following

    def _is_touch(self, piece: Piece, point: Point, margin: int, scan: Scan) -> bool:
        """Whether a margin has come so near to 0, at a jump, that the exact solution may have crossed it."""
        if (
            piece.site_of[margin] == len(piece.path.sites)
            or scan.dips[margin] > self._band(piece, point, scan.peaks)[margin]
        ):
            return False
        return self._jumps(piece, point, self._following(piece, point, [margin]), point)

    def _cross(self, stretch: Stretch, before: Point, after: Point, margins: np.ndarray, scan: Scan) -> Piece:
        """Describe the crossing of the first of these margins, and give the piece that follows."""
        piece, margin = stretch.piece, int(margins[0])
        stretch.crossing = crossing = Crossing(before, after, margin)
        if piece.site_of[margins[-1]] == len(piece.path.sites) or self._has_leapt(piece, crossing, scan):
            return self._checked(self.way.at([*after, *self.parameters]), after, is_resting=before.t == after.t)
        band = self._band(piece, before, scan.peaks)
        operands, g = [*self.parameters, *piece.outcomes], piece.switching_function(margin)
        step = None if 0 in self.way.varying else max(1e-4 * self._step, 64 * abs(np.spacing(before.t)))
        is_resting, is_quiet = scan.peaks[margin] <= band[margin], self._swing[margin] <= 100 * band[margin]
        if is_transversal(piece.path.f, g, *before, operands, band[margin], self.span, step):
            crossing.rate = rate_of(piece.path.f, g, *before, operands, step)
        following = self._following(piece, after, [margin])
        jumps = self._jumps(piece, before, following, after)
        if crossing.rate is None:
            crossing.is_tie = is_resting
            crossing.doubt = 0 if is_resting else 1 if jumps else 0 if is_quiet else 2
        if is_quiet and not jumps and following.path is piece.path and (crossing.rate is None or self._returns):
            site = piece.site_of[margin]
            self._slack[piece.path][site] = max(self._slack[piece.path][site], 3 * band[margin])
        self._count(jumps, band[margin] > 1e-13 * scan.peaks[margin], after)
        return self._checked(following, after, is_resting)

    def _has_leapt(self, piece: Piece, crossing: Crossing, scan: Scan) -> bool:
        """Whether the margin has not passed through 0 but over it, because of a switch that was not seen."""
        switches = self._bound(piece.path.switches, piece)
        sides = [piece.margins(switches(t, join([y])))[crossing.margin] for t, y in (crossing.before, crossing.after)]
        resolution = (crossing.after.t - crossing.before.t) / self._step
        return bool(
            sides[0] - sides[1]
            > max(1e-3, 100 * abs(resolution)) * max(scan.peaks[crossing.margin], self._swing[crossing.margin])
            > 0
        )

    def _count(self, jumps: bool, is_in_state: bool, point: Point) -> None:
        self.has_jumps |= jumps
        self.kinks += is_in_state and not jumps
        if self.kinks > MAX_KINKS and not self._all_kinks and (self.way.kinks or not self.has_jumps):
            raise TooManyKinks(f"odeint: the function has too many kinks, by t = {point.t:g}.")

    def _checked(self, piece: Piece, point: Point, is_resting: bool) -> Piece:
        """`piece`, unless the solution keeps coming back to it without ever leaving the switch."""
        if not is_resting:
            self._returns.clear()
            return piece
        self._returns[piece.key] += 1
        if self._returns[piece.key] > _RETURNS:
            raise ConvergenceError(
                f"odeint: the solver did not converge at t = {point.t:g}: the function pushes the solution onto a "
                "switch from both sides, so that it chatters or slides along it, as in dry friction. Smooth the "
                "switch, with np.tanh for np.sign, or give the sliding motion a branch of its own."
            )
        return piece
