"""A solver's function as a set of smooth pieces: which piece holds at a point, where it ends, and which comes next.

    piecewise = Piecewise(f, varying=[0, 1])      # f(t, y, *parameters) -> list; t and y vary
    piece = piecewise.at([t, y, *parameters])     # on plain values
    piece.path.f(t, y, *parameters, *piece.outcomes)          # smooth, on traced values too
    piece.margins(piece.path.switches(t, y, *parameters, *piece.outcomes)[0])    # all ≥ 0 while the piece holds
    following = piecewise.after(piece, [t, y, *parameters], [margin])

The outcomes are operands, so pieces that differ only in those share one path, and with it what has been recorded.
"""

import collections
import contextlib
import functools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from owlad.core.level import live, recording
from owlad.core.spec import Function, Value, Values
from owlad.errors import OwladError, TracingError
from owlad.kinks.reports import without_checks
from owlad.solvers.switches.level import Deciding, Followed, Reading, Site

MAX_PATHS = 512
"""The most paths through one function that are kept, each with its recordings."""

OUT_OF_DOMAIN = (ArithmeticError, ValueError, LookupError, AssertionError, OwladError)
"""What a piece may raise beyond its ends, where the function itself would not run it."""


class _OffPath(TracingError):
    """A run has met other decisions than the path's own, by a branch on something that is not followed."""


@dataclass(eq=False)
class _Replay:
    """Runs `function` with given outcomes at these `sites`, which follow its own operands."""

    function: Function
    varying: Collection[int]
    kinks: bool
    sites: Sequence[Site]

    def strictly(self, *operands: Value) -> Values:
        """The function's results with the outcomes held."""
        return self._run(self._level(operands), operands)

    def stretched(self, t: Value, *operands: Value) -> Values:
        """The slope by a clock that stands for t + a + b (t − start). Those three are the last operands."""
        start, a, b = operands[-3:]
        return [(1 + b) * y for y in self.strictly(t + a + b * (t - start), *operands[:-3])]

    def delayed(self, t: Value, *operands: Value) -> Values:
        """As `strictly`, at a time that is later by the last operand."""
        return self.strictly(t + operands[-1], *operands[:-1])

    def values(self, *operands: Value) -> Values:
        """The switching values of each site. Those that follow a step out of a domain are missing."""
        level = self._level(operands)
        try:
            self._run(level, operands)
        except _OffPath:
            raise
        except OUT_OF_DOMAIN:
            if recording() or not level.values:
                raise
        return level.values

    def leniently(self, *operands: Value) -> Values:
        """As `strictly`. Where the piece cannot be continued, as √h cannot below 0, the function's own results."""
        with contextlib.suppress(*OUT_OF_DOMAIN):
            results = self.strictly(*operands)
            if all(np.isfinite(y).all() for y in results):
                return results
        return self.unheld(*operands)

    def unheld(self, *operands: Value) -> Values:
        """The function's own results, whatever the outcomes."""
        return self.function(*operands[: len(operands) - len(self.sites)])

    def joined_values(self, *operands: Value) -> Values:
        """All the switching values as one vector, with NaN for the missing. Off the path, it is below every bound."""
        try:
            values = self.values(*operands)
        except _OffPath:
            if recording():
                raise
            return [np.full(_size(self.sites) + 1, -np.inf)]
        missing = np.full(_size(self.sites[len(values) :]), np.nan)
        return [np.concatenate([*map(np.ravel, values), missing, np.ones(1)])]

    def _level(self, operands: Values) -> Deciding:
        ahead = zip(self.sites, operands[len(operands) - len(self.sites) :], strict=True)

        def decide(site: Site, x: Value) -> Value:
            expected, outcome = next(ahead, (None, None))
            if site != expected:
                raise _OffPath("The function took another path.")
            return outcome

        return Deciding(decide, self.kinks)

    def _run(self, level: Deciding, operands: Values) -> Values:
        results = _run(level, self.function, self.varying, operands[: len(operands) - len(self.sites)])
        if len(level.sites) < len(self.sites):
            raise _OffPath("The function took another path.")
        return results


class Path:
    """One way through the Python code of a function. `number` others were met before it.

    Its functions are those of `_Replay`. Each is one object, under which its recordings are kept.
    """

    def __init__(self, replay: _Replay, number: int) -> None:
        self.sites, self.sizes, self.number = replay.sites, [math.prod(x.shape) for x in replay.sites], number
        self.strictly, self.f = replay.strictly, replay.leniently
        self.delayed, self.stretched = replay.delayed, replay.stretched
        self.values, self.switches, self.unheld = replay.values, replay.joined_values, replay.unheld


def _size(sites: Sequence[Site]) -> int:
    return sum(math.prod(site.shape) for site in sites)


def _run(level: Deciding, f: Function, varying: Collection[int], operands: Values) -> Values:
    inputs = [Followed(x, level) if i in varying else x for i, x in enumerate(operands)]
    with np.errstate(all="ignore"):
        return [level.peeled(y) for y in without_checks(functools.partial(level.run, f, inputs))]


@dataclass(eq=False)
class Piece:
    """A path with an outcome for each of its sites.

    Each finite bound of an entry gives a margin: margin i is ``signs[i] * (values[entries[i]] - bounds[i])``. The last
    one is 1 on the path and −∞ off it.
    """

    path: Path
    outcomes: list[np.ndarray]

    def __post_init__(self) -> None:
        pairs = [site.bounds(np.ravel(x)) for site, x in zip(self.path.sites, self.outcomes, strict=True)]
        low = np.concatenate([*(low for low, _ in pairs), [0.0]])
        high = np.concatenate([*(high for _, high in pairs), [np.inf]])
        self.entries, is_upper = np.nonzero(np.isfinite(np.stack([low, high], 1)))
        self.signs = 1.0 - 2 * is_upper
        self.bounds = np.where(is_upper, high[self.entries], low[self.entries])
        self.site_of = np.searchsorted(np.cumsum(self.path.sizes), self.entries, "right")

    def margins(self, values: np.ndarray) -> np.ndarray:
        """How far the joined switching `values`, or each row of them, lie inside their bounds."""
        return self.signs * (values[..., self.entries] - self.bounds)

    def place(self, margin: int) -> tuple[int, int]:
        """The site that a margin belongs to, and the entry within it."""
        site = int(self.site_of[margin])
        return site, int(self.entries[margin]) - sum(self.path.sizes[:site])

    def switching_function(self, margin: int) -> Function:
        """The function, of the path's operands, that is constant where `margin` is. It gives one number."""
        site, entry = self.place(margin)
        return lambda *operands: np.ravel(self.path.values(*operands)[site])[entry]

    @property
    def key(self) -> Hashable:
        return self.path, *(x.tobytes() for x in self.outcomes)


def operands_of(piece: Piece, parameters: Values) -> Values:
    """What a piece's functions take after the time and the state."""
    return [*parameters, *[x[()] for x in piece.outcomes]]


@dataclass(eq=False)
class Piecewise:
    """The function ``f(*operands) -> list``, whose decisions on the `varying` operands are followed.

    Without `kinks`, ops such as `abs` and `maximum` are left to themselves.
    """

    f: Function
    varying: Collection[int]
    kinks: bool = True
    _paths: dict[Hashable, Path] = field(default_factory=dict)

    @functools.cached_property
    def without_kinks(self) -> "Piecewise":
        """The same function, with only its jumps followed."""
        return Piecewise(self.f, self.varying, kinks=False)

    def at(self, operands: Values) -> Piece:
        """The piece that holds at these plain operands."""
        return self._note(operands, lambda site, x: site.outcome(x))[0]

    def is_smooth(self, operands: Values) -> bool:
        """Whether the function has one piece for all operands of these types."""
        piece, reads = self._note(operands, lambda site, x: site.outcome(x), read_operands=True)
        return not (piece.path.sites or reads)

    def after(self, piece: Piece, operands: Values, margins: Sequence[int]) -> Piece:
        """The piece beyond these `margins`, which belong to one site, at operands where they are about 0.

        Any other switch that is on its bound stays as it was. It may move at another rate, so it has to have a turn
        of its own.
        """
        index, sites = int(piece.site_of[margins[0]]), piece.path.sites
        outcomes = [x.copy() for x in piece.outcomes]
        flat, entries = outcomes[index].reshape(-1), piece.entries[margins] - sum(piece.path.sizes[:index])
        flat[entries] = sites[index].beyond(flat[entries], -piece.signs[margins])
        earlier = iter(outcomes[: index + 1])
        later: dict[Hashable, collections.deque[Value]] = collections.defaultdict(collections.deque)
        values = piece.path.values(*operands, *piece.outcomes)
        for site, x, outcome in list(zip(sites, values, outcomes, strict=False))[index + 1 :]:
            later[site, x.tobytes()].append(outcome)

        def decide(site: Site, x: Value) -> Value:
            if (outcome := next(earlier, None)) is not None:
                return outcome
            unmoved = later[site, x.tobytes()]
            return unmoved.popleft() if unmoved else site.outcome(x)

        return self._note(operands, decide)[0]

    def _note(
        self, operands: Values, decide: Callable[[Site, Value], Value], read_operands: bool = False
    ) -> tuple[Piece, list[bytes]]:
        reading, outcomes = Reading(), []

        def noting(site: Site, x: Value) -> Value:
            outcomes.append(np.array(decide(site, reading.peeled(x)), float))
            return Followed(outcomes[-1][()], reading)

        if read_operands:
            operands = [Followed(x, reading) if i not in self.varying and i else x for i, x in enumerate(operands)]
        level = Deciding(noting, self.kinks)
        reading.while_open(lambda: list(map(live, _run(level, self.f, self.varying, operands))))
        key, path = (
            (*level.sites, *reading.reads),
            Path(_Replay(self.f, self.varying, self.kinks, level.sites), len(self._paths)),
        )
        path = self._paths.setdefault(key, path) if len(self._paths) < MAX_PATHS else self._paths.get(key, path)
        return Piece(path, outcomes), reading.reads
