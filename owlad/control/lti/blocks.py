"""Connect systems that are given by their matrices (A, B, C, D). States are ordered as in python-control."""

import numpy as np

from owlad import linalg
from owlad.control.arguments import block, every_item, in_loop
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.tracing.traced import Traced

Matrices = tuple[Value, Value, Value, Value]


def static(gain: Value) -> Matrices:
    """A system with no states."""
    outputs, inputs = gain.shape
    return np.zeros((0, 0), gain.dtype), np.zeros((0, inputs), gain.dtype), np.zeros((outputs, 0), gain.dtype), gain


def is_zero(x: Value) -> bool:
    """Whether `x` is zero whatever the parameters are. A traced zero may have a derivative."""
    return not isinstance(x, Traced) and not np.any(x)


def times(x: Value, y: Value) -> Value:
    """The matrix product. A plain zero stays plain, so that a strictly proper system is still known to be one."""
    return _zeros(x, y) if is_zero(x) or is_zero(y) else x @ y


def _zeros(rows_of: Value, columns_of: Value) -> np.ndarray:
    return np.zeros((rows_of.shape[0], columns_of.shape[1]), rows_of.dtype)


def _diagonal(x: Value, y: Value) -> Value:
    return block([[x, _zeros(x, y)], [_zeros(y, x), y]])


def chain(first: Matrices, second: Matrices) -> Matrices:
    """The first system feeding the second."""
    (A1, B1, C1, D1), (A2, B2, C2, D2) = first, second
    A = block([[A1, _zeros(A1, A2)], [times(B2, C1), A2]])
    return A, block([[B1], [times(B2, D1)]]), block([[times(D2, C1), C2]]), times(D2, D1)


def summed(first: Matrices, second: Matrices) -> Matrices:
    """The sum of two systems with one input."""
    (A1, B1, C1, D1), (A2, B2, C2, D2) = first, second
    return _diagonal(A1, A2), block([[B1], [B2]]), block([[C1, C2]]), D1 + D2


def stacked(first: Matrices, second: Matrices) -> Matrices:
    """Two systems side by side, each with its own inputs and outputs."""
    A, B, C, D = map(_diagonal, first, second)
    return A, B, C, D


def picked(system: Matrices, outputs: Value, inputs: Value) -> Matrices:
    """Some of the outputs and inputs."""
    A, B, C, D = system
    return A, B[:, inputs], C[outputs], D[outputs][:, inputs]


def dual(system: Matrices) -> Matrices:
    """The system whose transfer matrix is the transpose."""
    A, B, C, D = system
    return A.T, C.T, B.T, D.T


def ill_posed(name: str) -> LinAlgError:
    """The error for a loop whose direct feedthrough has a gain of exactly 1."""
    return LinAlgError(
        f"{name}: the loop is not well posed: I − sign·D2·D1 is singular, so its algebraic loop has no "
        "solution. Change the gain, or make one path strictly proper."
    )


def closed(name: str, forward: Matrices, back: Matrices, sign: Value) -> Matrices:
    """The loop y = G1·u with u = r + sign·G2·y, from r to y."""
    (A1, B1, C1, D1), (A2, B2, C2, D2) = forward, back
    n, identity = len(A1) + len(A2), np.eye(len(D2), dtype=D1.dtype)
    # Each signal is a matrix that acts on (x1, x2, r). Eliminating y gives (I − sign·D2·D1) u.
    u, direct = block([[sign * times(D2, C1), sign * C2, identity]]), times(D2, D1)
    try:
        if not is_zero(direct):
            u = linalg.linsolve(identity - sign * direct, u)
            _require_regular(u[:, n:], np.abs(sign * D2) @ np.abs(D1))
    except np.linalg.LinAlgError as error:
        raise ill_posed(name) from error
    y = block([[C1, _zeros(C1, A2), _zeros(C1, identity)]]) + times(D1, u)
    driven = block([[times(B1, u)], [times(B2, y)]])
    return _diagonal(A1, A2) + driven[:, :n], driven[:, n:], y[:, :n], D1 if is_zero(direct) else y[:, n:]


def _require_regular(inverse: Value, sizes: Value) -> None:
    """Raise if rounding terms of these `sizes` could make a matrix singular: d(log det M) = tr(M⁻¹·dM)."""
    change = np.finfo(inverse.dtype).eps * np.sum(np.abs(inverse) * sizes.T)
    if not in_loop(change) and np.any(every_item(change > 0.25)):
        raise LinAlgError("The matrix is singular but for rounding.")


def inverted(system: Matrices) -> Matrices:
    """The system from the output back to the input. D must be invertible."""
    A, B, C, D = system
    gain = linalg.inv(D)
    _require_regular(gain, np.abs(D))
    return A - B @ gain @ C, B @ gain, -(gain @ C), gain
