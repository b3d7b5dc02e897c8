"""Find the frequencies of peaks and crossings, on plain arrays.

Two methods that fail in different ways say where to look. Each frequency at which the gain meets a level, or the
response is real, is an eigenvalue of a pencil. And between the frequencies of a sweep that is fine near each pole and
zero, the response can do little. Both only bracket a frequency, and Brent's method refines it.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import scipy.optimize

from owlad.control.frequency.curve import NEGLIGIBLE, Curve
from owlad.errors import ConvergenceError, LinAlgError
from owlad.solvers.roots.scipy_search import weakly

BAND = 1e-6
"""The search for peaks looks wherever the gain is within this fraction of the best so far."""

PER_DECADE = 8
FINE = np.concatenate([-(2.0 ** np.arange(-1, 30)), [0.1], 2.0 ** np.arange(-1, 30)])
COARSE = np.array([-1, 0.1, 1])
"""Where a sweep samples a lightly damped pole or zero, in units of its distance from the axis."""

REMOTE = 10.0 ** np.arange(-30, 31, 3)
"""A gain that is very large or very small can put a crossing this far from every pole and zero."""

CLOSEST = 1e-9
"""A sweep keeps this fraction of its frequency away from an undamped pole or zero."""

SIGNIFICANT = 8
"""A difference counts if it is this many times the noise."""

MAX_LEVELS = 50

UNSURE = "rounding its entries could change the response"


def backbone(G: Curve, roots: np.ndarray) -> np.ndarray:
    """Frequencies in equal ratios, from two decades below the poles and zeros `roots` to two above."""
    decades = np.log10(np.abs(roots[roots != 0]) / G.centre).clip(-12, 12)
    low, high = np.floor(decades.min(initial=0)) - 2, np.ceil(decades.max(initial=0)) + 2
    return G.centre * 10 ** np.arange(low, high, 1 / PER_DECADE)


def sweep(G: Curve, roots: np.ndarray, pattern: np.ndarray = FINE) -> np.ndarray:
    """The `backbone`, with more frequencies near each lightly damped root."""
    light = roots[np.abs(roots.real) < 0.3 * roots.imag]
    offsets = np.maximum(np.abs(light.real) / light.imag, CLOSEST)[:, None] * pattern
    near = (light.imag[:, None] * (1 + offsets))[np.abs(offsets) < 0.4]
    return np.unique([*backbone(G, roots), *near])


def middles(cuts: np.ndarray) -> np.ndarray:
    """A frequency well inside each of the ranges into which the candidates `cuts` divide the axis."""
    v = np.unique(cuts.imag)
    return np.concatenate([v[:1] / 2, np.sqrt(v[:-1]) * np.sqrt(v[1:]), v[-1:] * 2])


def near_axis(cuts: np.ndarray) -> np.ndarray:
    """The candidates that rounding may have moved off the axis."""
    return cuts[np.abs(cuts.real) < 0.1 * cuts.imag]


def root_between(f: Callable[[float], float], a: float, b: float, within: float = 1e-300) -> float:
    """The frequency between `a` and `b` at which `f` changes sign, to the last digit unless `within` allows more."""
    return scipy.optimize.brentq(weakly(f), a, b, xtol=within, rtol=4 * np.finfo(float).eps, maxiter=1000)


def sign_changes(G: Curve, roots: np.ndarray, level: float | None) -> list[float]:
    """The frequencies at which a scalar |G| passes `level`, or for None Im G passes zero, by more than rounding."""

    def residual(L: np.ndarray) -> np.ndarray:
        return L.imag if level is None else np.abs(L) - level

    def refine(a: float, b: float, exactly: bool) -> float:
        def bounded(v: float) -> float:
            L = (G.at(v)[0] if exactly else G.values(np.array([v]))).reshape(())
            return residual(L) / (abs(L) + (level or 0)) if np.isfinite(L) and L else 0.0

        return root_between(bounded, a, b)

    cuts = near_axis(G.crossings(level))
    v = np.unique(
        [*sweep(G, roots), *G.centre * REMOTE, *middles(cuts), *cuts.imag * (1 - BAND), *cuts.imag * (1 + BAND)]
    )
    L, noise = (x.ravel() for x in G.with_noise(v))
    known = np.abs(residual(L)) > SIGNIFICANT * noise
    v, signs, noisy = v[known], residual(L[known]) > 0, (noise > NEGLIGIBLE * np.abs(L))[known]
    return [refine(v[i], v[i + 1], noisy[i] or noisy[i + 1]) for i in np.flatnonzero(signs[:-1] != signs[1:])]


def local_peaks(G: Curve) -> dict[float, float]:
    """The gain at both ends of the axis, and at local peaks that include all of the highest.

    A sweep gives the first. Then comes the level-set method of Boyd, Balakrishnan, Bruinsma and Steinbuch:
    climb in each range where the gain exceeds the best found, until no range does.
    """
    v = sweep(G, G.poles, COARSE)
    gains = G.gains(v)
    highest = v[np.argmax(gains)]
    starts = [highest] if gains.max() > G.gains(np.array([0, np.inf])).max() else []
    peaks: dict[float, float] = {}
    seen, best = gains.max(), 0.0
    for _ in range(MAX_LEVELS):
        summits = [summit for summit in [0.0, np.inf, *(climb(G, start) for start in starts)] if summit not in peaks]
        for summit, gain in zip(summits, G.gains(np.array(summits)), strict=True):
            peaks[summit] = float(np.linalg.norm(G.at(summit)[0], 2) if 0.99 * seen < gain < np.inf else gain)
        if max(peaks.values()) <= best * (1 + BAND / 2):
            break
        best = max(peaks.values())
        cuts = near_axis(G.crossings(best * (1 - BAND)))
        v = middles(cuts)
        gains = G.gains(v)
        # A range is climbed unless it is the top of a peak that is known already.
        known = np.searchsorted(np.unique(cuts.imag), [summit for summit in peaks if 0 < summit < np.inf])
        starts = list(v[gains > best * np.where(np.isin(np.arange(len(v)), known), 1 + BAND / 1000, 1 - BAND)])
    else:
        raise ConvergenceError(f"{G.name}: the search for the peak did not converge. Remove states with minreal.")
    if seen > best * (1 + BAND) and seen > best + SIGNIFICANT * G.at(highest)[1]:
        raise ill_conditioned(G, "a sweep finds a higher gain than the search for the peak does")
    return peaks


def local_minima(G: Curve, roots: np.ndarray, more: np.ndarray) -> list[float]:
    """The frequencies at which a scalar |G| is least, by more than rounding. The search also tries `more`."""
    v = np.unique([*sweep(G, roots), *more])
    L, noise = (x.ravel() for x in G.with_noise(v))
    known = noise < np.abs(L)
    v, gains, noise = v[known], np.abs(L[known]), noise[known]
    steps = np.diff(gains)
    clear = np.flatnonzero(np.abs(steps) > SIGNIFICANT * (noise[:-1] + noise[1:]))
    dips = [i + np.argmin(gains[i : j + 1]) for i, j in itertools.pairwise(clear) if steps[i] < 0 < steps[j]]
    return [climb(G, v[i], up=-1, step=np.log(min(v[i + 1] / v[i], v[i] / v[i - 1])) / 2) for i in dips]


def climb(G: Curve, v: float, up: int = 1, step: float = 2) -> float:
    """The frequency of a local peak uphill from `v`, or of a trough if `up` is −1. It may be 0 or ∞."""
    sizes = np.abs(G.poles[G.poles != 0])
    low, high = 1e-9 * sizes.min(initial=v), 1e9 * sizes.max(initial=v)
    slope = functools.cache(G.slope)
    direction = up * np.sign(slope(v))
    # The gain changes little over a fraction of the distance to the nearest pole.
    step = np.clip(min(step, np.abs(G.poles - 1j * v).min(initial=v) / v / 8), 1e-12, 2)
    while abs(direction) == 1:
        ahead = v * np.exp(direction * step)
        if not low < ahead < high:
            return 0.0 if ahead <= low else np.inf
        if up * direction * slope(ahead) <= 0:
            return root_between(slope, v, ahead, within=1e-13 * abs(ahead - v))
        v, step = ahead, min(2 * step, 2)
    return v


def ill_conditioned(G: Curve, symptom: str, v: float | None = None) -> LinAlgError:
    """The error for a result that the system's entries do not determine."""
    where = "" if v is None else f" near {2 * np.arctan(v):.3g} rad a sample" if G.discrete else f" near ω = {v:.3g}"
    return LinAlgError(
        f"{G.name}: the system is too ill-conditioned, as it is written, for the result to be trusted: {symptom}"
        f"{where}. A sampled polynomial of high order is the usual cause. Build the system from zpk or from "
        "sections of low order, in double precision, and sample it last, with c2d."
    )
