"""What a survey finds: the smooth stretches of an ODE's solution, and the crossings between them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from owlad.solvers.ode.legs import Point
from owlad.solvers.switches.piecewise import Piece


@dataclass
class Crossing:
    """The end of a stretch, where `margin` of its piece changes sign between `before` and `after`.

    Attributes
    ----------
    find_rate
        Gives the `rate`, which few switches need. It is None if the margin did not pass through 0.
    band
        The size below which the margin may as well be 0.
    is_resting, is_quiet
        The margin has been about that small in the whole stretch, or in its last step.
    ends_domain, starts_domain
        The old piece has no value beyond the switch, as √h has none; or the new one has none before it.
    is_stiff
        The function has rates far above the solution's, which magnify the state's error in its value.
    """

    before: Point
    after: Point
    margin: int
    find_rate: Callable[[], float | None] | None = None
    band: float = 0.0
    jumps: bool = False
    is_resting: bool = False
    is_quiet: bool = False
    ends_domain: bool = False
    starts_domain: bool = False
    is_stiff: bool = False

    @functools.cached_property
    def rate(self) -> float | None:
        """How fast the switching function changes, if the solution cuts the switch and does not graze it."""
        return self.find_rate() if self.find_rate else None


class Touch(NamedTuple):
    """A `margin` comes to 0 at `point`, and turns back. If it moves, derivatives of this `order` do not exist."""

    point: Point
    margin: int
    order: int


@dataclass
class Stretch:
    """A piece of the function, and where it ends. The solution `touches` some of its bounds without crossing them."""

    piece: Piece
    leaves_domain: bool  # The piece has no value somewhere beyond its ends.
    crossing: Crossing | None = None
    touches: list[Touch] = field(default_factory=list)
