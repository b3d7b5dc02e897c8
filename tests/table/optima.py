"""A record for the op that warns of a weakly active constraint. Without one, it is the identity."""

import numpy as np

from owlad.solvers.optima.verdicts import _one_sided
from tests.table import UNARY, Record

RECORDS = [Record("one_sided", lambda x: _one_sided(np.sin(x), np.isnan(x), name="minimize"), np.sin, UNARY)]
