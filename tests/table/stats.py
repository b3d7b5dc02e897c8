"""Records for the ops that the distributions of scipy.stats add."""

import numpy as np
import scipy.stats

from owlad.scipy import stats
from tests.table import Record

COUNTS = np.array([-1.0, 2.0])


def record(name, f):
    """A record for ``f(module, a, b)``, whose reference is the same with SciPy's own module."""
    ours, theirs = (lambda a, b: f(stats, a, b)), (lambda a, b: f(scipy.stats, a, b))
    return Record(f"stats.{name}", ours, theirs, [((2,), ())], (0.2, 0.8), single=False, order=2)


RECORDS = [
    record("skewnorm.sf", lambda stats, x, a: stats.skewnorm.sf(x, a)),
    record("rice.ppf", lambda stats, q, b: stats.rice.ppf(q, b)),
    record("skellam.cdf", lambda stats, first, second: stats.skellam.cdf(COUNTS, first, second)),
    record("poisson.ppf", lambda stats, mu, loc: stats.poisson.ppf(0.9, mu, loc)),
]
