"""Lyapunov equations, continuous and discrete, differentiated implicitly."""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_op, build_piso
from owlad.builders.composite import composite
from owlad.core.level import bind
from owlad.core.spec import Function, Op, Value
from owlad.errors import ArgumentError, LinAlgError
from owlad.linalg.arguments import MatrixShapeError, floats, require_finite, require_matrix, require_stacks
from owlad.linalg.direct.lu_solve import Hint, lu_hint, lu_solve
from owlad.linalg.kernels.lapack import each, each_system
from owlad.linalg.kernels.lyapunov import MARGINAL, SCHUR, SINGULAR, Reduction, reduce, solve_reduced
from owlad.linalg.kernels.schur import EPS, double, size
from owlad.maths.ops.casts import conj
from owlad.maths.ops.matmul import adjoint

HINT_CORES = (0, 2, 2, 2)


def _hint_ff(a: np.ndarray, discrete: bool, name: str) -> Hint:
    require_finite(name, a=a)
    return each(lambda a: tuple(reduce(double(a), discrete)[0]), [a], [2])


_hint = build_op("lyapunov_hint", _hint_ff, cores=(2,))


def _singular(name: str, discrete: bool) -> LinAlgError:
    relation = "multiply to 1" if discrete else "add up to 0"
    return LinAlgError(
        f"{name}: the Lyapunov operator is singular: two eigenvalues of a (or one and its own conjugate) "
        f"{relation}, as those of a marginally stable system do. The equation has no unique solution."
    )


def _solve_ff(a: Value, q: Value, *hint: Value, discrete: bool, back: bool, name: str, given: bool) -> Value:
    if given:
        require_finite(name, q=q)

    def kernel(a: np.ndarray, mode: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        *arrays, side = rest
        if mode == MARGINAL:
            boundary = "unit circle" if discrete else "imaginary axis"
            raise LinAlgError(
                f"{name}: the closed loop is marginally stable (rounding could put a pole on the {boundary}), so "
                "the solution has no derivative. Give that mode more weight in Q, or more of the input."
            )
        if mode == SINGULAR:
            raise _singular(name, discrete)
        x = solve_reduced(double(a), Reduction(mode, *arrays), double(side), discrete, back)
        # Rounding can split a defective eigenvalue on the stability boundary, so that the hint misses a singular
        # operator. The solution is then huge, and one of the split eigenvalues is unstable.
        if given and mode == SCHUR and np.abs(side).max() < EPS * size(a) * np.abs(x).max() / len(a):
            poles = np.diagonal(arrays[0])
            if (np.abs(poles) >= 1 if discrete else poles.real >= 0).any():
                raise _singular(name, discrete)
        return x if x.dtype == side.dtype else x.astype(side.dtype)

    return each_system(kernel, [a, *hint], [2, *HINT_CORES], q)


def _coefficient(a: Value, back: bool) -> Value:
    """The matrix in the equation. With `back`, an op solves the equation of Aᴴ from the hint of A."""
    return adjoint(a) if back else a


def _df_dq(
    cp: Value, ap: Value, qp: Value, qt: Value, *hint: Value, discrete: bool, back: bool, name: str, given: bool
) -> Value:
    # X is linear in Q.
    return solve_hinted(name, ap, qt, hint, discrete, back)


def _dr_q(
    ap: Value, qp: Value, cp: Value, ca: Value, *hint: Value, discrete: bool, back: bool, name: str, given: bool
) -> Value:
    # The adjoint of X ↦ AX + XAᴴ is S ↦ AᴴS + SA, which is the same operator for Aᴴ. Discrete time is alike.
    return solve_hinted(name, ap, ca, hint, discrete, not back)


def _continuous_df(cp: Value, ap: Value, at: Value, qp: Value, qt: Value, *hint: Value, **kw: Any) -> Value:
    # AX + XAᴴ = Q gives AX′ + X′Aᴴ = Q′ − A′X − XA′ᴴ.
    at = _coefficient(at, kw["back"])
    return _df_dq(cp, ap, qp, qt - (at @ cp + cp @ adjoint(at)), *hint, **kw)


def _continuous_dr(ap: Value, qp: Value, cp: Value, ca: Value, *hint: Value, **kw: Any) -> tuple[Value, Value]:
    s = _dr_q(ap, qp, cp, ca, *hint, **kw)
    return _coefficient(-(s @ adjoint(cp) + adjoint(s) @ cp), kw["back"]), s


_continuous = build_piso(
    "lyapunov",
    _solve_ff,
    df_da=lambda cp, ap, at, qp, *hint, **kw: _continuous_df(cp, ap, at, qp, 0, *hint, **kw),
    df_db=_df_dq,
    df_dab=_continuous_df,
    dr_a=lambda *args, **kw: _continuous_dr(*args, **kw)[0],
    dr_b=_dr_q,
    dr_ab=_continuous_dr,
    extras=4,
    cores=(2, 2, *HINT_CORES),
    reads=["ap cp", "ap"],
    quotient=1,
)


def _discrete_df(cp: Value, ap: Value, at: Value, qp: Value, qt: Value, *hint: Value, **kw: Any) -> Value:
    # X = AXAᴴ + Q is quadratic in A, so differentiating it as it stands would make a Taylor series cost O(k³).
    # With Y = AX it becomes the two equations that `_pair` solves, which are linear in A.
    back = kw["back"]
    sides = _pair_change(_coefficient(at, back), cp, _coefficient(ap, back) @ cp)
    if qt is not None:
        sides = sides + np.stack([qt, np.zeros(qt.shape, qt.dtype)], axis=-3)
    return _pair(ap, sides, *hint, back=back, name=kw["name"])[..., 0, :, :]


def _discrete_dr(ap: Value, qp: Value, cp: Value, ca: Value, *hint: Value, **kw: Any) -> tuple[Value, Value]:
    s, a = _dr_q(ap, qp, cp, ca, *hint, **kw), _coefficient(ap, kw["back"])
    return _coefficient(s @ a @ adjoint(cp) + adjoint(s) @ a @ cp, kw["back"]), s


_discrete = build_piso(
    "discrete_lyapunov",
    _solve_ff,
    df_da=lambda cp, ap, at, qp, *hint, **kw: _discrete_df(cp, ap, at, qp, None, *hint, **kw),
    df_db=_df_dq,
    df_dab=_discrete_df,
    dr_a=lambda *args, **kw: _discrete_dr(*args, **kw)[0],
    dr_b=_dr_q,
    dr_ab=_discrete_dr,
    extras=4,
    cores=(2, 2, *HINT_CORES),
    reads=["ap cp", "ap"],
)


def _halves(pair: Value) -> tuple[Value, Value]:
    return pair[..., 0, :, :], pair[..., 1, :, :]


def _pair_ff(a: Value, sides: Value, *hint: Value, back: bool, name: str) -> Value:
    f, (q, p) = _coefficient(a, back), _halves(sides)
    x = _solve_ff(a, q + p @ adjoint(f), *hint, discrete=True, back=back, name=name, given=False)
    return np.stack([x, p + f @ x], axis=-3)


def _pair_change(at: Value, x: Value, y: Value) -> Value:
    """What A′ adds to the right-hand sides of the pair's tangent: YA′ᴴ and A′X."""
    return np.stack([y @ adjoint(at), at @ x], axis=-3)


def _pair_df(cp: Value, ap: Value, at: Value, bp: Value, bt: Value, *hint: Value, back: bool, name: str) -> Value:
    change = _pair_change(_coefficient(at, back), *_halves(cp))
    return _pair(ap, change if bt is None else bt + change, *hint, back=back, name=name)


def _pair_dr_sides(ap: Value, bp: Value, cp: Value, ca: Value, *hint: Value, back: bool, name: str) -> Value:
    return adjoint(_pair(ap, adjoint(ca), *hint, back=not back, name=name))


def _pair_dr(ap: Value, bp: Value, cp: Value, ca: Value, *hint: Value, back: bool, name: str) -> tuple[Value, Value]:
    s = _pair_dr_sides(ap, bp, cp, ca, *hint, back=back, name=name)
    (x, y), (u, v) = _halves(cp), _halves(s)
    return _coefficient(adjoint(u) @ y + v @ adjoint(x), back), s


_pair: Op = build_piso(
    "discrete_lyapunov_pair",
    _pair_ff,
    df_da=lambda cp, ap, at, bp, *hint, **kw: _pair_df(cp, ap, at, bp, None, *hint, **kw),
    df_db=lambda cp, ap, bp, bt, *hint, **kw: _pair(ap, bt, *hint, **kw),
    df_dab=_pair_df,
    dr_a=lambda *args, **kw: _pair_dr(*args, **kw)[0],
    dr_b=_pair_dr_sides,
    dr_ab=_pair_dr,
    extras=4,
    cores=(2, 3, *HINT_CORES),
    quotient=1,
)
"""(X, Y) with X − YAᴴ = Q and Y − AX = P, from A and (Q, P). Each pair is stacked on axis −3."""


def solve_hinted(name: str, a: Value, q: Value, hint: Any, discrete: bool, back: bool, given: bool = False) -> Value:
    """X with AX + XAᴴ = Q, or X − AXAᴴ = Q if `discrete`; with Aᴴ for A if `back`."""
    kw = {"discrete": discrete, "back": back, "name": name, "given": given}
    return bind((_discrete if discrete else _continuous).spec, (a, q, *hint), kw)


def _arguments(name: str, a: Value, q: Value) -> tuple[Value, Value]:
    a, q = (x if x.ndim else x.reshape(1, 1) for x in floats(name, a, q))
    require_matrix(name, "a", a, square=True)
    if q.shape[-2:] != a.shape[-2:]:
        raise MatrixShapeError(f"{name}: q must have the shape of a, {a.shape[-2:]}, but has shape {q.shape}.")
    require_stacks(name, a=a, q=q)
    return a, q


def solver(name: str, a: Value, discrete: bool) -> Function:
    """The function from Q to X. It reduces A once, for any number of equations."""
    hint = _hint(a, discrete=discrete, name=name)
    return lambda q: solve_hinted(name, a, q, hint, discrete, back=False, given=True)


def _solve(name: str, a: Value, q: Value, discrete: bool) -> Value:
    return solver(name, a, discrete)(q)


@composite
def lyapunov(a: Value, q: Value) -> Value:
    """X with AX + XAᴴ = Q, which is SciPy's sign; (..., n, n), (..., n, n) → (..., n, n).

    Q need not be symmetric, nor A stable, but no two eigenvalues may have λᵢ + λ̄ⱼ = 0.

    Examples
    --------
    >>> lyapunov([[-1.0, 0.0], [0.0, -2.0]], -np.ones((2, 2))).round(4)
    array([[0.5   , 0.3333],
           [0.3333, 0.25  ]])
    """
    return _solve("lyapunov", *_arguments("lyapunov", a, q), discrete=False)


def _checked_ff(a: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Check the arguments of the "direct" and "bilinear" solvers.

    It returns zeros, which the caller adds to Q, so that `jit` does not remove the checks as dead code.
    """
    require_finite("discrete_lyapunov", q=q)
    if (_hint_ff(a, True, "discrete_lyapunov")[0] == SINGULAR).any():
        raise _singular("discrete_lyapunov", discrete=True)
    return np.zeros(np.broadcast_shapes(a.shape, q.shape), q.dtype)


_checked = build_op("discrete_lyapunov_check", _checked_ff, cores=(2, 2))


def _direct(a: Value, q: Value) -> Value:
    # In row-major order, vec(AXAᴴ) = (A ⊗ Ā) vec X.
    n = a.shape[-1]
    product = (a[..., :, None, :, None] * conj(a)[..., None, :, None, :]).reshape((*a.shape[:-2], n * n, n * n))
    operator = np.eye(n * n, dtype=a.dtype) - product
    x = lu_solve("discrete_lyapunov", operator, q.reshape((*q.shape[:-2], n * n, 1)), lu_hint(operator))
    return x.reshape((*x.shape[:-2], n, n))


def _bilinear(a: Value, q: Value) -> Value:
    # With M = (A + I)⁻¹ and F = M(A − I), the equation is FX + XFᴴ = −2MQMᴴ.
    eye = np.eye(a.shape[-1], dtype=a.dtype)
    shifted = a + eye
    hint = lu_hint(shifted)

    def divide(b: Value) -> Value:
        return lu_solve("discrete_lyapunov", shifted, b, hint, argument="a + I")

    return _solve("discrete_lyapunov", divide(a - eye), -2 * adjoint(divide(adjoint(divide(q)))), discrete=False)


@composite
def discrete_lyapunov(a: Value, q: Value, solver: str = "default") -> Value:
    """X with X = AXAᴴ + Q; (..., n, n), (..., n, n) → (..., n, n).

    Q need not be symmetric, nor A stable, but no two eigenvalues may have λᵢλ̄ⱼ = 1.

    Parameters
    ----------
    solver
        "default" costs O(n³) and is backward stable. "direct" solves the n² × n² linear system.
        "bilinear" transforms to a continuous equation, and loses accuracy at eigenvalues near −1.

    Examples
    --------
    >>> discrete_lyapunov(0.5, 3.0)
    array([[4.]])
    """
    if solver not in ("default", "direct", "bilinear"):
        raise ArgumentError(f"discrete_lyapunov: solver must be 'default', 'direct' or 'bilinear', not {solver!r}.")
    a, q = _arguments("discrete_lyapunov", a, q)
    if solver == "default":
        return _solve("discrete_lyapunov", a, q, discrete=True)
    return (_direct if solver == "direct" else _bilinear)(a, q + _checked(a, q))


def solve_continuous_lyapunov(a: Value, q: Value) -> Value:
    """`lyapunov`, under SciPy's name."""
    return lyapunov(a, q)


def solve_discrete_lyapunov(a: Value, q: Value, method: str | None = None) -> Value:
    """`discrete_lyapunov`, with SciPy's signature."""
    return discrete_lyapunov(a, q, "default" if method is None else str(method).lower())
