"""`LinearOperator`, and the Krylov solvers of `scipy.sparse.linalg`."""

import inspect
from typing import Any

import numpy as np
import scipy.sparse.linalg

from owlad.core.level import running
from owlad.core.spec import Value
from owlad.rewriting.table import replaces
from owlad.scipy.frame.arguments import is_traced, plain
from owlad.scipy.frame.covering import covers, named_like, unsupported
from owlad.sparse.iterative import iterate, lifted_system
from owlad.sparse.operators import LinearOperator, action_of, from_functions
from owlad.sparse.storage import dense_value, is_sparse, plain_indices


class _Like(type):
    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, LinearOperator) if cls is Operator else super().__instancecheck__(x)


@replaces(LinearOperator)
class Operator(LinearOperator, metaclass=_Like):  # type: ignore[misc, valid-type]
    """SciPy's `LinearOperator`, whose functions may take and capture traced values."""

    def __new__(cls, *args: Any, **kw: Any) -> Any:
        return object.__new__(_FromFunctions if cls is Operator else cls)

    def __init__(self, dtype: Any, shape: Any) -> None:
        super().__init__(dtype, plain_indices(shape))

    def matvec(self, x: Any) -> Value:
        return action_of(self) @ x if running() else super().matvec(plain(x))

    def matmat(self, X: Any) -> Value:
        return action_of(self) @ X if running() else super().matmat(plain(X))

    def rmatvec(self, x: Any) -> Value:
        return action_of(self.H) @ x if running() else super().rmatvec(plain(x))

    def dot(self, x: Any) -> Any:
        return _dot(self, x)

    def __rmul__(self, factor: Any) -> Any:
        return _scaled(self, factor)


class _FromFunctions(Operator):
    def __init__(
        self, shape: Any, matvec: Any, rmatvec: Any = None, matmat: Any = None, dtype: Any = None, rmatmat: Any = None
    ) -> None:
        super().__init__(dtype, shape)
        self._action = from_functions(self.shape, matvec, rmatvec)
        self._others = matmat, rmatmat
        if dtype is None:
            self.dtype = self._action.times(np.zeros(self.shape[1], float if running() else np.int8)).dtype

    def _matvec(self, x: Value) -> Value:
        return self._action.forward(x)

    def _rmatvec(self, x: Value) -> Value:
        return self._action.adjoint(np.result_type(x.dtype, 1.0))(dense_value(x))

    def _matmat(self, X: Value) -> Value:
        return super()._matmat(X) if self._others[0] is None else self._others[0](X)


Operator.__name__ = Operator.__qualname__ = "LinearOperator"


@replaces(LinearOperator.dot)
def _dot(self: Any, x: Any) -> Any:
    if is_traced(x) and not isinstance(x, LinearOperator) and not np.ndim(x):
        return _scaled(self, x)
    if running() and not isinstance(x, LinearOperator) and not is_sparse(x) and np.ndim(x):
        return action_of(self) @ x
    return LinearOperator.dot(self, plain(x))


@replaces(LinearOperator.matvec, LinearOperator.matmat, LinearOperator.__matmul__, LinearOperator.__mul__)
def _product(self: Any, x: Any) -> Any:
    return _dot(self, x)


@replaces(LinearOperator.__rmul__)
def _scaled(self: Any, factor: Any) -> Any:
    if not is_traced(factor):
        return LinearOperator.__rmul__(self, plain(factor))
    if np.ndim(factor):
        raise unsupported("LinearOperator.__rmul__", "an array", "Write operator.T @ x.")
    action = action_of(self)
    return _FromFunctions(self.shape, lambda x: factor * (action @ x))


@replaces(scipy.sparse.linalg.aslinearoperator)
@named_like(scipy.sparse.linalg.aslinearoperator)
def aslinearoperator(A: Any) -> Any:
    if isinstance(A, LinearOperator):
        return A
    action = action_of(A)
    return _FromFunctions(action.shape, action.forward, action.backward, dtype=getattr(A, "dtype", None))


def _cover_solver(method: str, options: str) -> None:
    original = getattr(scipy.sparse.linalg, method)
    defaults = {name: p.default for name, p in inspect.signature(original).parameters.items()}

    @covers(original, callbacks=True)
    def solve(A: Any, b: Any, x0: Any, M: Any, **given: Any) -> tuple[Value, int]:
        known = {name: given.get(name, defaults[name]) for name in options.split()}
        known = {name: np.asarray(plain_indices(x)).item() for name, x in known.items()}
        system = lifted_system(method, A, M, x0, known)
        if not (system.lifted.values or is_traced(b) or is_traced(action_of(A) @ np.zeros(A.shape[1]))):
            return original(plain(A), plain(b), plain(x0), M=plain(M), **given)  # type: ignore[no-any-return]
        for name, x in given.items():
            if name not in known and x is not defaults.get(name):
                raise unsupported(method, f"`{name}`", f"Leave it out: what is covered is x0, M, {', '.join(known)}.")
        return iterate(system, dense_value(b)), 0


_COMMON = "rtol atol maxiter"
for _method, _options in {
    **dict.fromkeys(("cg", "bicgstab", "cgs"), _COMMON),
    "gmres": f"{_COMMON} restart",
    "lgmres": f"{_COMMON} inner_m outer_k",
    "gcrotmk": f"{_COMMON} m k",
    "minres": "rtol maxiter",
}.items():
    _cover_solver(_method, _options)
