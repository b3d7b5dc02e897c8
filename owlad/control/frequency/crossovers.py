"""The crossovers of a plain loop gain L, and its closest approaches to −1, each checked before it is given."""

from typing import NamedTuple

import numpy as np

from owlad.control.frequency import closed_loop
from owlad.control.frequency.curve import Curve
from owlad.control.frequency.search import (
    BAND,
    SIGNIFICANT,
    UNSURE,
    backbone,
    ill_conditioned,
    local_minima,
    middles,
    near_axis,
    sign_changes,
)

MAX_ROUNDS = 4


class Crossover(NamedTuple):
    """A frequency, the size of its margin, whether it moves with the system, and whether it could vanish."""

    v: float
    size: float = np.nan
    moves: bool = True
    fragile: bool = False


_FAR = Crossover(np.inf, moves=False)


def phase_crossovers(G: Curve) -> list[Crossover]:
    """Where L is real and negative, with the size |log |L||. If L(∞) is, a pole can cross the axis through ∞."""
    roots = _prepare(G)
    found, unsure = [], _unsure(G, roots, real=True)
    far = [_FAR] if len(G.A) and (G.discrete or G.D.item() < 0) else []
    for place in [_origin(G, roots), *map(Crossover, sign_changes(G, roots, None)), *far]:
        L, noise = _scalar(G, place.v)
        if noise < G.trust * -L.real:
            found.append(place._replace(size=abs(np.log(abs(L)))))
        elif place.v and L.real < noise:  # A pole or a zero on the axis changes the sign too, but at no finite gain.
            unsure.append((place.v, L))
    least = _least(found)
    factor = np.exp(least.size) if least else np.inf
    reach = min(factor, closed_loop.LARGEST)
    _refuse_within(G, unsure, 1 / reach, reach)
    closed_loop.check_gain_margin(G, factor)
    if least and factor == reach and not least.fragile:
        closed_loop.check_crossover(G, least.v, 1 / abs(_scalar(G, least.v)[0]))
    return found


def gain_crossovers(G: Curve) -> list[Crossover]:
    """Where |L| = 1, with the size |∠−L|."""
    roots = _prepare(G)
    _refuse_within(G, _unsure(G, roots, real=False), 1, 1)
    values = {v: trusted(G, v) for v in sign_changes(G, roots, 1.0)}
    found = [Crossover(v, abs(np.angle(-L))) for v, L in values.items()]
    least = _least(found)
    closed_loop.check_phase_margin(G, least.size if least else np.inf)
    if least:
        closed_loop.check_crossover(G, least.v, -np.exp(-1j * np.angle(values[least.v])))
    return found


def closest_approaches(G: Curve) -> list[Crossover]:
    """The local minima of |G|, for G = 1 + L. An end of the axis counts if |G| is less than 1 there."""
    roots = _prepare(G)
    ends, more = _closest_ends(G, roots), np.zeros(0)
    for _ in range(MAX_ROUNDS):
        found = ends + [Crossover(v, abs(_scalar(G, v)[0])) for v in local_minima(G, roots, more) if 0 < v < np.inf]
        level = min([1.0, *(crossover.size for crossover in found)]) * (1 - BAND)
        if not (missed := _beneath(G, level)).size:
            break
        more = np.concatenate([more, missed])
    else:
        raise ill_conditioned(G, "the search does not find the closest approach to −1", missed[0])
    _refuse_within(G, _unsure(G, roots, real=False), 0, level)
    if least := _least(found):
        trusted(G, least.v, beside=G.trust)
    return sorted(found)


def _beneath(G: Curve, level: float) -> np.ndarray:
    """A frequency in each range where |G| is below `level`. A pencil gives those ranges, with no sweep."""
    v = middles(near_axis(G.crossings(level))) if level else np.zeros(0)
    L, noise = (x.ravel() for x in G.with_noise(v))
    return v[np.abs(L) + SIGNIFICANT * noise < level]


def _closest_ends(G: Curve, roots: np.ndarray) -> list[Crossover]:
    ends = []
    for end, inward in ((_origin(G, roots), 1), (_FAR, -1)):
        L, noise = _scalar(G, end.v)
        if abs(L) + SIGNIFICANT * noise < 1 and G.tie < 1 - abs(L):
            changes = G.gains(backbone(G, roots))[::inward] - abs(L)
            changes = changes[np.abs(changes) > SIGNIFICANT * noise]
            if not changes.size or changes[0] > 0:
                ends.append(end._replace(size=abs(L)))
    return ends


def _prepare(G: Curve) -> np.ndarray:
    """Reduce G for a search, and give its poles and zeros."""
    G.reduce()
    return np.concatenate([G.poles, G.zeros()])


def _least(found: list[Crossover]) -> Crossover | None:
    return min(found, key=lambda crossover: crossover.size, default=None)


def _scalar(G: Curve, v: float) -> tuple[complex, float]:
    L, noise = G.at(v)
    return L.item(), noise


def trusted(G: Curve, v: float, beside: float = 1.0) -> complex:
    """L at `v`, or an error if the system's entries do not determine it. A smaller gain counts as `beside`."""
    L, noise = _scalar(G, v)
    if not noise < G.trust * max(abs(L), beside):
        raise ill_conditioned(G, UNSURE, v)
    return L


def _origin(G: Curve, roots: np.ndarray) -> Crossover:
    """The end of the axis at ω = 0.

    Where an integrator cancels, as a PI controller's does with no I, L has a limit there but no value.
    A frequency far below every other pole and zero then stands in for 0.
    """
    L, noise = _scalar(G, 0.0)
    if not noise < G.trust * abs(L):
        sizes = np.abs(roots)
        v = 1e-5 * sizes[sizes > G.tie * G.centre].min(initial=G.centre)
        (L, noise), (lower, _) = _scalar(G, v), _scalar(G, v / 2)
        if noise < G.trust * abs(L) and abs(L - lower) < 1e-3 * abs(L):
            return Crossover(v, moves=False, fragile=True)
    return Crossover(0.0, moves=False)


def _unsure(G: Curve, roots: np.ndarray, real: bool) -> list[tuple[float, complex]]:
    """Frequencies at which the entries do not determine L, and L there. If `real`, L could be real at each."""
    v = backbone(G, roots)
    v = v[v > G.tie * np.abs(G.A).max(initial=0)]  # Below this, no integrator can be told from a lag.
    L, noise = (x.ravel() for x in G.with_noise(v))
    unsure = noise > G.trust * np.abs(L)
    if real:
        unsure &= (np.abs(L.imag) < SIGNIFICANT * noise) & (L.real < SIGNIFICANT * noise)
    return list(zip(v[unsure], L[unsure], strict=True))


def _refuse_within(G: Curve, unsure: list[tuple[float, complex]], low: float, high: float) -> None:
    """Raise if |L| could lie between `low` and `high` at one of the frequencies where it is `unsure`."""
    for v, L in unsure:
        least, most = G.bounds(v, abs(L))
        if least <= high and most >= low:
            raise ill_conditioned(G, UNSURE, v)
