"""Infinite constants that a parameter scales, on their way into a function with a finite limit."""

import numpy as np
import pytest
import scipy.special as sp

import owlad
from owlad.modes.reverse import Tape

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

INF = np.inf
THETA = np.array([0.3, 1.4])

# Each is a function of a bound and of two parameters. Its entries with an infinite bound are constant.
TERMS = {
    "log_ndtr": lambda c, p: sp.log_ndtr((c - p[0]) / p[1]),
    "log_ndtr of -inf": lambda c, p: np.exp(sp.log_ndtr(-(c - p[0]) * p[1])),
    "ndtr": lambda c, p: sp.ndtr((-c - p[0]) / p[1]),
    "erf": lambda c, p: sp.erf(c * p[1]) + sp.erfc(p[0] * c),
    "density": lambda c, p: np.exp(-0.5 * ((c - p[0]) / p[1]) ** 2) + np.exp(-np.square(c * p[0])),
    "product": lambda c, p: np.exp(-(z := (c - p[0]) / p[1]) * z),
    "logistic": lambda c, p: sp.expit(c * p[0]) + sp.log_expit(c / p[1]) + np.tanh(c * p[0] / p[1]),
    "cauchy": lambda c, p: np.arctan((c - p[0]) / p[1]) + np.arctan2(c * p[0], p[1]),
    "exponential": lambda c, p: np.exp(-p[0] * c) + np.expm1(-c / p[1]),
    "weibull": lambda c, p: np.exp(-((c / p[0]) ** p[1])),
    "pareto": lambda c, p: (c / p[0]) ** -p[1] + (p[0] / c) ** 3,
    "gumbel": lambda c, p: np.exp(-np.exp((c - p[0]) / p[1] - 1)),
    "log-normal": lambda c, p: sp.ndtr(np.log(c / p[0]) / p[1]),
    "discount": lambda c, p: p[0] ** c + p[0] ** (c * p[1]),
    "reciprocal": lambda c, p: p[0] / (1 + c * p[1]) + 1 / np.hypot(c * p[0], p[1]) + 1 / np.cosh(c * p[0]),
    "roots": lambda c, p: np.tanh(np.sqrt(c * p[0])) + np.tanh(np.arcsinh(c * p[1])),
    "logaddexp": lambda c, p: np.logaddexp(-c * p[0], p[1]) - p[1],
}


def derivatives(f):
    """Every route to the gradient and to the Hessian of `f`, at THETA."""
    forward = owlad.jacobian(f, mode="forward")
    yield owlad.grad(f)(THETA)
    yield forward(THETA)
    yield owlad.hessian(f)(THETA)
    yield owlad.jacobian(owlad.grad(f), mode="reverse")(THETA)
    yield owlad.jacobian(forward, mode="reverse")(THETA)
    yield owlad.jacobian(forward, mode="forward")(THETA)
    yield owlad.taylor(f, THETA, 3, np.array([1.0, -0.5]))[1:]


@pytest.mark.parametrize("name", TERMS)
def test_an_infinite_bound_adds_nothing(name):
    term = TERMS[name]
    with_infinity = derivatives(lambda p: np.sum(term(np.array([0.8, INF]), p)))
    for got, expected in zip(with_infinity, derivatives(lambda p: term(0.8, p)), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-14, equal_nan=False)


@pytest.mark.parametrize("name", TERMS)
def test_scalars_and_large_arrays(name):
    term, size = TERMS[name], Tape.forget_from
    np.testing.assert_array_equal(owlad.grad(lambda p: term(INF, p))(THETA), 0)
    bounds, expected = np.where(np.arange(size) % 2, INF, 0.8), owlad.grad(lambda p: term(0.8, p))(THETA)
    got = owlad.grad(lambda p: np.sum(term(bounds, p)))(np.repeat(THETA[:, None], size, axis=1))
    np.testing.assert_allclose(got, np.outer(expected, bounds < INF), rtol=1e-12, atol=1e-15)


def ordered_probit(p, classes):
    cuts = np.concatenate([[-INF], p[:2], [INF]])
    return np.sum(np.log(sp.ndtr(cuts[classes + 1] / p[2]) - sp.ndtr(cuts[classes] / p[2])))


def test_ordered_probit_compiled_and_in_single_precision():
    def by_class(p):
        low, high = sp.ndtr(p[0] / p[2]), sp.ndtr(p[1] / p[2])
        return np.log(low) + np.log(high - low) + 2 * np.log(1 - high)

    p, classes = np.array([-0.5, 0.7, 1.3]), np.array([0, 1, 2, 2])
    for transform in (owlad.grad, owlad.hessian):
        compiled = owlad.jit(transform(ordered_probit))
        for q in (p, 1.1 * p):
            np.testing.assert_allclose(compiled(q, classes), transform(by_class)(q), rtol=1e-12)
    single = owlad.grad(ordered_probit)(p.astype(np.float32), classes)
    np.testing.assert_allclose(single, owlad.grad(by_class)(p), rtol=1e-4)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.cbrt(x) ** 3, 0.0),
        (lambda x: (x ** (1 / 3)) ** 3, 0.0),
        (lambda x: np.exp(2 * np.log(x) / 2), 0.0),
        (lambda x: 1 / (1 / x), 0.0),
        (lambda x: (x + 1) / (1 / x), 0.0),
        (lambda x: 1 / x**-1.0, 0.0),
        (lambda x: sp.ndtr(sp.ndtri(x) * (1 + x)), 0.0),
        (lambda x: x * INF, 1.0),
        (lambda x: np.log(x * INF), 1.0),
        (lambda x: np.log(1 + np.exp(x)), 1000.0),
    ],
)
@pytest.mark.parametrize("shape", [(), (Tape.forget_from,)])
@pytest.mark.filterwarnings("ignore:A second or higher derivative")
def test_poles_and_infinite_results_get_no_finite_slope(f, x, shape):
    x = np.full(shape, x)[()]
    with np.errstate(all="ignore"):
        assert not np.isfinite(owlad.grad(lambda x: np.sum(f(x)))(x)).any()
        assert not np.isfinite(owlad.jvp(f, (x,), (np.ones(shape),))[1]).any()
        assert not np.isfinite(owlad.taylor(f, x, 2, np.ones(shape))[1]).any()


def test_an_infinite_slope_has_no_finite_derivative():
    with np.errstate(all="ignore"):
        assert not np.isfinite(owlad.diff(lambda s: owlad.grad(lambda x: s * x**0.5)(0.0))(2.0))


def test_a_masked_score_keeps_its_tangent():
    mask = np.array([0.0, -INF])
    _, tangent = owlad.jvp(
        lambda x: (y := 2 * (x + mask)) - np.log(np.sum(np.exp(y))), (THETA,), (np.array([1.0, 3.0]),)
    )
    np.testing.assert_allclose(tangent, [0, 4], atol=1e-15)


def test_finite_operands_add_nothing_to_a_graph():
    source = owlad.trace(owlad.hessian(lambda p: np.sum(TERMS["density"](np.array([0.8, 2.0]), p))), THETA).source(
        "numpy"
    )
    assert "isinf" not in source


@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize("transform", [owlad.grad, owlad.hessian, lambda f: owlad.jacobian(f, mode="forward")])
def test_a_graph_recorded_on_finite_bounds_meets_infinite_ones(name, transform):
    derivative = transform(lambda p, bounds: np.sum(TERMS[name](bounds, p)))
    compiled = owlad.jit(derivative, "numpy")
    compiled(THETA, np.array([0.8, 2.0]))
    for bounds in ([0.8, INF], [INF, 0.8]):
        with np.errstate(invalid="ignore"):
            got = compiled(THETA, np.array(bounds))
        np.testing.assert_allclose(got, transform(lambda p, _: TERMS[name](0.8, p))(THETA, None), 1e-12, 1e-14)


def test_compiled_code_records_again_only_for_a_new_infinity(capsys):
    def interval(p, low, high):
        print("recorded")
        return np.sum(np.log(sp.ndtr(high / p[1]) - sp.ndtr(low / p[1])) + np.tanh(p[0] * low))

    compiled, recorded = owlad.jit(owlad.grad(interval)), []
    with np.errstate(all="ignore"):
        for low, high in [(-1.0, 1.0), (np.nan, 1.0), (-1.0, INF), (-2.0, INF), (-INF, 1.0), (-1.0, 2.0), (-1.0, INF)]:
            low, high = np.array([0.0, low]), np.array([1.0, high])
            expected = owlad.grad(interval)(THETA, low, high)
            capsys.readouterr()
            np.testing.assert_allclose(compiled(THETA, low, high), expected, rtol=1e-12)
            recorded.append(bool(capsys.readouterr().out))
    assert recorded == [True, False, True, False, True, False, False]


def test_compiled_code_meets_an_overflow():
    slope = owlad.jit(owlad.grad(lambda rate, z: np.exp(-rate * np.exp(z))))
    with np.errstate(all="ignore"):
        assert [slope(0.0, 0.0), slope(1.0, 1000.0), slope(0.0, 0.0)] == [-1, 0, -1]


def test_a_checkpoint_does_not_hide_an_infinite_result():
    with np.errstate(all="ignore"):
        assert np.isnan(owlad.grad(lambda x: np.log(owlad.checkpoint(lambda x: x * INF)(x)))(1.0))
