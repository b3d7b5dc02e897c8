"""Pole placement.

The gain is a fixed formula in A, B and the poles, with no test of convergence. So it has derivatives of every order,
also where poles are repeated, and they are those of the gain that is returned.
"""

from typing import Any

import numpy as np

from owlad import linalg
from owlad.arrays.conversion import value_of
from owlad.compiler import scan
from owlad.control.arguments import common_dtype, every_item, matrix, reals, state_matrix
from owlad.control.derivative_checks import doubtful
from owlad.control.design.placement_checks import check_placed, generic, is_singular, null_space, survey
from owlad.control.lti.balancing import state_scales
from owlad.control.lti.statespace import StateSpace, is_system
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release

SWEEPS = 30
"""How many times the closed loop's eigenvectors are turned away from each other."""

_REPEATED = (
    "place: the poles are repeated too often for the closed loop to have a full set of eigenvectors, so the gain "
    "jumps to another if that changes. The derivative is right only for changes that keep it so. Spread the poles."
)
_DEPENDENT = (
    "place: the columns of B are dependent, so the gain jumps to another if they cease to be. The derivative is "
    "right only for changes that keep the rank of B. Leave out the inputs that are redundant."
)


def ctrb(A: Any, B: Any, t: int | None = None) -> Value:
    """The controllability matrix [B, AB, A²B, …], with a block for each state, or at most `t`.

    Examples
    --------
    >>> ctrb([[0, 1], [-2, -3]], [0, 1])
    array([[ 0.,  1.],
           [ 1., -3.]])
    """
    return release(_krylov("ctrb", *_pair("ctrb", A, B), t))


def obsv(A: Any, C: Any, t: int | None = None) -> Value:
    """The observability matrix [C; CA; CA²; …], with a block for each state, or at most `t`.

    Examples
    --------
    >>> obsv([[0, 1], [-2, -3]], [0, 1])
    array([[ 0.,  1.],
           [-2., -3.]])
    """
    A, C = reals("obsv", A=A, C=C)
    A = state_matrix("obsv", A)
    C = matrix("obsv", "C", C, None, len(A), "it has a column for each state of A")
    return release(_krylov("obsv", A.T, C.T, t).T)


def _pair(name: str, A: Any, B: Any) -> tuple[Value, Value]:
    if is_system(A):
        raise ArgumentTypeError(f"{name}: give the matrices, as in {name}(sys.A, sys.B, ...), and not the system.")
    A, B = reals(name, A=A, B=B)
    A = state_matrix(name, A)
    return A, matrix(name, "B", B, len(A), None, "it has a row for each state of A")


def _krylov(name: str, A: Value, B: Value, count: int | None) -> Value:
    if count is not None and (not isinstance(count, (int, np.integer)) or count < 1):
        raise ArgumentError(f"{name}: t is the number of blocks, so it must be a positive integer, not {count!r}.")
    blocks = [B]
    for _ in range(min(count or len(A), len(A)) - 1):
        blocks.append(A @ blocks[-1])
    return np.concatenate(blocks, axis=1)


def place(A: Any, B: Any, p: Any) -> Value:
    """The gain K, of shape (inputs, states), for which A − BK has the poles `p`.

    With one input there is only one such gain. With several, this one keeps the eigenvectors of A − BK
    well apart, so that the poles are insensitive. python-control's has the same aim, but stops its search
    elsewhere: the two gains place the same poles, and differ.

    Parameters
    ----------
    p
        A pole for each state, with complex ones in conjugate pairs. They may be repeated, and traced.

    Examples
    --------
    >>> place([[0, 1], [0, 0]], [0, 1], [-2, -2]).round(6)
    array([[4., 4.]])
    """
    (A, B), poles = _pair("place", A, B), _poles(p)
    dtype = np.promote_types(A.dtype, common_dtype([poles.real] if hasattr(p, "dtype") else [A]))
    A, B, poles = cast(A, dtype), cast(B, dtype), cast(poles, np.promote_types(dtype, np.complex64))
    n, m = B.shape
    if len(poles) != n:
        raise ShapeError(f"place: A has {n} states, so it needs {n} poles, but {len(poles)} were given.")
    if not n:
        return np.zeros((m, 0), dtype)
    scales = state_scales(StateSpace(A, B, np.zeros((1, n), dtype), np.zeros((1, m), dtype)))
    A, B = A * (scales / scales[:, None]), B / scales[:, None]
    rank, starts = survey(A, B, poles)
    K = _for_one_input(A, B, poles) if m == 1 else _for_several_inputs(A, B, poles, scales, rank, starts)
    return release(K * check_placed(A, B, K, poles) / scales)


def _poles(p: Any) -> Value:
    poles = value_of(p)
    poles = poles if isinstance(poles, Traced) else np.asarray(poles)
    if poles.dtype.kind not in "iufc" or poles.size != max(poles.shape, default=1):
        raise ArgumentTypeError("place: the poles must be a vector of real or complex numbers.")
    return poles.reshape(-1)


def _for_one_input(A: Value, b: Value, poles: Value) -> Value:
    """Ackermann's formula, in the orthonormal basis of b, Ab, A²b, …, where their matrix is triangular."""
    basis, fresh, lengths = b[:, :0], b, []
    for _ in range(len(A)):
        for _ in range(2):  # One pass of Gram-Schmidt loses orthogonality.
            fresh = fresh - basis @ (basis.T @ fresh)
        lengths.append(np.linalg.norm(fresh))
        basis = np.concatenate([basis, fresh / lengths[-1]], axis=1)
        fresh = A @ basis[:, -1:]
    row = basis[:, -1:].T
    for k in range(len(A)):
        row = (row @ A - poles[k] * row) / lengths[-1 - k]
    return row.real


def _for_several_inputs(A: Value, B: Value, poles: Value, scales: Value, rank: Value, starts: Value) -> Value:
    """The gain in the balanced states. It does not depend on their `scales`, which change by jumps."""
    (n, m), ranks = B.shape, np.unique(every_item(rank))
    if len(ranks) > 1:
        raise ArgumentError("place: the rank of B differs between the items of the batch. Map each kind apart.")
    if ranks[0] < m:
        own = B * scales[:, None]
        mix = linalg.qr(doubtful(own, rank < n, _DEPENDENT).T @ generic(n, ranks[0], A.dtype))[0]
        if ranks[0] == 1:
            return mix @ _for_one_input(A, B @ mix, poles)
        return mix @ _for_several_inputs(A, B @ mix, poles, scales, ranks[0], starts)
    vectors, inputs = _eigenspaces(A, B, poles, scales)
    weights = _unit(np.conj(vectors).mT @ starts[..., None])
    defective = is_singular((vectors @ weights)[..., 0] / scales)
    if not np.any(flags := every_item(defective)):
        return _by_eigenvectors(vectors, inputs, weights) * scales
    # A pole that is repeated more often than there are inputs stays defective, whatever happens to A and B.
    crowded = np.max(np.sum(np.abs(poles[:, None] - poles) <= 1e-6 * np.abs(poles), axis=1)) > m
    A, B = (doubtful(x, defective & ~crowded, _REPEATED) for x in (A, B))
    K = _through_one_input(A, B, doubtful(poles, defective, _REPEATED), scales)
    if np.all(flags):
        return K
    # In a mixed batch, the defective items get stand-ins that can be inverted.
    stand_in = np.eye(n, dtype=A.dtype)[..., None] * np.eye(1, m, dtype=A.dtype)
    vectors, weights = np.where(defective, stand_in, vectors), np.where(defective, np.eye(m, 1, dtype=A.dtype), weights)
    return np.where(defective, K, _by_eigenvectors(vectors, inputs, weights) * scales)


def _eigenspaces(A: Value, B: Value, poles: Value, scales: Value) -> tuple[Value, Value]:
    """For each pole λ, an orthonormal basis of the x that can be its eigenvector, and the w with (A − λ)x = Bw."""
    n, m = B.shape
    pencil = np.concatenate([A - poles[:, None, None] * np.eye(n, dtype=A.dtype), np.broadcast_to(-B, (n, n, m))], -1)
    bordered = np.concatenate([pencil, null_space(pencil)], axis=-2)
    basis = linalg.linsolve(bordered, np.broadcast_to(np.eye(n + m, m, -n, poles.dtype), (n, n + m, m)))
    vectors, triangle = linalg.qr(basis[:, :n] * scales[:, None])
    return vectors, basis[:, n:] @ linalg.inv(triangle)


def _unit(x: Value) -> Value:
    return x / np.sqrt(np.sum((np.conj(x) * x).real, axis=-2, keepdims=True))


def _by_eigenvectors(vectors: Value, inputs: Value, weights: Value) -> Value:
    """K = WX⁻¹, after an ascent of |det X| over unit eigenvectors, which is Kautsky, Nichols and Van Dooren's aim."""

    def sweep(weights: Value, _: None) -> tuple[Value, None]:
        # Row j of X⁻¹ is normal to every other eigenvector. Each turns part of the way towards its own normal.
        normals = np.conj(linalg.inv((vectors @ weights)[..., 0].T))
        return _unit(weights + _unit(np.conj(vectors).mT @ normals[..., None]) / 2), None

    weights = value_of(scan(sweep, weights, length=SWEEPS)[0])
    return linalg.linsolve((vectors @ weights)[..., 0], (inputs @ weights)[..., 0]).real.T


def _through_one_input(A: Value, B: Value, poles: Value, scales: Value) -> Value:
    """After almost any first feedback, almost any blend of the inputs controls every state."""
    (n, m), own = B.shape, B * scales[:, None]
    lengths = np.linalg.norm(own, axis=0)[:, None]
    shifted = A * (scales[:, None] / scales) - np.mean(poles).real * np.eye(n, dtype=A.dtype)
    rate = np.sqrt(np.sum(shifted**2) + np.sum((np.conj(poles) * poles).real)) / n
    first, blend = np.split(generic(m, n + 1, A.dtype) / lengths, [n], axis=1)
    first = rate * first * scales
    return first + blend @ _for_one_input(A - B @ first, B @ blend, poles)
