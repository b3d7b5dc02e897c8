"""Gramians, and what they give: Hankel singular values and the H2 norm."""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.control.arguments import possibly, symmetric
from owlad.control.derivative_checks import doubtful
from owlad.control.lti.balancing import balanced, state_scales
from owlad.control.lti.coincidences import while_zero
from owlad.control.lti.instability import or_infinite
from owlad.control.lti.poles import SEPARATION, eigenvalues, is_stable, stable
from owlad.control.lti.scales import upstream_last
from owlad.control.lti.statespace import as_given, check_conversion, is_discrete, matrices, read
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.linalg.equations.lyapunov import solver
from owlad.maths.ops.comparisons import detach
from owlad.transforms.arguments import release

REFINEMENTS = 2

_DIRECT = (
    "h2_norm: the norm of a continuous system with D ≠ 0 is infinite, so it has no derivative unless D is zero and "
    "stays zero. Make the system strictly proper, or use hinf_norm."
)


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
    sys = as_given("gram", sys)
    discrete, scales = is_discrete(sys), state_scales(sys)
    A, sizes = stable("gram", sys.A * (scales / scales[:, None]), discrete), scales[:, None] * scales
    if type == "c":
        return release(_gramian(A, sys.B / scales[:, None], discrete) * sizes)
    return release(_gramian(A.mT, (sys.C * scales).mT, discrete) / sizes)


def _gramian(A: Value, B: Value, discrete: bool) -> Value:
    if not len(A):
        return A
    order, back = _chain_order(A)  # In this order, the Schur form does not mix the sections of a chain.
    A, B = A[order][:, order], B[order]
    solve, source = solver("discrete_lyapunov" if discrete else "lyapunov", A, discrete), B @ B.mT
    W = symmetric(solve(source if discrete else -source))
    # In a loop it does, and a state of small variance is lost in the others' rounding. Refinement finds it again.
    for _ in range(REFINEMENTS):
        moved = A @ W
        W = W + symmetric(solve(symmetric(moved @ A.mT) - W + source if discrete else -(moved + moved.mT + source)))
    return W[back][:, back]


def _chain_order_ff(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.vectorize(upstream_last, [int], signature="(n,n)->(n)")(A)
    return order, np.argsort(order)


_chain_order = build_op("chain_order", _chain_order_ff, cores=(2,))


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


def h2_norm(sys: Any, unstable: str = "raise") -> Value:
    """The H2 norm of a stable system: the RMS output under unit white noise, √tr(C·Wc·Cᵀ).

    In discrete time tr(DDᵀ) is added under the root. In continuous time the norm is infinite unless
    D = 0, and then has no derivative.

    Parameters
    ----------
    unstable
        With "inf", an unstable system has an infinite norm, with a derivative of zero, and is no error.

    Examples
    --------
    >>> from owlad.control import tf
    >>> print(h2_norm(tf([1], [1, 2])).round(6))
    0.5
    """
    if unstable not in ("raise", "inf"):
        raise ArgumentError(f"h2_norm: unstable must be 'raise' or 'inf', not {unstable!r}.")
    check_conversion("h2_norm", sys)
    sys = balanced(read("h2_norm", sys))
    (A, B, C, D), discrete, is_finite = matrices(sys), is_discrete(sys), np.True_
    if len(A):
        is_finite = is_stable(A, name="h2_norm", discrete=discrete, required=unstable == "raise")[0, 0]
        A = np.where(is_finite, A, (discrete - 1) * np.eye(len(A), dtype=A.dtype))
    norm = _root(_energy(A, B, C, discrete) + discrete * np.sum(D * D))
    if not discrete:
        direct = np.any(D != 0) & is_finite
        # Adding 0·D makes the norm depend on D, so that a derivative in D alone also warns.
        norm = doubtful(np.where(direct, np.inf, norm) + 0 * np.sum(D), direct, _DIRECT, undefined=True)
        norm = while_zero(norm, D, np.zeros(0, D.dtype), _DIRECT, where=is_finite & ~direct)
    return release(or_infinite("h2_norm", norm, is_finite, sys))


def _energy(A: Value, B: Value, C: Value, discrete: bool) -> Value:
    """tr(C·Wc·Cᵀ), even where its terms nearly cancel, as they do for the difference of two like systems."""
    W, eps = _gramian(A, B, discrete), np.finfo(A.dtype).eps
    energy, terms = np.sum((C @ W) * C), np.sum((np.abs(detach(C)) @ np.abs(detach(W))) * np.abs(detach(C)))
    if not len(A) or not possibly(energy < eps**0.35 * terms):
        return energy
    # In states whose Gramian is near I, the cancellation has already happened, in C, and at half the loss of digits.
    sizes = np.sqrt(np.abs(np.diagonal(detach(W))))
    sizes = np.where(sizes > 0, sizes, 1)
    variances, axes = np.linalg.eigh(detach(W) / (sizes[:, None] * sizes))
    lengths = np.sqrt(np.maximum(variances, 0) + 100 * eps)
    forth, back = sizes[:, None] * axes * lengths, (axes / sizes[:, None] / lengths).T
    shift = discrete * np.eye(len(A), dtype=A.dtype)
    energy = np.sum((C @ forth @ _gramian(back @ (A - shift) @ forth + shift, back @ B, discrete)) * (C @ forth))
    return np.where(energy > (30 * eps) ** 2 * terms, energy, 0)


def _root(square: Value) -> Value:
    """The square root of a value that is negative only by rounding. Its derivative at 0 is taken as 0."""
    vanishes = square <= 0
    return np.where(vanishes, 0, np.sqrt(np.where(vanishes, 1, square)))
