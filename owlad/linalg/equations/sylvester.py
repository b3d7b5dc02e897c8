"""Sylvester's equation, differentiated implicitly."""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_aiso, build_op
from owlad.builders.composite import composite
from owlad.core.spec import Value, Values
from owlad.errors import LinAlgError
from owlad.linalg.arguments import MatrixShapeError, floats, require_finite, require_matrix, require_stacks
from owlad.linalg.direct.lu_solve import Hint
from owlad.linalg.kernels.lapack import each, each_system
from owlad.linalg.kernels.schur import EPS, double, schur, size, triangular_sylvester
from owlad.maths.ops.matmul import adjoint

_HINT_CORES = (2, 2, 1) * 2


def _hint_ff(a: np.ndarray, name: str, argument: str) -> Hint:
    require_finite(name, **{argument: a})
    return each(schur, [double(a)], [2])


schur_hint = build_op("schur_hint", _hint_ff, cores=(2,))
"""``(t, u, eigenvalues)`` in double precision, without a derivative."""

_CAUSES = {
    "sylvester": "the Sylvester operator is singular: an eigenvalue of a and one of b add up to 0, so the "
    "equation has no unique solution.",
    "sqrtm": "a is singular, or has a repeated eigenvalue on the branch cut, so its root has no derivative.",
    "logm": "a is singular, or has a repeated eigenvalue on the branch cut, so its logarithm has no derivative.",
}


def _solve_ff(a: Value, b: Value, c: Value, *hint: Value, back: bool, name: str, given: bool) -> Value:
    if given:
        require_finite(name, c=c)

    def kernel(s: Any, u: Any, left: Any, t: Any, v: Any, right: Any, side: np.ndarray) -> np.ndarray:
        noise = EPS * max(size(s), size(t))
        sums = left[:, None] + right
        if np.abs(sums).min() > 2 * noise:
            x = u @ triangular_sylvester(s, t, adjoint(u) @ side @ v, back, back) @ adjoint(v)
            # With defective eigenvalues, rounding can split a sum of 0 to both sides of 0. The solution is then huge.
            suspect = given and sums.real.min() <= 0 <= sums.real.max()
            if not (suspect and np.abs(side).max() < noise * np.abs(x).max() / len(s)):
                return x.astype(side.dtype, copy=False)
        raise LinAlgError(f"{name}: {_CAUSES[name]}")

    return each_system(kernel, hint, _HINT_CORES, c)


def _solve_df(
    idxs: list[int], cp: Value, inputs: Values, tangents: Values, *hint: Value, back: bool, name: str, given: bool
) -> Value:
    # AX + XB = C gives AX′ + X′B = C′ − A′X − XB′.
    (ap, bp, _), (at, bt, ct) = inputs, tangents
    side = 0 if ct is None else ct
    if at is not None:
        side = side - (adjoint(at) if back else at) @ cp
    if bt is not None:
        side = side - cp @ (adjoint(bt) if back else bt)
    return solve_hinted(name, ap, bp, side, hint, back)


def _solve_dr(
    idxs: list[int], inputs: Values, cp: Value, ca: Value, *hint: Value, back: bool, name: str, given: bool
) -> list[Value]:
    # The adjoint of X ↦ AX + XB is S ↦ AᴴS + SBᴴ. Then Ā = −SXᴴ, B̄ = −XᴴS and C̄ = S.
    ap, bp, _ = inputs
    s = solve_hinted(name, ap, bp, ca, hint, not back)
    first, second = (cp, s) if back else (s, cp)
    rules = (lambda: -(first @ adjoint(second)), lambda: -(adjoint(second) @ first), lambda: s)
    return [rules[i]() for i in idxs]


_solve = build_aiso(
    "sylvester", _solve_ff, _solve_df, _solve_dr, zeros=False, extras=6, cores=(2, 2, 2, *_HINT_CORES), quotient=2
)


def solve_hinted(name: str, a: Value, b: Value, c: Value, hint: Any, back: bool = False, given: bool = False) -> Value:
    """X with AX + XB = C, or AᴴX + XBᴴ = C if `back`. `hint` joins the Schur hints of A and B."""
    return _solve(a, b, c, *hint, back=back, name=name, given=given)


@composite
def sylvester(a: Value, b: Value, c: Value) -> Value:
    """X with AX + XB = C; (..., m, m), (..., n, n), (..., m, n) → (..., m, n).

    Examples
    --------
    >>> sylvester([[1.0, 0.0], [0.0, 3.0]], [[1.0]], [[4.0], [4.0]])
    array([[2.],
           [1.]])
    """
    a, b, c = (x if x.ndim else x.reshape(1, 1) for x in floats("sylvester", a, b, c))
    require_matrix("sylvester", "a", a, square=True)
    require_matrix("sylvester", "b", b, square=True)
    if c.shape[-2:] != (shape := (a.shape[-1], b.shape[-1])):
        raise MatrixShapeError(f"sylvester: c must have shape {shape}, to match a and b, but has shape {c.shape}.")
    require_stacks("sylvester", a=a, b=b, c=c)
    hint = *schur_hint(a, name="sylvester", argument="a"), *schur_hint(b, name="sylvester", argument="b")
    return solve_hinted("sylvester", a, b, c, hint, given=True)


def solve_sylvester(a: Value, b: Value, q: Value) -> Value:
    """`sylvester`, with SciPy's signature."""
    return sylvester(a, b, q)
