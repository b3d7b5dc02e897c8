"""cos x, sin(x) / x and arctan(x) / x as functions of x², with their derivatives.

A rotation's angle x has a kink at the identity, but its square is smooth, and so is all that is computed from these.
Each is a hypergeometric series, whose slope is the one with the next n.
"""

import numpy as np
import scipy.special

from owlad.builders.builtin import elementwise
from owlad.core.spec import Op, Value


def _summed_cosine(z: Value, n: int) -> Value:
    near = z > -1 - n * n / 4
    small, series = np.where(near, z, 0), np.ones_like(z)
    for k in reversed(range(12 + 2 * n)):
        series = 1 + series * small * (1 / ((n + 0.5 + k) * (k + 1)))
    # Further out, the recurrence in n is stable.
    z = np.where(near, -1, z)
    x = 2 * np.sqrt(-z)
    current, following = np.cos(x), np.sin(x) / x
    for k in range(1, n + 1):
        current, following = following, (k * k - 0.25) * (current - following) / z
    return np.where(near, series, current)[()]


cosine_series: Op = elementwise(
    "cosine_series",
    _summed_cosine,
    lambda cp, ap, at, n: at * cosine_series(ap, n=n + 1) / (n + 0.5),
    decomposition=_summed_cosine,
)
"""₀F₁(n + ½; z) for z ≤ 0. At z = −x²/4 it is cos x for n = 0, and sin(x) / x for n = 1."""


def _summed_arctan(s: Value, n: int) -> Value:
    # After Pfaff's transformation, each term is positive, and less than half of the one before.
    u, series = s / (1 + s), 1.0
    for k in reversed(range(53)):
        series = 1 + series * u * ((n + 1 + k) / (n + 1.5 + k))
    return series / (1 + s) ** (n + 1)


arctan_series: Op = elementwise(
    "arctan_series",
    lambda s, n: scipy.special.hyp2f1(n + 0.5, n + 1, n + 1.5, -s).astype(s.dtype),
    lambda cp, ap, at, n: -at * arctan_series(ap, n=n + 1) * ((n + 0.5) * (n + 1) / (n + 1.5)),
    decomposition=_summed_arctan,
)
"""₂F₁(n + ½, n + 1; n + 3/2; −s) for 0 ≤ s ≤ 1. At s = x² and n = 0 it is arctan(x) / x."""
