"""The peak gain of a plain system, checked before it is given, and what its derivatives need to know of it."""

import numpy as np

from owlad.control.frequency.curve import ORDINARY, Curve
from owlad.control.frequency.search import PER_DECADE, UNSURE, backbone, ill_conditioned, local_peaks
from owlad.control.lti.poles import stable_poles
from owlad.errors import LinAlgError


def highest_peak(G: Curve, unstable: str = "raise") -> tuple[float, float, bool, bool, bool, bool]:
    """The peak gain, its frequency, and four flags: `far`, `moves`, `flat` and `tied`.

    They say that the frequency is ∞; that it varies with the system; that the peak is flatter than a
    parabola; and that another peak or singular value is as high.
    """
    nothing = 0.0, 0.0, False, False, False, False
    if not G.D.size:
        return nothing
    if not len(G.A):
        return float(np.linalg.norm(G.D, 2)), 0.0, False, False, False, _repeated(G, 0.0)
    G.reduce()
    if not is_stable(G, unstable):
        return np.inf, ORDINARY, False, False, False, False
    peaks = local_peaks(G)
    best = max(peaks.values())
    if not best:
        return nothing
    # 0 and ∞ are listed first, so a peak at either is preferred to a nearby frequency with the same gain.
    v = next(v for v, gain in peaks.items() if gain >= best * (1 - 1e-14))
    check_peak(G, v, best)
    rivals = {w for w, gain in peaks.items() if gain >= best * (1 - G.tie)}
    valleys = G.gains(np.array([_between(v, w) for w in rivals - {v}]))
    tied = {0.0, np.inf} <= rivals or bool(np.any(valleys < best * (1 - 2 * G.tie))) or _repeated(G, v)
    flat = _is_flat(G, v, best)
    return best, 0.0 if v == np.inf else v, v == np.inf, 0 < v < np.inf and not flat, flat, tied


def is_stable(G: Curve, unstable: str) -> bool:
    """Whether G is stable. If it is not, and `unstable` is "raise", that is an error."""
    growth = np.abs(G.eigenvalues) - 1 if G.discrete else G.eigenvalues.real
    size = np.abs(G.eigenvalues).max(initial=0)
    if np.all(growth < -1e-12 * size):
        return True
    if growth.max() > G.trust * size:  # Rounding moves a cluster of poles this far, and then decides the response too.
        v = np.abs(G.poles[G.poles.real >= 0])
        values, noise = G.with_noise(v)
        if v.size and np.all(noise > np.linalg.norm(values, axis=(1, 2))) and not _cancels(G, v, noise):
            raise ill_conditioned(G, "rounding its entries could decide whether it is stable", v[0])
    try:
        stable_poles(G.name, G.A, G.discrete)
    except LinAlgError:
        if unstable == "raise":
            raise
        return False
    return True


def check_peak(G: Curve, v: float, peak: float) -> None:
    """Raise if rounding the entries could change the peak, or raise another above it."""
    everywhere = np.append(v, backbone(G, G.poles)[::PER_DECADE])
    values, noise = G.with_noise(everywhere)
    doubt = noise + np.minimum(np.linalg.norm(values, axis=(1, 2)), peak) - peak
    # A norm that is rounding error throughout, as that of G − G is, is still known to be small.
    if doubt.max() > G.trust * peak and not _cancels(G, everywhere, noise):
        raise ill_conditioned(G, UNSURE, everywhere[doubt.argmax()])


def _cancels(G: Curve, v: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the noise is small beside the terms of the sum Cx + D."""
    terms = G.terms(v)
    return bool(noise.max() < G.tie * terms.max())


def _between(a: float, b: float) -> float:
    """A frequency well inside the range from `a` to `b`, either of which may be an end of the axis."""
    a, b = sorted((a, b))
    if a == 0:
        return ORDINARY if b == np.inf else b / 2
    return 2 * a if b == np.inf else float(np.sqrt(a * b))


def _repeated(G: Curve, v: float) -> bool:
    sizes = np.linalg.svd(G.values(np.array([v]))[0], compute_uv=False)
    return len(sizes) > 1 and sizes[1] > sizes[0] * (1 - G.tie)


def _is_flat(G: Curve, v: float, peak: float) -> bool:
    """Whether the gain falls away from its peak more slowly than a parabola."""
    far = v == np.inf
    step = 1e-3 * (1 / np.abs(G.poles).max() if far else np.abs(G.poles - 1j * v).min())
    near, further = (G.slope(1 / h) / h**2 if far else -G.slope(v + h) for h in (step, 2 * step))
    return not (near * step > 1e-20 * peak and 1.5 * near < further < 3 * near)
