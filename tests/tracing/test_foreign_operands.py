"""An operand with arithmetic of its own keeps its meaning beside a traced value, or raises."""

import array
import collections
import itertools
import operator
from fractions import Fraction

import control as ct
import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse
import xarray as xr

import owlad
from owlad import control

UNITS = pint.UnitRegistry()
BY_TIME = xr.DataArray([1.0, 2.0], dims="t")
TABLE = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], dims=("t", "s"))


class Vector:
    """A class that opts out of ufuncs."""

    __array_ufunc__ = None

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __rmul__(self, k):
        return Vector(k * self.x, k * self.y)

    def __rsub__(self, k):
        return Vector(k - self.x, k - self.y)


class Interval:
    """A class that has never heard of NumPy."""

    def __init__(self, width):
        self.width = width

    def __rmul__(self, k):
        return Interval(abs(k) * self.width)


class Weighted(np.ndarray):
    """An ndarray whose results remember to sum in another way."""

    def sum(self):
        return 2 * np.asarray(self).sum()


def slopes(f, x):
    yield lambda: owlad.grad(f)(x)
    yield lambda: owlad.jvp(f, (x,), (1.0,))[1]
    yield lambda: owlad.diff(f, 1)(x)
    yield lambda: owlad.jacobian(f, mode="forward")(x)


def by_differences(f, x):
    return float(f(x + 1e-6) - f(x - 1e-6)) / 2e-6


RIGHT = {
    "opted out": lambda k: (k * Vector(1.0, 2.0)).y ** 2 + (k - Vector(1.0, 2.0)).x,
    "plain class": lambda k: (k * Interval(3.0)).width,
    "xarray": lambda k: np.sum((k * BY_TIME * TABLE) ** 2),
    "xarray on the left": lambda k: (BY_TIME * k * TABLE).sum("t")[1].data,
    "xarray in a ufunc": lambda k: np.sum(np.multiply(k, BY_TIME) * TABLE),
    "pint": lambda k: (k * UNITS.km + 3 * UNITS.m).to("m").magnitude,
    "pint array": lambda k: np.sum(k * np.ones(2) * (np.array([1.0, 2.0]) * UNITS.cm)).to("m").magnitude,
    "Polynomial": lambda k: (k * np.polynomial.Polynomial([1.0, 2.0]))(3.0) ** 2,
    "poly1d": lambda k: (k + np.poly1d([1.0, 2.0]))(3.0) ** 2,
    "Fraction": lambda k: k * Fraction(1, 3),
    "deque": lambda k: np.sum(k * np.ones(2) * collections.deque([k, 2.0])),
    "array.array": lambda k: np.sum(k * np.ones(2) * array.array("d", [1.0, 2.0])),
    "Index": lambda k: np.sum(np.asarray(k * pd.Index([1.0, 2.0]))),
    "masked on the left": lambda k: (np.ma.array([1.0, 2.0], mask=[0, 1]) * k).sum(),
}
RIGHT_OR_LOUD = {
    "ufunc of a plain class": lambda k: np.multiply(k, Interval(3.0)).width,
    "clip of xarray": lambda k: np.sum(np.clip(BY_TIME, k, None) * TABLE),
    "in place": lambda k: np.sum(operator.imul(k * np.ones(2), BY_TIME) * TABLE),
    "column and xarray": lambda k: np.sum(np.asarray(k * pd.Series([1.0, 2.0])) * BY_TIME * TABLE),
    "pint in where": lambda k: np.where([True, False], k * UNITS.km, np.ones(2) * UNITS.m).sum().to("m").magnitude,
    "pint without units": lambda k: (k + 50 * UNITS.cm / UNITS.m) ** 2,
    "subclass": lambda k: (k * np.ones(2).view(Weighted)).sum(),
    "masked": lambda k: (k * np.ma.array([1.0, 2.0], mask=[0, 1])).sum(),
    "sparse": lambda k: (k * scipy.sparse.eye(2, format="csr")).sum(),
    "sparse on the left": lambda k: (scipy.sparse.eye(2, format="csr") * k).sum(),
    "sparse in a ufunc": lambda k: np.multiply(k, scipy.sparse.eye(2, format="csr")).sum(),
}


@pytest.mark.parametrize("case", RIGHT)
def test_right(case):
    for slope in slopes(RIGHT[case], 1.5):
        assert slope() == pytest.approx(by_differences(RIGHT[case], 1.5), rel=1e-7)


@pytest.mark.parametrize("case", RIGHT_OR_LOUD)
def test_right_or_loud(case):
    for slope in slopes(RIGHT_OR_LOUD[case], 1.5):
        try:
            got = slope()
        except (owlad.OwladError, owlad.DerivativeWarning):
            continue
        assert got == pytest.approx(by_differences(RIGHT_OR_LOUD[case], 1.5), rel=1e-7)


@pytest.mark.parametrize("system", [ct.tf(1, [1, 1]), ct.ss(-1, 1, 1, 0)])
@pytest.mark.parametrize("product", [operator.mul, lambda k, system: system * k])
def test_a_gain_on_either_side_of_python_controls_system(system, product):
    """The H2 norm of k / (s + 1) is k / √2. A state-space system insists on floats."""
    for slope in slopes(lambda k: control.h2_norm(product(k, system)), 2.0):
        try:
            assert slope() == pytest.approx(0.5**0.5)
        except owlad.OwladError:
            assert isinstance(system, ct.StateSpace)


def test_a_differentiated_argument_keeps_its_axes_names():
    np.testing.assert_allclose(owlad.grad(lambda c: np.sum(c * TABLE))(0 * BY_TIME), [3, 7])


@pytest.mark.filterwarnings("ignore::pint.UnitStrippedWarning")
@pytest.mark.parametrize("transform", [owlad.grad, owlad.vmap])
def test_an_argument_does_not_lose_its_units(transform):
    with pytest.raises(owlad.OwladError, match="units"):
        transform(np.sum)(np.ones(2) * UNITS.km)


class Point:
    """A class with some arithmetic of its own, which an ndarray converts, since it does not opt out."""

    def __array__(self, dtype=None, copy=None):
        return np.array([2.0, 3.0])

    def __add__(self, other):
        raise AssertionError("NumPy does not call this.")

    __radd__ = __add__


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.sum(x * Point()), [2, 3]),
        (lambda x: x @ Point(), [2, 3]),
        (lambda x: np.sum((x + Point()) ** 2), [6, 8]),
        (lambda x: np.sum(x[0] * Point()), [5, 0]),
        (lambda x: np.sum(x * np.poly1d([2.0, 3.0])), [2, 3]),
    ],
)
def test_an_operand_that_numpy_converts_is_converted(f, expected):
    np.testing.assert_allclose(owlad.grad(f)(np.ones(2)), expected)


def test_a_method_of_a_quantity_keeps_its_units():
    metre = pint.UnitRegistry().m
    np.testing.assert_allclose(owlad.grad(lambda x: (x * metre).sum().to("cm").magnitude)(np.ones(2)), 100)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_a_sparse_product_needs_no_extra_run(form):
    dense = np.array([[1.0, 2.0], [0.0, 3.0]])
    a = scipy.sparse.coo_array(dense).asformat(form)
    count = itertools.count()  # The extra runs would not undo an iterator.
    gradient = owlad.grad(lambda x: 0 * next(count) + np.sum(a @ x) + np.sum(x @ a))(np.ones(2))
    np.testing.assert_array_equal(gradient, dense.sum(0) + dense.sum(1))
    assert next(count) == 1
