"""Krylov solves, differentiated implicitly: each derivative is one more solve, and no iteration is traced."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse.linalg

from owlad.arrays.handles import hold
from owlad.builders.builtin import build_aiso
from owlad.core.broadcasting import cast
from owlad.core.level import OPEN_LEVELS, live
from owlad.core.spec import Function, Op, Value, Values
from owlad.errors import ArgumentError, ConvergenceError
from owlad.linalg.arguments import MatrixShapeError, floats, require_finite
from owlad.linalg.linear_systems import solve_by, solve_for_type
from owlad.modes.batch import item_by_item
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.sparse.operators import Action, LinearOperator, action_of
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import Lifted, restrict

_HERMITIAN = ("cg", "minres")
_BREAKING_DOWN = ("bicgstab", "cgs")  # They often do so on a side with few non-zeros, as a direction is.
_TIGHT = 1e-10


@dataclass(eq=False)
class System:
    """A method of SciPy's with its options, and the operator, the preconditioner and the first guess.

    The traced values in those three are `lifted` out, and are the operands of the op after b.
    """

    method: str
    options: dict[str, Any]
    lifted: Lifted

    def parts(self, values: Values) -> tuple[Action, Action | None, Value]:
        """The operator, the preconditioner and the first guess, with these values in them."""
        return self.lifted.with_values(values)  # type: ignore[no-any-return]

    def times(self, x: Value, back: bool, *values: Value) -> list[Value]:
        """A x, or Aᴴx if `back`, as a function of the values."""
        a = self.parts(values)[0]
        return [cast((a.adjoint(x.dtype) if back else a.times)(x), x.dtype)]


def _plainly(system: System, f: Function, like: np.ndarray) -> Any:
    def matvec(x: np.ndarray) -> np.ndarray:
        if isinstance(y := f(x.astype(like.dtype).ravel()), Traced):
            raise system.lifted.missed()
        return y

    return LinearOperator((len(like), len(like)), matvec, dtype=like.dtype)


def _require_hermitian(method: str, a: Any) -> None:
    u, v = np.random.default_rng(0).normal(size=(2, a.shape[0]))
    au, av = a @ u, a @ v
    if abs(np.vdot(u, av) - np.vdot(au, v)) > np.sqrt(np.finfo(a.dtype).eps) * np.linalg.norm([au, av]):
        raise ArgumentError(f"{method}: the matrix is not symmetric, so the derivative would be wrong. Use gmres.")


def _suits_both(preconditioner: Any, a: Any, adjoint: Any) -> bool:
    """Whether a preconditioner for A, which cannot be transposed, inverts Aᴴ nearly as well. If not, it does harm."""
    v = np.random.default_rng(0).normal(size=a.shape[0])
    x = preconditioner @ v
    return bool(np.linalg.norm(adjoint @ x - v) <= 2 * np.linalg.norm(a @ x - v) + np.linalg.norm(v) / 2)


def _run(system: System, b: np.ndarray, values: Values, back: bool, given: bool) -> np.ndarray:
    method, options = system.method, dict(system.options)
    a, preconditioner, guess = system.parts(values)
    transposes = back and method not in _HERMITIAN
    operator = _plainly(system, a.adjoint(b.dtype) if transposes else a.times, b)
    if back and not transposes:
        _require_hermitian(method, operator)
    if preconditioner is not None:
        options["M"] = _plainly(system, preconditioner.times, b)
        if transposes and preconditioner.backward:
            options["M"] = _plainly(system, preconditioner.adjoint(b.dtype), b)
        elif transposes and not _suits_both(options["M"], _plainly(system, a.times, b), operator):
            options["M"] = None
    if not given:  # A direction has no natural size, so its tolerance is relative.
        options.pop("atol", None)
        options["rtol"], guess = options["rtol"] or _TIGHT, None
    # SciPy tests for a breakdown against fixed sizes. A power of two changes no digit.
    scale = 1 if given else 2.0 ** np.frexp(np.abs(b).max(initial=0))[1].item()
    with np.errstate(all="ignore"):
        x, info = getattr(scipy.sparse.linalg, method)(operator, b / scale, guess, **options)
        if info and not given and method in _BREAKING_DOWN:
            chosen = {name: option for name, option in options.items() if option is not None}
            x, info = scipy.sparse.linalg.lgmres(operator, b / scale, **chosen)
        if info or not np.isfinite(x).all():
            residual = np.linalg.norm(operator @ x - b / scale) / np.linalg.norm(b / scale)
            raise ConvergenceError(
                f"{method} did not converge{'' if given else ' for a derivative'}: its relative residual is "
                f"{residual:.2g}, and rtol is {options['rtol']:g}. Raise maxiter, give a preconditioner M, or use "
                f"spsolve. The matrix may also be singular{', or not positive definite' if method == 'cg' else ''}."
            )
    return np.array(x * scale, b.dtype)


def _iterate_ff(b: np.ndarray, *values: Value, system: System, back: bool, given: bool) -> np.ndarray:
    require_finite(system.method, b=b)
    levels = OPEN_LEVELS.set(())
    try:
        return _run(system, b, values, back, given)
    finally:
        OPEN_LEVELS.reset(levels)


def _iterate_df(
    idxs: Sequence[int], cp: Value, args: Values, ts: Values, system: System, back: bool, **kw: Any
) -> Value:
    # Ax = b gives Ax′ = b′ − A′x.
    side = ts[0]
    if any(idxs):
        (change,) = push_forward(functools.partial(system.times, cp, back), args[1:], ts[1:])[1]
        side = -change if side is None else side - change
    return _iterate(side, *args[1:], system=system, back=back, given=False)


def _iterate_dr(idxs: Sequence[int], args: Values, cp: Value, ca: Value, system: System, back: bool, **kw: Any) -> Any:
    # Aᴴb̄ = x̄, and the values in A get the adjoint of Ax for the seed −b̄.
    ba = _iterate(ca, *args[1:], system=system, back=not back, given=False)
    adjoints = [ba] if 0 in idxs else []
    if places := [i - 1 for i in idxs if i]:
        times = restrict(functools.partial(system.times, cp, back), args[1:], places)
        adjoints += Pullback(times, [args[1 + i] for i in places])([-ba], last=True)
    return adjoints


_iterate: Op = build_aiso("iterative_solve", _iterate_ff, _iterate_df, _iterate_dr, zeros=False)
_iterate.spec.batch = item_by_item(_iterate.spec)


def lifted_system(method: str, a: Any, preconditioner: Any, guess: Any, options: dict[str, Any]) -> System:
    """The system with this operator, after checking its shapes."""
    a, preconditioner = action_of(a), None if preconditioner is None else action_of(preconditioner)
    if a.shape[0] != a.shape[1]:
        raise MatrixShapeError(f"{method}: the matrix must be square, but has shape {a.shape}.")
    if preconditioner is not None and preconditioner.shape != a.shape:
        raise MatrixShapeError(f"{method}: M has shape {preconditioner.shape}, but the matrix has shape {a.shape}.")
    return System(method, options, Lifted(method, (a, preconditioner, guess)))


def iterate(system: System, b: Value, back: bool = False) -> Value:
    """The vector x with A x = b, or Aᴴx = b if `back`."""
    values = system.lifted.values
    a = system.parts(values)[0]
    if b.shape not in (a.shape[:1], (a.shape[0], 1)):
        raise MatrixShapeError(f"{system.method}: b has shape {b.shape}, but the matrix has shape {a.shape}.")
    (b,) = floats(system.method, b.reshape(-1))
    b = floats(system.method, b, np.zeros(0, a.times(np.zeros(b.shape, b.dtype)).dtype))[0]
    x = _iterate(b, *values, system=system, back=back, given=True)
    system.lifted.settle()
    return x


@solve_for_type.register(LinearOperator)
def _linsolve(a: Any, *, b: Value, trans: bool, typ: str) -> Value:
    if typ != "n":
        raise ArgumentError("linsolve: a linear operator has no triangles to read. Leave out typ.")
    system = lifted_system("gmres", a, None, None, {"rtol": _TIGHT, "restart": 100})

    def solver(a: Any, b: Value) -> Value:
        columns = np.moveaxis(b, -2, -1)
        solved = [iterate(system, column, trans) for column in columns.reshape((-1, a.shape[0]))]
        return np.moveaxis(np.stack(solved).reshape(columns.shape), -1, -2)

    x = solve_by("linsolve", solver, a, floats("linsolve", live(b))[0], trans)
    return hold(x) if system.lifted.values else x
