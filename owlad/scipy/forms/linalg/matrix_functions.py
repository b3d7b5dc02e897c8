"""Functions of a matrix, and matrix equations."""

from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.composite import composite
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.linalg.arguments import MatrixShapeError, floats, matrix
from owlad.modes.forward import push_forward
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers
from owlad.tracing.traced import Traced

covers(scipy.linalg.solve_sylvester)(linalg.solve_sylvester)
covers(scipy.linalg.solve_continuous_lyapunov)(linalg.solve_continuous_lyapunov)
covers(scipy.linalg.solve_discrete_lyapunov)(linalg.solve_discrete_lyapunov)
covers(scipy.linalg.solve_continuous_are)(linalg.solve_continuous_are)
covers(scipy.linalg.solve_discrete_are)(linalg.solve_discrete_are)


@covers(scipy.linalg.expm)
def expm(A: Any) -> Value:
    return linalg.expm(np.atleast_2d(as_array(A)))


@covers(scipy.linalg.logm)
def logm(A: Any) -> Value:
    return linalg.logm(A)


@covers(scipy.linalg.sqrtm)
def sqrtm(A: Any) -> Value:
    return linalg.sqrtm(A)


@covers(scipy.linalg.expm_frechet)
@composite
def expm_frechet(A: Any, E: Any, method: str | None, compute_expm: bool) -> Any:
    if method not in (None, "SPS", "blockEnlarge"):  # They are two ways to one result.
        raise ArgumentError(f"expm_frechet: method must be 'SPS' or 'blockEnlarge', not {method!r}.")
    a, e = floats("expm_frechet", A, E)
    if a.shape != e.shape:
        raise MatrixShapeError(f"expm_frechet: A and E must have one shape, not {a.shape} and {e.shape}.")
    (value,), (change,) = push_forward(lambda a: [linalg.expm(a)], [a], [e])
    return (value, change) if compute_expm else change


@covers(scipy.linalg.fractional_matrix_power)
@composite
def fractional_matrix_power(A: Any, t: Any) -> Value:
    a = matrix("fractional_matrix_power", A, square=True)
    if not isinstance(t, Traced) and t == int(t):
        return linalg.matrix_power(a, int(t)).copy()
    return linalg.expm(t * linalg.logm(a))


def _hyperbolic(name: str, a: Any) -> tuple[Value, Value]:
    a = matrix(name, a, square=True)
    growing, decaying = linalg.expm(a), linalg.expm(-a)
    return (growing + decaying) / 2, (growing - decaying) / 2


def _circular(name: str, a: Any) -> tuple[Value, Value]:
    a = matrix(name, a, square=True)
    if is_complex(a):
        cosine, sine = _hyperbolic(name, 1j * a)
        return cosine, -1j * sine
    turn = linalg.expm(1j * a)
    return turn.real, turn.imag


covers(scipy.linalg.cosm)(composite(lambda A: _circular("cosm", A)[0]))
covers(scipy.linalg.sinm)(composite(lambda A: _circular("sinm", A)[1]))
covers(scipy.linalg.tanm)(composite(lambda A: linalg.solve(*_circular("tanm", A))))
covers(scipy.linalg.coshm)(composite(lambda A: _hyperbolic("coshm", A)[0]))
covers(scipy.linalg.sinhm)(composite(lambda A: _hyperbolic("sinhm", A)[1]))
covers(scipy.linalg.tanhm)(composite(lambda A: linalg.solve(*_hyperbolic("tanhm", A))))
