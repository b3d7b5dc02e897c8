"""Records for the ufuncs of scipy.special."""

from functools import partial

import numpy as np
import scipy.special as sp

import owlad
from owlad.maths.special import polygamma
from tests.table import Record, same

ONE, TWO, THREE = ((3,),), ((2, 1), (2,)), ((2,), (), (2,))
POSITIVE, UNIT = (0.6, 3.0), (0.15, 0.85)


def each(names, sample=ONE, fixed=(), **options):
    functions = {name: partial(getattr(sp, name), *fixed) for name in names.split()}
    return [same(f"special.{name}", f, sample, **{"order": 2} | options) for name, f in functions.items()]


def fraction(rng):
    return rng.uniform(*UNIT, 2)


def gamma_density(a, x):
    return owlad.jvp(lambda x: sp.gammainc(a, x), (x,), (np.ones_like(x),))[1]


RECORDS = [
    *each("erf erfc erfi erfcx wofz ndtr log_ndtr fresnel airy", complex=True),
    *each("exp10 cosm1 sindg cosdg tandg log_expit exprel wrightomega j0 j1 i0 i1 i0e i1e expm1 exp2"),
    *each("erfinv erfcinv ndtri logit ellipk ellipkm1 ellipe", domain=UNIT),
    *each("ndtri_exp", domain=(-3.0, -0.5)),
    *each("gamma loggamma rgamma psi exp1", domain=POSITIVE, complex=True),
    *each("gammaln gammasgn entr y0 y1 k0 k1 k0e k1e expi spence sici shichi log1p cbrt", domain=POSITIVE),
    *each("lambertw", domain=POSITIVE, single=False),
    *each("poch beta betaln xlogy xlog1py rel_entr kl_div huber pseudo_huber owens_t", TWO, domain=POSITIVE),
    *each("boxcox boxcox1p inv_boxcox inv_boxcox1p gammainc gammaincc chdtr chdtrc elliprc", TWO, domain=POSITIVE),
    *each("stdtr", ((3,), lambda rng: np.array([-2.5, 0.05, 0.6])), domain=POSITIVE, order=1),
    *each("stdtrit", ((2,), fraction), domain=POSITIVE, order=1),
    *each("binom", ((2,), fraction), domain=POSITIVE),
    *each("gammaincinv gammainccinv ellipkinc ellipeinc ellipj", ((2,), fraction), domain=POSITIVE, order=1),
    *each("betainc betaincc betaincinv betainccinv", ((2,), (), fraction), domain=POSITIVE, order=1),
    *each("voigt_profile elliprf elliprd elliprg", THREE, domain=POSITIVE, order=1),
    *each("elliprj", (*THREE, ()), domain=POSITIVE, order=1),
    *each("jv yv iv kv kve hankel1 hankel2", fixed=(1.5,), domain=POSITIVE, complex=True),
    *each("ive yn kn expn zeta hyp0f1", fixed=(2,), domain=POSITIVE, single=False),
    Record("special.jv in its order", sp.jv, sp.jv, [TWO], POSITIVE, order=1),
    Record("special.hyp1f1 in its parameters", sp.hyp1f1, sp.hyp1f1, [THREE], POSITIVE, order=1),
    *each("hyp1f1 hyperu", fixed=(0.5, 1.25), domain=POSITIVE),
    *each("hyp2f1", fixed=(0.5, 1.5, 2.25), domain=UNIT),
    *each("eval_legendre eval_chebyt eval_chebyu eval_laguerre", fixed=(np.arange(3),), single=False),
    *each("eval_hermite eval_hermitenorm", fixed=(np.arange(3),), single=False),
    *each("eval_gegenbauer eval_genlaguerre", fixed=(3, 0.5), single=False),
    *each("eval_jacobi", fixed=(3, 0.5, 1.5), single=False),
    Record("gamma density", gamma_density, lambda a, x: x ** (a - 1) * np.exp(-x) / sp.gamma(a), [TWO], POSITIVE),
    Record("polygamma", partial(polygamma, [0, 1, 3]), partial(sp.polygamma, [0, 1, 3]), [ONE], POSITIVE, single=False),
]
