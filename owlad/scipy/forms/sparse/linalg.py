"""The direct solvers, `eigsh` and the norms of `scipy.sparse.linalg`."""

import functools
import math
from typing import Any

import numpy as np
import scipy.sparse.linalg

from owlad.arrays.handles import hold
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.linalg.arguments import MatrixShapeError, floats
from owlad.rewriting.table import replaces
from owlad.scipy.frame.arguments import is_traced, plain
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.namespaces import PROXIES
from owlad.sparse import arithmetic
from owlad.sparse.direct import Solver, triangular_solver
from owlad.sparse.eigen import WANTED, eigenpairs
from owlad.sparse.entries import Entries
from owlad.sparse.layouts import Kind
from owlad.sparse.matrix import SparseMatrix
from owlad.sparse.operators import IncompleteLU, LinearOperator, superlu_solve
from owlad.sparse.storage import dense_value, entries_of, is_sparse, parts_of, plain_indices

SuperLU = scipy.sparse.linalg.SuperLU

_LARGEST_SOLUTION = 1 << 24


def _options(**given: Any) -> tuple[tuple[str, Any], ...]:
    """The options of `splu` that were given, in a form that never changes."""
    return tuple((name, tuple(x.items()) if type(x) is dict else x) for name, x in given.items() if x is not None)


def _entries(name: str, a: Any) -> Entries:
    if isinstance(a, LinearOperator):
        raise unsupported(name, "a linear operator", "Pass a sparse matrix.")
    return entries_of(a)


@covers(scipy.sparse.linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: str | None, use_umfpack: bool) -> Value:
    gives_sparse = is_sparse(b) and b.shape[1:] not in ((), (1,))
    if gives_sparse and math.prod(b.shape) > _LARGEST_SOLUTION:
        remedy = "Every entry of the solution would be stored. Solve for fewer columns at a time."
        raise unsupported("spsolve", f"a sparse `b` of shape {b.shape}", remedy)
    b = dense_value(b.toarray() if is_sparse(b) else b)
    x = Solver("spsolve", _entries("spsolve", A), _options(permc_spec=permc_spec)).solve(b)
    if gives_sparse:
        kind = parts_of(A)[1] if is_sparse(A) else Kind("csc")
        return SparseMatrix.made(entries_of(x), kind.to("csr" if kind.format == "csr" else "csc"))
    return x[:, 0] if b.shape[1:] == (1,) else x


@covers(scipy.sparse.linalg.spsolve_triangular)
def spsolve_triangular(A: Any, b: Any, lower: bool, unit_diagonal: bool) -> Value:
    name = "spsolve_triangular"
    return triangular_solver(name, _entries(name, A), bool(lower), bool(unit_diagonal)).solve(dense_value(b))


def _checked(trans: str) -> str:
    if trans not in ("N", "T", "H"):
        raise ArgumentError(f"solve: trans must be 'N', 'T' or 'H', not {trans!r}.")
    return trans


class TracedLU:
    """What `splu` gives for a traced matrix."""

    def __init__(self, solver: Solver) -> None:
        solver.factorise()
        self._solver, self.shape = solver, solver.shape

    def solve(self, rhs: Any, trans: str = "N") -> Value:
        return hold(self._solver.solve(dense_value(rhs), _checked(trans)))

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U", "perm_r", "perm_c", "nnz"):
            raise unsupported("splu", f"`{name}`", "Use `solve`, or factorise owlad.stop_gradient(A).")
        raise AttributeError(name)


@covers(scipy.sparse.linalg.splu)
def splu(A: Any, permc_spec: Any, diag_pivot_thresh: Any, relax: Any, panel_size: Any, options: Any) -> TracedLU:
    given = _options(
        permc_spec=permc_spec, diag_pivot_thresh=diag_pivot_thresh, relax=relax, panel_size=panel_size, options=options
    )
    return TracedLU(Solver("splu", _entries("splu", A), given))


@covers(scipy.sparse.linalg.spilu)
def spilu(A: Any, **given: Any) -> IncompleteLU:
    options = _options(is_incomplete=True, **{name: plain_indices(x) for name, x in given.items()})
    return IncompleteLU(Solver("spilu", _entries("spilu", A), options, is_strict=False))


@covers(scipy.sparse.linalg.factorized)
def factorized(A: Any) -> Any:
    return TracedLU(Solver("factorized", _entries("factorized", A))).solve


@replaces(SuperLU.solve)
def _solve(lu: Any, rhs: Any, trans: str = "N") -> Value:
    return hold(superlu_solve(lu, rhs, _checked(trans))) if is_traced(rhs) else lu.solve(plain(rhs), trans)


class PlainLU:
    """SciPy's factors of a plain matrix, with a `solve` that takes traced values. Their class can have no subclass."""

    def __init__(self, lu: Any) -> None:
        self._lu = lu
        self.solve = functools.partial(_solve, lu)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return SuperLU  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_lu"), name)


PROXIES[SuperLU] = PlainLU


@covers(scipy.sparse.linalg.eigsh)
def eigsh(
    A: Any, k: Any, M: Any, sigma: Any, which: str, v0: Any, ncv: Any, maxiter: Any, tol: Any, return_eigenvectors: bool
) -> Any:
    a, m = _entries("eigsh", A), None if M is None else _entries("eigsh", M)
    k, ncv, maxiter, tol = (x if x is None else np.asarray(x).item() for x in plain_indices((k, ncv, maxiter, tol)))
    if a.shape[0] != a.shape[1] or (m is not None and m.shape != a.shape):
        raise MatrixShapeError(f"eigsh: A must be square, and M of its shape, not {a.shape} and {m and m.shape}.")
    if not 0 < k < a.shape[0]:
        raise ArgumentError(f"eigsh: k must be from 1 to {a.shape[0] - 1}, not {k}. For all eigenvalues, use eigh.")
    if which not in WANTED:
        raise unsupported("eigsh", f"`which={which!r}`", f"Use one of {', '.join(WANTED)}.")
    data, *mass = floats("eigsh", *(x.data for x in (a, m) if x is not None))
    if data.dtype.kind == "c":
        raise unsupported("eigsh", "a complex matrix", "Use eigh on the dense matrix.")
    a, m = Entries(data, a.pattern), m and Entries(mass[0], m.pattern)
    sigma, v0 = (None if x is None else dense_value(x) for x in (sigma, v0))
    if v0 is not None and v0.shape != a.shape[:1]:
        raise MatrixShapeError(f"eigsh: v0 has shape {v0.shape}, but the matrix has shape {a.shape}.")
    return eigenpairs(a, m, k, sigma, v0, which, bool(return_eigenvectors), ncv=ncv, maxiter=maxiter, tol=tol)


@covers(scipy.sparse.linalg.norm)
def norm(x: Any, ord: Any) -> Value:
    if ord in (None, "fro", "f"):
        return np.linalg.norm(hold(entries_of(x).distinct().data))
    if abs(ord) not in (1, np.inf):
        raise unsupported("scipy.sparse.linalg.norm", f"`ord={ord!r}`", "Use 'fro', 1 or inf; or eigsh on A.T @ A.")
    sums = abs(SparseMatrix.made(entries_of(x), Kind("csr"))).sum(axis=int(abs(ord) != 1))
    return np.max(sums) if ord > 0 else np.min(sums)


@covers(scipy.sparse.linalg.matrix_power)
def matrix_power(A: Any, power: int) -> Any:
    return arithmetic.matrix_power(A, power)
