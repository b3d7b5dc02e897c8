"""Solves with banded matrices."""

import operator
from typing import Any

import numpy as np
import scipy.linalg

from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.linalg.arguments import MatrixShapeError, floats, require_matrix, require_stacks
from owlad.linalg.direct.banded import banded_solve
from owlad.scipy.frame.covering import covers


def _solve(name: str, ab: Value, b: Value, lower: int, upper: int, definite: bool) -> Value:
    n = ab.shape[-1]
    if b.shape == (n,):
        return banded_solve(name, ab, b[:, None], lower, upper, definite)[..., 0]
    if b.ndim < 2 or b.shape[-2] != n:
        raise MatrixShapeError(f"{name}: shapes of ab and b are not compatible: b needs {n} rows, but is {b.shape}.")
    require_stacks(name, ab=ab, b=b)
    return banded_solve(name, ab, b, lower, upper, definite)


@covers(scipy.linalg.solve_banded)
@composite
def solve_banded(l_and_u: Any, ab: Any, b: Any) -> Value:
    lower, upper = map(operator.index, l_and_u)
    ab, b = floats("solve_banded", ab, b)
    require_matrix("solve_banded", "ab", ab)
    if min(lower, upper) < 0 or lower + upper + 1 != ab.shape[-2]:
        raise ArgumentError(
            f"solve_banded: ab has {ab.shape[-2]} rows, but needs one for the diagonal, and one for each of the "
            f"{lower} lower and {upper} upper diagonals."
        )
    return _solve("solve_banded", ab, b, lower, upper, definite=False)


@covers(scipy.linalg.solveh_banded)
@composite
def solveh_banded(ab: Any, b: Any, lower: bool = False) -> Value:
    ab, b = floats("solveh_banded", ab, b)
    require_matrix("solveh_banded", "ab", ab)
    width = ab.shape[-2] - 1
    if width < 0:
        raise MatrixShapeError("solveh_banded: ab has no rows. It needs one for the diagonal.")
    # The k-th band on the other side is the conjugate of the given one, moved along by k columns.
    given = ab if lower else ab[..., ::-1, :]
    mirrored = [np.roll(given[..., k : k + 1, :], k if lower else -k, axis=-1).conj() for k in range(width, 0, -1)]
    full = np.concatenate([*mirrored, given[..., :1, :].real, given[..., 1:, :]], axis=-2)
    return _solve("solveh_banded", full if lower else full[..., ::-1, :], b, width, width, definite=True)
