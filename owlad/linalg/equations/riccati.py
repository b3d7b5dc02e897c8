"""Algebraic Riccati equations, differentiated implicitly through the closed loop's Lyapunov equation.

An op without a derivative finds X. To check X, it also factorises the Lyapunov operator of the closed loop
F = A − BK. A second op returns that X unchanged, and has the rules. They reuse the factorisation at every order.
"""

import numpy as np

from owlad.builders.builtin import build_aiso, build_op, build_siso
from owlad.builders.composite import composite
from owlad.core.level import bind
from owlad.core.spec import Value, Values
from owlad.errors import ArgumentError, LinAlgError
from owlad.linalg.arguments import MatrixShapeError, finite, floats, require_finite, require_matrix, require_stacks
from owlad.linalg.direct.lu_solve import Hint, lu_hint, lu_solve
from owlad.linalg.equations.lyapunov import HINT_CORES, solve_hinted
from owlad.linalg.kernels.lapack import each
from owlad.linalg.kernels.lyapunov import by_schur
from owlad.linalg.kernels.riccati_initial import Problem
from owlad.linalg.kernels.riccati_newton import check_descriptor, solve
from owlad.linalg.kernels.schur import double, size
from owlad.linalg.triangles import diagonal, diagonal_matrix, hermitian_part, is_hermitian
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.traced import Traced

_NAMES = {False: "care", True: "dare"}


def _weight(name: str, argument: str, w: np.ndarray) -> np.ndarray:
    if not size(w - adjoint(w)):
        return double(w)
    if not is_hermitian(w):
        raise ArgumentError(f"{name}: {argument} must be symmetric (Hermitian). Pass ({argument} + {argument}.T) / 2.")
    return hermitian_part(double(w))


def _hint_ff(*data: np.ndarray, discrete: bool) -> Hint:
    """X, the gain K, and the reduction of the closed loop."""
    name, dtype = _NAMES[discrete], data[0].dtype

    def kernel(a: Value, b: Value, q: Value, r: Value, s: Value) -> Hint:
        if not size(a) + size(b) + size(q) + size(r) + size(s) < np.inf:
            require_finite(name, A=a, B=b, Q=q, R=r, S=s)
        problem = Problem(double(a), double(b), _weight(name, "Q", q), _weight(name, "R", r), double(s), discrete)
        solution = solve(name, problem)
        return solution.x.astype(dtype, copy=False), solution.gain.astype(dtype, copy=False), *solution.reduction

    def stand_in(a: Value, b: Value, *weights: Value) -> Hint:
        return a, b.T, *by_schur(double(a), discrete)[0]

    return each(kernel, data, (2,) * 5, stand_in)


_hint = build_op("riccati_hint", _hint_ff, cores=(2,) * 5)


def _closed_loop(inputs: Values, x: Value, gain: Value, discrete: bool) -> tuple[Value, Value, Value]:
    """K, F = A − BK, and P. A change F′ in the closed loop changes the equation by PF′ + (PF′)ᴴ."""
    a, b, _, r, s = inputs
    if isinstance(x, Traced):  # K is a function of the data, which a lower level may be differentiating.
        bx, r = adjoint(b) @ x, hermitian_part(r)
        weight, cross = (r + bx @ b, bx @ a + adjoint(s)) if discrete else (r, bx + adjoint(s))
        gain = lu_solve(_NAMES[discrete], weight, cross, lu_hint(weight), argument="R")
    loop = a - b @ gain
    return gain, loop, adjoint(loop) @ x if discrete else x


def _riccati_df(idxs: list[int], cp: Value, inputs: Values, tangents: Values, *hint: Value, discrete: bool) -> Value:
    # K is optimal, so its own change drops out: with W = 2P(A′ − B′K) + Q′ + KᴴR′K − 2S′K,
    # FᴴX′ + X′F = −herm W, or in discrete time X′ − FᴴX′F = herm W.
    gain, loop, p = _closed_loop(inputs, cp, hint[1], discrete)
    rules = (
        lambda at: 2 * (p @ at),
        lambda bt: -2 * (p @ (bt @ gain)),
        lambda qt: qt,
        lambda rt: adjoint(gain) @ (rt @ gain),
        lambda st: -2 * (st @ gain),
    )
    first, *others = (rules[i](tangents[i]) for i in idxs)
    forcing = sum(others, first)
    return hermitian_part(
        solve_hinted(_NAMES[discrete], loop, forcing if discrete else -forcing, hint[2:], discrete, True)
    )


def _riccati_dr(idxs: list[int], inputs: Values, cp: Value, ca: Value, *hint: Value, discrete: bool) -> list[Value]:
    # FZ + ZFᴴ = −herm X̄, or Z − FZFᴴ = herm X̄. Then Ā = 2PᴴZ, B̄ = −ĀKᴴ, Q̄ = Z, R̄ = KZKᴴ and S̄ = −2ZKᴴ.
    gain, loop, p = _closed_loop(inputs, cp, hint[1], discrete)
    z = hermitian_part(solve_hinted(_NAMES[discrete], loop, ca if discrete else -ca, hint[2:], discrete, False))
    zk, pull = z @ adjoint(gain), 2 * adjoint(p)
    rules = (lambda: pull @ z, lambda: -(pull @ zk), lambda: z, lambda: hermitian_part(gain @ zk), lambda: -2 * zk)
    return [rules[i]() for i in idxs]


def _lesson(mode: str, discrete: bool) -> str:
    loop = f"For X = {_NAMES[discrete]}(A, B, Q, R), with gain K and closed loop F = A − BK, "
    p = "FᵀX" if discrete else "X"
    if mode == "forward":
        equation = "dX − Fᵀ dX F = W" if discrete else "Fᵀ dX + dX F = −W"
        change = f"2{p}(dA − dB K) + dQ + Kᵀ dR K, less 2 dS K for a cross term S"
        return f"{loop}solve {equation}, where W is the symmetric part of {change}."
    equation, back = ("Z − FZFᵀ = sym(X̄)", "XF") if discrete else ("FZ + ZFᵀ = −sym(X̄)", "X")
    return f"{loop}solve {equation}. Then A gets 2{back}Z, B gets −2{back}ZKᵀ, Q gets Z, and R gets KZKᵀ."


_riccati = build_aiso(
    "riccati",
    lambda a, b, q, r, s, x, *rest, discrete: x,
    _riccati_df,
    _riccati_dr,
    zeros=False,
    extras=6,
    cores=(2,) * 7 + HINT_CORES,
    lesson=_lesson,
)


def _checked_ff(*data: np.ndarray, discrete: bool) -> np.ndarray:
    def kernel(x: Value, e: Value, a: Value, b: Value, q: Value, r: Value, s: Value) -> np.ndarray:
        check_descriptor(_NAMES[discrete], Problem(a, b, q, r, s, discrete), e, x)
        return x

    return each(kernel, data, (2,) * 7, lambda x, *rest: x)


_checked = build_siso(
    "riccati_checked",
    _checked_ff,
    df=lambda cp, ap, at, *data, discrete: at,
    dr=lambda ap, cp, ca, *data, discrete: ca,
    extras=6,
    cores=(2,) * 7,
)
"""X itself, with a warning if its residual in the descriptor equation is large. The extras must be detached."""


def _arguments(name: str, given: dict[str, Value], diag_r: bool) -> dict[str, Value]:
    """The arguments as matrices, or stacks of them, whose shapes agree."""
    data = dict(zip(given, floats(name, *given.values()), strict=True))
    shapes = {key: x.shape for key, x in data.items()}
    for key, shape in shapes.items():
        if len(shape) < 2:
            x = data[key]
            data[key] = diagonal_matrix(x) if key == "R" and diag_r and shape else x.reshape((x.size, 1))
            shapes[key] = data[key].shape
    n, m = shapes["A"][-1], shapes["B"][-1]
    cores = {"A": (n, n), "B": (n, m), "Q": (n, n), "R": (m, m), "S": (n, m), "E": (n, n)}
    if not shapes.items() <= cores.items():
        require_matrix(name, "A", data["A"], square=True)
        for key, shape in shapes.items():
            if shape[-2:] != cores[key]:
                raise MatrixShapeError(
                    f"{name}: {key} must have shape {cores[key]}, for {n} states and {m} inputs, but has shape {shape}."
                )
        require_stacks(name, **data)
    return data


def _solve(discrete: bool, a: Value, b: Value, q: Value, r: Value, s: Value, e: Value, diag_r: bool) -> Value:
    name, kw = _NAMES[discrete], {"discrete": discrete}
    optional = {key: x for key, x in (("S", s), ("E", e)) if x is not None}
    data = _arguments(name, {"A": a, "B": b, "Q": q, "R": r, **optional}, diag_r)
    a, b, q, r = data["A"], data["B"], data["Q"], data["R"]
    s = np.zeros(b.shape[-2:], b.dtype) if s is None else data["S"]
    r = diagonal_matrix(diagonal(r)) if diag_r else r
    if e is None:
        return bind(_riccati.spec, (a, b, q, r, s, *bind(_hint.spec, (a, b, q, r, s), kw)), kw)

    # EᴴXE solves the equation of E⁻¹A and E⁻¹B.
    a, b, hint = finite(a, name=name, argument="A"), finite(b, name=name, argument="B"), lu_hint(data["E"])

    def divide(x: Value, back: bool = False) -> Value:
        return lu_solve(name, data["E"], x, hint, back, argument="E")

    plant = divide(a), divide(b)
    try:
        y = _solve(discrete, *plant, q, r, s, None, False)
    except LinAlgError as error:
        error.args = (f"{error} (A and B stand for E⁻¹A and E⁻¹B, so a nearly singular E can be the cause.)",)
        raise
    x = hermitian_part(divide(adjoint(divide(y, back=True)), back=True))
    return _checked(x, *map(detach, (data["E"], a, b, q, r, s)), discrete=discrete)


@composite
def care(a: Value, b: Value, q: Value, r: Value, *, s: Value = None, e: Value = None, diag_r: bool = False) -> Value:
    """The stabilising X of AᴴXE + EᴴXA − (EᴴXB + S) R⁻¹ (BᴴXE + Sᴴ) + Q = 0.

    Parameters
    ----------
    a, b : (..., n, n), (..., n, m)
        The plant. A vector stands for a one-column B.
    q, r : (..., n, n), (..., m, m)
        Symmetric weights, whose gradients are symmetric. A scalar stands for a 1×1 matrix.
    s, e : (..., n, m), (..., n, n), optional
        The cross term, and an invertible descriptor matrix. By default S = 0 and E = I.
    diag_r
        Read only the diagonal of `r`.

    Examples
    --------
    >>> care([[0.0, 1.0], [0.0, 0.0]], [0.0, 1.0], np.diag([1.0, 2.0]), 1.0).round(12)
    array([[2., 1.],
           [1., 2.]])
    """
    return _solve(False, a, b, q, r, s, e, diag_r)


@composite
def dare(a: Value, b: Value, q: Value, r: Value, *, s: Value = None, e: Value = None, diag_r: bool = False) -> Value:
    """The stabilising X of EᴴXE = AᴴXA − (AᴴXB + S)(R + BᴴXB)⁻¹(BᴴXA + Sᴴ) + Q.

    The arguments are those of `care`, but R may be singular.

    Examples
    --------
    >>> dare(1.0, 1.0, 1.0, 1.0).round(6)
    array([[1.618034]])
    """
    return _solve(True, a, b, q, r, s, e, diag_r)


def solve_continuous_are(
    a: Value, b: Value, q: Value, r: Value, e: Value = None, s: Value = None, balanced: bool = True
) -> Value:
    """`care`, with SciPy's signature. The solver decides on balancing itself."""
    return care(a, b, q, r, s=s, e=e)


def solve_discrete_are(
    a: Value, b: Value, q: Value, r: Value, e: Value = None, s: Value = None, balanced: bool = True
) -> Value:
    """`dare`, with SciPy's signature. The solver decides on balancing itself."""
    return dare(a, b, q, r, s=s, e=e)
