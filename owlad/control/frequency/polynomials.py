"""Warn where the coefficients of a sampled transfer function do not determine a margin or a peak.

Sampling fast crowds the roots at z = 1. Such a polynomial is rewritten in z − 1 without rounding, so the results are
right for its coefficients. But those were rounded too, and the rewritten form no longer shows how much that matters.
The form that was given does.
"""

from typing import Any

import numpy as np

from owlad.control.frequency.crossovers import gain_crossovers, phase_crossovers
from owlad.control.frequency.curve import Curve
from owlad.control.frequency.ops import search_op
from owlad.control.frequency.peaks import check_peak
from owlad.control.frequency.search import PER_DECADE, UNSURE, backbone, ill_conditioned
from owlad.control.lti.balancing import balanced
from owlad.control.lti.crowding import TOLERATED, warn_of_crowding
from owlad.control.lti.factors import Polynomial, Product, mapped, polynomials
from owlad.control.lti.operands import own
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, read
from owlad.control.lti.transfer import TransferFunction
from owlad.errors import LinAlgError


def read_vetted(name: str, given: Any, loop: bool) -> StateSpace:
    """`read`, with the warning. For a `loop` gain, what matters is the crossovers, and otherwise the highest gains."""
    part = own(name, given)
    sys = read(name, part)
    if not (isinstance(part, TransferFunction) and is_discrete(sys)):
        return sys
    if not any(_is_long(p) for row in part.entries for entry in row for p in polynomials(entry.num + entry.den)):
        return sys
    in_z = TransferFunction(tuple(tuple(mapped(entry, _pinned) for entry in row) for row in part.entries), part.dt)
    (true,) = _vet(*matrices(balanced(read(name, in_z))), discrete=True, name=name, loop=loop)
    return StateSpace(sys.A, sys.B, true * sys.C, sys.D, sys.dt)  # The product keeps the check in a compiled graph.


def _is_long(p: Polynomial) -> bool:
    return p.centre is None and p.degree > 2


def _pinned(p: Polynomial) -> Product:
    """A long polynomial with its centre stated, so that it is not rewritten."""
    return (Polynomial(p.coefficients, 0.0) if _is_long(p) else p,)


def _check_gains(G: Curve) -> None:
    """Raise if rounding could change the highest gains, or put a pole on the axis and so decide stability."""
    v = backbone(G, G.poles)
    gains = np.nan_to_num(G.gains(v), posinf=0)
    check_peak(G, v[gains.argmax()], gains.max())
    if G.D.size == 1 and any(G.bounds(w, 1)[1] == np.inf for w in v[v > G.tie][::PER_DECADE]):
        raise ill_conditioned(G, UNSURE)


def _warn_if_undetermined(G: Curve, loop: bool) -> bool:
    G.trust = max(G.trust, TOLERATED)
    try:
        if not loop and len(G.A):
            _check_gains(G)
        elif G.D.size == 1:
            phase_crossovers(G)
            gain_crossovers(G)
    except LinAlgError:
        warn_of_crowding(G.name)
    return True


_vet = search_op("vet_coefficients", "margin", _warn_if_undetermined, "?")
