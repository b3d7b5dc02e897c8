"""`Bounds` and the constraints, which may hold traced values.

A solver does not search SciPy's objects for those. So it gets each object *opened*, as a dict of its attributes.
"""

from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import issparse

from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers, passes
from owlad.scipy.frame.objects import kept, reals
from owlad.tracing.registry import TracedSparse
from owlad.tracing.traced import Traced

_KINDS = Bounds, LinearConstraint, NonlinearConstraint


def opened(x: Any) -> Any:
    """An argument, with each of these objects in it as a dict that has its class under "class"."""
    if type(x) in (list, tuple) and any(isinstance(item, _KINDS) for item in x):
        return [opened(item) for item in x]
    kind = next((kind for kind in _KINDS if isinstance(x, kind)), None)
    return x if kind is None else {"class": kind, **vars(x)}


def closed(x: Any) -> Any:
    """The object that was opened. Its constructor is not run again: `LinearConstraint`'s changes warnings filters."""
    if not (isinstance(x, dict) and "class" in x):
        return x
    made = object.__new__(x["class"])
    vars(made).update({key: value for key, value in x.items() if key != "class"})
    return made


def limits(name: str, lower: Any, upper: Any, count: int) -> list[Value]:
    """Lower and upper limits, as two vectors with `count` entries."""
    pair = [np.ravel(reals(name, "the limits", x)) for x in (lower, upper)]
    if any(x.size not in (1, count) for x in pair):
        raise ShapeError(f"{name}: there are {pair[0].size} lower and {pair[1].size} upper limits for {count} values.")
    return [np.broadcast_to(x, (count,)) for x in pair]


def lower_and_upper(name: str, bounds: Any, n: int) -> list[Value] | None:
    """The `bounds` of a fit, which are an opened `Bounds` or a pair (lower, upper). None if they are the default."""
    lower, upper = (bounds["lb"], bounds["ub"]) if isinstance(bounds, dict) else bounds
    if type(lower) is type(upper) is float and (lower, upper) == (-np.inf, np.inf):
        return None
    return limits(name, lower, upper, n)


def times(matrix: Any, x: Value) -> Value:
    """The product of a vector with a matrix that may be sparse, an operator or a list of rows."""
    is_dense = not (_is_sparse(matrix) or hasattr(matrix, "matvec"))
    return live((np.atleast_2d(as_floats(matrix)) if is_dense else matrix) @ x)


def _made(kind: type, shape: tuple[int, ...], lb: Any, ub: Any, keep_feasible: Any, **others: Any) -> Any:
    lower, upper = (kept(np.broadcast_to(reals(kind.__name__, "the limits", x), shape)) for x in (lb, ub))
    feasible = np.broadcast_to(keep_feasible, shape).astype(bool)
    return closed({"class": kind, **others, "lb": lower, "ub": upper, "keep_feasible": feasible})


def _is_sparse(matrix: Any) -> bool:
    """SciPy is not asked about a traced array, which would then count as having entered it."""
    return isinstance(matrix, TracedSparse) or (not isinstance(matrix, Traced) and issparse(matrix))


@covers(Bounds)
def bounds(lb: Any, ub: Any, keep_feasible: Any) -> Bounds:
    shape = np.broadcast_shapes((1,), as_floats(lb).shape, as_floats(ub).shape, np.shape(keep_feasible))
    return _made(Bounds, shape, lb, ub, keep_feasible)


@covers(LinearConstraint, callbacks=True)  # So that no transform runs SciPy's constructor: see `closed`.
def linear_constraint(A: Any, lb: Any, ub: Any, keep_feasible: Any) -> LinearConstraint:
    if not _is_sparse(A):
        A = kept(np.atleast_2d(reals("LinearConstraint", "A", A)))
    if A.ndim != 2:
        raise ShapeError(f"LinearConstraint: `A` must have two axes, but its shape is {A.shape}.")
    return _made(LinearConstraint, A.shape[:1], lb, ub, keep_feasible, A=A)


passes(NonlinearConstraint, Bounds.residual, LinearConstraint.residual)
