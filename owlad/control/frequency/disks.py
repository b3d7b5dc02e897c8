"""Disk margins: how much the gain and the phase of a loop can change together.

The loop stays stable for every factor f = (1 + (1 − σ)δ/2) / (1 − (1 + σ)δ/2) with |δ| < α, where σ is the skew
and 1/α is the peak of |S + (σ − 1)/2|. See Seiler, Packard and Gahinet, "An Introduction to Disk Margins" (2020).
"""

from typing import Any

import numpy as np

from owlad.control.arguments import every_item, real
from owlad.control.derivative_checks import doubtful
from owlad.control.frequency.hinf import peak_gain
from owlad.control.frequency.ops import search_op
from owlad.control.frequency.peaks import is_stable
from owlad.control.frequency.polynomials import read_vetted
from owlad.control.frequency.response import along_axis
from owlad.control.lti.balancing import balanced
from owlad.control.lti.connections import feedback
from owlad.control.lti.instability import or_infinite
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, read
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError, UnsupportedError
from owlad.transforms.arguments import release

_NAME = "disk_margins"
_TIED = (
    "disk_margins: the two loops limit the margin equally, so it has a kink here unless the parameters move them "
    "alike. The result is a subgradient."
)


def disk_margins(L: Any, omega: Any = None, skew: Any = 0.0, returnall: bool = False) -> tuple[Value, Value, Value]:
    """The disk margin of a loop gain, and the gain and phase margins that it guarantees.

    All three are zero if the closed loop is unstable.

    Parameters
    ----------
    L
        One loop; or two, which may change at once and independently.
    omega
        The frequencies over which the worst case is taken. Without them it is taken over all, exactly.
        Two loops need them.
    skew
        0 weighs a rise and a fall in gain alike, 1 gives the peak of S, and −1 that of T.
    returnall
        Whether to give the margins at each of `omega`.

    Returns
    -------
    DM, DGM, DPM
        The size α of the disk, the gain margin in decibels and the phase margin in degrees.

    Examples
    --------
    >>> from owlad.control import tf
    >>> np.round(disk_margins(tf([25], [1, 10, 10, 10])), 4)
    array([ 0.4581,  4.0508, 25.8017])
    """
    loop = read_vetted(_NAME, L, loop=True)
    skew = cast(real(_NAME, "skew", skew), loop.A.dtype)
    _check(loop, omega, skew, returnall)
    S = read(_NAME, feedback(1, balanced(loop)))
    skewed = StateSpace(S.A, S.B, S.C, S.D + (skew - 1) / 2 * np.eye(len(S.D), dtype=S.D.dtype), S.dt)
    if omega is None:
        peak = peak_gain(_NAME, skewed, "inf")
    else:
        # An unstable loop may have a pole at one of the frequencies, so a harmless one stands in for it.
        discrete = is_discrete(S)
        (stable,) = _is_stable(*matrices(balanced(S)), discrete=discrete)
        A = np.where(stable, S.A, (discrete - 1) * np.eye(len(S.A), dtype=S.A.dtype))
        gains, tied = _structured_gain(along_axis(_NAME, StateSpace(A, S.B, S.C, skewed.D, S.dt), omega))
        if not returnall:
            tied = tied & (gains == np.max(gains, initial=0))
        gains = doubtful(gains, tied & stable, _TIED)
        peak = or_infinite(_NAME, gains if returnall else np.max(gains, initial=0), stable, S)
    alpha, gain, phase = _from_peak(peak, skew)
    return release(alpha), release(gain), release(phase)


def _check(loop: StateSpace, omega: Any, skew: Value, returnall: bool) -> None:
    outputs, inputs = loop.D.shape
    if outputs != inputs or not inputs:
        raise ShapeError(f"{_NAME}: a loop gain has as many outputs as inputs, but this has {outputs} and {inputs}.")
    if inputs > 2:
        raise UnsupportedError(
            f"{_NAME}: {inputs} loops at once need the structured singular value, which has a closed form only for "
            "two. Break one loop at a time; or take 1 / hinf_norm(S + (skew − 1) / 2 · I), which is a lower bound."
        )
    if omega is None and (returnall or inputs == 2):
        raise ArgumentError(f"{_NAME}: give the frequencies omega, which returnall and a pair of loops both need.")
    if skew.shape or not np.all(every_item(np.isfinite(skew))):
        raise ArgumentError(f"{_NAME}: skew must be one finite number. Use owlad.vmap for several.")


def _structured_gain(M: Value) -> tuple[Value, Value]:
    """The structured singular value μ at each frequency, and where its two branches meet.

    For two loops, μ is the least largest singular value of DMD⁻¹ over diagonal D. The determinant does not depend on
    D, so the best D is that of the least Frobenius norm, which makes the off-diagonal entries equal in size.
    """
    if len(M) == 1:
        return np.abs(M[0, 0]), np.zeros(M.shape[-1], bool)
    a, d, coupling = M[0, 0], M[1, 1], M[0, 1] * M[1, 0]
    # The squares of the two singular values add up to `total`, and differ by the root of `gap`.
    first, second, link = (a * np.conj(a)).real, (d * np.conj(d)).real, np.abs(coupling)
    total = first + second + 2 * link
    gap = (first - second) ** 2 + 4 * (link * (first + second) + 2 * (np.conj(a * d) * coupling).real)
    tied = gap <= np.finfo(total.dtype).eps * total**2
    square = (total + np.where(tied, 0, np.sqrt(np.where(tied, 1, gap)))) / 2
    return np.where(square > 0, np.sqrt(np.where(square > 0, square, 1)), 0), tied


def _from_peak(peak: Value, skew: Value) -> tuple[Value, Value, Value]:
    """The three margins. Dummy values keep NaN out of the branches that are not taken."""
    bounded = peak > 0
    alpha = 1 / np.where(bounded, peak, 1)
    # The disk meets the real axis at (1 − a) / (1 + b) and at (1 + a) / (1 − b).
    a, b = alpha * (1 - skew) / 2, alpha * (1 + skew) / 2
    finite = bounded & ((1 - a) * (1 + b) > 0) & ((1 + a) * (1 - b) > 0)
    p, q = np.where(finite, a, 0), np.where(finite, b, 0)
    # A positive skew allows more of a rise than of a fall, so the fall limits the margin.
    gain = 20 * np.log10(np.where(skew >= 0, (1 + q) / (1 - p), (1 + p) / (1 - q)))
    meets = bounded & (alpha**2 < 4 * (1 + a * b))  # The disk's edge meets the unit circle.
    phase = np.arcsin(np.where(meets, alpha, 0) / (2 * np.sqrt(np.where(meets, 1 + a * b, 1)))) * (360 / np.pi)
    return np.where(bounded, alpha, np.inf), np.where(finite, gain, np.inf), np.where(meets, phase, np.inf)


_is_stable = search_op("closed_loop_is_stable", _NAME, lambda G: is_stable(G, "inf"), "?")
