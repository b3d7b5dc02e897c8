"""Direct solves with a sparse matrix, traced or constant."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from owlad.arrays.handles import hold
from owlad.builders.builtin import linear
from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Op, Value
from owlad.linalg.arguments import MatrixShapeError, floats, is_recorded, require_finite
from owlad.linalg.direct import triangular
from owlad.linalg.kernels.lapack import as_columns, each_system
from owlad.linalg.linear_systems import solve_by, solve_for_type
from owlad.maths.ops.casts import conj
from owlad.maths.ops.matmul import SPARSE
from owlad.sparse.entries import Entries, total
from owlad.sparse.factors import Factors
from owlad.sparse.patterns import Pattern, diagonal_pattern
from owlad.sparse.products import product, sampled
from owlad.sparse.storage import Storage, entries_of
from owlad.tracing.traced import Traced

_IN_ORDER = (("permc_spec", "NATURAL"), ("diag_pivot_thresh", 0.0))
"""With these options, the factors of a triangular matrix have no new entries."""

_LARGEST_DEPENDENCE = 1 << 26


def _substitute(b: np.ndarray, factors: Any, back: bool) -> np.ndarray:
    return as_columns(lambda b: factors.solve(b, "H" if back else "N"), b) if b.size else b.copy()


def _solve_ff(a: np.ndarray, b: np.ndarray, back: bool, name: str, given: bool, factors: Factors) -> np.ndarray:
    if given:
        require_finite(name, b=b)
    return each_system(lambda a, b: _substitute(b, factors.of(a[0], name), back), [a], [2], b)


def _times(a: Value, x: Value, back: bool, factors: Factors) -> Value:
    pattern = factors.pattern
    return product(conj(a[..., 0, :]), x, pattern=pattern.T) if back else product(a[..., 0, :], x, pattern=pattern)


def _solve_sparsity(i: int, a: Any, b: Any, factors: Factors, **kw: Any) -> Any:
    """An unknown depends on its own connected part of the matrix, and of its own column of the right-hand side."""
    pattern = factors.pattern
    count, parts = connected_components(pattern.holding(np.ones(pattern.size)), directed=False)
    operand, shape = (a, b)[i], (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    stack = np.arange(math.prod(operand.shape[:-2])).reshape((*operand.shape[:-2], 1, 1)) * count
    if i == 0:
        inputs, outputs = stack + parts[pattern.rows], stack + parts[:, None]
    else:
        inputs = outputs = (stack + parts[:, None]) * shape[-1] + np.arange(shape[-1])
    inputs, outputs = inputs.ravel(), np.broadcast_to(outputs, shape).ravel()
    size = 1 + max(inputs.max(initial=0), outputs.max(initial=0))
    if np.bincount(inputs, minlength=size) @ np.bincount(outputs, minlength=size) > _LARGEST_DEPENDENCE:
        return None
    groups = scipy.sparse.eye_array(size, dtype=bool, format="csr")
    return groups[outputs] @ groups[inputs].T


_solve = triangular.build_solver(
    "sparse_solve",
    _solve_ff,
    triangular.Storage(_times, lambda s, x, factors: sampled(s, x, pattern=factors.pattern)[..., None, :]),
    sparsity=_solve_sparsity,
)
"""The solve, whose first operand has the matrix's entries as its one row."""

solve_by_superlu: Op = linear(
    "solve_sparse",
    _substitute,
    lambda ap, cp, ca, factors, back: solve_by_superlu(ca, factors=factors, back=not back),
    cores=(2,),
)
"""``solve_by_superlu(b, factors=, back=)`` is A⁻¹B or A⁻ᴴB, for a constant A that SciPy has factorised."""


class Solver:
    """A square sparse matrix, which is factorised once however often it is solved with. `options` are `splu`'s."""

    def __init__(
        self, name: str, a: Entries, options: tuple[tuple[str, Any], ...] = (), is_strict: bool = True
    ) -> None:
        if a.shape[0] != a.shape[1]:
            raise MatrixShapeError(f"{name}: the matrix must be square, but has shape {a.shape}.")
        self.name, self.shape, self.ndim = name, a.shape, 2
        self.data = floats(name, a.data)[0]
        self.factors = Factors(a.pattern, options, is_strict)

    def factorise(self) -> None:
        """Do so now, if the entries are known, so that a singular matrix is reported here."""
        if not is_recorded(self.data) and (data := peek(self.data)).ndim == 1 and self.shape[0]:
            self.factors.of(data, self.name)

    def solve(self, b: Value, trans: str = "N") -> Value:
        """A⁻¹B; or A⁻ᵀB if `trans` is "T", and A⁻ᴴB if it is "H"."""
        data, b = floats(self.name, self.data, b)
        if data.dtype.kind == "c" and self.data.dtype.kind != "c":  # Real factors serve both parts.
            return cast(self.solve(b.real, trans) + 1j * self.solve(b.imag, trans), b.dtype)

        def solver(a: Any, b: Value) -> Value:
            return _solve(data[None], b, back=trans != "N", name=self.name, given=True, factors=self.factors)

        return solve_by(self.name, solver, self, b, trans == "T")


def triangular_solver(name: str, a: Entries, lower: bool, unit: bool = False) -> Solver:
    """The solver for one triangle of `a`, with ones on its diagonal if `unit`."""
    height = a.pattern.rows - a.pattern.columns
    a = a.where((height if lower else -height) >= unit)
    if unit and a.shape[0] == a.shape[1]:
        a = total([a, Entries(np.ones(a.shape[0], a.data.dtype), diagonal_pattern(a.shape[0]))])
    return Solver(name, a, _IN_ORDER)


def _least_squares(a: Entries, b: Value, is_strict: bool) -> Value:
    """A⁺B, for a matrix of full rank that is not square.

    Least squares is αr + Ax = b with Aᴴr = 0, and least norm is αx + Aᴴy = 0 with Ax = b. One square system holds
    either, without squaring the condition number as AᴴA would. Any α > 0 gives the same x.
    """
    m, n = a.shape
    data, b = floats("linsolve", a.data, b)
    data, (shape, rows, columns) = (data, a.pattern) if m > n else (conj(data), a.pattern.T)
    sizes, ones = np.abs(peek(data)), np.arange(shape[0])
    alpha = np.full(shape[0], sizes.mean() if sizes.any() else 1, data.dtype)
    places = [ones, rows, shape[0] + columns], [ones, shape[0] + columns, rows]
    pattern = Pattern((m + n, m + n), *map(np.concatenate, places))
    augmented = Solver("linsolve", Entries(np.concatenate([alpha, data, conj(data)]), pattern), (), is_strict)
    zeros = np.zeros((*b.shape[:-2], n, b.shape[-1]), b.dtype)
    x = augmented.solve(np.concatenate([b, zeros] if m > n else [zeros, b], axis=-2))
    return x[..., m:, :] if m > n else x[..., :n, :]


@solve_for_type.register((Storage, *SPARSE))
def _linsolve(matrix: Any, *, b: Value, trans: bool, typ: str) -> Value:
    a = entries_of(matrix)
    is_traced = isinstance(a.data, Traced)  # A constant may be singular but for rounding, as in inverse iteration.
    if typ == "n" and a.shape[0] != a.shape[1]:
        a = a.T if trans else a
        x = solve_by(
            "linsolve", lambda _, b: _least_squares(a, b, is_traced), a, floats("linsolve", b)[0], square=False
        )
    else:
        solver = Solver("linsolve", a, (), is_traced) if typ == "n" else triangular_solver("linsolve", a, typ == "l")
        x = solver.solve(b, "T" if trans else "N")
    return hold(x) if is_traced else x
