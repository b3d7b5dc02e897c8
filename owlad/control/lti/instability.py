"""The norm of an unstable system, where it is given as infinite and is no error."""

from functools import partial

import numpy as np

from owlad.builders.builtin import build_op
from owlad.control.derivative_checks import doubtful
from owlad.control.lti.poles import plain_poles
from owlad.control.lti.statespace import StateSpace, is_discrete
from owlad.core.spec import Value

_HIDDEN = (
    "{}: the system counts as unstable only for an integrator that cancels, as a PI controller's does where ki = 0, "
    "so the result jumps here. Keep that gain above zero; or, if the integrator always cancels, use minreal."
)


def or_infinite(name: str, norm: Value, stable: Value, sys: StateSpace) -> Value:
    """`norm` where the system is `stable`, and otherwise ∞ with a derivative of zero."""
    hidden = _hides_an_integrator(sys.A, sys.B, sys.C, stable, discrete=is_discrete(sys))
    return doubtful(np.where(stable, norm, np.inf), hidden, _HIDDEN.format(name))


def _hides_one(A: np.ndarray, B: np.ndarray, C: np.ndarray, stable: bool, discrete: bool) -> bool:
    """Whether the only poles that are not stable are at rest, and the gain stays bounded as it nears them."""
    if stable:
        return False
    A = A.astype(float) - discrete * np.eye(len(A))
    rates = plain_poles(A)
    others = rates[np.abs(rates) > 1e-12 * np.abs(rates).max()]
    if len(others) == len(A) or np.any(2 * others.real + discrete * np.abs(others) ** 2 >= 0):
        return False
    points = 1j * np.abs(others).min(initial=1) * np.array([1e-3, 1e-4])
    near, nearer = (np.abs(C @ np.linalg.solve(s * np.eye(len(A)) - A, B)).sum() for s in points)
    return bool(nearer <= 3 * near)


def _hides_ff(*args: np.ndarray, discrete: bool) -> np.ndarray:
    each = partial(_hides_one, discrete=discrete)
    return np.vectorize(each, [bool], signature="(n,n),(n,m),(p,n),()->()")(*args)[()]


_hides_an_integrator = build_op("hides_an_integrator", _hides_ff, cores=(2, 2, 2, 0))
