"""Roots at 0, near an edge and at any scale are found, and what is no root is never returned."""

import math

import numpy as np
import pytest
from scipy.special import expit

import owlad
from owlad.errors import ConvergenceError
from owlad.solvers import fixed_point, root

SCALES = [1e-12, 1.0, 1e12]

# g, a start, the x with g(x) = 0, and 1 / g′ there.
ROOTS = {
    "decay through 0": (lambda x: 100 * np.exp(-0.03 * x) - 100, 150.0, 0, -1 / 3),
    "odd": (lambda x: np.tanh(x) + x**3, 0.7, 0, 1),
    "start at a rounded 0": (lambda x: (x + 0.1) ** 2 - 0.01, 0.0, 0, 5),
    "logit near 1": (lambda u: np.log(u) - np.log1p(-u) - 18, 0.5, expit(18), expit(18) * expit(-18)),
    "logit near 0": (lambda u: np.log(u) - np.log1p(-u) + 60, 0.5, expit(-60), expit(-60)),
    "log, far below": (lambda x: np.log(x) + 27, 1.0, np.exp(-27), np.exp(-27)),
    "log, far above": (lambda x: np.log(x) - 27, 1.0, np.exp(27), np.exp(27)),
    "sqrt near its edge": (lambda x: np.sqrt(1 - x) - 1e-4, 0.0, 1 - 1e-8, -2e-4),
    "steep": (lambda x: np.exp(x) - 1e12, 0.1, np.log(1e12), 1e-12),
    "beside a pole": (lambda x: 1 / x - 1e12, 1.0, 1e-12, -1e-24),
    "near an asymptote": (lambda x: 1 / x - 1e-12, 1.0, 1e12, -1e24),
    "overshooting": (lambda x: np.arctan(x - 3), 30.0, 3, 1),
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", ROOTS)
def test_a_root_is_found_at_any_scale(name, scale):
    g, x0, x, slope = ROOTS[name]
    for size in (1e-12, 1e12):
        got = owlad.value_and_grad(lambda p, size=size: root(lambda z: size * (g(z / scale) - p), x0 * scale))(0.0)
        np.testing.assert_allclose(got[0] / scale, x, rtol=1e-12, atol=0 if x else 1e-14)
        np.testing.assert_allclose(got[1] / scale, slope, rtol=1e-7)


NO_ROOTS = {
    "jump": (lambda x: x - 1 + 2 * np.sign(x), 1.0),
    "small jump": (lambda x: x - 1 + (1e-7 if x > 1 else -1e-7), 2.0),
    "staircase": (lambda x: x + np.floor(x) - 1.5, 0.3),
    "pole": (lambda x: 1 / (x - 1) + x - 1, 2.0),
    "underflow": (lambda x: np.exp(-x * x), 1.0),
    "saturation": (lambda x: np.tanh(x) - 1, 1.0),
    "noisy asymptote": (lambda x: x / (1 + x) - 1, 1.0),
    "low minimum": (lambda x: (x - 1) ** 2 + 1e-14, 2.0),
    "periodic minimum": (lambda x: np.sin(x) + 1.001, 1.0),
    "minimum at the edge": (lambda x: np.sqrt(x) + 1e-9, 1.0),
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", NO_ROOTS)
def test_what_is_no_root_is_not_returned(name, scale):
    g, x0 = NO_ROOTS[name]
    with pytest.raises(ConvergenceError, match="no root"):
        root(lambda z: g(z / scale), x0 * scale, maxiter=60)
    with pytest.raises(ConvergenceError, match="no root"):
        fixed_point(lambda z: z + scale * g(z / scale), x0 * scale, maxiter=60)


def test_a_leap_far_out_along_an_asymptote():
    for x0 in (-5.0, -12.0):
        with pytest.raises(ConvergenceError):
            root(lambda x: np.tanh(x) - 1, x0)


def test_one_equation_of_a_system_has_no_root():
    for second in (lambda y: y - 1 + 2 * np.sign(y), lambda y: y * y + 1, lambda y: np.tanh(y) - 1):
        with pytest.raises(ConvergenceError):
            root(lambda x, second=second: [x[0] - 1e12, second(1e12 * x[1])], [1e11, 1e-12])


@pytest.mark.parametrize(
    ("f", "x0", "x", "error"),
    [
        (lambda u: math.log(u) - math.log1p(-u) - 18, 0.5, expit(18), 1e-15),  # It cannot be traced, and it raises.
        (lambda x: math.log(x) + 27, 1.0, math.exp(-27), 1e-24),
        (lambda x: np.sqrt(1 - x * x), 0.5, 1, 0),
        (lambda x: np.cbrt(x * x - 2), 1.0, 2**0.5, 1e-14),
        (lambda x: (x * x - 2) ** 3, 1.0, 2**0.5, 1e-14),
        (lambda x: max(x, 0.0), 1.0, 0, 0),
        (lambda x: float(np.float32(x) ** 2) - 2.1, 1.0, 2.1**0.5, 1e-6),
        (lambda x: x**3 - 2 + 1e-9 * np.sin(1e13 * x), 1.0, 2 ** (1 / 3), 1e-8),
    ],
)
def test_the_value_of_an_awkward_root(f, x0, x, error):
    assert abs(root(f, x0) - x) <= error
