"""Derivatives that AD libraries commonly get wrong, in reverse and in forward mode."""

import warnings
from collections import namedtuple

import numpy as np
import pytest

import owlad
from tests.maths import hard_cases

Case = namedtuple("Case", "name f x order expected rtol atol need", defaults=(1e-9, 1e-11, "right"))
NAN, LOUD = np.nan, {"need": "right or loud"}
MIXED = np.array([[2.0, -1.0], [0.5, 3.0]])


def softmax_with_a_dead_row(np, x):
    scores = np.exp(np.stack([x, x - np.inf]))
    return (scores / scores.sum(axis=1, keepdims=True))[0, 0]


def halvings(np, x):
    for _ in range(1500):
        x = 0.5 * (x + x)
    return x * x


# At least one of each kind of fault, with values from closed forms.
SHORT = [
    Case("monomials at 0", lambda np, x: np.sum(x ** np.arange(4.0)), 0.0, 2, 2.0),
    Case("zero to a power", lambda np, x: 0.0**x + x, 2.0, 1, 1.0),
    Case("abs squared", lambda np, x: np.sum(np.abs(x) ** 2), [0.0, 1.0], 2, 2 * np.eye(2)),
    Case("abs to the fourth", lambda np, x: abs(x) ** 4, 0.0, 4, 24.0),
    Case("complex abs squared", lambda np, x: np.square(np.abs(x[0] + 1j * x[1])), [0.0, 0.0], 2, 2 * np.eye(2)),
    Case("norm squared", lambda np, x: np.linalg.norm(x) ** 2, [0.0, 0.0], 2, 2 * np.eye(2)),
    Case("row norms squared", lambda np, x: (np.linalg.norm(x[None], axis=1) ** 2.0)[0], [0.0], 2, [[2.0]]),
    Case("hypot times itself", lambda np, x: (r := np.hypot(*x)) * r, [0.0, 0.0], 2, 2 * np.eye(2)),
    Case("std squared", lambda np, x: x.std(ddof=1) ** 2, [5.0, 5.0], 2, [[1.0, -1.0], [-1.0, 1.0]]),
    Case("root of a square", lambda np, x: np.sqrt(x) ** 2, 0.0, 1, 1.0, **LOUD),
    Case("masked log", lambda np, x: np.sum(np.where(x > 0, x * np.log(x), 0)), [0.0, -1.0, 1.0], 1, [0.0, 0.0, 1.0]),
    Case("missing data", lambda np, x: np.nanmean((x - np.array([1.0, NAN, 3.0])) ** 2), 0.0, 1, -4.0),
    Case("dead row", softmax_with_a_dead_row, [0.0, 0.0], 1, [0.25, -0.25], **LOUD),
    Case("product with zeros", lambda np, x: np.prod(x), [2.0, 0.0, 0.0], 2, [[0, 0, 0], [0, 0, 2], [0, 2, 0]]),
    Case("running product", lambda np, x: np.cumprod(x)[-1], [0.0, 3.0, 4.0], 1, [12.0, 0.0, 0.0]),
    Case("singular det", lambda np, x: np.linalg.det(x), [[1.0, 2.0], [2.0, 4.0]], 1, [[4.0, -2.0], [-2.0, 1.0]]),
    Case("equal eigenvalues", lambda np, x: np.sum(np.linalg.eigvalsh(x) ** 2), np.eye(2), 1, 2 * np.eye(2)),
    Case("singular values", lambda np, x: np.sum(np.linalg.svd(x)[1] ** 2), [[1.0, 2.0]], 1, [[2.0, 4.0]]),
    Case("wide qr", lambda np, x: np.sum(np.linalg.qr(x)[1] ** 2), [[1.0, -2.0, 3.0]], 1, [[2.0, -4.0, 6.0]]),
    Case("cholesky", lambda np, x: np.sum(np.linalg.cholesky(x) ** 2), [[2.0, 1.0], [1.0, 3.0]], 1, np.eye(2)),
    Case("repeated index", lambda np, x: np.sum(x[[1, 1, -1]] ** 2), [5.0, 2.0], 1, [0.0, 12.0]),
    Case("repeated letter", lambda np, x: np.einsum("ii,ij->", x, MIXED), MIXED, 1, [[1.0, 0.0], [0.0, 3.5]]),
    Case("tied minimum", lambda np, x: np.min(x), [1.0, 1.0, 2.0], 1, [0.5, 0.5, 0.0]),
    Case("tied sort", lambda np, x: np.sum(np.sort(x) ** 2), [1.0, 1.0], 2, 2 * np.eye(2)),
    Case("huge hypot", lambda np, x: np.hypot(*x), [3e200, 4e200], 1, [0.6, 0.8]),
    Case("saturated tanh", lambda np, x: np.tanh(x), 30.0, 1, 4 * np.exp(-60), atol=0.0),
    Case("sinc at 0", lambda np, x: np.sinc(x), 0.0, 2, -(np.pi**2) / 3),
    Case("variance of a constant", lambda np, x: np.var(x) + x[1], [7.0, 7.0], 1, [0.0, 1.0]),
    Case("power spectrum", lambda np, x: np.sum(np.abs(np.fft.fft(x)) ** 2), [1.0, 1.0], 2, 4 * np.eye(2)),
    Case("empty sum", lambda np, x: np.sum(x[2:]) + x[0], [1.0, 2.0], 1, [1.0, 0.0]),
    Case("long chain", halvings, 3.0, 2, 2.0),
]

CASES = SHORT + hard_cases.CASES


def nested(mode):
    def derivative(f, order):
        for _ in range(order):
            f = owlad.jacobian(f, mode=mode)
        return f

    return derivative


def drivers(f, order):
    return (owlad.grad(f), owlad.hessian(f))[order - 1] if order < 3 else owlad.diff(f, order)


MODES = {"drivers": drivers, "reverse": nested("reverse"), "forward": nested("forward")}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, mode):
    may_be_loud = case.need == "right or loud"
    derivative = MODES[mode](lambda x: case.f(np, x), case.order)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore" if case.need == "right, and may warn" else "error", owlad.DerivativeWarning)
            got = derivative(np.array(case.x, float))
    except (owlad.OwladError, owlad.DerivativeWarning):
        if may_be_loud:
            return
        raise
    if may_be_loud:
        got = np.where(np.isnan(got), case.expected, got)
    np.testing.assert_allclose(got, case.expected, rtol=case.rtol, atol=case.atol)
