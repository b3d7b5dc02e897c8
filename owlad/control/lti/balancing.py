"""Scale a system's states, so that a computation does not depend on their units or on the unit of time."""

from functools import partial

import numpy as np

from owlad.builders.builtin import build_op
from owlad.control.lti.scales import plain_scales
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices
from owlad.core.spec import Value


def balanced(sys: StateSpace) -> StateSpace:
    """The same system in states x / `state_scales(sys)`. The scales are powers of two, so nothing is rounded."""
    A, B, C, D = matrices(sys)
    scales = state_scales(sys)
    return StateSpace(A * (scales / scales[:, None]), B / scales[:, None], C * scales, D, sys.dt)


def state_scales(sys: StateSpace) -> Value:
    """A power of two for each state. Any scales give the same response, so they have no derivative."""
    if not len(sys.A):
        return np.ones(0, sys.A.dtype)
    return _state_scales(sys.A, sys.B, sys.C, discrete=is_discrete(sys))


def _scales_ff(A: np.ndarray, B: np.ndarray, C: np.ndarray, discrete: bool) -> np.ndarray:
    each = partial(plain_scales, discrete=discrete)
    return np.vectorize(each, [A.dtype], signature="(n,n),(n,m),(p,n)->(n)")(A, B, C)


def _unscaled(A: Value, B: Value, C: Value, discrete: bool) -> Value:
    """Exported C has no form for the search above, and works in the system's own states."""
    return 1 + 0 * (A[..., 0] + B.sum(axis=-1) + C.sum(axis=-2))


_state_scales = build_op("state_scales", _scales_ff, cores=(2, 2, 2), constant=True, exported=_unscaled)
