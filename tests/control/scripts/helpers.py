"""Hold a traceable script to plain python-control, and its derivatives to differences of that."""

import warnings

import numpy as np

import owlad
from tests.control.helpers import close

POINT = np.array([1.3, 0.7])
TIMES = np.linspace(0, 4, 21)


def flat(result):
    """All the numbers of a result, as one real vector."""
    parts = [np.ravel(part) for part in (result if isinstance(result, (tuple, list)) else [result])]
    joined = np.concatenate(parts)
    return np.concatenate([joined.real, joined.imag])


def shapes(result):
    return [np.shape(part) for part in (result if isinstance(result, (tuple, list)) else [result])]


def differences(f, point, step):
    with warnings.catch_warnings(action="ignore"):
        return np.stack([(f(point + step * e) - f(point - step * e)) / (2 * step) for e in np.eye(len(point))], axis=-1)


def check_script(script, point=POINT, rtol=1e-6, step=1e-5):
    """The values, the shapes, and a random combination of the derivatives in each mode."""
    expected = script(point)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, flat(expected).shape)
    slopes = differences(lambda p: flat(script(p)), point, step)

    @owlad.traceable
    def traced(p):
        result = script(p)
        assert shapes(result) == shapes(expected)
        return flat(result)

    direction = np.array([1.0, -0.6])[: len(point)]
    value, tangent = owlad.jvp(traced, (point,), (direction,))
    close(value, flat(expected), rtol / 10)
    close(tangent, slopes @ direction, rtol)
    close(owlad.grad(lambda p: weights @ traced(p))(point), weights @ slopes, rtol)
