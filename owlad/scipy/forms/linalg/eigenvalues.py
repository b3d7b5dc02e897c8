"""Eigenvalues and eigenvectors, in the order and with the signs that SciPy gives them."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.optimize

from owlad import linalg
from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op
from owlad.core.broadcasting import is_complex
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.linalg.arguments import MatrixShapeError, decided, floats, matrix, require_finite, require_matrix
from owlad.linalg.direct.cholesky import factor
from owlad.linalg.direct.lu_solve import Hint, lu_hint, lu_solve
from owlad.linalg.direct.triangular import divide, divide_right
from owlad.linalg.kernels.lapack import each
from owlad.linalg.repeated_values import hand_over
from owlad.linalg.spectral import eig as general
from owlad.linalg.spectral import eigh as hermitian
from owlad.linalg.triangles import hermitian_part, mirror
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.matmul import adjoint
from owlad.scipy.forms.sizes import as_length
from owlad.scipy.frame.covering import covers

_STANDARD_DRIVERS = {"ev": "ev", "evd": "evd", "evr": "evr", "evx": "evx"}
_GENERALISED_DRIVERS = {"gv": "ev", "gvd": "evd", "gvx": "evx"}
"""The routine to which each of SciPy's drivers hands the standard problem. The signs of the vectors depend on it."""


def _pencil(name: str, a: Any, b: Any) -> tuple[Value, Value]:
    if b is None:
        return matrix(name, value_of(a), square=True), None
    a, b = floats(name, value_of(a), value_of(b))
    require_matrix(name, "a", a, square=True)
    if b.shape[-2:] != a.shape[-2:]:
        raise MatrixShapeError(f"{name}: b must have the shape of a, {a.shape[-2:]}, but has shape {b.shape}.")
    return a, b


def _hint_ff(a: np.ndarray, lower: bool, driver: str, subset: tuple[tuple[str, Any], ...]) -> Hint:
    def kernel(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        w, v = scipy.linalg.eigh(a, lower=lower, driver=driver, check_finite=False)
        if subset:  # A derivative needs all the vectors, but LAPACK gives a subset of them other signs.
            chosen = scipy.linalg.eigh(a, lower=lower, driver=driver, check_finite=False, **dict(subset))[1]
            v = np.where((adjoint(chosen) @ v).real.sum(axis=0) < 0, -v, v)
        return w, v

    require_finite("eigh", a=a)
    w, v = each(kernel, [a], [2])
    return hermitian.as_hint(w, v, lower)


_hint = build_op("scipy_eigh_hint", _hint_ff, cores=(2,))


def _standard(a: Value, b: Value, lower: bool, type: int) -> tuple[Value, Value]:
    """The Hermitian matrix that has the problem's eigenvalues, and the L of B = LLᴴ."""
    if type not in (1, 2, 3):
        raise ArgumentError(f"eigh: type must be 1, 2 or 3, not {type!r}.")
    a = mirror(a, lower)
    if b is None:
        return a, None
    root = factor("eigh", mirror(b, lower), lower=True, argument="b")
    if type > 1:
        return hermitian_part(adjoint(root) @ a @ root), root
    return hermitian_part(divide_right("eigh", divide("eigh", root, a, lower=True), root, lower=True, back=True)), root


def _subset(by_index: Any, by_value: Any) -> dict[str, tuple[Any, ...]]:
    given = {"subset_by_index": by_index, "subset_by_value": by_value}
    subset = {name: tuple(map(known, bounds)) for name, bounds in given.items() if bounds is not None}
    if len(subset) > 1:
        raise ArgumentError("eigh: give subset_by_index or subset_by_value, not both.")
    return subset


def _kept(w: Value, subset: dict[str, tuple[Any, ...]]) -> slice:
    if "subset_by_index" in subset:
        return hermitian.index_range("eigh", subset["subset_by_index"], w.shape[-1])
    if not subset:
        return slice(None)
    bounds = subset["subset_by_value"]
    if len(bounds) != 2 or not bounds[0] < bounds[1]:
        raise ArgumentError(f"eigh: subset_by_value must be (low, high), in order, not {bounds!r}.")
    message = "eigh: subset_by_value picks different pairs in the matrices of a batch. Use subset_by_index."
    return slice(*[as_length(np.sum(w <= bound, axis=-1), message) for bound in bounds])


def _driver(driver: str | None, generalised: bool, has_subset: bool) -> str:
    drivers = _GENERALISED_DRIVERS if generalised else _STANDARD_DRIVERS
    if has_subset:
        drivers = {name: standard for name, standard in drivers.items() if standard in ("evr", "evx")}
    if driver is None:
        return "evr" if not generalised else "evx" if has_subset else "evd"
    if driver not in drivers:
        raise ArgumentError(f"eigh: the driver for this problem must be one of {list(drivers)}, not {driver!r}.")
    return drivers[driver]


@covers(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any,
    lower: bool,
    type: int,
    subset_by_index: Any,
    subset_by_value: Any,
    driver: str | None,
    eigvals_only: bool,
) -> Any:
    subset, lower = _subset(subset_by_index, subset_by_value), bool(lower)
    driver = _driver(driver, b is not None, bool(subset))
    a, root = _standard(*_pencil("eigh", a, b), lower, type)
    if eigvals_only:
        w = linalg.eigvalsh(a)
        return hold(w[..., _kept(w, subset)])
    w, v, suspect = hermitian.eigenpairs(a, _hint(a, lower=lower, driver=driver, subset=tuple(subset.items())), lower)
    w, v, suspect = [x[..., _kept(w, subset)] for x in (w, v, suspect)] if subset else (w, v, suspect)
    if root is not None:
        v = root @ v if type == 3 else divide("eigh", root, v, lower=True, back=True)
    return hold(w), hand_over("eigh", v, suspect, held=True)


@covers(scipy.linalg.eigvalsh)
def eigvalsh(a: Any, b: Any, lower: bool, type: int, subset_by_index: Any, subset_by_value: Any, driver: Any) -> Value:
    return eigh(a, b, lower, type, subset_by_index, subset_by_value, driver, eigvals_only=True)


def _conventions_ff(w: np.ndarray, a: np.ndarray, b: np.ndarray, left: bool, right: bool) -> tuple[np.ndarray, ...]:
    """The order in which SciPy gives the eigenvalues `w`, and the vectors that it gives. An empty `b` is None."""

    def kernel(w: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
        found = scipy.linalg.eig(a, b if b.size else None, left=left, right=right)
        values, *vectors = found if left or right else [found]
        distances = np.nan_to_num(np.abs(values[:, None] - w), posinf=np.abs(w).max(initial=0))
        return scipy.optimize.linear_sum_assignment(distances)[1], *(v.astype(w.dtype) for v in vectors)

    return each(kernel, [w, a, b], [1, 2, 2])


_conventions = build_op("scipy_eig_conventions", _conventions_ff, cores=(1, 2, 2))


def _quotient(a: Value, b: Value) -> Value:
    return a if b is None else lu_solve("eig", b, a, lu_hint(b), argument="b")


@covers(scipy.linalg.eigvals)
def eigvals(a: Any, b: Any) -> Value:
    a, b = _pencil("eigvals", a, b)
    w = linalg.eigvals(_quotient(a, b))
    return hold(w if b is None else np.take_along_axis(w, _conventions(w, a, b, left=False, right=False)[0], -1))


def _like(v: Value, model: Value) -> Value:
    """The columns of `v`, with unit length, and turned by constants to the phases of `model`'s."""
    overlap = np.sum(detach(v).conj() * model, axis=-2, keepdims=True)
    phase = np.where(overlap == 0, 1, overlap / np.where(overlap == 0, 1, np.abs(overlap)))
    return v * (phase / linalg.norm(v, axis=-2, keepdims=True))


@covers(scipy.linalg.eig)
def eig(a: Any, b: Any, left: bool, right: bool) -> Any:
    if not (left or right):
        return eigvals(a, b)
    a, b = _pencil("eig", a, b)
    w, v, suspect = general.eigenpairs(_quotient(a, b))
    sides = [(v, suspect)] if right else []
    if left or b is not None:
        w, sides = _as_in_scipy(a, b, w, v, suspect, bool(left), bool(right))
    is_real = not is_complex(a) and decided(np.all(w.imag == 0), otherwise=False)
    return hold(w), *(hand_over("eig", v.real if is_real else v, suspect, held=True) for v, suspect in sides)


def _as_in_scipy(a: Value, b: Value, w: Value, v: Value, suspect: Value, left: bool, right: bool) -> tuple[Value, Any]:
    """The eigenvalues, and the left and right vectors with their suspects, from the eigenpairs of B⁻¹A.

    The rule by which LAPACK gives these vectors a complex phase is not differentiated, so complex ones are suspect.
    """
    order, *models = _conventions(w, a, np.zeros((0, 0)) if b is None else b, left=left, right=right)
    w = np.take_along_axis(w, order, -1)
    v, suspect = (np.take_along_axis(x, order[..., None, :], -1) for x in (v, suspect))
    unknown_phase = suspect | (w.imag != 0)[..., None, :] | is_complex(a)
    sides = []
    if left:
        sides.append((_like(adjoint(linalg.inv(v if b is None else b @ v)), models[0]), unknown_phase))
    if right:
        sides.append((v, suspect) if b is None else (_like(v, models[-1]), unknown_phase))
    return w, sides
