"""Records for the ops that refuse the derivative of an irregular minimum. At a regular one, each is the identity."""

import numpy as np

from owlad.solvers.optima import verdicts
from tests.table import UNARY, Record

REGULAR = np.int64(verdicts.Verdict.REGULAR)

RECORDS = [
    Record("optimum", lambda x: verdicts._judged(np.sin(x), REGULAR + np.isnan(x), name="minimize"), np.sin, UNARY),
    Record("failed_optimum", lambda x: verdicts._lacking(np.sin(x)), np.sin, UNARY),
]
