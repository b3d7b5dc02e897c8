"""Pole placement, and the matrices of controllability and observability."""

import numpy as np
import pytest

import owlad
from owlad import control
from owlad.errors import OwladError
from tests.control.helpers import check_derivatives, close, ct

CHAIN = np.eye(3, k=1)
TWO_CARTS = np.kron(np.eye(2), np.eye(2, k=1)), np.eye(4)[:, 1::2]
LONG_AND_SHORT = np.diag([1.0, 1, 0], 1), np.eye(4)[:, 2:]


def pair(seed, n, m):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, n)), rng.standard_normal((n, m))


def places(A, B, poles, rate=1):
    close(np.poly((A - B @ control.place(A, B, rate * np.array(poles))) / rate), np.poly(poles), 1e-8)


def test_ctrb_and_obsv():
    A, B = pair(0, 4, 2)
    for t in (None, 2, 9):
        close(control.ctrb(A, B, t), ct.ctrb(A, B, t))
        close(control.obsv(A, B.T, t), ct.obsv(A, B.T, t))
    owlad.check_grads(control.obsv, (A, B.T), order=1)


@pytest.mark.parametrize("m", [1, 2, 3, 6])
def test_the_gain_is_python_controls_for_one_input_and_as_robust_for_several(m):
    poles = [-1 + 2j, -3, -2 - 0.5j, -1 - 2j, -2 + 0.5j, -0.5]
    for seed in range(4):
        A, B = pair(seed, 6, m)
        places(A, B, poles)
        gains = control.place(A, B, poles), ct.place(A, B, poles)
        ours, theirs = (np.linalg.cond(np.linalg.eig(A - B @ K)[1]) for K in gains)
        assert ours < 2 * theirs
        if m == 1:
            close(*gains)


@pytest.mark.parametrize(
    "poles", [[-2, -2, -2, -2], [0, 0, 0, 0], [-1, -1, -3, -3], [-1 + 1j, -1 - 1j] * 2, [-1, -1, -1, -4], [0, 1, 2, 3]]
)
def test_repeated_poles_and_special_structure(poles):
    A, B = pair(1, 4, 2)
    redundant = [(A, B[:, [0, 0]]), (A, B @ [[1, 0, 1], [0, 1, 1]]), (A, B * [1, 0]), pair(2, 4, 5)]
    for A, B in [pair(1, 4, 1), pair(1, 4, 2), TWO_CARTS, LONG_AND_SHORT, (np.zeros((4, 4)), np.eye(4)), *redundant]:
        places(A, B, poles)


@pytest.mark.parametrize("rate", [1e-4, 1e6])
@pytest.mark.parametrize("m", [1, 2])
def test_the_units_do_not_matter(rate, m):
    A, B = pair(3, 4, m)
    units = np.array([1e-4, 1, 1e3, 1e2])
    places(rate * A * units / units[:, None], B / units[:, None], [-1, -2, -1 + 1j, -1 - 1j], rate)
    companion = np.vstack([-np.poly(-rate * np.arange(1, 6))[1:], np.eye(4, 5)])
    places(companion, np.eye(5, 1), [-2, -2, -3, -1 + 1j, -1 - 1j], rate)


def test_derivatives_in_a_pole_that_is_repeated_or_complex():
    check_derivatives(lambda w: control.place(CHAIN, [0, 0, w], [-w, -w, -w]).sum(), lambda w: w * w + 3 * w + 3, 2.0)

    def gain(zeta):
        pole = -zeta + 1j * np.sqrt(1 - zeta**2)
        return control.place(CHAIN, [0, 0, 1], [pole, -3 * zeta, np.conj(pole)])[0, 1]

    check_derivatives(gain, lambda zeta: 1 + 6 * zeta**2, 0.6, order=3)


def test_the_derivative_for_several_inputs_is_that_of_the_gain_returned(monkeypatch):
    monkeypatch.setattr("owlad.control.design.placement.SWEEPS", 4)  # This is so however far the search goes.
    A, B = pair(4, 3, 2)
    owlad.check_grads(lambda A, B, w: control.place(A, B, w * np.array([-1, -1 + 1j, -1 - 1j])), (A, B, 1.5), order=1)
    owlad.check_grads(lambda a: control.place(a * TWO_CARTS[0], TWO_CARTS[1], [-a, -1, -2, -2]), (1.0,), order=2)
    owlad.check_grads(lambda A, B: control.place(A, B, [-1, -1, -1]), (A, B), order=1)


@pytest.mark.parametrize(
    ("gain", "message"),
    [
        (lambda a: control.place(*TWO_CARTS, [-a, -1, -1, -2]), "repeated too often"),
        (lambda a: control.place(a * LONG_AND_SHORT[0], LONG_AND_SHORT[1], [-1, -1, -2, -2]), "repeated too often"),
        (lambda a: control.place(np.eye(2, k=1), [[0, a - 1], [1, 1]], [-1, -2]), "columns of B are dependent"),
    ],
)
def test_a_gain_that_can_jump_warns(gain, message):
    with pytest.warns(owlad.DerivativeWarning, match=message):
        owlad.diff(gain)(1.0)


@pytest.mark.parametrize("m", [1, 2])
def test_a_compiled_batch_with_every_kind_of_pole(m):
    A, B = pair(5, 3, m)
    gains = owlad.jit(owlad.vmap(lambda A, poles: control.place(A, B, poles), (None, 0)), backend="numpy")
    batch = np.array([[-1, -2, -3], [-1 + 1j, -2, -1 - 1j], [-2, -2, -2]])
    for poles in (batch, 2 * batch[::-1]):
        close(gains(A, poles), [control.place(A, B, row) for row in poles])
    with pytest.raises(OwladError, match="not controllable"), np.errstate(invalid="ignore"):
        gains(np.eye(3), batch)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.diag([-1, 2.5]), [1, 0], [-1, -2]), "not controllable: no gain moves the poles at 2.5"),
        ((np.eye(2), [1, 1], [-1, -2]), "not controllable"),
        ((CHAIN, np.zeros((3, 2)), [-1, -2, -3]), "not controllable"),
        ((np.diag(1 + 1e-4 * np.arange(4)), np.ones(4), [-1, -2, -3, -4]), "nearly uncontrollable"),
        ((CHAIN, [0, 0, 1], [-1, -2]), "needs 3 poles"),
        ((CHAIN, [0, 0, 1], [-1, -1 + 1j, -1 + 1j]), r"-1\+1j has no conjugate"),
        ((CHAIN, [0, 0, 1], [-1, np.nan, -2]), "NaN"),
        ((CHAIN, [0, 0, 1], "abc"), "vector of real or complex"),
        ((CHAIN, [0, 1], [-1, -2, -3]), "row for each state"),
        ((control.tf(1, [1, 1]), 1, -1), "sys.A"),
    ],
)
def test_poles_that_cannot_be_placed(arguments, message):
    with pytest.raises(OwladError, match=message):
        control.place(*arguments)
