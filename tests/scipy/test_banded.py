"""Banded solves."""

import numpy as np
import pytest
import scipy.linalg

import owlad
from owlad.scipy import linalg
from tests.scipy.agreement import agrees, random


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("lower", "upper", "n"), [(1, 1, 5), (1, 1, 2), (0, 0, 3), (2, 0, 4), (1, 3, 6), (4, 2, 3)])
def test_solve_banded(lower, upper, n, dtype):
    ab = random(lower + upper + 1, n, dtype=dtype)
    agrees(scipy.linalg.solve_banded, lambda f, ab, b: f((lower, upper), ab, b), ab, random(n), order=1 + (n == 5))
    agrees(scipy.linalg.solve_banded, lambda f, ab, b: f((lower, upper), ab, b), ab, random(n, 2), order=0)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("rows", "n"), [(1, 3), (2, 2), (2, 5), (3, 5)])
def test_solveh_banded(rows, n, lower, dtype):
    ab = random(rows, n, dtype=dtype)
    ab[0 if lower else -1] += 9
    agrees(scipy.linalg.solveh_banded, lambda f, ab, b: f(ab, b, lower=lower), ab, random(n, 2))


def test_the_corners_are_not_read():
    ab = random(4, 6) + np.array([[0], [5], [0], [0]])
    corners = np.array([[1, 0, 0, 0, 0, 0], [0] * 6, [0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 1, 1]], bool)
    gradient = owlad.grad(lambda ab: linalg.solve_banded((2, 1), ab, np.ones(6), check_finite=False).sum())
    np.testing.assert_array_equal(gradient(np.where(corners, np.nan, ab)), gradient(ab))
    assert not gradient(ab)[corners].any()


def test_a_large_system_is_never_dense():
    n = 200_000

    def mean(k):  # −k u″ = 1, with zeros at both ends
        ab = k * (n + 1) ** 2 * np.array([[-1.0], [2.0], [-1.0]]) * np.ones(n)
        return linalg.solve_banded((1, 1), ab, np.ones(n)).mean()

    assert owlad.diff(mean, 2)(1.0) == pytest.approx(2 / 12, rel=1e-4)


@pytest.mark.parametrize(
    ("solve", "error", "message"),
    [
        (lambda b: linalg.solve_banded((1, 1), np.zeros((3, 4)), b), np.linalg.LinAlgError, "singular"),
        (lambda b: linalg.solve_banded((1, 2), np.ones((3, 4)), b), ValueError, "ab has 3 rows"),
        (lambda b: linalg.solve_banded((1, 1), np.ones((3, 5)), b), ValueError, "b needs 5 rows"),
        (lambda b: linalg.solveh_banded(np.ones((2, 4)), b), np.linalg.LinAlgError, "not positive definite"),
    ],
)
def test_bad_input(solve, error, message):
    with pytest.raises(error, match=message):
        owlad.jacobian(solve)(np.ones(4))
