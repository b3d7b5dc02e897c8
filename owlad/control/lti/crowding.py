"""Warn where a sampled polynomial enters state space with poles that its coefficients do not determine.

The state-space form is exact for those coefficients, and shows no sign that they were rounded. So nothing that is
computed from it later could tell.
"""

import warnings

import numpy as np
import scipy.linalg

from owlad.control.arguments import sample_of
from owlad.control.lti.factors import Grid, Polynomial, polynomials
from owlad.linalg.arguments import AccuracyWarning

TOLERATED = 0.01
"""The change in the response, as a fraction of it, that the last digits of the coefficients may be able to make."""

INTEGRATORS = 3
"""So many poles are taken to be at z = 1 by design, if they stand clear of the rest."""

CLEARANCE = 10
"""Poles stand clear of z = 1 if they are this many times further from it than rounding reaches."""


def warn_of_crowding(name: str) -> None:
    """Give the warning, for the function `name`."""
    warnings.warn(
        f"{name}: this sampled transfer function has its roots crowded at z = 1, where the last digits of its "
        f"coefficients can change the response by more than {TOLERATED:.0%}. So the result may not be that of the "
        "system that was meant. Build it from zpk or from sections of low order, and sample it last, with c2d.",
        AccuracyWarning,
        stacklevel=3,
    )


def check_poles(name: str, entries: Grid) -> None:
    """Warn if rounding has blurred the poles of a sampled transfer function."""
    if any(_is_blurred(p) for row in entries for entry in row for p in polynomials(entry.den)):
        warn_of_crowding(name)


def _is_blurred(p: Polynomial) -> bool:
    """Whether it has many roots near z = 1, within reach of rounding.

    A polynomial Σ qₖ(z − 1)ᵏ has about k roots within the radius at which its k-th term is the largest.
    """
    if p.centre is not None or p.degree <= INTEGRATORS:
        return False
    rising = sample_of(p.coefficients)[::-1]
    harmful = np.finfo(rising.dtype).eps * np.abs(rising).sum() / TOLERATED
    if not abs(rising.sum()) < harmful < np.inf:
        return False
    with np.errstate(all="ignore"):
        terms = np.log(np.abs(scipy.linalg.pascal(len(rising), "upper", exact=False) @ rising) / harmful)
    powers = np.arange(len(rising))
    log_reach = np.min(-terms[1:] / powers[1:]) + np.log(CLEARANCE)
    return bool(np.argmax(terms + powers * log_reach) > INTEGRATORS)
