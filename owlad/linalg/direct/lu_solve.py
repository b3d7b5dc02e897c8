"""The LU factors of a square matrix, as a hint, and the solve and the inverse that share them."""

import numpy as np

from owlad.builders.builtin import build_op, build_siso
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import require_finite
from owlad.linalg.direct.triangular import build_solver, dense
from owlad.linalg.kernels import c_lu
from owlad.linalg.kernels.lapack import as_columns, each, each_system, routine
from owlad.linalg.kernels.small_batches import factorise_all, many_small, solve_all
from owlad.linalg.triangles import diagonal
from owlad.maths.ops.matmul import adjoint

Hint = tuple[Value, ...]

INVERSE_BLOCK = 64
"""The columns of workspace that let LAPACK invert in blocks."""


def factorise(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LAPACK's LU factors of one plain matrix, transposed so that they are in C order, and its pivots."""
    if not a.size:
        return a.T.copy(), np.zeros(0, np.int32)
    lu, pivots, _ = routine("getrf", a.dtype)(a)
    return lu.T, pivots


def _hint_ff(a: np.ndarray) -> Hint:
    # The hint is not given its caller's name, so that several callers can share it. For a matrix that is not
    # finite it gives NaN, and the caller raises the error.
    lu, pivots = factorise_all(a) if many_small(a) else each(factorise, [a], [2])
    return (lu if np.isfinite(a).all() else np.full_like(lu, np.nan)), pivots


lu_hint = build_op("lu_hint", _hint_ff, cores=(2,), hint=True, structure=c_lu.FACTORISE)
"""``(lu, pivots)``, without a derivative. Other ops take them as extra operands, beside the traced matrix."""


def require_invertible(name: str, lu: np.ndarray, argument: str = "a") -> None:
    """Refuse the factors of a matrix that is singular, or not finite."""
    pivots = diagonal(lu)
    require_finite(name, **{argument: pivots})
    if not pivots.all():
        raise LinAlgError(f"{name}: {argument} is singular (Singular matrix). Use lstsq or pinv, or regularise it.")


def _solve_ff(a: Value, b: Value, lu: Value, pivots: Value, back: bool, name: str, given: bool, argument: str) -> Value:
    require_invertible(name, lu, argument)
    if given:
        require_finite(name, b=b)
    if many_small(lu):
        return solve_all(lu, pivots, b, back)
    getrs = routine("getrs", b.dtype)

    def kernel(lu: np.ndarray, pivots: np.ndarray, b: np.ndarray) -> np.ndarray:
        # SciPy shifts the pivots in place during the call, which another thread could see.
        return as_columns(lambda b: getrs(lu.T, pivots.copy(), b, trans=2 * back)[0], b)

    return each_system(kernel, [lu, pivots], [2, 1], b)


_solve = build_solver("solve", _solve_ff, dense(lambda t, argument: t), hint_cores=(2, 1), structure=c_lu.SOLVE)


def lu_solve(
    name: str, a: Value, b: Value, hint: Hint, back: bool = False, given: bool = False, argument: str = "a"
) -> Value:
    """A⁻¹B, or A⁻ᴴB if `back`. `name` and `argument` say, in an error, what the user called A."""
    return _solve(a, b, *hint, back=back, name=name, given=given, argument=argument)


def invert(lu: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """The inverse of each plain matrix, from its factors."""
    if many_small(lu):
        return solve_all(lu, pivots, np.eye(lu.shape[-1], dtype=lu.dtype), back=False)
    if lu.ndim > 2:
        return each(invert, [lu, pivots], [2, 1])
    if not lu.size:
        return lu.copy()
    return routine("getri", lu.dtype)(lu.T, pivots.copy(), lwork=INVERSE_BLOCK * len(lu))[0]


def _inverse_ff(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray, name: str) -> np.ndarray:
    require_invertible(name, lu)
    return invert(lu, pivots)


inverse = build_siso(
    "inv",
    _inverse_ff,
    # AX = I gives X′ = −XA′X.
    df=lambda cp, ap, at, lu, pivots, name: -(cp @ at @ cp),
    dr=lambda ap, cp, ca, lu, pivots, name: -(adjoint(cp) @ ca @ adjoint(cp)),
    extras=2,
    cores=(2, 2, 1),
    reads=["cp"],
    structure=c_lu.INVERT,
)
"""``inverse(a, *lu_hint(a), name=...)`` is A⁻¹."""
