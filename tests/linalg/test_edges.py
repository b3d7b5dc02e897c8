"""Extreme scales, matrices that are singular up to rounding, and SciPy's keywords."""

import numpy as np
import pytest
import scipy.linalg

import owlad
from owlad import linalg as la
from tests.linalg.plants import random_plant

_, B, Q, _ = random_plant(4, 3)
SPIRAL = Q @ scipy.linalg.block_diag([[1.0, 2], [-2, 1]], -1, 3) @ np.linalg.inv(Q)


@pytest.mark.parametrize("scale", [1e-200, 1e150, 1e200])
def test_complex_root_at_any_scale(scale):
    np.testing.assert_allclose(la.sqrtm(scale * SPIRAL) / scale**0.5, la.sqrtm(SPIRAL), atol=1e-12)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("scale", [1e-200, 1e200, np.float32(1e-25), np.float32(1e25)])
def test_pinv_at_any_scale(scale, mode):
    b = B.astype(type(scale))
    got = owlad.jacobian(lambda b: la.pinv(b * scale) * scale, mode=mode)(b)
    np.testing.assert_allclose(got, owlad.jacobian(la.pinv)(B), atol=1e3 * np.finfo(b.dtype).eps)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("function", [la.sqrtm, la.logm])
def test_an_eigenvalue_lost_in_rounding_warns(function, mode):
    with pytest.warns(owlad.DerivativeWarning, match="singular, to working precision"):
        owlad.jacobian(function, mode=mode)(np.array([[1.0, 1.0], [0.0, 1e-17]]))


@pytest.mark.parametrize(
    "name", ["inv", "det", "norm", "qr", "lu", "svd", "svdvals", "eig", "eigh", "eigvalsh", "pinv"]
)
def test_check_finite_changes_nothing(name):
    np.testing.assert_equal(getattr(la, name)(Q, check_finite=False), getattr(la, name)(Q))


@pytest.mark.filterwarnings("error")
def test_a_subset_of_eigenpairs_avoids_a_cluster():
    a = np.diag([1.0, 2.0, 5.0, 5.0])
    np.testing.assert_allclose(la.eigvalsh(Q, subset_by_index=[1, 2]), scipy.linalg.eigvalsh(Q)[1:3])
    owlad.check_grads(lambda a: la.eigh(a + a.T, subset_by_index=[0, 1])[1] ** 2 @ B[:2], (a,), order=1)
    with pytest.raises(owlad.OwladError, match="subset_by_index must be"):
        la.eigh(a, subset_by_index=[0, 4])
