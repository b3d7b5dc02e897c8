"""`Slerp`, which turns at a constant rate from each key rotation to the next."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from owlad.core.level import live
from owlad.errors import ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.sorting import beside_knots, interval_of
from owlad.scipy.forms.spatial import quaternions
from owlad.scipy.forms.spatial.rotation import quaternion_of, rotation_of
from owlad.scipy.frame.objects import StandIn, cover_methods, covers_class, kept, provided, reals


class TracedSlerp(StandIn, Slerp):
    """Interpolation between rotations, where they or their times may be traced."""

    def __init__(self, times: Any, rotations: Rotation) -> None:
        times, q = reals("Slerp", "times", times), quaternion_of(rotations)
        if times.ndim != 1 or q.shape[:-1] != times.shape or len(times) < 2:
            raise ShapeError(f"Slerp needs two or more rotations with a time each, not {q.shape[:-1]}, {times.shape}.")
        self.times = kept(provided(times, np.diff(times) > 0, "Slerp: the times must be strictly increasing."))
        self.timedelta = np.diff(self.times)
        self.rotations = rotation_of(q[:-1])
        self.rotvecs = (self.rotations.inv() * rotation_of(q[1:])).as_rotvec()

    def __call__(self, times: Any) -> Rotation:
        knots, t = live(self.times), reals("Slerp", "times", times)
        if t.ndim > 1:
            raise ShapeError(f"Slerp: the times must be a number or a vector, not of shape {t.shape}.")
        t = provided(t, (t >= knots[0]) & (t <= knots[-1]), "Slerp: a time is outside the range of the key times.")
        (t, knots), finish = beside_knots("Slerp", t, knots)
        i = interval_of(knots, t, "left")
        fraction = (t - getitem(knots, i)) / getitem(np.diff(knots), i)
        turn = quaternions.from_rotvec(fraction[..., None] * getitem(live(self.rotvecs), i))
        return rotation_of(finish(quaternions.product(getitem(quaternion_of(self.rotations), i), turn)))


covers_class(Slerp)(TracedSlerp)
cover_methods(Slerp, TracedSlerp, "__call__")
