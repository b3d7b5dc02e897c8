"""Each elementary and special function, its definition in mpmath, and points from 1e-12 to 1e12."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mpmath as mp
import numpy as np
import scipy.special as sp

from owlad import maths
from owlad.maths.special import polygamma


class Curve(NamedTuple):
    """A function of one variable. `function` is the one that it is made from."""

    f: Callable
    reference: Callable
    points: list
    function: Callable


def both_signs(points):
    return [*points, *(-x for x in points)]


POSITIVE = [1.3e-12, 0.37, 37.3, 1.3e6 + 0.3, 1e12 + 0.3]
MODERATE = POSITIVE[:3]
REAL = both_signs(POSITIVE)
NEGATIVE = REAL[len(POSITIVE) :]
UNIT = [1.3e-12, 0.37, 1 - 1.3e-12]
BELOW_ONE = UNIT + NEGATIVE
COMPLEX = [r * turn for r in (1.3e-12, 0.7, 25.0, 1e6) for turn in (0.8 - 0.6j, -0.6 + 0.8j)]

CURVES = {}


def one(name, reference, points, f=None):
    function = getattr(np, name, None) or getattr(sp, name.split()[0], None)
    CURVES[name] = Curve(f or function, reference, points, function)


def several(name, reference, *rows, part=lambda y: y):
    """A curve for each row of arguments, along the one that is a list of points."""
    function = getattr(sp, name.split()[0], None) or getattr(np, name)
    for row in rows:
        (i,) = [i for i, x in enumerate(row) if isinstance(x, list)]
        before, after = row[:i], row[i + 1 :]
        CURVES[f"{name}({', '.join(map(str, (*before, 'x', *after)))})"] = Curve(
            lambda x, before=before, after=after: part(function(*before, x, *after)),
            lambda x, before=before, after=after: reference(*map(mp.mpf, before), x, *map(mp.mpf, after)),
            row[i],
            function,
        )


def in_both(points, other_points, *constants):
    """Rows for each argument of a function of two, with the other one at each of the `constants`."""
    return [row for c in constants for row in ((points, c), (c, other_points))]


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def dawsn(x):
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def ndtr(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2


def voigt(x, sigma, gamma):
    return mp.re(erfcx((gamma - 1j * x) / (sigma * mp.sqrt(2)))) / (sigma * mp.sqrt(2 * mp.pi))


def owens_t(h, a):
    # Owen's series, for |a| < 1 and a moderate h.
    total, term, head = mp.atan(a), mp.exp(-h * h / 2), 0
    for j in range(200):
        head, term = head + term, term * h * h / (2 * j + 2)
        total -= (-1) ** j * (1 - head) * a ** (2 * j + 1) / (2 * j + 1)
    return total / (2 * mp.pi)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    with mp.extradps(40):
        return 1 - lower_gamma(a, x)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def upper_beta(a, b, x):
    return 1 - lower_beta(a, b, x)


def student(df, t):
    tail = lower_beta(df / 2, 0.5, df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def inverse(f, estimate):
    """The inverse of `f` in its last argument, by the secant method from SciPy's `estimate`."""

    def solve(*args):
        start = mp.mpf(estimate(*map(float, args)))
        return start * mp.findroot(lambda t: f(*args[:-1], t * start) / args[-1] - 1, (1, 1 + 1e-14), verify=False)

    return solve


def negative_elliprc(x, y):
    return mp.sqrt(x / (x - y)) * mp.elliprc(x - y, -y)


for name, reference in {
    "exp": mp.exp,
    "expm1": mp.expm1,
    "sin": mp.sin,
    "cos": mp.cos,
    "tan": mp.tan,
    "sinh": mp.sinh,
    "cosh": mp.cosh,
    "tanh": mp.tanh,
    "arctan": mp.atan,
    "arcsinh": mp.asinh,
    "reciprocal": lambda x: 1 / x,
    "sinc": mp.sincpi,
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfcx": erfcx,
    "dawsn": dawsn,
    "ndtr": ndtr,
    "gamma": mp.gamma,
    "rgamma": mp.rgamma,
}.items():
    one(name, reference, REAL)
    one(f"{name} complex", reference, COMPLEX, CURVES[name].f)

for name, reference, points in [
    ("log", mp.log, POSITIVE),
    ("log1p", mp.log1p, [*POSITIVE, -1.3e-12, -1 + 1.3e-12]),
    ("sqrt", mp.sqrt, POSITIVE),
    ("arcsin", mp.asin, both_signs(UNIT)),
    ("arccos", mp.acos, both_signs(UNIT)),
    ("arctanh", mp.atanh, both_signs(UNIT)),
    ("arccosh", mp.acosh, [1 + x for x in POSITIVE]),
    ("loggamma", mp.loggamma, POSITIVE),
    ("erfi", mp.erfi, [1.3e-12, -0.37, 20.0]),
    ("exp1", mp.e1, POSITIVE),
    ("expi", mp.ei, REAL),
]:
    one(name, reference, points)
    one(f"{name} complex", reference, COMPLEX, CURVES[name].f)

one("tanh beside a pole", mp.tanh, [1e-12 + 0.5j * np.pi], np.tanh)
one("arctan beside a pole", mp.atan, [1e-9 + 1.00000001j], np.arctan)
one("psi complex", mp.digamma, [0.6 + 25j, -1 + 1e-12 + 1e-12j])
one("wofz", lambda z: erfcx(-1j * z), COMPLEX)
one("wofz in its wings", lambda x: mp.exp(-x * x), [5.0, 20.0], lambda x: sp.wofz(x + 0j).real)
one("log_ndtr complex", lambda z: mp.log(ndtr(z)), [0.6 - 60j, -30 + 1j])
one("spence complex", lambda z: mp.polylog(2, 1 - z), [1 + 1e-9j, -20 + 15j])
one("sigmoid complex", mp.sigmoid, [0.5 + 0.4j, -48 + 36j], maths.sigmoid)

one("exp2", lambda x: 2**x, REAL)
one("exp10", lambda x: 10**x, REAL)
one("log2", lambda x: mp.log(x, 2), POSITIVE)
one("log10", mp.log10, POSITIVE)
one("cbrt", mp.cbrt, POSITIVE)
one("softplus", lambda x: mp.log1p(mp.exp(x)), REAL, maths.softplus)
one("softsign", lambda x: x / (1 + abs(x)), REAL, maths.softsign)
one("expit", mp.sigmoid, REAL)
one("log_expit", lambda x: -mp.log1p(mp.exp(-x)), REAL)
one("logit", lambda x: mp.log(x / (1 - x)), UNIT)
one("cosm1", lambda x: mp.cos(x) - 1, REAL)
one("sindg", lambda x: mp.sinpi(x / 180), REAL)
one("cosdg", lambda x: mp.cospi(x / 180), REAL)
one("tandg", lambda x: mp.tan(x * mp.pi / 180), REAL)
one("entr", lambda x: -x * mp.log(x), POSITIVE)
one("exprel", lambda x: mp.expm1(x) / x, REAL)
one("wrightomega", lambda x: mp.lambertw(mp.exp(x)), REAL)
one("lambertw", mp.lambertw, [*POSITIVE, -0.36], lambda x: sp.lambertw(x).real)
one("erfinv", mp.erfinv, both_signs(UNIT))
one("erfcinv", inverse(mp.erfc, sp.erfcinv), UNIT[:2])
one("log_ndtr", lambda x: mp.log(ndtr(x)) if x < 0 else mp.log1p(-ndtr(-x)), REAL)
one("ndtri", lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), UNIT)
one("ndtri_exp", inverse(lambda x: mp.log(ndtr(x)), sp.ndtri_exp), NEGATIVE)
one("gammaln", lambda x: mp.re(mp.loggamma(x)), REAL)
one("psi", lambda x: mp.psi(0, x) if x > 0 else mp.psi(0, 1 - x) - mp.pi * mp.cot(mp.pi * x), REAL)
one("polygamma", lambda x: mp.psi(2, x), [*POSITIVE, -0.37], lambda x: polygamma(2, x))
one("ellipk", mp.ellipk, BELOW_ONE)
one("ellipe", mp.ellipe, BELOW_ONE)
one("ellipkm1", lambda p: mp.ellipk(1 - p), POSITIVE)
one("spence", lambda x: mp.re(mp.polylog(2, 1 - x)), [0.7, 1 + 1e-9, 37.3, 1e12])

for name, references, points in [
    ("fresnel", [mp.fresnels, mp.fresnelc], both_signs([1.3e-12, 0.37, 1.3e6 + 0.3, 1e12 + 0.3])),
    ("sici", [mp.si, mp.ci], POSITIVE),
    ("shichi", [mp.shi, mp.chi], MODERATE),
    ("airy", [mp.airyai, lambda x: mp.airyai(x, 1), mp.airybi, lambda x: mp.airybi(x, 1)], [1.3e-12, 37.3, -37.3]),
]:
    for k, reference in enumerate(references):
        one(f"{name} {k}", reference, points, lambda x, name=name, k=k: getattr(sp, name)(x)[k])

# mpmath is slow at Y and K of a whole order, unless x is tiny or large.
ENDS = [1.3e-12, 613.3, 1e12]
for general, whole, reference, points in [
    ("jv", "j{}", mp.besselj, POSITIVE),
    ("yv", "y{}", mp.bessely, ENDS),
    ("iv", "i{}", mp.besseli, MODERATE),
    ("kv", "k{}", mp.besselk, ENDS[:2]),
    ("ive", "i{}e", lambda v, x: mp.besseli(v, x) * mp.exp(-x), POSITIVE),
    ("kve", "k{}e", lambda v, x: mp.besselk(v, x) * mp.exp(x), ENDS),
]:
    several(general, reference, (2.3, POSITIVE), (40.5, POSITIVE[1:]))
    for order in (0, 1):
        several(whole.format(order), partial(reference, order), (points,))
several("jv", mp.besselj, (1.3e-12, MODERATE))
several("yn", mp.bessely, (3, ENDS[:2]))
several("kn", mp.besselk, (3, ENDS[:2]))
several("hankel1", mp.hankel1, (0.3, COMPLEX[:6]))
several("hankel2", mp.hankel2, (0.3, COMPLEX[:6]))

several("hypot", mp.hypot, (REAL, 0.7))
several("arctan2", mp.atan2, *in_both(REAL, REAL, -0.7))
several("power", mp.power, (POSITIVE, -0.7), (POSITIVE, 1 + 1e-9), (1 + 1e-12, REAL))
several("logaddexp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), (REAL, 0.7))
several("logaddexp2", lambda a, b: mp.log(2**a + 2**b, 2), (REAL, 0.7))
several("xlogy", lambda x, y: x * mp.log(y), *in_both(POSITIVE, POSITIVE, 0.7))
several("xlog1py", lambda x, y: x * mp.log1p(y), *in_both(POSITIVE, POSITIVE, 0.7))
several("rel_entr", lambda x, y: x * mp.log(x / y), *in_both(POSITIVE, POSITIVE, 0.7))
several("kl_div", lambda x, y: x * mp.log(x / y) - x + y, *in_both(POSITIVE, POSITIVE, 0.7))
several("huber", lambda d, r: r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2), *in_both(POSITIVE, REAL, 0.7))
several("pseudo_huber", lambda d, r: d * r * r / (d + mp.hypot(d, r)), *in_both(POSITIVE, REAL, 1.1e-12, 0.7))
several("boxcox", lambda x, p: mp.expm1(p * mp.log(x)) / p, *in_both(POSITIVE, REAL, 1.3e-12, 0.7))
several("boxcox1p", lambda x, p: mp.expm1(p * mp.log1p(x)) / p, *in_both(POSITIVE, REAL, 1.3e-12, 0.7))
several("inv_boxcox", lambda y, p: mp.exp(mp.log1p(p * y) / p), *in_both(POSITIVE, POSITIVE, 1.3e-12, 0.7))
several("inv_boxcox1p", lambda y, p: mp.expm1(mp.log1p(p * y) / p), *in_both(POSITIVE, POSITIVE, 1.3e-12, 0.7))

several("beta", mp.beta, ([*POSITIVE, *NEGATIVE[:3]], 0.6), (POSITIVE, 1.3e-12))
several("betaln", lambda a, b: mp.log(mp.beta(a, b)), (POSITIVE, 0.6), (POSITIVE, 1.1e12))
several("poch", mp.rf, ([*POSITIVE, 0.0, -2.0], 0.6), (0.6, MODERATE))
several("binom", mp.binomial, ([*POSITIVE, 2.0], 3.0), (30.0, [*MODERATE, -1.0, 33.0]))
several("zeta", mp.zeta, (2.5, POSITIVE))
several("owens_t", owens_t, ([1.3e-12, -2.0], 0.4), (0.7, [1.3e-12, -0.4]))
several("voigt_profile", voigt, (POSITIVE, 0.7, 0.6), ([13.0], 0.7, 1e-12), (0.7, POSITIVE[1:], 0.6), (2, 1, POSITIVE))

SHAPES = [1.3e-12, 1e-7, 0.37, 37.3]
several("gammainc", lower_gamma, (SHAPES, 0.5), (SHAPES[:3], 1.3e-12), ([1e-3], 1e-305), (1.3e-12, MODERATE))
several("gammaincc", upper_gamma, (SHAPES, 30.0), (2.5, MODERATE))
several("chdtr", lambda df, x: lower_gamma(df / 2, x / 2), (SHAPES, 0.5), (3.0, MODERATE))
several("chdtrc", lambda df, x: upper_gamma(df / 2, x / 2), (SHAPES, 0.5))
several("gammaincinv", inverse(lower_gamma, sp.gammaincinv), ([0.01, 37.3], 0.3), (2.5, UNIT[:2]))
several("gammainccinv", inverse(upper_gamma, sp.gammainccinv), ([1.3e-12, 37.3], 1e-13), (2.5, UNIT[:2]))
several("betainc", lower_beta, (SHAPES, 2.5, 0.3), (2.5, SHAPES, 0.3), (SHAPES, 1e-12, 0.3), (0.4, 2.5, UNIT))
several("betainc", lower_beta, (2.5, [1e12], 1e-12), ([1.3e-12, 2.5], 1e12, 1e-12))
several("betaincc", upper_beta, (SHAPES, 2.5, 0.3), (1e-12, SHAPES, 0.3))
several("betaincinv", inverse(lower_beta, sp.betaincinv), ([0.01, 37.3], 2.5, 0.3), (0.4, 2.5, UNIT[:2]))
several("betainccinv", inverse(upper_beta, sp.betainccinv), (2.5, [0.37, 37.3], 0.3))
several("stdtr", student, (0.7, REAL), (5.0, REAL), *(([1e-7, 0.37, 37.3], t) for t in (-1e6, -1.5, 1e-12, 0.1, 9.0)))
several("stdtrit", inverse(student, sp.stdtrit), ([0.37, 37.3], 0.3), (2.5, [1.3e-6, 0.37]))

several("zeta in s", mp.zeta, *(([1 + 1e-6, 2.5, 37.3], q) for q in (1e-3, 2.0, 30.0)))
several("expn", mp.expint, (0, MODERATE), (3, MODERATE[:1]))
several("hyp0f1", mp.hyp0f1, (1.5, both_signs(MODERATE)), (1.3e-12, MODERATE))
several("hyp1f1", mp.hyp1f1, (0.5, 1.25, both_signs(MODERATE)), (-2.0, -2.0, MODERATE), (-2.0, -3.0, MODERATE))
several("hyp2f1", mp.hyp2f1, (0.5, 1.2, 2.25, BELOW_ONE), (1.5, -2.0, -2.0, UNIT[:2]))
several("hyp2f1 as a power", lambda a, b, c, x: (1 - x) ** -b, (-1.0, 1.5, -1.0, UNIT[:2]))
several("hyperu", mp.hyperu, (0.5, 1.25, [1.3e-12, 0.37, 1.3e6]))
several("eval_legendre", mp.legendre, (4, REAL), (-4, MODERATE))
several("eval_chebyt", mp.chebyt, (4, REAL), (-4, MODERATE))
several("eval_chebyu", mp.chebyu, (5, REAL[1:5]), (-5, POSITIVE[1:]))
several("eval_hermite", mp.hermite, (4, REAL))
several("eval_hermitenorm", lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / 2 ** (n / 2), (4, REAL))
several("eval_laguerre", lambda n, x: mp.laguerre(n, 0, x), (4, REAL))
several("eval_genlaguerre", mp.laguerre, (5, 1e-12, REAL))
several("eval_gegenbauer", mp.gegenbauer, (4, 0.7, REAL))
several("eval_jacobi", mp.jacobi, (5, 1e-12, 0.5, REAL))

several("ellipkinc", mp.ellipf, (POSITIVE, 1e-12), (MODERATE, 1 - 1e-12), (0.6, BELOW_ONE))
several("ellipeinc", mp.ellipe, (MODERATE, 1e-12), (0.6, [1.3e-12, -1e12]))
for k, name in enumerate(["sn", "cn", "dn"]):
    several(
        f"ellipj {name}",
        lambda u, m, name=name: mp.re(mp.ellipfun(name, u, m)),
        (MODERATE, 0.6),
        (0.6, [1.3e-12, 0.9999]),
        part=lambda ys, k=k: ys[k],
    )
EXTREMES = [1.3e-12, 1e12]
several("elliprc", mp.elliprc, *in_both(EXTREMES, EXTREMES, 0.7))
several("elliprc principal value", negative_elliprc, ([0.7, 1.3e-12], -1e12), (1.3e-12, [*NEGATIVE[:4], -1e12]))
several("elliprf", mp.elliprf, (EXTREMES, 0.7, 0.6))
several("elliprd", mp.elliprd, (EXTREMES, 0.7, 0.6), (0.7, 0.6, EXTREMES))
several("elliprg", mp.elliprg, (EXTREMES, 0.7, 0.6))
several("elliprj", mp.elliprj, (EXTREMES, 0.7, 0.6, 2.0), (0.7, 0.6, 2.0, EXTREMES))
