"""Stability margins and the bandwidth. Their derivatives include the change in the frequencies that define them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from owlad.control.arguments import every_item, real
from owlad.control.derivative_checks import doubtful
from owlad.control.frequency.crossovers import Crossover, closest_approaches, gain_crossovers, phase_crossovers, trusted
from owlad.control.frequency.curve import ORDINARY, Curve
from owlad.control.frequency.ops import exact_scalar_at, frequency_op, radians, scalar_at, search_op
from owlad.control.frequency.polynomials import read_vetted
from owlad.control.frequency.search import SIGNIFICANT, backbone
from owlad.control.lti.balancing import balanced
from owlad.control.lti.responses import dcgain
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, period
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.modes.forward import push_forward
from owlad.transforms.arguments import release

_TIED = (
    "{}: two crossovers give margins of the same size, or an integrator cancels, so the margin may pass from one "
    "crossover to another here. The result is the derivative at the lower frequency."
)


def margin(sys: Any) -> tuple[Value, Value, Value, Value]:
    """The stability margins of a loop gain L with one input and one output.

    Of several crossovers, the smallest margin is given. Where there is none, the margin is
    infinite and its frequency NaN. Derivatives of every order allow for the change in those frequencies.

    Returns
    -------
    gm
        The gain margin 1 / |L| where L is real and negative, as a ratio and not in decibels. Both ends of the axis
        count, so its frequency may be 0 or ∞.
    pm
        The phase margin 180° + ∠L where |L| = 1, in degrees.
    wcg, wcp
        The frequencies of the two, in radians per unit of time.

    Examples
    --------
    >>> from owlad.control import tf
    >>> np.round(margin(tf([2], [1, 3, 2, 0])), 4)
    array([ 3.    , 32.6131,  1.4142,  0.7494])
    """
    sys = _read_single("margin", sys)
    floor = np.zeros((), sys.A.dtype)
    (gm, wcg), (pm, wcp) = (_margins("margin", kind, sys, floor) for kind in (_GAIN, _PHASE))
    return release(gm), release(pm), release(wcg), release(wcp)


def stability_margins(
    sysdata: Any, returnall: bool = False, epsw: Any = 0.0, method: str = "best"
) -> tuple[Value, Value, Value, Value, Value, Value]:
    """The margins of `margin`, and the distance of the Nyquist curve from −1.

    Parameters
    ----------
    sysdata
        The loop gain L, with one input and one output.
    returnall
        Whether to give a vector of each kind, in order of frequency, and not only its smallest margin.
        Under `vmap`, the shorter vectors end in infinite margins at frequencies of NaN.
    epsw
        Frequencies below this are left out.
    method
        Accepted as python-control's argument. There is only one method here.

    Returns
    -------
    gm, pm, sm, wpc, wgc, wms
        The gain margin, the phase margin and the least |1 + L|, and then their frequencies.

    Examples
    --------
    >>> from owlad.control import tf
    >>> np.round(stability_margins(tf([2], [1, 3, 2, 0])), 4)
    array([ 3.    , 32.6131,  0.4325,  1.4142,  0.7494,  0.9253])
    """
    name = "stability_margins"
    if method not in ("best", "poly", "frd"):
        raise ArgumentError(f"{name}: method must be 'best', 'poly' or 'frd', not {method!r}.")
    sys = _read_single(name, sysdata)
    floor = cast(real(name, "epsw", epsw), sys.A.dtype)
    if floor.shape or not np.all(every_item(floor >= 0)):
        raise ArgumentError(f"{name}: epsw must be one frequency that is not negative.")
    if is_discrete(sys):
        angle = floor * period(sys)
        floor = np.where(angle > np.pi, np.nan, np.abs(np.tan(angle / 2)))  # No frequency is at or above NaN.
    loops = (_GAIN, sys), (_PHASE, sys), (_DISTANCE, StateSpace(sys.A, sys.B, sys.C, sys.D + 1, sys.dt))
    (gm, wpc), (pm, wgc), (sm, wms) = (_margins(name, *loop, floor, bool(returnall)) for loop in loops)
    return release(gm), release(pm), release(sm), release(wpc), release(wgc), release(wms)


def bandwidth(sys: Any, dbdrop: Any = -3) -> Value:
    """The first frequency at which the gain is `dbdrop` decibels from its steady-state value.

    It is infinite if the gain never falls so far, and NaN if the steady-state gain is infinite.

    Examples
    --------
    >>> from owlad.control import tf
    >>> print(bandwidth(tf([1], [1, 1])).round(6))
    0.997628
    """
    sys = _read_single("bandwidth", sys, loop=False)
    drop = cast(real("bandwidth", "dbdrop", dbdrop), sys.A.dtype)
    if drop.shape or not np.all(every_item((drop < 0) & (drop > -np.inf))):
        raise ArgumentError("bandwidth: dbdrop must be one negative number of decibels, such as -3.")
    steady, discrete = real("bandwidth", "the gain", dcgain(sys)), is_discrete(sys)
    usable = np.isfinite(steady) & (steady != 0)
    level = np.abs(np.where(usable, steady, 1)) * 10 ** (drop / 20)
    # The scaled system crosses over at that level. Without one, the search still refuses an ill-conditioned system.
    system = sys.A, sys.B, sys.C / level, sys.D / level
    hint, far, moves, found, _ = _find_bandwidth(*system, discrete=discrete)
    omega = radians(sys, _PHASE.follow(hint, far, moves, *system, discrete=discrete), far)
    return release(np.where(np.isfinite(steady), np.where(found & usable, omega, np.inf), np.nan))


def _read_single(name: str, sys: Any, loop: bool = True) -> StateSpace:
    """A system with one input and one output, balanced."""
    sys = read_vetted(name, sys, loop)
    if sys.D.shape != (1, 1):
        advice = "Break one loop at a time, or use disk_margins." if loop else "Choose one, as in sys[0, 0]."
        raise ShapeError(
            f"{name}: the system must have one input and one output, not (outputs, inputs) = {sys.D.shape}. {advice}"
        )
    return balanced(sys)


class _Kind(NamedTuple):
    """A kind of margin: the ops that find its frequency and that differentiate it, and its size from L there."""

    find: Function
    follow: Function
    measure: Function


def _margins(name: str, kind: _Kind, sys: StateSpace, floor: Value, every: bool = False) -> tuple[Value, Value]:
    """The smallest margin of one kind and its frequency; or a vector of each."""
    system, discrete = matrices(sys), is_discrete(sys)

    def one(hint: Value, far: Value, moves: Value, found: Value, tied: Value) -> tuple[Value, Value]:
        v = kind.follow(hint, far, moves, *system, discrete=discrete)
        size = kind.measure(np.where(found, exact_scalar_at(v, far, *system, discrete=discrete), -1))
        size = np.where(found, size, np.inf)
        omega = np.where(found, radians(sys, np.where(moves, v, 0), far), np.nan)
        return doubtful(size, tied, _TIED.format(name)), doubtful(omega, tied, _TIED.format(name))

    hints = kind.find(*system, floor, discrete=discrete, name=name, every=every)
    if not every:
        return one(*hints)
    count = int(every_item(np.sum(hints[3])).max(initial=0))
    pairs = [one(*(hint[i] for hint in hints)) for i in range(max(count, 1))]
    return np.stack([size for size, _ in pairs])[:count], np.stack([omega for _, omega in pairs])[:count]


def _hint(crossover: Crossover | None, tied: bool = False) -> tuple[float, bool, bool, bool, bool]:
    """A frequency, and four flags: `far`, `moves`, `found` and `tied`.

    They say that the frequency is ∞; that it varies with the system; that there is a crossover; and
    that another could take its place.
    """
    if crossover is None:
        return ORDINARY, False, False, False, False
    far = crossover.v == np.inf
    return 0.0 if far else crossover.v, far, crossover.moves, True, tied or crossover.fragile


def _choose(search: Function, G: Curve, floor: float = 0.0, every: bool = False) -> tuple[Any, ...]:
    """The hint for the smallest margin at or above the frequency `floor`; or vectors with the hints for all."""
    found = [crossover for crossover in search(G) if crossover.v >= floor]
    if every:
        slots = [*found, *[None] * (2 * len(G.A) + 2 - len(found))]
        return tuple(map(np.array, zip(*map(_hint, slots), strict=True)))
    least = min((crossover.size for crossover in found), default=0)
    rivals = [crossover for crossover in found if crossover.size <= least + G.tie * (1 + least)]
    return _hint(min(rivals, default=None), len(rivals) > 1)


def _first_crossover(G: Curve) -> tuple[float, bool, bool, bool, bool]:
    steady, noise = G.at(0.0)
    if abs(steady.item()) < SIGNIFICANT * noise and noise < G.tie * G.gains(backbone(G, G.poles)).max():
        return _hint(None)  # The steady-state gain is zero but for rounding.
    first = min(gain_crossovers(G), default=None)
    trusted(G, first.v / 10 if first else G.centre / 10)  # The level is only as good as the gain in the pass band.
    return _hint(first)


def _distance_slope(v: Value, *rest: Value, discrete: bool) -> Value:
    """|G|·d|G|/dv."""
    ones = np.ones(v.shape, v.dtype)[()]
    (G,), (change,) = push_forward(lambda v: [scalar_at(v, *rest, discrete=discrete)], [v], [ones])
    return (np.conj(G) * change).real


def _kind(label: str, search: Function, residual: Function, measure: Function) -> _Kind:
    find = search_op(f"find_{label}", "margin", partial(_choose, search), "f????", numbers=1)
    return _Kind(find, frequency_op(label, residual), measure)


_GAIN = _kind(
    "phase_crossover", phase_crossovers, lambda *args, **kw: scalar_at(*args, **kw).imag, lambda L: 1 / np.abs(L)
)
_PHASE = _kind(
    "gain_crossover",
    gain_crossovers,
    lambda *args, **kw: np.abs(scalar_at(*args, **kw)) - 1,
    lambda L: np.arctan2(-L.imag, -L.real) * (180 / np.pi),
)
_DISTANCE = _kind("closest_approach", closest_approaches, _distance_slope, np.abs)
_find_bandwidth = search_op("find_bandwidth", "bandwidth", _first_crossover, "f????")
