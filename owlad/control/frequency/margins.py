"""Gain and phase margins. Their derivatives include the change in the crossover frequencies."""

import itertools
from typing import Any

import numpy as np
import scipy.linalg

from owlad.control.derivative_checks import doubtful
from owlad.control.frequency.ops import frequency_op, response_at, search_op
from owlad.control.frequency.search import ORDINARY, Response, between, ranges, root_between
from owlad.control.lti.statespace import is_discrete, matrices, period, read
from owlad.core.spec import Function, Value
from owlad.errors import ShapeError
from owlad.transforms.arguments import release

_TIED = (
    "margin: two crossovers give margins of the same size, so the smaller may change from one to the other "
    "here. The result is the derivative at the lower frequency."
)
_BEYOND = 100
Crossover = tuple[float, bool, bool, bool, bool]


def margin(sys: Any) -> tuple[Value, Value, Value, Value]:
    """The stability margins of a loop gain L with one input and one output.

    Of several crossovers, the smallest margin is given. Where there is none, the margin is
    infinite and its frequency NaN. Derivatives of every order allow for the change in those frequencies.

    Returns
    -------
    gm
        The gain margin 1 / |L| where L is real and negative, as a ratio and not in decibels.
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
    sys = read("margin", sys)
    if sys.D.shape != (1, 1):
        raise ShapeError(
            f"margin: the loop must have one input and one output, but has (outputs, inputs) = {sys.D.shape}. "
            "Break one loop at a time, or use hinf_norm of the sensitivity function."
        )
    system, discrete = matrices(sys), is_discrete(sys)

    def crossover(find: Function, follow: Function, measure: Function) -> tuple[Value, Value]:
        hint, far, moves, found, tied = find(*system, discrete=discrete)
        v = follow(hint, far, moves, *system, discrete=discrete)
        size = measure(np.where(found, _loop(v, far, *system, discrete=discrete), -1))
        omega = np.where(far, np.pi, 2 * np.arctan(v)) / period(sys) if discrete else v
        size, omega = np.where(found, size, np.inf), np.where(found, omega, np.nan)
        return release(doubtful(size, tied, _TIED)), release(doubtful(omega, tied, _TIED))

    gm, wcg = crossover(_find_phase_crossover, _phase_crossover, lambda L: 1 / np.abs(L))
    pm, wcp = crossover(_find_gain_crossover, _gain_crossover, _phase_margin)
    return gm, pm, wcg, wcp


def _loop(*args: Value, discrete: bool) -> Value:
    return response_at(*args, discrete=discrete)[..., 0, 0]


def _phase_margin(L: Value) -> Value:
    return np.arctan2(-L.imag, -L.real) * (180 / np.pi)


def _imaginary_part(L: Value) -> Value:
    return L.imag


def _excess_gain(L: Value) -> Value:
    return np.abs(L) - 1


def _roots(G: Response, level: float | None, residual: Function) -> dict[float, complex]:
    """L at each frequency where ``residual(L)`` passes through zero, and does so by more than rounding."""
    if not len(G.A):
        return {}
    poles = G.as_frequencies(scipy.linalg.eigvals(G.A))
    probes = {between(a, b) for a, b in ranges(np.concatenate([G.crossings(level), poles]).imag)}
    # Rounding can push the pencil's eigenvalues off the axis, as it does for a fast-sampled transfer function.
    if (corners := np.abs(poles[poles != 0])).size:
        probes |= {corners.min() / _BEYOND, *corners, corners.max() * _BEYOND}
    signs = []
    for v in sorted(probes):
        L, noise = G.with_noise(v)
        if abs(residual(L)) > noise:
            signs.append((v, residual(L) > 0))

    def scaled(v: float) -> float:
        # Bounded, so that a pole or a zero on the axis is a jump, which is filtered out below.
        L = G.at(v).item()
        return residual(L) / (abs(L) + (level or 0)) if np.isfinite(L) and L else 0.0

    roots = [root_between(scaled, a, b) for (a, left), (b, right) in itertools.pairwise(signs) if left != right]
    values = {v: G.with_noise(v) for v in roots}
    if level:  # No pole or zero carries |L| across a level, so each change of sign is a crossing.
        return {v: L for v, (L, _) in values.items() if np.isfinite(L)}
    return {v: L for v, (L, noise) in values.items() if max(noise, abs(residual(L))) < 0.1 * abs(L)}


def _smallest(G: Response, margins: dict[float, float]) -> Crossover:
    """The frequency of the smallest margin, and four flags: `far`, `moves`, `found` and `tied`.

    They say that the frequency is ∞; that it varies with the system; that there is a crossover; and
    that another has the same margin.
    """
    if not margins:
        return ORDINARY, False, False, False, False
    least = min(margins.values())
    rivals = [v for v, size in margins.items() if size <= least + G.tie * (1 + least)]
    v = min(rivals)
    return 0.0 if v == np.inf else v, v == np.inf, 0 < v < np.inf, True, len(rivals) > 1


def _search_phase(G: Response) -> Crossover:
    values = _roots(G, None, _imaginary_part)
    for v in (0.0, np.inf) if G.discrete and len(G.A) else (0.0,):  # L is real at these.
        L, noise = G.with_noise(v) if len(G.A) else (G.D.item(), 0.0)
        if abs(L) > noise:
            values[v] = L
    return _smallest(G, {v: abs(np.log(-L.real)) for v, L in values.items() if L.real < 0})


def _search_gain(G: Response) -> Crossover:
    return _smallest(G, {v: abs(_phase_margin(L)) for v, L in _roots(G, 1.0, _excess_gain).items()})


_find_phase_crossover = search_op("find_phase_crossover", "margin", _search_phase, "f????")
_find_gain_crossover = search_op("find_gain_crossover", "margin", _search_gain, "f????")
_phase_crossover = frequency_op("phase_crossover", lambda *args, **kw: _imaginary_part(_loop(*args, **kw)))
_gain_crossover = frequency_op("gain_crossover", lambda *args, **kw: _excess_gain(_loop(*args, **kw)))
