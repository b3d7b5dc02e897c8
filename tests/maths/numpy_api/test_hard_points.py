"""Zeros, ties, NaNs, empty arrays and removable singularities, against closed forms and in both modes."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import owlad

NAN, INF = np.nan, np.inf
WEIGHTS = np.array([1.0, 10.0, 100.0])
DATA = np.array([4.0, NAN, -1.5])


def assert_gradient(f, x, expected):
    for mode in ("forward", "reverse"):
        np.testing.assert_allclose(owlad.jacobian(f, mode=mode)(np.array(x, float)), expected, 1e-12, 1e-13)


GRADIENTS = {
    "prod, one zero": (np.prod, [3, 0, -2], [0, -6, 0]),
    "prod, two zeros": (np.prod, [0, 5, 0], [0, 0, 0]),
    "prod that underflows": (lambda x: 1e200 * np.prod(x), [1e-200, 1e-200], [1, 1]),
    "prod of nothing": (lambda x: np.prod(x[:0]) * x[1], [2, 3], [0, 1]),
    "nanprod with a zero": (lambda x: np.nanprod(x * DATA), [0, 1, 2], [-12, 0, 0]),
    "cumprod, one zero": (lambda x: np.sum(np.cumprod(x)), [5, 0, -2, 3], [1, -35, 0, 0]),
    "cumprod, wide range": (lambda x: np.cumprod(x)[-1] / 1e100, [1e-300, 1e200, 1e100], [1e200, 1e-300, 1e-200]),
    "multiply.accumulate": (lambda x: np.multiply.accumulate(x) @ WEIGHTS, [0, 2, 0], [21, 0, 0]),
    "vander at zero": (lambda x: np.sum(np.vander(x, 3) @ WEIGHTS), [0, 1], [10, 12]),
    "polymul, leading zero": (lambda p: np.polyval(np.polymul(p, [1, 1]), 2), [0, 1], [6, 3]),
    "roots, constant term zero": (lambda p: np.min(abs(np.roots(p) - 1)), [1, 2, 0], [0, 0, 0.5]),
    "roots, leading zero": (lambda p: np.roots(p)[0], [0, 1, -2], [-4, -2, -1]),
    "poly, Jordan block": (lambda a: np.poly(a) @ WEIGHTS, [[0, 1], [-1, -2]], [[-210, 100], [-100, -10]]),
    "trace, NaN off the diagonal": (lambda a: np.trace(np.sqrt(a)), [[4, -1], [0, 1]], [[0.25, 0], [0, 0.5]]),
    "trace, NaN matrix unused": (
        lambda x: np.linalg.trace(np.sqrt(x)[:, None, None] * np.ones((2, 2)))[0],
        [1, -1],
        [1, 0],
    ),
    "sort, tie": (lambda x: np.sort(x) @ WEIGHTS, [4, 1, 4], [10, 1, 100]),
    "sort, long tie": (lambda x: np.sort(x) @ np.arange(40), np.ones(40), np.arange(40)),
    "partition, tie": (lambda x: np.sum(np.partition(x, 1) ** 2), [2, 2, 2], [4, 4, 4]),
    "median, tie": (np.median, [2, 2, 7, 1], [0.5, 0.5, 0, 0]),
    "median, infinite ends": (np.median, [-INF, 2, INF], [0, 1, 0]),
    "quantile in q": (lambda q: np.sum(np.quantile([0.0, 1.0, 5.0], q)), [0, 0.25, 0.75, 1], [2, 2, 8, 8]),
    "nanmax, tie": (lambda x: np.nanmax(x + 0 * DATA), [2, 9, 2], [0.5, 0, 0.5]),
    "ptp of a constant": (np.ptp, [2, 2], [0, 0]),
    "fmax, tie and NaN": (lambda x: np.fmax(x, DATA) @ WEIGHTS, [4, 0, -2], [0.5, 10, 0]),
    "maximum.accumulate, tie": (lambda x: np.maximum.accumulate(x)[-1], [2, 2, 2], [1 / 3] * 3),
    "std of a constant": (lambda x: np.std(x) ** 2 + x[0], [2, 2, 2], [1, 0, 0]),
    "std of a rounded constant": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "std of one constant row": (lambda x: np.sum(np.std(x, 1)), [[1, 1], [0, 2]], [[0, 0], [-0.5, 0.5]]),
    "nanstd of a constant": (lambda x: np.nanstd(x + 0 * DATA), [2, 5, 2], [0, 0, 0]),
    "var, large mean": (np.var, [1e9, 1e9 + 2], [-1, 1]),
    "nansum": (lambda x: np.nansum(x * DATA), 2, 2.5),
    "nansum of logs": (lambda x: np.nansum(np.log(x)), [2, -1], [0.5, 0]),
    "nanmean": (lambda x: np.nanmean((x - DATA) ** 2), [5, 1, -1.5], [1, 0, 0]),
    "nanvar": (lambda x: np.nanvar(x * DATA), 1, 2 * np.nanvar(DATA)),
    "nanstd": (lambda x: np.nanstd(x * DATA), 1, np.nanstd(DATA)),
    "nanmedian": (lambda x: np.nanmedian(x * DATA), 1, 1.25),
    "nanpercentile": (lambda x: np.nanpercentile(x * DATA, 100), 1, 4),
    "nancumsum": (lambda x: np.sum(np.nancumsum(x * DATA)), 1, 10.5),
    "nan_to_num": (lambda x: np.sum(np.nan_to_num(x * DATA)), 1, 2.5),
    "nanmean, dead row unused": (lambda x: np.nanmean(x * [[1, 3], [NAN, NAN]], 1)[0], 1, 2),
    "nansum of a nanmean": (lambda x: np.nansum(np.nanmean(x * [[1, 3], [NAN, NAN]], 1)), 1, 2),
    "nansum of a nanstd": (lambda x: np.nansum(np.nanstd(x * [[1, 3], [NAN, NAN]], 1)), 1, 1),
    "var with where": (lambda x: np.var(x * DATA, where=~np.isnan(DATA)), 1, 2 * np.nanvar(DATA)),
    "sort, NaN unused": (lambda x: np.sort(x * DATA)[0], 1, -1.5),
    "select, NaN branch": (lambda x: np.sum(np.select([x > 0], [np.sqrt(x)], x)), [-1, 4], [1, 0.25]),
    "choose, NaN branch": (lambda x: np.sum(np.choose(x > 0, [x, np.sqrt(x)])), [-1, 4], [1, 0.25]),
    "interp at the samples": (lambda x: np.sum(np.interp(x, [0, 1, 2], [0, 1, 4])), [-1, 0, 1, 2, 3], [0, 1, 3, 3, 0]),
    "interp, NaN unused": (lambda x: np.interp(0.5, [0, 1, 2], x * [1, 3, NAN]), 1, 2),
    "take, repeats": (lambda x: np.take(x, [1, -1, 0]) @ WEIGHTS, [1, 2], [100, 11]),
    "einsum, diagonal": (lambda x: np.einsum("kk,k->", x, [3, -7]), np.ones((2, 2)), [[3, 0], [0, -7]]),
    "convolve, even kernel": (lambda x: np.convolve(x, [2, -1], "same") @ WEIGHTS, [1, 4, 9], [-8, -80, 200]),
    "one bin of an fft": (lambda x: np.fft.fft(x)[1].imag + 2 * np.fft.fft(x)[1].real, np.ones(4), [2, -1, -2, 1]),
    "power of an empty bin": (lambda x: np.sum(abs(np.fft.rfft(x)) ** 2), [1, 1], [4, 4]),
    "angle of a real zero": (lambda x: np.sum(np.angle(x) + x), [0, -1], [1, 1]),
    "sinc at zero": (lambda x: np.sinc(x) + 2 * x, 0, 2),
    "empty arrays": (
        lambda x: sum(np.sum(f(x[:0])) for f in (np.cumsum, np.cumprod, np.sort, np.diff, np.flip, np.unique)) + x[0],
        [2, 3],
        [1, 0],
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name):
    assert_gradient(*GRADIENTS[name])


@given(st.lists(st.sampled_from([0.0, 0.0, 1.0, -2.0, 0.5]), min_size=1, max_size=4), st.integers(1, 3))
def test_products_at_zeros(entries, order):
    """A partial of a product is the product of the other entries, or 0 if an entry is repeated."""
    x = np.array(entries)
    expected = np.zeros((len(x),) * (order + 1))
    for last in range(len(x)):
        for chosen in itertools.permutations(range(last + 1), order):
            expected[(last, *chosen)] = np.prod(np.delete(x[: last + 1], chosen))
    np.testing.assert_allclose(owlad.derivatives(np.cumprod, x, order), expected, atol=1e-10)
    nested = np.prod
    for mode in ("reverse", "forward", "reverse")[:order]:
        nested = owlad.jacobian(nested, mode=mode)
    np.testing.assert_array_equal(nested(x), expected[-1])


def test_series_of_a_product_is_its_polynomial():
    roots = np.array([0.0, 0.0, 1.0, -2.0, 0.0, 3.0, 0.5, 4.0])
    series = owlad.taylor(lambda t: np.prod(t - roots), 0.0, 12)
    np.testing.assert_allclose(series, np.pad(np.poly(roots)[::-1], (0, 4)), atol=1e-12)


@pytest.mark.parametrize("x", [0.0, 3e-9, 2e-4, 0.3, -0.64, 1.0, 2.5, 6.3, 40.25])
def test_sinc_at_high_order(x):
    def term(k):
        """sinc x = ∫₀¹ cos πxt dt, differentiated k times, as its Taylor series about 0."""
        y = mpmath.pi * x
        total = sum((-1) ** ((k + j) // 2) * y**j / mpmath.factorial(j) / (k + j + 1) for j in range(k % 2, 500, 2))
        return float(total * mpmath.pi**k / math.factorial(k))

    with mpmath.workdps(90):
        expected = [term(k) for k in range(21)]
    np.testing.assert_allclose(owlad.taylor(np.sinc, x, 20)[1:], expected[1:], rtol=1e-11)
    assert owlad.grad(owlad.grad(np.sinc))(x) == pytest.approx(2 * expected[2], rel=1e-12)


def test_hessian_of_var_at_a_constant():
    np.testing.assert_allclose(owlad.hessian(np.var)(np.full(2, 3.0)), [[0.5, -0.5], [-0.5, 0.5]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", [np.median, np.nanmedian, np.nanmax, np.nanvar, lambda a, i: np.quantile(a, 0.2, i)])
def test_nans_in_values_are_as_in_numpy(f):
    a = np.array([[1, NAN, 3], [NAN, NAN, NAN], [2, 5, 4]])
    np.testing.assert_allclose(owlad.vjp(lambda a: f(a, 1), a)[0], f(a, 1))


@st.composite
def einsums(draw):
    sizes = {letter: draw(st.integers(1, 3)) for letter in "abcd"}
    terms = draw(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=4))
    output = "".join(draw(st.permutations(sorted(set("".join(terms))))))[: draw(st.integers(0, 3))]
    return ",".join(terms) + "->" + output, [[sizes[letter] for letter in term] for term in terms]


@given(einsums())
def test_random_einsums(case):
    """einsum is linear in each operand, so NumPy itself gives its derivative."""
    subscripts, shapes = case
    rng = np.random.default_rng(0)
    arrays, direction = [rng.normal(size=shape) for shape in shapes], rng.normal(size=shapes[0])
    value, tangent = owlad.jvp(lambda x: np.einsum(subscripts, x, *arrays[1:]), (arrays[0],), (direction,))
    np.testing.assert_allclose(value, np.einsum(subscripts, *arrays), atol=1e-12)
    np.testing.assert_allclose(tangent, np.einsum(subscripts, direction, *arrays[1:]), atol=1e-12)
    gradient = owlad.grad(lambda x: np.sum(np.einsum(subscripts, *x) * value))(arrays)
    assert np.vdot(gradient[0], direction) == pytest.approx(np.vdot(value, tangent), abs=1e-10)


def written(f):
    def g(x):
        y = x * 1
        f(y)
        return y

    return g


@pytest.mark.parametrize(
    "write",
    [
        lambda y: np.einsum("ii->i", y).__imul__(y[0, 1]),
        lambda y: np.rot90(y).__setitem__(0, y[0] ** 2),
        lambda y: np.fliplr(y).__setitem__((0, 0), 5),
        lambda y: np.atleast_3d(y).__setitem__(1, 0),
        lambda y: np.hsplit(y, 3)[1].__iadd__(y[:, :1]),
        lambda y: np.nan_to_num(y, copy=False),
        lambda y: np.cumsum(y, 0, out=y),
        lambda y: np.roll(y, 0).fill(0),
        lambda y: np.pad(y, 0).fill(0),
        lambda y: np.apply_along_axis(lambda row: row.__imul__(row[0]), 1, y),
    ],
)
def test_writes_reach_the_array_exactly_when_they_do_in_numpy(write):
    x = np.arange(1.0, 10.0).reshape(3, 3)
    np.testing.assert_array_equal(owlad.vjp(written(write), x)[0], written(write)(x))
    owlad.check_grads(written(write), (x,), 1)


BAD_CALLS = {
    "einsum": [lambda m: np.einsum("ij,ij", m, m.T), lambda m: np.einsum("i", m), lambda m: np.einsum("ij->k", m)],
    "quantile": [lambda m: np.quantile(m, 1.5), lambda m: np.quantile(m, 0.5, method="best")],
    "percentile": [lambda m: np.percentile(m, NAN), lambda m: np.percentile(m, 50, weights=m)],
    "pad": [lambda m: np.pad(m, -1), lambda m: np.pad(m, 1.5), lambda m: np.pad(m, 1, "edge", end_values=1)],
    "average": [lambda m: np.average(m, 1, [1, -1, 0]), lambda m: np.average(m, 0, [1, 2, 3])],
    "cov": [lambda m: np.cov(m, aweights=-m[0]), lambda m: np.cov(m[None])],
    "convolve": [lambda m: np.convolve(m, m), lambda m: np.convolve(m[0], m[1], "all")],
    "interp": [lambda m: np.interp(0, m[0], m[:, 0]), lambda m: np.interp(0, m[0], m[0], period=0)],
    "gradient": [lambda m: np.gradient(m, edge_order=2), lambda m: np.gradient(m, 1, [1, 2])],
    "fft": [lambda m: np.fft.fft(m, 0), lambda m: np.fft.rfft(m, norm="unit"), lambda m: np.fft.rfft(m * 1j)],
    "choose": [lambda m: np.choose([0, 2, 1], m), lambda m: np.choose([0, -1, 1], m)],
    "block": [lambda m: np.block([[m], m]), lambda m: np.block([m, (m, m)])],
    "cross": [lambda m: np.cross(m.ravel(), m.ravel())],
    "nanargmax": [lambda m: np.nanargmax(m * NAN)],
    "geomspace": [lambda m: np.geomspace(0 * m, 1)],
    "digitize": [lambda m: np.digitize(m, [0, 2, 1])],
    "histogram": [lambda m: np.histogram(m, [2, 1]), lambda m: np.histogram(m, 0), lambda m: np.histogram(m * NAN)],
    "reduce": [lambda m: np.subtract.reduce(m, None), lambda m: np.maximum.reduce(m[:0])],
    "axis": [lambda m: np.cumsum(m, 2), lambda m: np.sort(m, -3), lambda m: np.var(m, (0, 0))],
    "var": [lambda m: np.var(m, ddof=1, correction=1)],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("word", "f"), [(word, f) for word, calls in BAD_CALLS.items() for f in calls])
def test_bad_input_raises_what_numpy_raises_and_names_the_cause(word, f):
    m = np.arange(1.0, 7.0).reshape(2, 3)
    with pytest.raises((TypeError, ValueError, ZeroDivisionError)) as numpy_error:
        f(m)
    with pytest.raises(owlad.OwladError, match=word) as error:
        owlad.vjp(f, m)
    kinds = (TypeError, ValueError, IndexError, ZeroDivisionError)
    assert any(isinstance(error.value, kind) and isinstance(numpy_error.value, kind) for kind in kinds)
