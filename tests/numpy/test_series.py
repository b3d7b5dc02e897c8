"""The fits, series and classes of `numpy.polynomial`."""

import copy
import importlib
import pickle

import numpy as np
import pytest

import owlad
import owlad.numpy as onp
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from tests.scipy.agreement import traced_value
from tests.scipy.expressions import Expression, assert_same

FAMILIES = {
    "polynomial": ("poly", "Polynomial"),
    "chebyshev": ("cheb", "Chebyshev"),
    "legendre": ("leg", "Legendre"),
    "laguerre": ("lag", "Laguerre"),
    "hermite": ("herm", "Hermite"),
    "hermite_e": ("herme", "HermiteE"),
}


def variables(seed):
    rng = np.random.default_rng(seed)
    shapes = {"x": (8,), "y": (8,), "Y": (8, 2), "c": (4,), "d": (3,), "C": (2, 3), "a": ()}
    return {name: rng.normal(size=shape)[()] for name, shape in shapes.items()} | {"w": rng.uniform(0.5, 2, 8)}


def case(text, family="chebyshev"):
    """In `text`, @ stands for the prefix of the family's functions, and $ for its class."""
    prefix, kind = FAMILIES[family]
    return Expression(text.replace("@", prefix).replace("$", kind), f"numpy.polynomial.{family}", variables(0))


FUNCTIONS = [
    "@fit(x, y, 3), @fit(x, Y, [3, 0], w=w), @fit(list(x), y + 1j * w, 1)",
    "[(c, more[0], more[2]) for c, more in [@fit(x, Y, 2, full=True, w=w)]]",
    "@val(x, c), @val(a, C), @val(Y, C), @val(d, C, tensor=False), @val(x, a), @vander(Y, 3), @vander(a, 0)",
    "@add(c, d), @sub(d, c), @mul(c, d), @mul(a, d), @mulx(c), @pow(d, 3), @div(c, d), @div(d, c)[1], @div(c, a)",
    "@der(c), @der(C, 2, a, 1), @der(d, 4), @int(c), @int(C, 2, [a], d[0], d[1], 1), @roots(c), @roots(d[:2])",
    "[(p(C), p.coef, p.deriv()(a), p.integ(1, a, 1)(d), p.convert().coef) for p in [$.fit(x, y, 3, w=w)]]",
    "$.fit(x, y, 2, [a - 5, 3], window=[0, 1]).convert([-1, a + 4], np.polynomial.Legendre).coef",
    "$.fit(x, y, 2, [], full=True)[0].coef, $.fit(x, y, 2).roots(), $.fit(x, y, 2).linspace(3)",
    "((a * $(c) - 1) ** 2 / a + $(d)($(c))).coef, ($(c) % $(d)).coef, $.fromroots(d).coef, $([1, a], d[:2])(x)",
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("text", FUNCTIONS)
def test_values_and_derivatives(text, family):
    case(text, family).check(order=2 if family == "chebyshev" else 1, tolerance=1e-9)


def test_conversions():
    case("cheb2poly(c), poly2cheb(c)").check()


def test_a_batch_and_a_graph_pin_no_value():
    fits = case("@fit(x, Y, 2, w=w), [(p.deriv()(a), p.convert().coef) for p in [$.fit(x, y, 2)]]")
    fits.check_elsewhere(variables(1))
    case("[(p * p.deriv()).coef for p in [$.fit(x, y, 2)]], $.fromroots(d).coef").check_elsewhere(variables(1))


def through_numpy(y):
    line = np.polynomial.Polynomial([0.0, 1.0])
    fitted = np.polynomial.Chebyshev.fit(np.arange(5), y, 2).convert(kind=np.polynomial.Polynomial)
    return (line * fitted + line - line * 1).coef[1:] + np.polynomial.polynomial.polyfit(range(5), y, 2)


def through_owlad(y):
    fitted = onp.polynomial.Chebyshev.fit(np.arange(5), y, 2).convert(kind=np.polynomial.Polynomial)
    return (np.polynomial.Polynomial([2.0]) * fitted).coef


@pytest.mark.parametrize("f", [owlad.traceable(through_numpy), through_owlad])
def test_a_coefficient_that_happens_to_be_zero_keeps_its_derivative(f):
    assert_same(owlad.jacobian(f)(np.zeros(5)), 2 * np.linalg.pinv(np.vander(np.arange(5), 3, increasing=True)))


@pytest.mark.parametrize("kind", [np.polynomial.Polynomial, np.polynomial.Laguerre])
def test_numpys_own_series_keep_it_too(kind):
    made = kind([1.0, 2.0])
    for f in (lambda k: (k * made)(3.0), lambda k: (kind([1, k]) + made)(3.0), lambda k: kind([k]).integ()(3.0)):
        assert owlad.grad(f)(0.0) == pytest.approx(f(1.0) - f(0.0))


def test_a_fit_that_was_made_earlier_takes_traced_points():
    fitted, x = np.polynomial.Legendre.fit([0, 1, 2, 4], [1, 0, 2, 5], 3), np.array([0.5, 3.0])
    assert_same(owlad.grad(owlad.traceable(lambda x: np.sum(fitted(x))))(x), fitted.deriv()(x))


def test_outside_a_transform_the_results_are_numpys():
    kind, module = onp.polynomial.Chebyshev, importlib.import_module("owlad.numpy.polynomial.chebyshev")
    for series in (kind([1, 2]), kind.fit([0, 1, 2], [1, 3, 5], 1), kind.basis(1)):
        assert type(series) is np.polynomial.Chebyshev
        assert isinstance(series, kind)
    assert (module.Chebyshev, module.chebpts1) == (kind, np.polynomial.chebyshev.chebpts1)
    assert pickle.loads(pickle.dumps((kind, module.chebfit))) == (kind, module.chebfit)

    class Own(kind):
        pass

    assert type(Own([1, 2]).deriv()) is Own
    assert not isinstance(kind([1]), Own)
    assert owlad.grad(lambda k: copy.deepcopy(kind([1, k]))(2.0))(0.0) == 2


def test_a_poor_fit_warns():
    with pytest.warns(np.exceptions.RankWarning):
        traced_value(lambda y: onp.polynomial.polynomial.polyfit([1, 1, 1], y, 1), np.ones(3))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("@fit(x, c, 2)", ShapeError, "chebfit: y and w need a row"),
        ("@fit(x, y, -1)", ArgumentError, "must not be negative"),
        ("@fit(x, y, 1.5)", ArgumentTypeError, "deg must be an integer"),
        ("$(C)", ShapeError, "coefficients of a series"),
        ("$(c, d)", ShapeError, "domain of a series"),
        ("@pow(c, a * 0 + 2)", ArgumentTypeError, "no derivative in the power"),
        ("@roots(c * [1, 1, 1, 0])", ArgumentError, "last coefficient is zero"),
    ],
)
def test_bad_input(text, error, message):
    with pytest.raises(error, match=message):
        traced_value(case(text).ours, *case(text).args)
