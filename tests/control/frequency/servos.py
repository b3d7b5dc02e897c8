"""Random servo loops, the forms in which one can be written, and their exact margins from mpmath.

`python -m tests.control.frequency.servos 500` surveys that many loops in every form.
"""

import collections
import functools
import itertools
import sys
import warnings
from typing import NamedTuple

import mpmath
import numpy as np
import scipy.signal

import owlad
from owlad import control
from owlad.control.lti.balancing import balanced


class Servo(NamedTuple):
    """A gain, and sections that each have zeros and poles, in the s or z plane."""

    gain: float
    sections: list
    dt: float

    @property
    def zeros(self):
        return np.array([root for zeros, _ in self.sections for root in zeros], complex)

    @property
    def poles(self):
        return np.array([root for _, poles in self.sections for root in poles], complex)

    def __call__(self, omega):
        point = (np.exp(1j * omega * self.dt) if self.dt else 1j * omega) + np.zeros((1, 1))
        return self.gain * np.prod(point.T - self.zeros, axis=1) / np.prod(point.T - self.poles, axis=1)


def pair(frequency, damping):
    return list(frequency * np.roots([1, 2 * damping, 1]))


def servo(seed, sampled):
    """A loop that crosses over near a random frequency between 10⁻³ and 10⁶ rad/s."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    lead, slow, mode, notch = between(2, 5), between(0.03, 0.4), between(2, 30), between(0.9, 1.1)
    plants = [
        [([], [0]), ([], [0]), ([-1 / lead], [-lead])],
        [([], [0]), ([], [-between(0.3, 10)])],
        [([], [-slow]), ([], [-between(1, 10)])],
        [([], [slow])],  # Unstable, so that the phase crosses over at 0.
        [([-slow], [0]), ([-1.3 * slow], [0]), ([], [0])],  # Conditionally stable.
    ]
    extras = [
        (0.5, [([-between(0.02, 0.2)], [0])]),
        (0.6, [([], [-between(5, 100)])]),
        (0.5, [([], pair(mode, between(1e-3, 0.1)))]),
        (0.3, [(pair(mode * notch, between(1e-3, 0.05)), pair(mode * notch, 0.6))]),
        (0.3, [(pair(1.7 * mode, between(1e-4, 0.01)), pair(1.9 * mode, between(1e-4, 0.01)))]),
        (0.2, [([between(2, 20)], [-between(5, 50)])]),
    ]
    sections = plants[rng.integers(len(plants))] + [part for p, parts in extras if rng.random() < p for part in parts]
    frequency = between(1e-3, 1e6)
    if sampled:
        step = between(1e-4, 1) if rng.random() < 0.6 else between(0.05, 1)
        sections = [(np.exp(step * np.array(z)), np.exp(step * np.array(p))) for z, p in sections]
        sections += [([], [0])] * rng.integers(3) + [([-between(0.3, 3)], [0])] * rng.integers(2)
    else:
        if rng.random() < 0.6:  # A delay, as Padé's approximation of order 3.
            real, *complex_pair = sorted(np.roots([1, 12, 60, 120]) / between(0.01, 0.4), key=lambda r: abs(r.imag))
            sections += [([-real.real], [real.real]), (-np.array(complex_pair), complex_pair)]
        sections = [(frequency * np.array(z), frequency * np.array(p)) for z, p in sections]
    loop = Servo(1.0, sections, step / frequency if sampled else 0)
    # The sign is that of negative feedback, but for a few.
    flips = sum(root.imag == 0 and root.real > (1 if sampled else 0) for root in loop.zeros) + (rng.random() < 0.05)
    return loop._replace(gain=(-1) ** flips * between(0.5, 2) / abs(loop(frequency)[0]))


def polynomial(loop):
    return control.tf(loop.gain * np.poly(loop.zeros).real, np.poly(loop.poles).real, loop.dt)


def zpk(loop):
    return scipy.signal.ZerosPolesGain(loop.zeros, loop.poles, loop.gain, **{"dt": loop.dt} if loop.dt else {})


def chain(loop):
    parts = [control.tf(np.poly(z).real, np.poly(p).real, loop.dt) for z, p in loop.sections]
    return control.series(loop.gain, *map(control.ss, parts))


def scaled(loop):
    """The sections in series, with states in units that differ by up to twenty decades."""
    sys = chain(loop)
    units = 10 ** np.random.default_rng(0).uniform(-10, 10, len(sys.A))
    return control.ss(sys.A * units / units[:, None], sys.B / units[:, None], sys.C * units, sys.D, sys.dt)


def rotated(loop):
    """The sections in series, in states of like size that are then mixed."""
    sys = balanced(chain(loop))
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal(sys.A.shape))[0]
    shift = bool(loop.dt) * np.eye(len(turn))
    return control.ss(turn.T @ (sys.A - shift) @ turn + shift, turn.T @ sys.B, sys.C @ turn, sys.D, sys.dt)


FORMS = [polynomial, zpk, chain, scaled, rotated]


def exact_margins(loop):
    """What `stability_margins` should give, from the roots of polynomials in x = v², whose coefficients are exact."""
    with mpmath.workprec(6000):
        unit = mpmath.mpf(np.median([abs(p - bool(loop.dt)) for p in loop.poles if p != bool(loop.dt)] or [1]))

        def factor(root):  # s − root or z − root as a polynomial in v / unit, without its denominator.
            root = mpmath.mpc(root)
            return np.array([1j * unit * (1 + root), 1 - root] if loop.dt else [1j * unit, -root])

        missing = [np.array([-1j * unit, 1])] * (len(loop.poles) - len(loop.zeros)) * bool(loop.dt)
        num = functools.reduce(np.convolve, [*map(factor, loop.zeros), *missing], np.array([mpmath.mpc(loop.gain)]))
        den = functools.reduce(np.convolve, map(factor, loop.poles))
        num = np.concatenate([[0] * (len(den) - len(num)), num])

        def L(v):
            return num[0] / den[0] if v == np.inf else np.polyval([*num], v) / np.polyval([*den], v)

        def omega(v):
            return 2 * mpmath.atan(unit * v) / loop.dt if loop.dt else unit * v

        def square(p):
            return np.convolve(p, np.conj(p))

        def slope(p):
            return p[:-1] * np.arange(len(p) - 1, 0, -1)

        def smallest(found, size, key):
            v = min(found, key=lambda v: key(size(v)), default=None)
            return (np.inf, np.nan) if v is None else (float(size(v)), float(omega(v)))

        zero = [0] if den[-1] else []
        real = [*zero, *_positive_roots(np.convolve(num, np.conj(den))[:-1] / 1j), *[np.inf] * bool(loop.dt)]
        gm, wpc = smallest([v for v in real if L(v).real < 0], lambda v: 1 / abs(L(v)), lambda g: abs(mpmath.log(g)))
        unity = _positive_roots(square(num) - square(den))
        pm, wgc = smallest(unity, lambda v: mpmath.degrees(mpmath.arg(-L(v))), abs)
        above, below = square(num + den), square(den)
        turns = _positive_roots((np.convolve(slope(above), below) - np.convolve(above, slope(below)))[:-1])
        minima = [v for v in turns if abs(1 + L(v)) < abs(1 + L(v * (1 + mpmath.mpf(1e-12))))]
        ends = [v for v in [*zero, np.inf] if abs(1 + L(v)) < 1]
        sm, wms = smallest(minima + ends, lambda v: abs(1 + L(v)), abs)
    return gm, pm, sm, wpc, wgc, wms


def _positive_roots(p):
    """Those of the even part of the real part of the polynomial `p`, isolated by Descartes' rule of signs."""
    p = [c.real for c in p[::-1][::2][::-1]]

    def shifted(p, by):  # The coefficients of p(x + by).
        p = list(p)
        for end in range(len(p), 1, -1):
            for i in range(1, end):
                p[i] += by * p[i - 1]
        return p

    def within(a, b):
        stretched = [c * (b - a) ** k for k, c in enumerate(shifted(p, a)[::-1])]
        signs = [c > 0 for c in shifted(stretched, 1) if c]
        changes = sum(x != y for x, y in itertools.pairwise(signs))
        if changes > 1:
            return within(a, mpmath.sqrt(a * b)) + within(mpmath.sqrt(a * b), b)
        for _ in range(70 * changes):
            middle = mpmath.sqrt(a * b)
            a, b = (middle, b) if (np.polyval(p, middle) > 0) == signs[0] else (a, middle)
        return [mpmath.sqrt(a)] * changes

    with mpmath.workdps(100):
        return within(mpmath.mpf("1.1e-30"), mpmath.mpf("1.3e30"))


def verdict(form, loop, exact):
    """How far the margins in one form are from `exact`, as a fraction; or None after an error or a warning."""
    try:
        with warnings.catch_warnings(action="error", category=owlad.DerivativeWarning):
            got = np.array(control.stability_margins(form(loop)))
    except (owlad.OwladError, owlad.DerivativeWarning):
        return None
    got, exact = got[:5], np.array(exact[:5])
    same = (got == exact) | (np.isnan(got) & np.isnan(exact))
    with np.errstate(all="ignore"):
        errors = np.abs(got - exact) / np.maximum(np.abs(exact), [0, 180 / np.pi, 0, 0, 0])
    return np.nan_to_num(np.where(same, 0, errors), nan=np.inf).max()


def survey(seeds):
    tally = collections.defaultdict(list)
    for seed in seeds:
        for sampled in (False, True):
            loop = servo(seed, sampled)
            exact = exact_margins(loop)
            for form in FORMS:
                tally["sampled" if sampled else "continuous", form.__name__].append(verdict(form, loop, exact))
    for (kind, form), errors in tally.items():
        given = {seed: error for seed, error in zip(seeds, errors, strict=True) if error is not None}
        loose = [seed for seed, error in given.items() if error > 1e-6]
        wrong = [seed for seed, error in given.items() if error > 1e-2]
        print(
            f"{kind:>10} {form:<10} loud {len(errors) - len(given):3}, beyond 1e-6 {len(loose):3}, "
            f"worst {max(given.values(), default=0):.1e}, wrong {wrong}"
        )


if __name__ == "__main__":
    survey(range(*map(int, sys.argv[1:])))
