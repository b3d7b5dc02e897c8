"""One factorisation serves a value and all its derivatives."""

import numpy as np
import pytest

import owlad
from owlad import linalg as la
from owlad.linalg import repeated_values
from owlad.modes.taylor import Expansion
from tests.linalg.counting import factorisations
from tests.linalg.plants import random_plant

A, B, Q, R = random_plant(3, 2)
BIG = random_plant(14, 4)
EYE = np.eye(3)

FUNCTIONS = {
    "solve": (lambda a: np.linalg.solve(a, B), {"dgetrf": 1}),
    "inv": (la.inv, {"dgetrf": 1}),
    "slogdet": (lambda a: la.slogdet(a)[1], {"dgetrf": 1}),
    "det": (lambda a: la.det(a + 4 * EYE), {"dgetrf": 1}),
    "cho_solve": (lambda a: la.cho_solve(la.cho_factor(a @ a.T + EYE), B), {"dpotrf": 1}),
    "qr": (lambda a: la.qr(a)[0], {"qr": 1}),
    "eigh": (lambda a: la.eigh(a + a.T)[1], {"eigh": 1}),
    "eigvals": (lambda a: la.eigvals(a).real, {"eig": 1, "zgetrf": 1}),
    "svd": (lambda a: la.svd(a)[0], {"svd": 1}),
    "lstsq": (lambda a: la.linsolve(a[:, :2], B), {"svd": 1}),
    "sqrtm": (lambda a: la.sqrtm(a + 4 * EYE), {"dgees": 1}),
    "lyapunov": (lambda a: la.lyapunov(a, Q), {"dgees": 1}),
    "discrete_lyapunov": (lambda a: la.discrete_lyapunov(a, Q), {"zgees": 1}),
    "sylvester": (lambda a: la.sylvester(a, R, B), {"dgees": 2}),
}
DERIVATIVES = {
    "grad": lambda f, a: owlad.grad(f)(a),
    "forward": lambda f, a: owlad.jacobian(f, mode="forward")(a),
    "hessian": lambda f, a: owlad.hessian(f)(a),
    "taylor": lambda f, a: owlad.taylor(f, a, 5, np.cos(a)),
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_factorisation(name, derivative):
    f, expected = FUNCTIONS[name]
    with factorisations() as counts:
        DERIVATIVES[derivative](lambda a: np.sum(f(a) ** 3), A)
    assert dict(+counts) == expected


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("solver", [la.care, la.dare])
@pytest.mark.parametrize("plant", [(A, B, Q, R), BIG], ids=["Schur", "doubling"])
def test_riccati_derivatives_reduce_no_more_than_the_value(plant, solver, derivative):
    def f(scales):
        return np.trace(solver(plant[0] * scales[0], plant[1] * scales[1], *plant[2:]))

    with factorisations() as value:
        f(np.ones(2))
    with factorisations() as counts:
        DERIVATIVES[derivative](f, np.ones(2))
    assert dict(counts - value) in ({}, {"dgetrf": 1})  # From second order on, the gain needs the LU of R.


def test_jit_shares_one_lu_between_solve_and_slogdet():
    gradient = owlad.jit(owlad.grad(lambda a: np.sum(np.linalg.solve(a, B)) + np.linalg.slogdet(a)[1]), "numpy")
    gradient(A)
    with factorisations() as counts:
        gradient(2 * A)
    assert dict(counts) == {"dgetrf": 1}


@pytest.mark.parametrize("solver", [la.care, la.dare])
def test_taylor_work_grows_as_the_square_of_the_order(solver):
    work = []
    for order in (8, 16):
        with factorisations(), pytest.MonkeyPatch.context() as patch:
            made = []
            patch.setattr(Expansion, "release", lambda self, made=made: made.append(len(self._made)))
            owlad.taylor(lambda t: solver(A + t * Q, B, Q, R), 0.0, order)
        work.append(max(made))
    # Each series costs O(k²), so their number must not grow with k.
    assert work[0] == work[1]


@pytest.mark.parametrize(
    ("values", "alone"),
    [
        (lambda a: la.eigh(a)[0], la.eigvalsh),
        (lambda a: la.eig(a)[0], la.eigvals),
        (lambda a: la.svd(a)[1], la.svdvals),
    ],
)
def test_unused_vectors_cost_the_reverse_pass_nothing(values, alone, monkeypatch):
    monkeypatch.delattr(repeated_values, "over_gaps")  # Every rule for vectors calls it.
    got, expected = (owlad.grad(lambda a, f=f: np.sum(f(a) ** 3).real)(A) for f in (values, alone))
    np.testing.assert_array_equal(got, expected)
