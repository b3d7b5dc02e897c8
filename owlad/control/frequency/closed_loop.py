"""Check margins against the poles of the closed loop, which owe nothing to a search along the axis.

The loop k·L has a pole on the axis just where L = −1/k. So there is one at a margin, and short of the margin the number
of unstable poles does not change. That holds for a loop that is unstable, too.
"""

import numpy as np
import scipy.linalg

from owlad.control.frequency.curve import Curve
from owlad.control.frequency.search import ill_conditioned

INSIDE = 1e-4
"""How far short of a margin, as a fraction of it, the poles are counted."""

LARGEST = 1e6
"""Gain margins are checked up to this factor. Beyond it, a crossover that rounding could remove counts as none."""


def check_gain_margin(G: Curve, factor: float) -> None:
    """Raise unless the gain can change by `factor`, up or down, before a pole crosses the axis."""
    reach = min(factor, LARGEST) ** (1 - INSIDE)
    _check_counts(G, [1 / reach, 1, reach])


def check_phase_margin(G: Curve, angle: float) -> None:
    """Raise unless the phase can change by `angle`, in radians, before a pole crosses the axis."""
    _check_counts(G, [1, np.exp(1j * min(angle, np.pi) * (1 - INSIDE))])


def check_crossover(G: Curve, v: float, k: complex) -> None:
    """Raise unless the loop k·L has a pole at the frequency `v`."""
    point = np.exp(2j * np.arctan(v)) if G.discrete else 1j * v
    if _is_well_posed(G, k):
        poles, errors = _poles(G, k)
        if np.all(np.abs(poles - point) > errors + G.trust * min(v, 1 if G.discrete else v)):
            raise ill_conditioned(G, "at the margin, the closed loop lacks the pole that it should have", v)


def _check_counts(G: Curve, gains: list[complex]) -> None:
    surely, possibly = 0, len(G.A)
    for poles, errors in (_poles(G, k) for k in gains if _is_well_posed(G, k)):
        growth = np.abs(poles) - 1 if G.discrete else poles.real
        surely = max(surely, int(np.sum(growth > errors)))
        possibly = min(possibly, int(np.sum(growth >= -errors)))
    if surely > possibly:
        raise ill_conditioned(G, "a pole of the closed loop crosses the axis short of the margin that was found")


def _is_well_posed(G: Curve, k: complex) -> bool:
    return len(G.A) > 0 and abs(1 + k * G.D.item()) > G.tie


def _poles(G: Curve, k: complex) -> tuple[np.ndarray, np.ndarray]:
    """The poles of the closed loop, and how far rounding could have moved each."""
    feedback = G.B @ G.C * (k / (1 + k * G.D.item()))
    sizes = np.abs(G.A) + np.abs(feedback)
    scale = scipy.linalg.lapack.dgebal(sizes * ~np.eye(len(sizes), dtype=bool), scale=1)[3]
    ratios = scale / scale[:, None]
    poles, left, right = scipy.linalg.eig((G.A - feedback) * ratios, left=True, check_finite=False)
    overlaps = np.abs(np.sum(left.conj() * right, axis=0))
    return poles, 100 * G.eps * np.linalg.norm(sizes * ratios) / overlaps
