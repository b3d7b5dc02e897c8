"""The public functions that solve linear systems, with the signatures of Owl, NumPy and SciPy."""

from typing import Any

import numpy as np
from multipledispatch import Dispatcher

from owlad.arrays.conversion import pack
from owlad.builders.composite import composite, implements
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.linalg.arguments import MatrixShapeError, floats, matrix, require_matrix, require_stacks
from owlad.linalg.direct.cholesky import factor
from owlad.linalg.direct.lu_solve import inverse, lu_hint, lu_solve
from owlad.linalg.direct.triangular import divide
from owlad.linalg.least_squares import pseudo_solve
from owlad.linalg.triangles import diagonal, diagonal_matrix, from_triangle, triangle
from owlad.maths.ops.casts import conj


def solve_by(name: str, solver: Function, a: Value, b: Value, trans: bool = False, square: bool = True) -> Value:
    """``solver(a, b)`` on checked matrices. With `trans`, `solver` solves AᴴX = B, and this solves AᵀX = B."""
    require_matrix(name, "a", a, square)
    rows = a.shape[-1 if trans else -2]
    if b.ndim == 1 and len(b) == rows:
        return solve_by(name, solver, a, b[:, None], trans, square)[..., 0]
    if b.ndim < 2 or b.shape[-2] != rows:
        raise MatrixShapeError(
            f"{name}: b must have {rows} rows, to match a of shape {a.shape}, but has shape {b.shape}. "
            "For a stack of vectors, pass b[..., None]."
        )
    require_stacks(name, a=a, b=b)
    return conj(solver(a, conj(b))) if trans else solver(a, b)


def _general(name: str, a: Value, b: Value, trans: bool = False) -> Value:
    return solve_by(name, lambda a, b: lu_solve(name, a, b, lu_hint(a), trans, given=True), a, b, trans)


def _cholesky_solve(name: str, c: Value, b: Value, lower: bool) -> Value:
    return divide(name, c, divide(name, c, b, lower, back=not lower, given=True), lower, back=lower)


solve_for_type = Dispatcher("linsolve")
"""`linsolve`, by the type of the matrix. `owlad.sparse` adds sparse matrices and linear operators."""


@solve_for_type.register(object)
def _dense(a: Value, *, b: Value, trans: bool, typ: str) -> Value:
    a, b = floats("linsolve", a, b)
    if typ != "n":
        return solve_by("linsolve", lambda a, b: divide("linsolve", a, b, typ == "l", trans, given=True), a, b, trans)
    if a.ndim < 2 or a.shape[-1] == a.shape[-2]:
        return _general("linsolve", a, b, trans)
    return solve_by("linsolve", lambda a, b: pseudo_solve("linsolve", a, b), a.mT if trans else a, b, square=False)


@composite
def linsolve(a: Value, b: Value, trans: bool = False, typ: str = "n") -> Value:
    """X with A X = B, or AᵀX = B if `trans`. If A is not square, the least-squares X of least norm.

    Parameters
    ----------
    a : (..., m, n), a sparse matrix, or a square `LinearOperator`
    b : (m,) or (..., m, k)
    typ
        "n" for a general matrix; "u" or "l" reads only the upper or lower triangle.

    Examples
    --------
    >>> linsolve([[2.0, 1.0], [0.0, 4.0]], [4.0, 8.0])
    array([1., 2.])
    """
    if typ not in ("n", "u", "l"):
        raise ArgumentError(f"linsolve: typ must be 'n', 'u' or 'l', not {typ!r}.")
    return solve_for_type(pack(a), b=b, trans=bool(trans), typ=typ)


@implements(np.linalg.solve)
def _numpy_solve(a: Value, b: Value) -> Value:
    return _general("solve", *floats("solve", a, b))


def _symmetric(a: Value, lower: bool) -> Value:
    if a.dtype.kind != "c":
        return from_triangle(a, lower=lower)
    return triangle(a, lower) + triangle(a, lower, strict=True).mT


_STRUCTURES: dict[Any, Function] = {
    **dict.fromkeys([None, "gen", "general", "banded"], lambda a, lower: a),
    **dict.fromkeys(["sym", "symmetric"], _symmetric),
    **dict.fromkeys(["her", "hermitian"], lambda a, lower: from_triangle(a, lower=lower)),
    "diagonal": lambda a, lower: diagonal_matrix(diagonal(a)),
    "tridiagonal": lambda a, lower: np.tril(np.triu(a, -1), 1),
    "upper triangular": lambda a, lower: np.triu(a),
    "lower triangular": lambda a, lower: np.tril(a),
}


@composite
def solve(
    a: Value,
    b: Value,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Value:
    """X with A X = B for a square A, with the signature of `scipy.linalg.solve`.

    Examples
    --------
    >>> solve([[4.0, 0.0], [0.0, 1.0]], [2.0, 3.0], assume_a="pos")
    array([0.5, 3. ])
    """
    a, b = floats("solve", a, b)
    a, b = (a if a.ndim > 1 else np.atleast_2d(a)), (b if b.ndim else b[None])
    if assume_a in ("pos", "positive definite"):
        return solve_by(
            "solve", lambda c, b: _cholesky_solve("solve", c, b, lower), factor("solve", a, lower), b, transposed
        )
    if assume_a not in _STRUCTURES:
        raise ArgumentError(f"solve: assume_a must be 'pos' or one of {list(_STRUCTURES)}, not {assume_a!r}.")
    require_matrix("solve", "a", a, square=True)
    return _general("solve", _STRUCTURES[assume_a](a, lower), b, bool(transposed))


@composite
def solve_triangular(
    a: Value,
    b: Value,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    """X with A X = B for one triangle A of `a`; AᵀX = B if `trans` is 1 or "T", and AᴴX = B if 2 or "C".

    Examples
    --------
    >>> solve_triangular([[2.0, 9.0], [1.0, 1.0]], [2.0, 3.0], lower=True)
    array([1., 2.])
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ArgumentError(f"solve_triangular: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")

    def solver(a: Value, b: Value) -> Value:
        return divide("solve_triangular", a, b, bool(lower), trans not in (0, "N"), bool(unit_diagonal), given=True)

    a, b = floats("solve_triangular", a, b)
    return solve_by("solve_triangular", solver, a, b, trans in (1, "T"))


@composite
def cho_solve(c_and_lower: tuple[Value, bool], b: Value, overwrite_b: bool = False, check_finite: bool = True) -> Value:
    """X with A X = B, given ``cho_factor(a)``.

    Examples
    --------
    >>> from owlad.linalg import cho_factor
    >>> cho_solve(cho_factor([[4.0, 2.0], [2.0, 10.0]]), [6.0, 12.0])
    array([1., 1.])
    """
    if type(c_and_lower) not in (tuple, list) or len(c_and_lower) != 2 or np.ndim(c_and_lower[1]):
        raise ArgumentTypeError("cho_solve: the first argument must be the pair (c, lower) that cho_factor gives.")
    c, lower = c_and_lower
    return solve_by(
        "cho_solve", lambda c, b: _cholesky_solve("cho_solve", c, b, bool(lower)), *floats("cho_solve", c, b)
    )


@implements(np.linalg.inv)
def inv(a: Value, *, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    """A⁻¹; (..., n, n) → (..., n, n). To multiply by it, `linsolve` is quicker and more accurate.

    Examples
    --------
    >>> inv([[2.0, 4.0], [0.0, 1.0]])
    array([[ 0.5, -2. ],
           [ 0. ,  1. ]])
    """
    a = matrix("inv", a, square=True)
    return inverse(a, *lu_hint(a), name="inv")
