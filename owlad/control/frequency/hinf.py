"""The H∞ norm. Its derivatives include the change in the peak's frequency and in its singular vectors."""

from typing import Any

import numpy as np

from owlad import linalg
from owlad.builders.builtin import build_siso
from owlad.control.derivative_checks import doubtful
from owlad.control.frequency.ops import frequency_op, hinted_op, response_at, search_op
from owlad.control.frequency.peaks import highest_peak
from owlad.control.frequency.polynomials import read_vetted
from owlad.control.lti.balancing import balanced
from owlad.control.lti.instability import or_infinite
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.transforms.arguments import release

_TIED = (
    "{}: the peak is reached at more than one frequency, or by a repeated singular value, so the norm "
    "has a kink here unless the parameters move those alike. The result is a subgradient."
)
_FLAT = (
    "hinf_norm: the peak is flat, as a Butterworth filter's is, so the norm may have no derivative beyond the "
    "first. The result holds the peak's frequency fixed."
)


def hinf_norm(sys: Any, unstable: str = "raise") -> Value:
    """The H∞ norm of a stable system: the peak over frequency of the largest singular value of G.

    The peak may be at ω = 0, at ∞ or at the Nyquist frequency. Derivatives of every order allow
    for the change in that frequency. Where two peaks or two singular values tie, they come with a
    `DerivativeWarning`.

    Parameters
    ----------
    unstable : "raise" or "inf"
        What an unstable system gives: an error, or an infinite norm whose derivatives are zero.
        The second lets an optimiser or a `vmap` pass through such a point.

    Examples
    --------
    >>> from owlad.control import tf
    >>> print(hinf_norm(tf([1], [1, 1.2, 1])).round(6))  # 1 / (2ζ√(1 − ζ²))
    1.041667
    """
    if unstable not in ("raise", "inf"):
        raise ArgumentError(f"hinf_norm: unstable must be 'raise' or 'inf', not {unstable!r}.")
    return release(peak_gain("hinf_norm", read_vetted("hinf_norm", sys, loop=False), unstable))


def peak_gain(name: str, sys: StateSpace, unstable: str) -> Value:
    """The H∞ norm, for the function `name`."""
    sys = balanced(sys)
    system, discrete = matrices(sys), is_discrete(sys)
    *found, tied = _find_peak(*system, discrete=discrete, name=name, unstable=unstable)
    peak = doubtful(_peak(*found, *system, discrete=discrete), tied, _TIED.format(name))
    return or_infinite(name, peak, np.isfinite(found[0]), sys)


def _adjoint(x: Value) -> Value:
    return np.conj(x).mT


def _trace(x: Value) -> Value:
    return np.trace(x, axis1=-2, axis2=-1).real[..., None, None]


def _projector_ff(H: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(H)
    leading = values >= values[..., -1:] * (1 - np.finfo(values.dtype).eps ** (2 / 3))
    return (vectors * leading[..., None, :]) @ _adjoint(vectors)


def _projector_rule(H: Value, P: Value, change: Value) -> Value:
    # dP = S·dH·P + P·dH·S with S = (λI − H)⁺, a map that is its own adjoint. Adding λP makes
    # λI − H invertible and leaves S alone. No other eigenvalue needs to be simple.
    identity = np.eye(H.shape[-1], dtype=H.dtype)
    top = _trace(P @ H) / _trace(P)
    shifted = np.where(top > 0, top, 1) * (identity + P) - H
    half = linalg.linsolve(shifted, (identity - P) @ (change + _adjoint(change)) @ P) / 2
    return half + _adjoint(half)


_projector = build_siso(
    "leading_projector",
    _projector_ff,
    lambda cp, ap, at: _projector_rule(ap, cp, at),
    lambda ap, cp, ca: _projector_rule(ap, cp, ca),
    cores=(2,),
)
"""The projector onto the leading eigenspace of a positive semidefinite matrix."""


def _leading_part(G: Value) -> Value:
    """σ·u·wᴴ for the leading singular triple of G, which is σ times the gradient of σ. Ties share equally."""
    if min(G.shape[-2:]) == 1:
        return G
    P = _projector(_adjoint(G) @ G)
    return G @ P / _trace(P)


def _slope(v: Value, *rest: Value, discrete: bool) -> Value:
    """σ·dσ/dv."""
    ones = np.ones(v.shape, v.dtype)[()]
    (G,), (change,) = push_forward(lambda v: [response_at(v, *rest, discrete=discrete)], [v], [ones])
    return np.sum(np.conj(_leading_part(G)) * change, axis=(-2, -1)).real


def _peak_gradient(
    peak: Value, v: Value, far: Value, moves: Value, flat: Value, *system: Value, discrete: bool
) -> list[Value]:
    # The slope in v is zero, so the gradient is that of σ at fixed v. But the gradient itself
    # depends on v, and v on the system, which is where the higher orders get their extra terms.
    v = doubtful(_peak_frequency(v, far, moves, *system, discrete=discrete), flat, _FLAT)
    pullback = Pullback(lambda *system: [response_at(v, far, *system, discrete=discrete)], system)
    scale = np.where(peak > 0, 1 / np.where(peak > 0, peak, 1), 0)
    return pullback([scale[..., None, None] * _leading_part(pullback.ys[0])], last=True)


_find_peak = search_op("find_peak", "hinf_norm", highest_peak, "ff????")
_peak_frequency = frequency_op("peak_frequency", _slope)
_peak = hinted_op("hinf_norm", _peak_gradient)
