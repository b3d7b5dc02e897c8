"""Solves and products with one triangle of a matrix, and the rules that every linear solve shares."""

from typing import Any, NamedTuple

import numpy as np

from owlad.builders.builtin import build_piso
from owlad.core.spec import Function, Op, Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import require_finite
from owlad.linalg.kernels import c_triangular
from owlad.linalg.kernels.lapack import as_columns, each_system, routine
from owlad.linalg.kernels.small_batches import many_small, substitute
from owlad.linalg.triangles import diagonal, outer, triangle
from owlad.maths.ops.matmul import adjoint


class Storage(NamedTuple):
    """How an array `a` stands for a matrix A."""

    times: Function  # times(a, x, back=, **kw) is A X, or AᴴX if `back`.
    outer: Function  # outer(s, x, **kw) is the array that stands for the stored entries of S Xᴴ.


def dense(entries: Function) -> Storage:
    """The storage in which A is ``entries(a, **kw)``: `a`, with zeros where the op does not read it."""

    def times(a: Value, x: Value, back: bool, **kw: Any) -> Value:
        a = entries(a, **kw)
        return (adjoint(a) if back else a) @ x

    return Storage(times, lambda s, x, **kw: entries(outer(s, x), **kw))


def build_solver(label: str, ff: Function, storage: Storage, hint_cores: tuple[int, ...] = (), **marks: Any) -> Op:
    """Build ``op(a, b, *hint, back, name, given, **kw)``, which solves A X = B, or AᴴX = B if `back`.

    `name` is the user's function, for errors, and `given` says that B is the user's, and so must be finite.
    """

    def solve(a: Value, b: Value, *hint: Value, back: bool, name: str, given: bool, **kw: Any) -> Value:
        return op(a, b, *hint, back=back, name=name, given=False, **kw)

    def change(at: Value, x: Value, back: bool, name: str, given: bool, **kw: Any) -> Value:
        return storage.times(at, x, back=back, **kw)

    def change_adjoint(s: Value, x: Value, back: bool, name: str, given: bool, **kw: Any) -> Value:
        return storage.outer(x, s, **kw) if back else storage.outer(s, x, **kw)

    def dr_b(ap: Value, bp: Value, cp: Value, ca: Value, *hint: Value, back: bool, **kw: Any) -> Value:
        return solve(ap, ca, *hint, back=not back, **kw)

    def dr_ab(ap: Value, bp: Value, cp: Value, ca: Value, *hint: Value, **kw: Any) -> tuple[Value, Value]:
        # AᴴB̄ = X̄, and Ā = −B̄Xᴴ.
        ba = dr_b(ap, bp, cp, ca, *hint, **kw)
        return change_adjoint(-ba, cp, **kw), ba

    op = build_piso(
        label,
        ff,
        # AX = B gives AX′ = B′ − A′X.
        df_da=lambda cp, ap, at, bp, *hint, **kw: solve(ap, -change(at, cp, **kw), *hint, **kw),
        df_db=lambda cp, ap, bp, bt, *hint, **kw: solve(ap, bt, *hint, **kw),
        df_dab=lambda cp, ap, at, bp, bt, *hint, **kw: solve(ap, bt - change(at, cp, **kw), *hint, **kw),
        dr_a=lambda *args, **kw: dr_ab(*args, **kw)[0],
        dr_b=dr_b,
        dr_ab=dr_ab,
        extras=len(hint_cores),
        cores=(2, 2, *hint_cores),
        quotient=1,
        reads=["ap cp", "ap"],
        by_hint=bool(hint_cores),
        **marks,
    )
    return op


def _apply(name: str, a: np.ndarray, b: np.ndarray, lower: bool, back: bool, unit: bool = False) -> np.ndarray:
    # BLAS reads a C array as its transpose, so it is asked for Xᵀ = Bᵀ op(Aᵀ), with no reordering.
    blas = routine(name, b.dtype)

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return as_columns(lambda b: blas(1.0, a.T, b.T, side=1, lower=not lower, trans_a=2 * back, diag=unit).T, b)

    return each_system(kernel, [a], [2], b)


def _solve_ff(a: Value, b: Value, back: bool, name: str, given: bool, lower: bool, unit: bool) -> np.ndarray:
    if given:
        require_finite(name, a=a if np.isfinite(a).all() else triangle(a, lower, unit), b=b)
    if not unit and not diagonal(a).all():
        raise LinAlgError(f"{name}: a is singular: the triangular matrix has a zero on its diagonal.")
    return substitute(a, b, lower, back, unit) if many_small(a) else _apply("trsm", a, b, lower, back, unit)


_solve = build_solver(
    "solve_triangular", _solve_ff, dense(lambda t, lower, unit: triangle(t, lower, unit)), structure=c_triangular.SOLVE
)


def divide(
    name: str, a: Value, b: Value, lower: bool, back: bool = False, unit: bool = False, given: bool = False
) -> Value:
    """A⁻¹B, or A⁻ᴴB if `back`, for one triangle A of `a`, with ones on its diagonal if `unit`."""
    return _solve(a, b, back=back, name=name, given=given, lower=lower, unit=unit)


def divide_right(name: str, b: Value, a: Value, lower: bool, back: bool = False, unit: bool = False) -> Value:
    """B A⁻¹, or B A⁻ᴴ if `back`."""
    return adjoint(divide(name, a, adjoint(b), lower, not back, unit))


def _multiply_ff(a: np.ndarray, b: np.ndarray, lower: bool, back: bool) -> np.ndarray:
    if many_small(a):
        return (adjoint(triangle(a, lower)) if back else triangle(a, lower)) @ b
    return _apply("trmm", a, b, lower, back)


multiply: Op = build_piso(
    "multiply_triangular",
    _multiply_ff,
    lambda cp, ap, at, bp, **kw: multiply(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: multiply(ap, bt, **kw),
    lambda ap, bp, cp, ca, lower, back: triangle(outer(bp, ca) if back else outer(ca, bp), lower),
    lambda ap, bp, cp, ca, lower, back: multiply(ap, ca, lower=lower, back=not back),
    cores=(2, 2),
    bilinear=True,
    structure=c_triangular.MULTIPLY,
)
"""A B, or AᴴB if `back`, for one triangle A of `a`: half the work of `@`. Like `divide`, it uses SciPy's BLAS."""
