"""Linear operators as functions, through which traced values can pass and in which they can be found."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.linalg

from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.errors import ShapeError, UnsupportedError
from owlad.modes.reverse import Pullback
from owlad.sparse.direct import Solver, solve_by_superlu
from owlad.sparse.entries import require_aligned
from owlad.sparse.storage import dense_value, is_sparse
from owlad.tracing.doubts import refused
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import as_user_value

LinearOperator = scipy.sparse.linalg.LinearOperator


class Action(NamedTuple):
    """A matrix of this shape, as the function x ↦ Ax on vectors; and x ↦ Aᴴx, if that was given."""

    shape: tuple[int, int]
    forward: Function
    backward: Function | None = None

    def times(self, x: Value) -> Value:
        """A x, for the immutable value of a vector."""
        return _checked(self.forward(as_user_value(x)), self.shape[0])

    def adjoint(self, dtype: np.dtype) -> Function:
        """The function x ↦ Aᴴx. If it was not given, it is the reverse rule of `forward`."""
        if (backward := self.backward) is not None:
            return lambda x: _checked(backward(as_user_value(x)), self.shape[1])
        pullback = Pullback(lambda x: [self.times(x)], [np.ones(self.shape[1], dtype)])
        return lambda x: pullback([x])[0]

    def __matmul__(self, x: Any) -> Value:
        require_aligned(self.shape, (x := dense_value(x)).shape[:2])
        return hold(self.times(x) if x.ndim == 1 else np.stack([self.times(column) for column in x.T], axis=1))


def _checked(y: Any, size: int) -> Value:
    if (y := dense_value(y)).size != size:
        raise ShapeError(f"A linear operator must give a vector of {size} entries, but it gave shape {y.shape}.")
    return y if y.ndim == 1 else y.reshape(-1)


def _adjoint_product(a: Any, x: Value) -> Value:
    return (a.T @ x.conj()).conj()


def superlu_solve(lu: Any, x: Value, trans: str = "N") -> Value:
    """``lu.solve(x, trans)`` for factors of SciPy's, and an `x` that may be traced."""
    x = dense_value(x)
    if trans == "T":
        return np.conj(superlu_solve(lu, np.conj(x), "H"))
    require_aligned(lu.shape, x.shape)
    dtype = lu.solve(np.zeros((lu.shape[0], 0), np.float32)).dtype
    columns = x.astype(dtype, casting="safe").reshape((len(x), -1))
    return solve_by_superlu(columns, factors=lu, back=trans == "H").reshape(x.shape)


class IncompleteLU:
    """What `spilu` gives for a traced matrix. It has no derivative, and a preconditioner needs none.

    An iterative solve lifts `data` out, and puts plain entries in its place before it calls `solve`.
    """

    def __init__(self, solver: Solver) -> None:
        self.data, self.factors, self.shape = solver.data, solver.factors, solver.shape

    def solve(self, rhs: Any, trans: str = "N") -> Value:
        rhs, data = dense_value(rhs), live(self.data)
        if not isinstance(data, Traced):
            return hold(superlu_solve(self.factors.of(data, "spilu"), rhs, trans))
        if isinstance(rhs, Traced) or rhs.any():  # `LinearOperator` learns its dtype from a vector of zeros.
            remedy = "Use them only in `M`, the preconditioner of an iterative solve; or use splu."
            raise refused(UnsupportedError(f"spilu: the incomplete factors have no derivative. {remedy}"))
        return np.zeros(rhs.shape, np.result_type(rhs, data.dtype))


def _apply_adjoint(a: Action, x: Value) -> Value:
    return hold(a.adjoint(x.dtype)(live(x)))


def _adjoint_of(a: Action) -> Action:
    return Action(a.shape[::-1], functools.partial(_apply_adjoint, a), a.forward)


def _transpose_of(a: Action) -> Action:
    return Action(a.shape[::-1], lambda x: _apply_adjoint(a, x.conj()).conj())


_COMPOSED: dict[str, Function] = {
    "_SumLinearOperator": lambda a, b: Action(a.shape, lambda x: a @ x + b @ x),
    "_ProductLinearOperator": lambda a, b: Action((a.shape[0], b.shape[1]), lambda x: a @ (b @ x)),
    "_ScaledLinearOperator": lambda a, factor: Action(a.shape, lambda x: factor * (a @ x)),
    "_PowerLinearOperator": lambda a, n: Action(a.shape, lambda x: functools.reduce(lambda y, _: a @ y, range(n), x)),
    "_AdjointLinearOperator": _adjoint_of,
    "_TransposedLinearOperator": _transpose_of,
}
"""SciPy's operators that are made of others. Their own code would turn a traced vector into an array."""


def from_functions(shape: tuple[int, int], matvec: Any, rmatvec: Function | None) -> Action:
    """The action of the operator that `LinearOperator` makes of these."""
    if isinstance(lu := getattr(matvec, "__self__", None), scipy.sparse.linalg.SuperLU):
        return Action(shape, functools.partial(superlu_solve, lu), functools.partial(superlu_solve, lu, trans="H"))
    if isinstance(lu, IncompleteLU):
        return Action(shape, lu.solve, functools.partial(lu.solve, trans="H"))
    return Action(shape, matvec, rmatvec)


def action_of(a: Any) -> Action:
    """The action of a matrix, dense or sparse, or of a linear operator."""
    if not isinstance(a, LinearOperator):
        if hasattr(a, "matvec"):
            return Action(a.shape, a.matvec, getattr(a, "rmatvec", None))
        a = a if is_sparse(a) else as_user_value(dense_value(a))
        if len(a.shape) != 2:
            raise ShapeError(f"A linear operator must be a matrix, but this one has shape {a.shape}.")
        return Action(a.shape, functools.partial(operator.matmul, a), functools.partial(_adjoint_product, a))
    kind = type(a)
    if kind.__name__ in _COMPOSED:
        return _COMPOSED[kind.__name__](*[action_of(x) if isinstance(x, LinearOperator) else x for x in a.args])
    if kind.__name__ in ("MatrixLinearOperator", "_AdjointMatrixOperator"):
        return action_of(a.A)
    if kind.__name__ == "_CustomLinearOperator":
        parts = [getattr(a, f"_CustomLinearOperator__{name}_impl") for name in ("matvec", "rmatvec")]
        return from_functions(a.shape, *parts)
    has_own = {name: getattr(kind, name) is not getattr(LinearOperator, name) for name in ("_matvec", "_rmatvec")}
    forward = a._matvec if has_own["_matvec"] else lambda x: a._matmat(x[:, None])
    return Action(a.shape, forward, a._rmatvec if has_own["_rmatvec"] else None)
