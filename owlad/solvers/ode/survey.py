"""Integrate an ODE with switches on plain numbers, and divide its solution into smooth stretches.

Each stretch solves one piece of the function, up to where a margin of that piece becomes negative.
"""

import collections
import functools
from collections.abc import Hashable

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError
from owlad.solvers.ode.legs import Functions, Leg, Point
from owlad.solvers.ode.sensitivities import Integration
from owlad.solvers.ode.stretches import Crossing, Stretch, Touch
from owlad.solvers.problem import join
from owlad.solvers.switches.crossings import is_transversal, rate_of
from owlad.solvers.switches.piecewise import OUT_OF_DOMAIN, Path, Piece, Piecewise, operands_of

MAX_SWITCHES = 10_000
"""The most switches in one solve."""

MAX_KINKS = 200
"""The most times that the state may cross a switch at which the function is continuous, if they need not be found."""

_MOST_FAINT_KINKS = 40  # Those that are crossed by less than the tolerance are likely to be noise.
_STIFF = 100  # The fastest rate, times the length of a stretch.
_MOST_RETURNS = 4


class TooManyKinks(ConvergenceError):
    """The function is continuous at all the switches so far, and the solver would be quicker without finding them."""


class Survey:
    """One solve. It fills `rows` with the state at each of the `times`, and lists the `stretches`.

    With `all_kinks`, it goes on however many kinks there are.
    """

    def __init__(
        self, way: Piecewise, method: Integration, times: np.ndarray, parameters: Values, all_kinks: bool
    ) -> None:
        self.way, self.method, self.times, self.parameters = way, method, times, parameters
        self.stretches: list[Stretch] = []
        self.rows: list[np.ndarray] = []
        self.has_jumps, self._kinks, self._all_kinks = False, 0, all_kinks
        self._faint_kinks = 0
        self._span = self._step = abs(times[-1] - times[0])
        self._slack: dict[Path, np.ndarray] = {}  # By site. Noise must not make a solution switch to and fro.
        self._returns: collections.Counter[Hashable] = collections.Counter()

    def run(self, y0: Value) -> None:
        """Solve from `y0` at the first time."""
        start = Point(self.times[0], y0)
        functions = self._functions(self.way.at([*start, *self.parameters]), start)
        while len(self.stretches) <= MAX_SWITCHES:
            piece = functions.piece
            slack = self._slack.setdefault(piece.path, np.zeros(len(piece.path.sites) + 1))[piece.site_of]
            leg = Leg(functions, start, self.times[-1], slack)
            leg.run(self._span)
            self.stretches.append(stretch := Stretch(piece, leg.functions.leaves_domain, touches=self._touches(leg)))
            elapsed = self.times[len(self.rows) :] - start.t
            self.rows += map(leg.vector_at, elapsed[abs(elapsed) <= abs(leg.bracket.after)] if leg.bracket else elapsed)
            if not leg.bracket:
                return
            self._step, start = leg.step or self._step, leg.point_at(leg.bracket.after)
            stretch.crossing = Crossing(leg.point_at(leg.bracket.before), start, int(leg.bracket.margins[0]))
            functions = self._cross(leg, stretch.crossing)
        raise ConvergenceError(
            f"odeint: the function has switched {MAX_SWITCHES:,} times, which is the limit, by t = {start.t:g}. "
            "If it chatters there, smooth it. Otherwise solve over shorter intervals."
        )

    def _functions(self, piece: Piece, point: Point) -> Functions:
        return Functions(piece, self.method, point, self.parameters)

    def _cross(self, leg: Leg, crossing: Crossing) -> Functions:
        """Describe a crossing, and give the piece that follows it."""
        piece, margin, before, after = leg.piece, crossing.margin, crossing.before, crossing.after
        if self._has_leapt(leg, crossing):
            holding = self.way.at([*after, *self.parameters])
            self._check_sliding(holding, after, after.t == leg.start.t)
            return self._functions(holding, after)
        band, peak = self._bands(leg, before)[margin], leg.scan.peaks[margin]
        following = self._following(piece, after, margin)
        crossing.jumps = jumps = self._jumps(leg, before, following, after)
        # A loose tolerance may exceed all of a margin's travel, which is still more than a tie.
        slack, site = self._slack[piece.path], piece.site_of[margin]
        has_travelled = peak - slack[site] > 1e-3 * band and abs(after.t - leg.start.t) > 1e-6 * self._span
        crossing.band, crossing.is_quiet = band, leg.swings[margin] <= 100 * band
        crossing.is_resting = peak <= band and not (has_travelled and jumps)
        noise = min(band, peak / 20) if has_travelled else band
        step = None if 0 in self.way.varying else max(1e-4 * self._step, 64 * abs(np.spacing(before.t)))
        crossing.find_rate = functools.partial(_rate, piece, margin, before, self.parameters, noise, self._span, step)
        crossing.is_stiff = has_travelled and self._is_stiff(leg, before)
        if crossing.is_stiff and (rate := _rate_along(leg, margin, before, noise)) is not None:
            crossing.find_rate = functools.partial(float, rate)
        crossing.ends_domain = leg.functions.own_slope(after.t, join([after.y])) is None
        crossing.starts_domain = self._has_no_past(following, after)
        if crossing.is_resting and crossing.ends_domain and self._has_settled():
            raise _sliding(after)
        self.has_jumps |= jumps
        self._kinks += band > 1e-13 * peak and not jumps  # The band of a switch in time is only rounding.
        self._faint_kinks += peak <= band and has_travelled and not jumps
        has_too_many = self._kinks > MAX_KINKS or self._faint_kinks > _MOST_FAINT_KINKS
        if has_too_many and not self._all_kinks and (self.way.kinks or not self.has_jumps):
            raise TooManyKinks(f"odeint: the function has too many kinks, by t = {after.t:g}.")
        if (
            crossing.is_quiet
            and not jumps
            and (self._faint_kinks > _MOST_FAINT_KINKS or self._returns or crossing.rate is None)
        ):
            # Within its slack the wrong piece holds, so that grows only while it proves too small.
            slack[site] = max(slack[site], min(3 * band, max(100 * slack[site], 1e-6 * band)))
        self._check_sliding(following.piece, after, crossing.is_resting and not has_travelled)
        return following

    def _is_stiff(self, leg: Leg, point: Point) -> bool:
        """Whether the stretch is far longer than the function's fastest time scale at its end."""
        allowed = self.method.atol + self.method.stepper.rtol * np.abs(vector := join([point.y]))
        move = allowed * np.random.default_rng(0).uniform(0.5, 1, len(vector))
        here, growth = leg.functions.slope(point.t, vector), 1.0
        for _ in range(4):  # The power method. Its last two steps are averaged, since an oscillator's differ.
            move = leg.functions.slope(point.t, vector + move) - here
            if not 0 < (rate := np.abs(move / allowed).max()) < np.inf:
                return False
            move, squared, growth = move / rate, rate * growth, rate
        return bool(np.sqrt(squared) * abs(point.t - leg.start.t) > _STIFF)

    def _has_settled(self) -> bool:
        """Whether the stretch before this one came to rest on a branch point, as two tanks do that level out."""
        last = self.stretches[-2].crossing if len(self.stretches) > 1 else None
        return bool(last and last.ends_domain and not last.is_resting and last.rate is None)

    def _has_no_past(self, functions: Functions, point: Point) -> bool:
        """Whether a piece has no value just before `point`, on the solution that it would have had."""
        back, vector = -1e-8 * (self.times[-1] - self.times[0]), join([point.y])
        slope = functions.own_slope(point.t, vector)
        return slope is not None and functions.own_slope(point.t + back, vector + back * slope) is None

    def _has_leapt(self, leg: Leg, crossing: Crossing) -> bool:
        """Whether the margin has not passed through 0 but over it, because of a switch that was not seen."""
        before, after, margin = crossing.before, crossing.after, crossing.margin
        sides = [leg.piece.margins(leg.functions.switches(t, join([y]))) for t, y in (before, after)]
        share = max(1e-3, 100 * abs(after.t - before.t) / self._step)
        size = max(leg.scan.peaks[margin], leg.swings[margin])
        return bool(sides[1][-1] < 0 or sides[0][margin] - sides[1][margin] > share * size > 0)

    def _following(self, piece: Piece, point: Point, margin: int) -> Functions:
        """The piece beyond a margin. If that cannot run, as one between two equal switches may not, the true one."""
        operands = [*point, *self.parameters]
        try:
            following = self._functions(self.way.after(piece, operands, [margin]), point)
        except OUT_OF_DOMAIN:
            return self._functions(self.way.at(operands), point)
        if following.own_slope(point.t, join([point.y])) is not None:
            return following
        holding = self.way.at(operands)
        return following if holding.key == piece.key else self._functions(holding, point)

    def _check_sliding(self, piece: Piece, point: Point, is_resting: bool) -> None:
        """Raise if the solution keeps coming back to `piece` without ever leaving the switch."""
        if not is_resting:
            self._returns.clear()
            return
        self._returns[piece.key] += 1
        if self._returns[piece.key] > _MOST_RETURNS:
            raise _sliding(point)

    def _touches(self, leg: Leg) -> list[Touch]:
        """Where margins have come so near to 0 that the exact solution may have crossed them."""
        touches, scan = [], leg.scan
        for margin in np.flatnonzero(scan.dips[:-1] < 0.01 * scan.peaks[:-1]).tolist():
            point = leg.point_at(place := scan.dip_places[margin])
            if scan.dips[margin] > (band := self._bands(leg, point)[margin]):
                continue
            if self._jumps(leg, point, self._following(leg.piece, point, margin), point):
                touches.append(Touch(point, margin, 1))
            elif all(scan.margins(place + s / 20)[margin] > 100 * band for s in (-place, scan.place - place)):
                touches.append(Touch(point, margin, 2))  # It is not just noise about a kink that has been reached.
        return touches

    def _noise(self, f: Function, point: Point) -> np.ndarray:
        """How much the error that is allowed in the state could change ``f(t, vector)``."""
        vector = join([point.y])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (3, len(vector)))
        moves = (self.method.atol + self.method.stepper.rtol * np.abs(vector)) * signs
        changes = np.array([f(point.t, vector + move) for move in (*moves, -moves[0])]) - f(point.t, vector)
        return np.abs(np.where(np.isfinite(changes), changes, 0)).max(0)

    def _bands(self, leg: Leg, point: Point) -> np.ndarray:
        """The size below which each margin may as well be 0. Errors add up over many steps, so it is generous."""
        noise, peaks = self._noise(leg.functions.switches, point)[leg.piece.entries], leg.scan.peaks
        return np.maximum(3 * noise, np.minimum(1000 * noise, 1e-6 * peaks)) + 1e-14 * peaks

    def _jumps(self, leg: Leg, before: Point, following: Functions, after: Point) -> bool:
        """Whether the function is discontinuous between two pieces. No term depends on this, only warnings do."""
        new = following.slope
        slopes = leg.functions.slope(before.t, join([before.y])), new(after.t, join([after.y]))
        sizes = 1e-13 * np.abs(slopes).max(0) + 1e-3 * self.method.atol / self._span
        if np.all((change := np.abs(slopes[1] - slopes[0])) <= sizes):
            return False
        drift = np.abs(new(after.t + 64 * (after.t - before.t), join([after.y])) - slopes[1])
        return bool(
            np.any(change > 30 * (self._noise(leg.functions.slope, before) + self._noise(new, after)) + drift + sizes)
        )


def _rate(
    piece: Piece, margin: int, point: Point, parameters: Values, band: float, span: float, step: float | None
) -> float | None:
    """How fast a switching function changes; None if the solution only grazes the switch."""
    f, g, operands = piece.path.f, piece.switching_function(margin), operands_of(piece, parameters)
    return rate_of(f, g, *point, operands, step) if is_transversal(f, g, *point, operands, band, span, step) else None


def _rate_along(leg: Leg, margin: int, point: Point, band: float) -> float | None:
    """Roughly as `_rate`, from the solver's interpolant and not from the function."""
    s = point.t - leg.start.t
    for h in s * np.geomspace(1e-4, 0.5, 13):
        here, near, far = (leg.scan.margins(s - k * h)[margin] for k in range(3))
        if (rise := near - here) > band:
            return -leg.piece.signs[margin] * rise / h if abs(far - near - rise) < rise / 2 else None
    return None


def _sliding(point: Point) -> ConvergenceError:
    return ConvergenceError(
        f"odeint: the solver did not converge at t = {point.t:g}: the function pushes the solution onto a switch from "
        "both sides, so that it chatters or slides along it, as in dry friction. Smooth the switch, with np.tanh for "
        "np.sign, or give the sliding motion a branch of its own."
    )
