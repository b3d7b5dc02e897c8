"""Conversions and checks of the arguments of `owlad.linalg`, and the errors that they raise."""

import numpy as np
from scipy.linalg import LinAlgWarning

from owlad.arrays.conversion import pack
from owlad.builders.builtin import elementwise
from owlad.compiler.graph.record import Recorded
from owlad.core.broadcasting import cast
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentTypeError, DerivativeWarning, LinAlgError, NonFiniteError, ShapeError, TracingError
from owlad.tracing.traced import Traced

_DOUBLE = np.dtype(np.float64)


class AccuracyWarning(DerivativeWarning, LinAlgWarning):
    """A solver could not reach a small residual, so neither its result nor a derivative is reliable."""


class NonFiniteMatrixError(NonFiniteError, LinAlgError):
    """A NaN or inf in an argument, for which SciPy raises ValueError and NumPy LinAlgError."""


class MatrixShapeError(ShapeError, LinAlgError):
    """A wrong shape, for which SciPy raises ValueError and NumPy LinAlgError."""


def floats(name: str, *arguments: Value) -> list[Value]:
    """The arguments as arrays of one dtype that LAPACK supports. As in NumPy, Python's scalars do not widen it."""
    values = list(map(pack, arguments))
    if all([getattr(x, "dtype", None) is _DOUBLE and not hasattr(x, "nnz") for x in values]):
        return values
    for x in values:
        if hasattr(x, "nnz"):
            raise ArgumentTypeError(f"{name} cannot take a sparse matrix here. Pass matrix.toarray().")
        if not isinstance(x, (int, float, complex)) and getattr(x, "dtype", np.dtype("O")).kind not in "biufc":
            raise ArgumentTypeError(f"{name} needs arrays of numbers, not {type(x).__name__}.")
    kinds = [(x.dtype if x.dtype.kind in "fc" else _DOUBLE) if hasattr(x, "dtype") else x for x in values]
    dtype = np.result_type(*kinds, 0.0)
    if dtype.char not in "fdFD":
        raise ArgumentTypeError(f"{name} works in float32, float64 and their complex forms, not {dtype}. Cast first.")
    return [cast(x, dtype) for x in values]


def require_matrix(name: str, argument: str, a: Value, square: bool = False) -> None:
    """Refuse what is not a matrix, or a stack of them."""
    shape = a.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise MatrixShapeError(f"{name}: {argument} must be {kind}, or a stack of them, but has shape {shape}.")


def matrix(name: str, a: Value, square: bool = False) -> Value:
    """The one argument `a` of a function, as a matrix of floats or a stack of them."""
    (a,) = floats(name, a)
    require_matrix(name, "a", a, square)
    return a


def require_stacks(name: str, **arguments: Value) -> None:
    """Refuse stacks of matrices whose leading axes do not broadcast."""
    leads = {x.shape[:-2] for x in arguments.values()}
    if len(leads) > 1:
        try:
            np.broadcast_shapes(*leads)
        except ValueError:
            shapes = ", ".join(f"{argument} {x.shape}" for argument, x in arguments.items())
            raise MatrixShapeError(f"{name}: the leading (batch) axes do not broadcast: {shapes}.") from None


def require_finite(name: str, **arguments: np.ndarray) -> None:
    """Refuse NaN and inf, on which LAPACK may hang. It takes plain arrays, so call it from an `ff`."""
    for argument, x in arguments.items():
        if not np.isfinite(x).all():
            raise NonFiniteMatrixError(f"{name}: {argument} contains NaN or inf. Pass finite values.")


def _finite_ff(x: np.ndarray, name: str, argument: str) -> np.ndarray:
    require_finite(name, **{argument: x})
    return x


finite = elementwise("finite", _finite_ff, lambda cp, x, t, name, argument: t, linear=True)
"""`x`, which must be finite: `require_finite` for a value that may be traced."""


def is_recorded(x: Value) -> bool:
    """Whether `x` depends on the inputs of a graph that is being recorded."""
    while isinstance(x, Traced) and not isinstance(x, Recorded):
        x = x.primal
    return isinstance(x, Recorded)


def decided(flag: Value, otherwise: bool) -> bool:
    """A traced boolean as a Python bool, or `otherwise` under `vmap`, where the items may differ."""
    try:
        return bool(known(flag))
    except TracingError:
        return otherwise
