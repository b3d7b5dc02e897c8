"""Published packages, unedited."""

import chemicals
import fluids
import numpy as np
import pytest
from sklearn import gaussian_process, metrics, preprocessing

from examples import steam_tables
from owlad import grad, traceable
from tests.rewriting.support import check, differences

POINTS = np.random.default_rng(0).normal(size=(6, 2))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: fluids.friction_factor(Re=1e5 * x, eD=1e-4),
        lambda x: fluids.ATMOSPHERE_1976(1e4 * x).rho,
        lambda x: fluids.drag_sphere(Re=200 * x),
        lambda x: fluids.entrance_beveled(Di=0.1, l=0.0531 * x, angle=41.0, method="Idelchik"),
        lambda x: chemicals.iapws97_rho(T=500 * x, P=1e6) / 1000,
        lambda x: chemicals.Wagner(500 * x, 647.1, 22.06e6, -7.86, 1.84, -2.3, -2.06) / 1e5,
    ],
)
def test_engineering_formulas(f):
    check(f)


def predicted(x):
    kernel = gaussian_process.kernels.Matern(x) + gaussian_process.kernels.WhiteKernel(0.1)
    fitted = gaussian_process.GaussianProcessRegressor(kernel, optimizer=None).fit(POINTS, POINTS[:, 0])
    return fitted.predict(POINTS[:1] / 2)[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: metrics.log_loss([0, 1, 1], [x / 2, x, 0.6]),
        lambda x: metrics.r2_score(POINTS[:, 0], x * POINTS[:, 1]),
        lambda x: preprocessing.StandardScaler().fit(POINTS * x).transform(POINTS)[0, 0],
        predicted,
    ],
)
def test_scikit_learn(f):
    before = POINTS.copy()
    np.testing.assert_allclose(grad(traceable(f))(0.7), differences(f, 0.7)[0], rtol=1e-7)
    np.testing.assert_array_equal(POINTS, before)


def test_the_example_agrees_with_the_packages_own_derivatives():
    assert steam_tables.main() < 1e-8
