"""The ops behind the recursive filters. SciPy's own loops run their values, and each of their derivatives.

With B and A the causal convolutions by the coefficients, the output y solves A y = B x + z, where z is the initial
state, padded with zeros.
"""

import numpy as np
import scipy.signal

from owlad.builders.builtin import build_aiso, linear
from owlad.core.spec import Op, Value, Values
from owlad.linalg.kernels.lapack import each
from owlad.maths.ops.casts import conj
from owlad.scipy.forms.convolution import convolve, convolve_adjoint


def resized(x: Value, n: int) -> Value:
    """`x`, cut or padded with zeros to `n` entries along its last axis."""
    missing = n - x.shape[-1]
    if missing <= 0:
        return x[..., :n] if missing else x
    return np.concatenate([x, np.zeros((*x.shape[:-1], missing), x.dtype)], axis=-1)


def _run(b: np.ndarray, tail: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    a, lead = np.concatenate([np.ones(1, tail.dtype), tail]), np.broadcast_shapes(x.shape[:-1], z.shape[:-1])
    x = np.broadcast_to(x, lead + x.shape[-1:])
    if not x.size:
        return x.copy()
    if not z.size:
        return scipy.signal.lfilter(b, a, x)
    return scipy.signal.lfilter(b, a, x, zi=np.broadcast_to(z, lead + z.shape[-1:]))[0]


def _filter_ff(*operands: np.ndarray) -> np.ndarray:
    b, tail = operands[:2]
    return _run(*operands) if b.ndim == tail.ndim == 1 else each(_run, operands, [1, 1, 1, 1])


def from_rest(b: Value, tail: Value, x: Value) -> Value:
    """The output when the initial state is zero."""
    return recursive_filter(b, tail, x, np.zeros(0, x.dtype))


def _filter_df(idxs: list[int], y: Value, inputs: Values, tangents: Values) -> Value:
    # A y′ = B x′ + B′x − A′y + z′
    (b, tail, x, z), (bt, tail_t, xt, zt), n = inputs, tangents, y.shape[-1:]
    if bt is None and tail_t is None:
        return recursive_filter(b, tail, np.zeros(n, y.dtype) if xt is None else xt, z[..., :0] if zt is None else zt)
    terms = [] if zt is None else [resized(zt, *n)]
    terms += [] if xt is None else [convolve(xt, b, [0], n)]
    terms += [] if bt is None else [convolve(x, bt, [0], n)]
    terms += [] if tail_t is None else [convolve(y, -tail_t, [-1], n)]
    return from_rest(np.ones(1, y.dtype), tail, sum(terms[1:], terms[0]))


def _filter_dr(idxs: list[int], inputs: Values, y: Value, ya: Value) -> Values:
    b, tail, x, z = inputs

    def backwards(b: Value) -> Value:
        """BᴴA⁻ᴴȳ: the adjoint of a causal filter is its conjugate, run backwards in time."""
        return from_rest(conj(b), conj(tail), ya[..., ::-1])[..., ::-1]

    s = None if idxs == [2] else backwards(np.ones(1, y.dtype))
    adjoints = [
        lambda: convolve_adjoint(s, x, b.shape, (0,)),
        lambda: -convolve_adjoint(s, y, tail.shape, (-1,)),
        lambda: backwards(b),  # Bᴴs would lose digits where the zeros nearly cancel the poles.
        lambda: resized(s, z.shape[-1]),
    ]
    return [adjoints[i]() for i in idxs]


recursive_filter: Op = build_aiso("lfilter", _filter_ff, _filter_df, _filter_dr, zeros=False, cores=(1, 1, 1, 1))
"""``recursive_filter(b, tail, x, z)`` along the last axis, for a = [1, *tail]. An empty z is the state of rest."""


def final_state(b: Value, tail: Value, x: Value, z: Value, y: Value) -> Value:
    """The state after the last sample: what B x + z − A y has beyond it."""
    order = z.shape[-1]
    n = min(x.shape[-1], order)
    x, y = (signal[..., signal.shape[-1] - n :] for signal in (x, y))
    return convolve(x, b, [n], [order]) - convolve(y, tail, [n - 1], [order]) + resized(z[..., n:], order)


def _cascade_ff(x: np.ndarray, sos: np.ndarray) -> np.ndarray:
    if not x.size:
        return x.copy()
    return scipy.signal.sosfilt(sos.copy(), x) if sos.ndim == 2 else each(_cascade_ff, [x, sos], [1, 2])


fixed_cascade: Op = linear(
    "sosfilt",
    _cascade_ff,
    lambda ap, cp, ca, sos: fixed_cascade(ca[..., ::-1], conj(sos))[..., ::-1],
    extras=1,
    cores=(1, 2),
)
"""All the sections in one pass, from rest. It serves when they are not differentiated."""
