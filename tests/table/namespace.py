"""Records for the ops behind NumPy's wider namespace. tests/maths/namespace tries each function's many forms."""

import numpy as np

from tests.table import BINARY, same

POSITIVE = (0.3, 2.0)
SPREAD = np.array([[0.9, -1.4, 0.2, 1.7], [-0.6, 1.3, -1.9, 0.45]])
KNOTS = np.array([-1.7, -0.3, 0.6, 1.5])
ZEROS = np.array([[1.5, 0.0, -2.0, 0.0], [0.5, -1.0, 0.0, 3.0]])


def integer_functions(a):
    i = np.argsort(a) + 1
    return a * (np.left_shift(i, 2) + np.right_shift(i, 1) + np.gcd(i, 6) + np.lcm(i, 4) + np.bitwise_count(i)).astype(
        a.dtype
    )


def searches(a):
    return a * (np.digitize(KNOTS - 0.1, np.sort(a[0])) + np.argpartition(a, 1) + np.isclose(a, 0.2, atol=0.15)).astype(
        a.dtype
    )


RECORDS = [
    same("cumsum", lambda a: np.cumsum(a, 0) * np.cumsum(a, 1), ((2, 3),), complex=True),
    same("cumprod", lambda a: np.cumprod(a, 1), ((2, 4),), (ZEROS,), ((4, 2),), complex=True),
    same("prod", lambda a: np.prod(a, 1), (ZEROS,), ((2, 3, 2),), complex=True),
    same("running extrema", lambda a: np.maximum.accumulate(a, 1) * np.minimum.accumulate(a), (SPREAD,)),
    same("var and std", lambda a: (np.var(a, 0), np.std(a, 1, ddof=1)), ((2, 3),), complex=True),
    same("average", lambda a, w: np.average(a, 1, w), ((2, 3), (3,)), domain=POSITIVE),
    same("corrcoef", np.corrcoef, ((2, 4),), single=False, order=2),
    same("sort", lambda a: (np.sort(a) ** 2, np.partition(a, 1)), (SPREAD,), order=2),
    same("quantile", lambda a, q: np.quantile(a**3, q, 1), (SPREAD, 0.45), order=2),
    same("searches", searches, (SPREAD,), order=1),
    same("integer functions", integer_functions, (SPREAD,), order=1),
    same("unique", np.unique, (SPREAD,), order=1),
    same("delete and insert", lambda a: np.insert(np.delete(a, np.argmax(a)), np.argmin(a), 1), (SPREAD,), order=1),
    same("bincount", lambda a: np.bincount(np.argsort(a) // 2, a**2), (KNOTS,), single=False, order=2),
    same("histogram", lambda e: np.histogram(SPREAD, e, density=True), (KNOTS,), single=False, order=2),
    same("interp", np.interp, (SPREAD, KNOTS, (4,)), single=False, order=2),
    same("einsum", lambda a, b: np.einsum("iij,kj->ki", a, b), ((2, 2, 3), (4, 3)), complex=True, order=2),
    same("convolve", lambda a, v: np.convolve(a, v, "same"), ((5,), (2,)), ((2,), (5,)), complex=True),
    same("correlate", np.correlate, ((5,), (3,)), ((2,), (4,)), complex=True, order=2),
    same("fft", lambda a: np.fft.ifft(np.fft.fft(a, 4) ** 2, 3), ((2, 3),), complex=True),
    same("real fft", lambda a: np.fft.irfft(np.fft.rfft(a, axis=0) ** 2, 5, 0), ((4, 2),), ((5,),)),
    same("roots", np.roots, (np.array([1.0, -0.5, 2.0, 1.5]),), complex=True, order=2),
    same("sinc", np.sinc, ((2, 3),), (0.0,), complex=True),
    same("degrees", lambda a: np.rad2deg(np.sin(np.deg2rad(30 * a))), order=2),
    same("signs", lambda a: np.fabs(a) * np.copysign(a, -a) * np.heaviside(a, a), (SPREAD,), order=2),
    same("logaddexp2", np.logaddexp2, *BINARY[:2]),
    same("fmax and fmin", lambda a: np.fmax(a, a[::-1]) * np.fmin(a, 0.3), (SPREAD,), order=2),
    same("fmod", np.fmod, (np.array([2.5, -3.3]), np.array([1.1, 0.9])), order=2),
    same("parts of a float", lambda a: np.frexp(a)[0] * np.modf(a)[0], (KNOTS,), order=2),
    same("neighbouring floats", lambda a: np.nextafter(a, 9) ** 2 + np.spacing(a), (KNOTS,), order=2),
]
