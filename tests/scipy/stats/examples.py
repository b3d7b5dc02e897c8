"""Shapes for each distribution. The first are ordinary, and the others reach its special cases."""

import numpy as np

NO_SHAPES = (
    "norm logistic laplace cauchy gumbel_l gumbel_r maxwell arcsine expon halfnorm halfcauchy halflogistic rayleigh "
    "levy uniform wald hypsecant"
)
ONE_POSITIVE = (
    "gamma chi2 invgamma chi nakagami lognorm fatiguelife weibull_min weibull_max invweibull gompertz fisk pareto "
    "lomax invgauss powerlaw truncexpon gennorm exponnorm loggamma"
)
TWO_POSITIVE = "beta betaprime f burr burr12"

CONTINUOUS = {
    **{name: [()] for name in NO_SHAPES.split()},
    **{name: [(2.6,), (1.0,), (2.0,), (0.4,)] for name in ONE_POSITIVE.split()},
    **{name: [(2.5, 4.5), (1.0, 1.0), (2.0, 1.5), (0.5, 3.0)] for name in TWO_POSITIVE.split()},
    "exponweib": [(2.5, 4.5), (1.0, 1.0)],
    "erlang": [(3.0,)],
    "t": [(4.5,), (0.7,), (1.5,), (np.inf,), (1e7,)],
    "vonmises": [(1.5,), (0.0,), (20.0,)],
    "gengamma": [(2.5, 1.5), (2.5, -1.5), (0.5, 2.0)],
    "johnsonsu": [(-0.7, 1.4)],
    "genextreme": [(0.25,), (0.0,), (-0.25,), (1.0,), (2.0,), (-2.0,), (1e-3,)],
    "genpareto": [(0.25,), (0.0,), (-0.25,), (-1.0,), (-2.0,), (2.0,)],
    "skewnorm": [(1.5,), (0.0,), (-3.0,)],
    "rice": [(1.5,), (0.0,)],
    "loguniform": [(0.5, 4.0)],
    "reciprocal": [(0.5, 4.0)],
    "triang": [(0.3,), (0.0,), (1.0,)],
    "truncnorm": [(-0.5, 2.0), (1.0, np.inf), (-np.inf, 0.25), (-np.inf, np.inf), (40.0, 41.0), (-41.0, -40.0)],
}
DISCRETE = {
    "bernoulli": [(0.3,), (0.0,), (1.0,)],
    "binom": [(7, 0.3), (7, 0.0), (7, 1.0), (0, 0.5), (2000, 0.0)],
    "nbinom": [(2.5, 0.3), (2.0, 1.0)],
    "geom": [(0.3,), (1.0,)],
    "poisson": [(3.5,), (0.0,)],
    "zipf": [(3.5,), (2.2,)],
    "planck": [(0.4,)],
    "betabinom": [(7, 1.5, 2.5)],
    "skellam": [(3.5, 2.0)],
    "randint": [(-1, 6)],
    "hypergeom": [(20, 7, 12)],
}
SHAPES = CONTINUOUS | DISCRETE
