"""The ops behind the forms of `scipy.spatial`."""

import numpy as np

from owlad.scipy.forms.spatial import even_functions, quaternions
from owlad.scipy.frame.objects import provided
from tests.table import Record


def _projector(q):
    return q[..., :, None] * q[..., None, :]


RECORDS = [
    Record(
        "dominant_quaternion",
        lambda a: _projector(quaternions.dominant(a @ a.mT)),
        lambda a: _projector(np.linalg.svd(a)[0][..., 0]),
        [((4, 2),), ((2, 4, 3),)],
        single=False,
    ),
    Record(
        "cosine_series",
        lambda x: even_functions.cosine_series(-x * x / 4, n=0) + even_functions.cosine_series(-x * x / 4, n=1),
        lambda x: np.cos(x) + np.sin(x) / x,
        [((2, 3),)],
        domain=(-9.0, 9.0),
    ),
    Record(
        "arctan_series",
        lambda x: x * even_functions.arctan_series(x * x, n=0),
        np.arctan,
        [((2, 3),)],
        domain=(-1.0, 1.0),
    ),
    Record("required", lambda x: provided(x, x < 3, "Too large."), lambda x: x, [((2, 3),)]),
]
