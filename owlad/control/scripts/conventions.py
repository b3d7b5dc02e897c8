"""The arbitrary choices that show in python-control's results: the order of roots, and the scales of states.

Each changes by jumps as the numbers change. So it is an op with no derivative, which asks python-control itself: for
each item of a batch, and on each call of compiled code.
"""

from functools import partial
from typing import Any

import control as ct
import numpy as np
from scipy.optimize import linear_sum_assignment

from owlad.arrays.conversion import value_of
from owlad.builders import build_op
from owlad.control.lti.sections import companion
from owlad.control.scripts.covering import snapshot
from owlad.core.spec import Function, Value
from owlad.errors import ShapeError
from owlad.maths import get_fancy
from owlad.modes.batch import spread
from owlad.scipy.frame.objects import doubles
from owlad.tracing.doubts import out_of_sight


def _for_each_item(*arrays: np.ndarray, choose: Function, rank: int) -> np.ndarray:
    """``choose(*arrays)``, over the axes of a batch. The first array has `rank` axes of its own."""
    batch = arrays[0].shape[: arrays[0].ndim - rank]
    choices = np.array([choose(*(x[index] for x in arrays)) for index in np.ndindex(batch)])
    return choices.reshape(*batch, *choices.shape[1:])


def _batched(args: list[Value], batched: list[bool], **kw: Any) -> Value:
    return _choice(*spread(args, batched), **kw)


_choice = build_op("python_control_choice", _for_each_item, constant=True, batch=_batched)


def _chosen(choose: Function, *arrays: Value) -> Value:
    return value_of(_choice(*arrays, choose=choose, rank=arrays[0].ndim))


def in_order_of(find: Function, arrays: list[Value], roots: Value) -> Value:
    """`roots`, in the order in which python-control's ``find(*arrays)`` gives the same roots."""
    if len(roots) < 2:
        return roots
    return get_fancy(roots, _chosen(partial(_order, find), roots, *arrays))


def among(find: Function, arrays: list[Value], roots: Value) -> Value:
    """Those of `roots` that ``find(*arrays)`` gives, in its order. It gives a root that entries share only once."""
    count = len(find(*snapshot(arrays)))
    return get_fancy(roots, _chosen(partial(_places, find, count), roots, *arrays)) if count else roots[:0]


def _places(find: Function, count: int, ours: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    theirs = find(*arrays)
    if len(theirs) != count:
        raise ShapeError("poles: the entries share other poles here than at the first point. Convert with control.ss.")
    return _nearest(theirs, ours)


def _nearest(theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
    return np.asarray(linear_sum_assignment(np.abs(theirs[:, None] - ours))[1])


def _order(find: Function, ours: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    theirs = find(*arrays)
    if len(theirs) != len(ours) or not np.all(np.isfinite([theirs, ours])):
        return np.arange(len(ours))
    return _nearest(theirs, ours)


def in_their_states(sys: Any, method: Any, A: Value, B: Value, C: Value) -> tuple[Value, Value, Value]:
    """The realisation of the transfer function `sys`, in python-control's states if there is one loop.

    That is the controllable canonical form, whose states slycot multiplies by signed powers of ten.
    """
    if not len(A):
        return A, B, C
    if sys.issiso():
        if method == "scipy" or not ct.slycot_check():
            return A, B, C
        scales = _chosen(_scales, doubles(sys.num_array[0, 0]), doubles(sys.den_array[0, 0]))
        if not np.any(np.isnan(snapshot(scales))):
            scales = np.where(np.isnan(scales), 1, scales)
            return scales[:, None] * A / scales, scales[:, None] * B, C / scales
    out_of_sight("a transfer function whose states are not those that python-control would choose")
    return A, B, C


def _scales(num: np.ndarray, den: np.ndarray) -> np.ndarray:
    """They are NaN if slycot has other states, as it does when a pole cancels a zero."""
    A, B, C, _ = companion(num, den)
    if np.all(np.isfinite(A)) and np.all(np.isfinite(C)) and (theirs := ct.ss(ct.tf(num, den))).nstates == len(A):
        links = np.concatenate([theirs.B[:1, 0], np.diag(theirs.A, -1)])
        if links.all():
            scales: np.ndarray = np.cumprod(np.sign(links) * 10 ** np.rint(np.log10(np.abs(links))))
            pairs = [(scales[:, None] * A / scales, theirs.A), (scales[:, None] * B, theirs.B), (C / scales, theirs.C)]
            if all(np.abs(x - y).max() <= 1e-6 * np.abs(y).max() for x, y in pairs):
                return scales
    return np.full(len(A), np.nan)
