"""New unknowns z for a badly conditioned fit, with x = origin + basis z, in which J has orthogonal columns.

The Hessian is about JᵀJ, so forming it squares the condition number: a straight line through raw timestamps loses
every digit. Derivatives along the basis cancel in J itself, and lose only half as many.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from owlad.core.spec import Value

_WORTHWHILE, _SINGULAR = 1e3, 1e10


class Basis(NamedTuple):
    """A change of the unknowns."""

    origin: Value
    matrix: Value

    def __call__(self, z: Value) -> Value:
        return self.origin + self.matrix @ z


def orthogonal_basis(x: np.ndarray, r: np.ndarray, jacobian: np.ndarray, room: np.ndarray) -> Basis | None:
    """A basis at x, for residuals r; or None, if it would not help. An unknown with no `room` to a bound is kept apart.

    Each z is in units whose rounding has the same effect as that of x and of the gradient Jᵀr.
    """
    lengths = np.linalg.norm(jacobian, axis=0)
    effect = lengths @ np.abs(x) + np.linalg.norm(r)
    is_free = lengths * room > 1e-9 * effect
    if not (1 < np.count_nonzero(is_free) <= len(r) and 0 < effect < np.inf):
        return None
    columns = jacobian[:, is_free] / lengths[is_free]
    triangle = np.linalg.qr(columns, mode="r")
    if not _WORTHWHILE < np.linalg.cond(triangle) < _SINGULAR:
        return None
    inverse = scipy.linalg.solve_triangular(triangle, np.eye(len(triangle)))
    matrix = effect * np.eye(len(x))
    matrix[np.ix_(is_free, is_free)] = inverse * (effect + np.abs(r) @ np.abs(columns) @ np.abs(inverse))
    return Basis(x, matrix / np.where(lengths > 0, lengths, effect)[:, None])
