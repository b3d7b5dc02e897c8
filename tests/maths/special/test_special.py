"""scipy.special against mpmath: at high order, in the tails, and at removable singularities."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import owlad
from owlad.maths.special import polygamma


def dawsn(x):
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def voigt(x, sigma, gamma):
    z = (x + 1j * gamma) / (sigma * mp.sqrt(2))
    return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z)) / (sigma * mp.sqrt(2 * mp.pi))


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


CURVES = {
    "erf": (sp.erf, mp.erf, [1e-9, 5.0]),
    "erfcx": (sp.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-4.0, 0.0, 2.5, 9.0, 1e5]),
    "dawsn": (sp.dawsn, dawsn, [1e-9, 2.0, -4.5, 7.0, 12.0, 1e4]),
    "log_ndtr": (sp.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e4, -30.0, -2.1, -1.9, 1.0, 9.0]),
    "erfinv": (sp.erfinv, mp.erfinv, [1e-9, 0.999]),
    "log_expit": (sp.log_expit, lambda x: -mp.log1p(mp.exp(-x)), [-40.0, 40.0]),
    "exprel": (sp.exprel, lambda x: mp.hyp1f1(1, 2, x), [0.0, 1e-7, -300.0, 20.0]),
    "boxcox": (lambda p: sp.boxcox(3.0, p), lambda p: mp.log(3) * mp.hyp1f1(1, 2, p * mp.log(3)), [0.0, 1e-9]),
    "gamma": (sp.gamma, mp.gamma, [-2.5, 1e-3, 60.0]),
    "gammaln": (sp.gammaln, mp.loggamma, [1e-6, 1e8]),
    "rgamma": (sp.rgamma, mp.rgamma, [0.0, -3.0, 0.6, 12.0]),
    "polygamma": (lambda x: polygamma(2, x), lambda x: mp.psi(2, x), [0.3, -1.25]),
    "betaln": (lambda a: sp.betaln(a, 0.5), lambda a: mp.log(mp.beta(a, 0.5)), [0.1, 3.0, 1e9]),
    "gammainc in x": (lambda x: sp.gammainc(3.0, x), lambda x: 1 - mp.exp(-x) * (1 + x + x * x / 2), [0.0, 50.0]),
    "gammaincc in a": (lambda a: sp.gammaincc(a, 20.0), lambda a: upper_gamma(a, 20), [19.5, 60.3]),
    "gammaincc in a, small x": (lambda a: sp.gammaincc(a, 0.01), lambda a: upper_gamma(a, 0.01), [0.4, 2.5]),
    "betainc in a": (lambda a: sp.betainc(a, 2.5, 0.3), lambda a: mp.betainc(a, 2.5, 0, 0.3, True), [0.5, 40.0]),
    "betainc in b": (lambda b: sp.betainc(2.5, b, 0.3), lambda b: mp.betainc(2.5, b, 0, 0.3, True), [0.5, 40.0]),
    "gammainc near 0": (lambda x: sp.gammainc(2.0, x), lambda x: 1 - mp.exp(-x) * (1 + x), [1e-6]),
    "hyp2f1": (lambda x: sp.hyp2f1(-2, 1.5, 2, x), lambda x: 1 - 1.5 * x + 0.625 * x * x, [1.0]),
    "j1": (sp.j1, lambda x: mp.besselj(1, x), [0.0, 1e-6, 80.0]),
    "yv": (lambda x: sp.yv(0.3, x), lambda x: mp.bessely(0.3, x), [1e-3, 30.0]),
    "i0e": (sp.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [0.3, -8.0, 40.0, 1e6]),
    "ive": (lambda x: sp.ive(7.5, x), lambda x: mp.besseli(7.5, x) * mp.exp(-x), [2.0, 60.0, 3e3]),
    "kve": (lambda x: sp.kve(1.3, x), lambda x: mp.besselk(1.3, x) * mp.exp(x), [0.01, 3e3, 1e5]),
    "airy": (lambda x: sp.airy(x)[0], mp.airyai, [0.0, -9.0, 5.0]),
    "ellipk": (sp.ellipk, mp.ellipk, [0.0, 1e-9, 0.999999, -1e4]),
    "ellipe": (sp.ellipe, mp.ellipe, [0.0, 0.999999, -50.0]),
    "ellipkm1": (sp.ellipkm1, lambda p: mp.ellipk(1 - p), [1e-12, 1.0]),
    "ellipkinc in m": (lambda m: sp.ellipkinc(4.0, m), lambda m: mp.ellipf(4, m), [0.0, 0.9]),
    "ellipeinc": (lambda x: sp.ellipeinc(np.pi / 2 + x, x), lambda x: mp.ellipe(mp.pi / 2 + x, x), [0.0, 0.4]),
    "sn": (lambda m: sp.ellipj(2.5, m)[0], lambda m: mp.ellipfun("sn", 2.5, m), [0.01, 0.7]),
    "elliprg": (lambda z: sp.elliprg(1.0, 2.0, z), lambda z: mp.elliprg(1, 2, z), [2.0]),
    "si": (lambda x: sp.sici(x)[0], mp.si, [0.0, 1e-5, 12.0]),
    "shi": (lambda x: sp.shichi(x)[0], mp.shi, [0.0, 3.0]),
    "spence": (sp.spence, lambda x: mp.polylog(2, 1 - x), [1.0, 0.6]),
    "lambertw": (lambda x: sp.lambertw(x).real, mp.lambertw, [0.0, 50.0]),
    "voigt": (lambda s: sp.voigt_profile(30.0, s, 0.2), lambda s: voigt(30, s, 0.2), [0.5]),
    "legendre": (lambda x: sp.eval_legendre(4, x), lambda x: mp.legendre(4, x), [1.0]),
}
ORDER = 6


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Ci is infinite where Si is tested.
@pytest.mark.parametrize(("name", "x"), [(name, x) for name, curve in CURVES.items() for x in curve[2]])
def test_derivatives_match_mpmath(name, x):
    f, reference, _ = CURVES[name]
    with mp.workdps(45):
        expected = np.array([float(mp.re(c)) for c in mp.taylor(reference, mp.mpf(x), ORDER, chop=False)])
    # A coefficient that is exactly zero is met only to the rounding of its neighbours.
    floor = 1e-14 * np.abs(expected).max() * (x in (0.0, 1.0))
    np.testing.assert_allclose(owlad.taylor(f, x, ORDER)[1:], expected[1:], rtol=1e-9, atol=floor)
    np.testing.assert_allclose(owlad.grad(owlad.grad(f))(x), 2 * expected[2], rtol=1e-10, atol=floor)


def test_an_order_is_refused_by_name():
    with pytest.raises(owlad.OwladError, match="expn has no derivative in its argument 0"):
        owlad.grad(lambda n: sp.expn(n, 2.0))(1.0)
    with pytest.raises(owlad.OwladError, match="struve has no derivative"):
        owlad.grad(lambda x: sp.struve(1, x))(1.0)


def test_zero_times_log_zero():
    counts = np.array([0.0, 3.0])
    gradient = owlad.grad(lambda p: np.sum(sp.xlogy(counts, p)))(np.array([0.0, 0.5]))
    np.testing.assert_array_equal(gradient, [0.0, 6.0])


def test_edges_of_a_distribution():
    x = np.array([0.0, np.inf])
    assert owlad.grad(lambda a: np.sum(sp.gammainc(a, x)))(2.0) == 0
    assert owlad.grad(lambda a: np.sum(sp.betainc(a, 2.0, np.array([0.0, 1.0]))))(2.0) == 0
