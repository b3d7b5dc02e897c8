"""`least_squares`, `curve_fit` and their relatives, against closed forms and differences of SciPy's tight solves."""

import math

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import owlad
from owlad.scipy import optimize
from owlad.solvers import odeint
from tests.solvers.modes import EVERY, close, compare

T = np.linspace(0.1, 3, 8)
Y = 2 * np.exp(-0.7 * T) + 0.1 * np.cos(7 * T) + (np.arange(8) == 3)
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def decay(t, a, k):
    return a * np.exp(-k * t)


def decay_slopes(t, a, k):
    return np.stack([np.exp(-k * t), -a * t * np.exp(-k * t)], axis=1)


def agrees_with_differences(f, tight, args, tolerance=2e-5):
    """`f` along a random direction, in both modes, against central differences of `tight`, which calls only SciPy."""
    rng = np.random.default_rng(0)
    moves = [x * rng.uniform(-1, 1, np.shape(x)) for x in args]

    def along(g):
        return lambda s: np.hstack([np.ravel(y) for y in g(*[x + s * dx for x, dx in zip(args, moves, strict=True)])])

    value, slope = owlad.jvp(along(f), (0.0,), (1.0,))
    close(value, along(tight)(0.0), 1e-6)
    near, far = (along(tight)(step) - along(tight)(-step) for step in (2e-3, 4e-3))
    close(slope, (8 * near - far) / 24e-3, tolerance)
    weights = rng.normal(size=len(slope))
    assert owlad.grad(lambda s: weights @ along(f)(s))(0.0) == pytest.approx(weights @ slope, rel=1e-9)


@pytest.mark.parametrize("mode", [mode for mode in EVERY if mode != "value"])
def test_ridge_regression_in_every_mode(mode):
    A = np.vander(T, 3)

    def fitted(p):
        res = optimize.least_squares(lambda x: np.hstack([A @ x - Y ** p[1], np.sqrt(p[0]) * x]), np.zeros(3))
        return res.x[0] + res.cost

    def exact(p):
        x = np.linalg.solve(A.T @ A + p[0] * np.eye(3), A.T @ Y ** p[1])
        return x[0] + (np.sum((A @ x - Y ** p[1]) ** 2) + p[0] * x @ x) / 2

    compare(mode, fitted, exact, [0.5, 1.2], 1e-10)


def own_loss(z):
    return np.stack([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lm"},
        {"x_scale": "jac"},
        {"method": "dogbox", "x_scale": [1.0, 0.1]},
        *({"loss": loss} for loss in ("soft_l1", "huber", "cauchy", "arctan", own_loss)),
    ],
)
def test_least_squares_with_large_residuals(options):
    def fields(solve, y, scale, **more):
        res = solve(
            lambda x, t, y: decay(t, *x) - y, [2, 1], args=(T,), kwargs={"y": y}, f_scale=scale, **options, **more
        )
        return res.x, res.cost, res.fun, res.jac, res.grad

    def jac(x, t, y):
        return decay_slopes(t, *x)

    agrees_with_differences(
        lambda *args: fields(optimize.least_squares, *args),
        lambda *args: fields(scipy.optimize.least_squares, *args, jac=jac, **TIGHT),
        (Y, 0.3),
    )


@pytest.mark.parametrize("kind", [lambda *limits: limits, optimize.Bounds])
def test_least_squares_on_a_traced_bound(kind):
    def f(k):
        res = optimize.least_squares(lambda x: decay(T, *x) - Y, [1, 0.1], bounds=kind([0, 0], [np.inf, k]))
        assert res.active_mask.tolist() == [0, 1] and res.optimality == 0
        return np.hstack([res.x, res.v[0][1] + res.grad[1]])

    def exact(k):
        return np.hstack([Y @ np.exp(-k * T) / np.sum(np.exp(-2 * k * T)), k, 0])

    close(owlad.taylor(f, 0.3, 2), owlad.taylor(exact, 0.3, 2), 1e-12)


def test_a_wrong_jacobian_makes_no_wrong_derivative():
    def rate(y, **options):
        return optimize.least_squares(lambda x: decay(T, *x) - y, [2, 1], **options).x[1]

    def wrong(x):
        return decay_slopes(T, *x) * np.linspace(1, 1.3, 8)[:, None]

    close(owlad.grad(rate)(Y, jac=wrong), owlad.grad(rate)(Y), 1e-12)


COVARIANCE = 0.01 * np.exp(-np.abs(T[:, None] - T))


@pytest.mark.parametrize(
    ("sigma", "options"),
    [
        (0.1 + T / 10, {}),
        (0.1 + T / 10, {"absolute_sigma": True, "p0": [2, 1]}),
        (COVARIANCE, {}),
        (COVARIANCE, {"absolute_sigma": True, "bounds": (0, [9, 0.4])}),
        (np.array([0.2]), {"method": "trf", "loss": "soft_l1"}),
    ],
)
def test_curve_fit_and_its_covariance(sigma, options):
    def tight(t, y, sigma):
        return scipy.optimize.curve_fit(decay, t, y, sigma=sigma, jac=decay_slopes, **options, **TIGHT)

    def f(t, y, sigma):
        return optimize.curve_fit(decay, t, y, sigma=sigma, **options)

    agrees_with_differences(f, tight, (T, Y, sigma))


def test_a_straight_line_has_the_textbook_covariance():
    def fitted(y):
        _, matrix, info, text, flag = optimize.curve_fit(lambda t, a, b: a * t + b, list(T), y, full_output=True)
        assert flag.shape == info["nfev"].shape == () if "no message" in text else flag in (1, 2, 3, 4)
        return matrix[0, 0] + info["fvec"][0]

    def exact(y):
        t = T - T.mean()
        r = t * (t @ y) / (t @ t) + y.mean() - y
        return r @ r / (len(T) - 2) / (t @ t) + r[0]

    for mode in ("hessian", "vmap over reverse", "jit"):
        compare(mode, fitted, exact, Y, 1e-11)


def test_parameters_of_very_different_sizes():
    def fitted(y, units):
        popt, pcov = optimize.curve_fit(decay, T / units[1], y * units[0], p0=units)
        return np.hstack([popt / units, np.ravel(pcov / np.outer(units, units))])

    close(*(owlad.jacobian(fitted)(Y, np.array(units)) for units in ([1e6, 1e-6], [1.0, 1.0])), 1e-11)


def test_curve_fit_omits_nans_and_otherwise_rejects_them():
    holed, rate = np.where(np.arange(8) == 3, np.nan, Y), lambda y, t, **kw: optimize.curve_fit(decay, t, y, **kw)[0][1]
    expected = np.insert(owlad.grad(rate)(np.delete(Y, 3), np.delete(T, 3)), 3, 0)
    close(owlad.grad(rate)(holed, T, nan_policy="omit"), expected, 1e-12)
    with pytest.raises(ValueError, match="infs or NaNs"):
        owlad.grad(rate)(holed, T)


def test_a_fit_with_no_spare_point_has_an_infinite_covariance():
    def f(y):
        popt, pcov = optimize.curve_fit(decay, [0, 1], y)
        assert np.isinf(pcov).all()
        return popt[1]

    with pytest.warns(scipy.optimize.OptimizeWarning, match="Covariance"):
        close(owlad.grad(f)(np.array([2.0, 1.0])), np.array([0.5, -1]), 1e-12)


def test_single_precision_stays_single():
    t, y = T.astype(np.float32), Y.astype(np.float32)
    value, slope = owlad.value_and_grad(lambda y: optimize.curve_fit(decay, t, y)[0][1])(y)
    assert value.dtype == slope.dtype == np.float32
    close(slope, owlad.grad(lambda y: optimize.curve_fit(decay, T, y)[0][1])(Y), 1e-5)


def test_a_model_that_calls_odeint():
    def by_ode(t, k):
        return odeint(lambda y, t: -k * y, 2.0, np.r_[0, t], rtol=1e-9)[1:, 0]

    def rate(y, model):
        return optimize.curve_fit(model, T[:3], y, p0=0.7, xtol=1e-4)[0][0]

    close(owlad.grad(rate)(Y[:3], by_ode), owlad.grad(rate)(Y[:3], lambda t, k: decay(t, 2, k)), 1e-7)


def by_math(t, a, k):
    return np.array([a * math.exp(-k * each) for each in t])


def test_traceable_reaches_curve_fit():
    rate = owlad.traceable(lambda y: scipy.optimize.curve_fit(by_math, T, y)[0][1])
    close(owlad.grad(rate)(Y), owlad.grad(lambda y: optimize.curve_fit(decay, T, y)[0][1])(Y), 1e-12)


def test_leastsq():
    def fields(solve, y, **options):
        x, matrix, info, _, _ = solve(lambda x, y: decay(T, *x) - y, [2, 1], y, full_output=True, **options)
        return x, matrix, info["fvec"], solve(lambda x: decay(T, *x) - y, [2, 1], **TIGHT)[0]

    def tight(y):
        return fields(scipy.optimize.leastsq, y, Dfun=lambda x, y: decay_slopes(T, *x), **TIGHT)

    agrees_with_differences(lambda y: fields(optimize.leastsq, y), tight, (Y,), 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_linear_fits(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(7, 4)), rng.normal(size=7)
    agrees_with_differences(optimize.nnls, scipy.optimize.nnls, (A, b))

    def fields(solve, A, b, top, **options):
        res = solve(A, b, (-0.1, top), **options)
        return res.x, res.cost, res.fun

    def tight(*args):
        return fields(scipy.optimize.lsq_linear, *args, method="bvls")

    agrees_with_differences(lambda *args: fields(optimize.lsq_linear, *args), tight, (A, b, 0.2))

    def sparse(b, top):
        return fields(optimize.lsq_linear, scipy.sparse.csr_array(A), b, top)

    agrees_with_differences(sparse, lambda b, top: tight(A, b, top), (b, 0.2))


HARD = {
    "three exponentials": (
        lambda t, *p: sum(decay(t, *p[i : i + 2]) for i in (0, 2, 4)),
        np.linspace(0, 1.15, 24),
        [0.1, 1, 0.9, 3, 1.6, 5],
    ),
    "a power law": (lambda t, a, b, c: a * (b + t) ** (-1 / c), np.linspace(7, 12, 30), [-2500, 47, 0.9]),
    "a diode": (lambda v, a, b: a * np.expm1(v / b), np.linspace(0.5, 0.7, 9), [1e-14, 0.026]),
    "a peak among timestamps": (lambda t, c, w: np.exp(-(((t - c) / w) ** 2)), 1.7e9 + T, [1.7e9 + 1.3, 0.6]),
    "a large offset": (lambda t, a, k, c: c + decay(t, a, k), T, [1, 1.3, 1e8]),
    "a large known offset": (lambda t, a, k: 1e8 + decay(t, a, k), T, [1, 1.3]),
}


@pytest.mark.parametrize(("model", "t", "truth"), HARD.values(), ids=HARD)
def test_an_ill_conditioned_fit_of_exact_data_gives_back_the_parameters(model, t, truth):
    p = np.array(truth, float)
    moves = np.where(np.abs(p) < 1e6, p, 1)
    slope = owlad.jvp(lambda p: optimize.curve_fit(model, t, model(t, *p), p0=truth)[0], (p * (1 + 1e-10),), (moves,))[
        1
    ]
    np.testing.assert_allclose(slope, moves, rtol=2e-6)


@pytest.mark.parametrize("mode", ["reverse", "forward", "jit", "vmap over reverse"])
@pytest.mark.parametrize("options", [{}, {"bounds": ([0, -np.inf], np.inf), "p0": [0.01, -1.7e7]}], ids=["lm", "trf"])
def test_a_line_through_raw_timestamps(mode, options):
    stamps = 1.7e9 + 100 * np.arange(8)
    u = stamps - stamps.mean()

    def fitted(p):
        best, covariance = optimize.curve_fit(lambda t, a, b: a * t + b, stamps, p[0] * u / 100 + Y ** p[1], **options)
        return best[0] + np.sqrt(covariance[0, 0])

    def exact(p):
        y = p[0] * u / 100 + Y ** p[1]
        slope = u @ y / (u @ u)
        return slope + np.sqrt(np.sum((y - y.mean() - slope * u) ** 2) / 6 / (u @ u))

    compare(mode, lambda p: 100 * fitted(p), lambda p: 100 * exact(p), [1.5, 1.2], 1e-7)


def test_a_cubic_in_calendar_years_with_a_coefficient_on_its_bound():
    years = np.arange(2000.0, 2020)
    u = years - years.mean()
    y, bump = np.sin(u / 5), 1.0 * (years == 2007)

    def leading(y):
        bounds = [-np.inf] * 4 + [0], np.inf
        return optimize.lsq_linear(np.c_[np.vander(years, 4), bump], y - bump, bounds, method="bvls").x[0]

    close(1e3 * owlad.grad(leading)(y), 1e3 * np.linalg.pinv(np.vander(u, 4))[0], 1e-6)


@pytest.mark.parametrize("model", [lambda t, k, n: 1 / (1 + (t / k) ** n), lambda t, k, n: n + np.sqrt(4 * k * t)])
def test_a_power_of_a_dose_of_0(model):
    doses = np.linspace(0, 4, 9)

    def f(k):
        y = np.hstack([model(0.0, 1.0, 0.7), model(doses[1:], k**2, 0.7)])
        return optimize.curve_fit(model, doses, y, [1.2, 0.8])[0][0]

    close(owlad.taylor(f, 1.1, 2), [1.21, 2.2, 1], 1e-8)
    close(owlad.grad(f)(1.1), 2.2, 1e-9)
