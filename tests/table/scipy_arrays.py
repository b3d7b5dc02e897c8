"""Records for the ops behind `owlad.scipy`'s linalg, fft, signal and ndimage."""

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.signal

from owlad.scipy import fft, linalg, ndimage, signal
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
    record("lu_factor", linalg, scipy.linalg.lu_factor, lambda f, a: f(a)[0], ((3, 3),)),
    record("qr", linalg, scipy.linalg.qr, lambda f, a: f(a, mode="economic", pivoting=True)[:2], ((3, 2),), order=1),
    record("polar", linalg, scipy.linalg.polar, lambda f, a: f(a), ((3, 2),)),
    record("eigh", linalg, scipy.linalg.eigh, lambda f, a: f(a, subset_by_index=(0, 1)), ((3, 3),)),
    record("eigvals", linalg, scipy.linalg.eigvals, lambda f, a, b: f(a, b), ((3, 3), (3, 3)), order=1),
    record(
        "solve_toeplitz",
        linalg,
        scipy.linalg.solve_toeplitz,
        lambda f, c, r, b: f((c + np.array([5.0, 0, 0]), r), b),
        ((3,), (3,), (3, 2)),
        single=False,
    ),
    record("dct", fft, scipy.fft.dct, lambda f, x: f(x, axis=0), ((3, 2),)),
    record("convolve2d", signal, scipy.signal.convolve2d, lambda f, a, v: f(a, v, "same"), ((3, 4), (2, 3))),
    record(
        "lfilter",
        signal,
        scipy.signal.lfilter,
        lambda f, b, a, x, zi: f(b, a, x, zi=zi),
        ((2,), lambda rng: rng.uniform(1, 2, 3) * [1, 0.3, 0.1], (2, 5), (2, 2)),
    ),
    record("sosfilt", signal, scipy.signal.sosfilt, lambda f, x: f(np.float32([1, 2, 3, 1, 0.5, 0.1]), x), ((2, 5),)),
    record(
        "sosfiltfilt",
        signal,
        scipy.signal.sosfiltfilt,
        lambda f, c, x: f(np.insert(0.2 * c, 3, 1), x),
        ((5,), (10,)),
        order=1,
        complex=False,
        single=False,
    ),
    record("uniform_filter", ndimage, scipy.ndimage.uniform_filter, lambda f, x: f(x), ((3, 4),)),
    record("gaussian_filter", ndimage, scipy.ndimage.gaussian_filter, lambda f, x, s: f(x, s.real), ((3, 4), 0.8)),
    record(
        "map_coordinates",
        ndimage,
        scipy.ndimage.map_coordinates,
        lambda f, x, where: f(x, where.real, mode="mirror"),
        ((32, 2), (2, 3)),
    ),
]
