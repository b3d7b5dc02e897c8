"""The ops behind the forms of `scipy.spatial`."""

import numpy as np

from owlad.scipy.forms.spatial import quaternions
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
    )
]
