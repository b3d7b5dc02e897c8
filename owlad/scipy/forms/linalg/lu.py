"""The LU factorisation in SciPy's two forms, and solves with it."""

from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.builtin import build_op, build_siso
from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.linalg.arguments import floats, matrix, require_finite, require_matrix
from owlad.linalg.direct import lu_solve as hinted
from owlad.linalg.direct.triangular import divide, divide_right, multiply
from owlad.linalg.kernels.lapack import each
from owlad.linalg.linear_systems import solve_by
from owlad.maths.ops.matmul import adjoint
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers, unsupported
from owlad.tracing.traced import Traced


@covers(scipy.linalg.lu)
@composite
def lu(a: Any, permute_l: bool, p_indices: bool) -> tuple[Value, ...]:
    if permute_l:
        return linalg.lu(a, permute_l=True)
    p, l, u = linalg.lu(a)
    return np.argmax(p, axis=-1).astype(np.int32) if p_indices else p, l, u


def _row_order_ff(pivots: np.ndarray) -> np.ndarray:
    def kernel(pivots: np.ndarray) -> np.ndarray:
        order = list(range(len(pivots)))
        for i, j in enumerate(pivots.tolist()):
            order[i], order[j] = order[j], order[i]
        return np.array(order, np.intp)

    if pivots.dtype.kind not in "iu" or np.any((pivots < 0) | (pivots >= pivots.shape[-1])):
        raise ArgumentError("lu_solve: piv must hold the row numbers that lu_factor gives.")
    return each(kernel, [pivots], [1])


_row_order = build_op("lu_row_order", _row_order_ff, cores=(1,))


def _permuted(b: Value, pivots: Value, back: bool) -> Value:
    """PᵀB, or PB if `back`, where A = PLU."""
    order = _row_order(pivots)
    rows = (np.argsort(order, axis=-1) if back else order)[..., None]
    ndim = max(b.ndim, rows.ndim)
    return np.take_along_axis(b[(None,) * (ndim - b.ndim)], rows[(None,) * (ndim - rows.ndim)], axis=-2)


def _packed_ff(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    require_finite("lu_factor", a=lu)
    return lu.mT.copy()


def _packed_df(cp: Value, ap: Value, at: Value, lu: Value, pivots: Value) -> Value:
    # L⁻¹PᵀA′U⁻¹ = L⁻¹L′ + U′U⁻¹: a strictly lower triangular matrix, plus an upper one.
    f = divide("lu_factor", cp, _permuted(at, pivots, back=False), lower=True, unit=True)
    f = divide_right("lu_factor", f, cp, lower=False)
    below = np.tril(f, -1)
    return below + multiply(np.tril(cp, -1), below, lower=True, back=False) + np.triu(f) @ np.triu(cp)


def _packed_dr(ap: Value, cp: Value, ca: Value, lu: Value, pivots: Value) -> Value:
    below = ca + multiply(np.tril(cp, -1), ca, lower=True, back=True)
    f = np.tril(below, -1) + np.triu(ca @ adjoint(np.triu(cp)))
    f = divide("lu_factor", cp, f, lower=True, back=True, unit=True)
    return _permuted(divide_right("lu_factor", f, cp, lower=False, back=True), pivots, back=True)


_packed = build_siso("lu_factor", _packed_ff, _packed_df, _packed_dr, extras=2, cores=(2, 2, 1))
"""L and U in one matrix, given the hint of A."""


@covers(scipy.linalg.lu_factor)
@composite
def lu_factor(a: Any) -> tuple[Value, Value]:
    a = matrix("lu_factor", a)
    if a.shape[-1] != a.shape[-2]:
        raise unsupported("scipy.linalg.lu_factor", "a matrix that is not square", "Use scipy.linalg.lu.")
    hint = hinted.lu_hint(a)
    packed = _packed(a, *hint)
    if isinstance(packed, Traced):
        # The factors remember their matrix. A solve can then be differentiated in that, at a cost of n² and not n³.
        packed.hints = {_packed.spec: (a, hint)}
    return packed, hint[1] if isinstance(hint[1], Traced) else hint[1].copy()


def _origin(lu: Value, pivots: Value) -> tuple[Value, Any]:
    """The matrix of which `lu_factor` gave just these factors, and its hint; or two Nones."""
    a, hint = getattr(lu, "hints", {}).get(_packed.spec, (None, None))
    if a is None or hint[1] is pivots:
        return a, hint
    is_plain = not isinstance(pivots, Traced) and not isinstance(hint[1], Traced)
    return (a, hint) if is_plain and np.array_equal(pivots, hint[1]) else (None, None)


@covers(scipy.linalg.lu_solve)
@composite
def lu_solve(lu_and_piv: Any, b: Any, trans: int) -> Value:
    if type(lu_and_piv) not in (tuple, list) or len(lu_and_piv) != 2:
        raise ArgumentTypeError("lu_solve: the first argument must be the pair (lu, piv) that lu_factor gives.")
    if trans not in (0, 1, 2):
        raise ArgumentError(f"lu_solve: trans must be 0, 1 or 2, not {trans!r}.")
    (lu, b), pivots = floats("lu_solve", lu_and_piv[0], b), as_array(lu_and_piv[1])
    require_matrix("lu_solve", "lu", lu, square=True)
    if pivots.shape[-1:] != lu.shape[-1:]:
        raise ArgumentError(f"lu_solve: piv has shape {pivots.shape}, which does not match lu's, {lu.shape}.")
    a, hint = _origin(lu, pivots)

    def solver(lu: Value, b: Value) -> Value:
        if a is not None:
            return hinted.lu_solve("lu_solve", a, b, hint, back=bool(trans))
        if not trans:
            b = divide("lu_solve", lu, _permuted(b, pivots, back=False), lower=True, unit=True)
            return divide("lu_solve", lu, b, lower=False)
        b = divide("lu_solve", lu, b, lower=False, back=True)
        return _permuted(divide("lu_solve", lu, b, lower=True, back=True, unit=True), pivots, back=True)

    return solve_by("lu_solve", solver, lu, b, trans == 1)
