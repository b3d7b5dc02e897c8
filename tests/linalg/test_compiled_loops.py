"""Linear algebra inside compiled loops and branches."""

import numpy as np
import pytest

import owlad
from owlad import linalg as la
from owlad.errors import LinAlgError
from tests.compiler.support import assert_close, needs_cc
from tests.linalg.test_compiled import FAILED, GOOD, SINGULAR, exported, only_c  # noqa: F401

pytestmark = needs_cc


def python_scan(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.stack(ys)


def square_root_filter(scan):
    """A filter for uneven sample times, so that the number of squarings in `expm` differs from step to step."""

    def likelihood(rates, samples):
        def step(estimate, sample):
            (x, root), A = estimate, la.expm(sample[0] * rates)
            root = np.linalg.qr(np.concatenate([root @ A.T, np.eye(2)])).R
            spread = la.chol(root.T @ root + np.eye(2))
            error = la.solve_triangular(spread, sample[1:] - A @ x, "T")
            x = A @ x + root.T @ root @ np.linalg.solve(spread, error)
            return (x, root @ np.linalg.inv(spread)), error @ error + 2 * la.logdet(spread)

        return np.sum(scan(step, (np.zeros(2), np.eye(2)), samples)[1])

    return owlad.value_and_grad(likelihood)


def test_a_filter_runs_in_c_alone(tmp_path, only_c):  # noqa: F811
    rates, samples = np.array([[0, 1], [-4, -0.01]]), np.random.default_rng(0).normal(size=(6, 3))
    samples[:, 0] = [0.1, 1, 300, 0.01, 40, 2]
    f, expected = square_root_filter(owlad.scan), square_root_filter(python_scan)(rates, samples)
    compiled = owlad.jit(f, "c")
    compiled(0 * rates, 0 * samples)
    status, results = exported(f, [0 * rates, 0 * samples], tmp_path, ["-O0"])(rates, samples)
    assert status == 0
    assert_close([compiled(rates, samples), results], [expected, expected], 1e-10)


def test_the_hessian_of_det_passes_through_a_singular_step(only_c):  # noqa: F811
    def hessian(scan):
        return owlad.hessian(lambda w, xs: scan(lambda c, a: (c + np.linalg.det(w * a), c), 0.0, xs)[0])

    compiled, stack = owlad.jit(hessian(owlad.scan), "c"), np.stack([GOOD, SINGULAR, np.ones((3, 3))])
    compiled(np.ones(3), np.stack([GOOD] * 3))
    assert_close(compiled(np.ones(3), stack), hessian(python_scan)(np.ones(3), stack))


def test_a_singular_step_stops_the_loop(tmp_path):
    def f(stack):
        return owlad.scan(lambda x, a: (la.solve(a, x), None), np.ones(3), stack)[0]

    compiled, good, bad = owlad.jit(f, "c"), np.stack([GOOD] * 3), np.stack([GOOD, SINGULAR, GOOD])
    compiled(good)
    with pytest.raises(LinAlgError, match="solve: a is singular"):
        compiled(bad)
    assert_close(compiled(good), np.linalg.matrix_power(GOOD, -3) @ np.ones(3))
    assert exported(f, [good], tmp_path)(bad)[0] == FAILED


def test_a_branch_that_is_not_taken_does_not_fail(only_c):  # noqa: F811
    def f(a):
        return owlad.cond(np.abs(la.det(a)) > 1e-9, lambda: np.sum(la.inv(a)), lambda: np.sum(a))

    compiled = owlad.jit(owlad.grad(f), "c")
    assert_close(compiled(GOOD), -np.outer(*[np.linalg.solve(GOOD, np.ones(3))] * 2))
    assert_close(compiled(SINGULAR), np.ones((3, 3)))
    assert_close(compiled(GOOD), owlad.grad(f)(GOOD))
