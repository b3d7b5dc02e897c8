"""Records for the ops behind `owlad.scipy`'s linalg, fft, signal and ndimage."""

import numpy as np
import scipy.linalg

from owlad.scipy import linalg
from tests.table import Record


def record(name, module, original, call, *samples, **options):
    """`call` takes a function of `module` and the sample's arguments. Its reference uses SciPy's `original`."""
    ours = getattr(module, original.__name__)
    options = {"complex": True, "order": 2} | options
    return Record(f"scipy.{name}", lambda *x: call(ours, *x), lambda *x: call(original, *x), list(samples), **options)


def bands(rows, n, diagonal):
    return lambda rng: rng.uniform(-1, 1, (rows, n)) + 5 * (np.arange(rows) == diagonal)[:, None]


RECORDS = [
    record(
        "solve_banded",
        linalg,
        scipy.linalg.solve_banded,
        lambda f, ab, b: f((2, 1), ab, b),
        (bands(4, 5, 1), (5, 2)),
        order=3,
    ),
]
