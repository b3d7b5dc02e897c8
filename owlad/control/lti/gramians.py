"""Gramians, and what they give: Hankel singular values and the H2 norm."""

from typing import Any

import numpy as np

from owlad import linalg
from owlad.control.arguments import symmetric
from owlad.control.derivative_checks import doubtful
from owlad.control.lti.balancing import balanced
from owlad.control.lti.poles import SEPARATION, eigenvalues, stable
from owlad.control.lti.statespace import is_discrete, matrices, read
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.transforms.arguments import release


def gram(sys: Any, type: str) -> Value:
    """The controllability ("c") or observability ("o") Gramian of a stable system.

    The first solves AW + WAᵀ + BBᵀ = 0, or W = AWAᵀ + BBᵀ in discrete time. The second has Aᵀ and
    Cᵀ for A and B.

    Examples
    --------
    >>> from owlad.control import ss
    >>> gram(ss(-2, 1, 3, 0), "c").round(6)
    array([[0.25]])
    """
    if type not in ("c", "o"):
        raise ArgumentError(f"gram: type must be 'c' (controllability) or 'o' (observability), not {type!r}.")
    sys = read("gram", sys)
    discrete = is_discrete(sys)
    A = stable("gram", sys.A, discrete)
    return release(_gramian(A, sys.B, discrete) if type == "c" else _gramian(A.mT, sys.C.mT, discrete))


def _gramian(A: Value, B: Value, discrete: bool) -> Value:
    if not len(A):
        return A
    return symmetric(linalg.discrete_lyapunov(A, B @ B.mT) if discrete else linalg.lyapunov(A, -(B @ B.mT)))


def hsvd(sys: Any) -> Value:
    """The Hankel singular values of a stable system, largest first: the roots of the eigenvalues of Wc·Wo.

    Examples
    --------
    >>> from owlad.control import ss
    >>> hsvd(ss(-2, 1, 3, 0)).round(6)
    array([0.75])
    """
    sys = balanced(read("hsvd", sys))
    discrete = is_discrete(sys)
    A = stable("hsvd", sys.A, discrete)
    squares, repeated = eigenvalues("hsvd", _gramian(A, sys.B, discrete) @ _gramian(A.mT, sys.C.mT, discrete))
    order = np.argsort(-squares.real)
    squares, repeated = squares.real[order], repeated[order]
    # Uncontrollable and unobservable states all give zero. A derivative of zero is right for those.
    tied = repeated & (squares > np.finfo(A.dtype).eps ** SEPARATION * squares[:1])
    message = "hsvd: a Hankel singular value is repeated, and so has no derivative. Its derivative is given as NaN."
    return release(doubtful(_root(squares), tied, message, undefined=True))


def h2_norm(sys: Any) -> Value:
    """The H2 norm of a stable system: the RMS output under unit white noise, √tr(C·Wc·Cᵀ).

    In discrete time tr(DDᵀ) is added under the root. In continuous time the norm is infinite unless
    D = 0, and then has no derivative.

    Examples
    --------
    >>> from owlad.control import tf
    >>> print(h2_norm(tf([1], [1, 2])).round(6))
    0.5
    """
    sys = balanced(read("h2_norm", sys))
    discrete = is_discrete(sys)
    A, B, C, D = matrices(sys)
    energy = np.sum((C @ _gramian(stable("h2_norm", A, discrete), B, discrete)) * C)
    if discrete:
        return release(_root(energy + np.sum(D * D)))
    direct = np.any(D != 0)
    message = (
        "h2_norm: the norm of a continuous system with D ≠ 0 is infinite, and has no derivative. "
        "Make the system strictly proper, or use hinf_norm."
    )
    # Adding 0·D makes the norm depend on D, so that a derivative in D alone also warns.
    norm = np.where(direct, np.inf, _root(energy)) + 0 * np.sum(D)
    return release(doubtful(norm, direct, message, undefined=True))


def _root(square: Value) -> Value:
    """The square root of a value that is negative only by rounding. Its derivative at 0 is taken as 0."""
    vanishes = square <= 0
    return np.where(vanishes, 0, np.sqrt(np.where(vanishes, 1, square)))
