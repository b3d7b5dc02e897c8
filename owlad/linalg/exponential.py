"""The op for the matrix exponential. Its derivatives are those of a scaled and squared Padé approximant."""

import math

import numpy as np
import scipy.linalg

from owlad.builders.builtin import build_op, build_siso
from owlad.core.spec import Function, Op, Value, Values
from owlad.linalg.arguments import is_recorded, require_finite
from owlad.linalg.direct.lu_solve import lu_hint, lu_solve
from owlad.linalg.kernels import c_exponential
from owlad.maths.ops.matmul import adjoint
from owlad.modes.forward import push_forward

LOG2_RADIUS = 1
"""A is halved until its size is below 2 to this power, before the approximant is used."""

MIN_HALVINGS = 4
"""An approximant has the right derivatives only up to some order. With this many halvings, that is past 100."""

_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]


def reverse_rule(df: Function) -> Function:
    """The `dr` of a matrix function. Its derivative L has tr(G L(E)) = tr(L(G) E), so Ā = L(X̄ᴴ)ᴴ."""
    return lambda ap, cp, ca, *hint, **kw: adjoint(df(cp, ap, adjoint(ca), *hint, **kw))


def halvings(sizes: np.ndarray) -> np.ndarray:
    """For each size, a row of flags that has a true one for each halving needed to bring that size below 1."""
    counts = np.maximum(np.frexp(sizes)[1], MIN_HALVINGS)
    return np.arange(counts.max(initial=MIN_HALVINGS)) < counts[..., None]


def _size(a: np.ndarray) -> np.ndarray:
    # ‖|A|⁸‖^⅛ bounds the high powers too, and is far smaller than ‖A‖ for a badly scaled matrix.
    a = np.abs(a).astype(float)
    peak = a.max(axis=(-2, -1), initial=np.finfo(float).tiny, keepdims=True)
    sums = np.ones((*a.shape[:-1], 1))
    for _ in range(8):
        sums = (a / peak) @ sums
    return peak[..., 0, 0] * sums.max(axis=(-2, -1), initial=0) ** 0.125


_halving_flags = build_op("expm_halvings", lambda a: halvings(_size(a) / 2**LOG2_RADIUS), cores=(2,), ragged=True)

halving_count = build_op(
    "expm_halving_count",
    lambda a, log2_radius, least: np.maximum(np.frexp(_size(a))[1] - log2_radius, least, dtype=np.int64),
    cores=(2,),
    structure=c_exponential.HALVINGS,
)


def _square_where(x: Value, flags: Value) -> Value:
    """Each matrix, squared once for each true flag in its row."""
    for i in range(flags.shape[-1]):
        x = np.where(flags[..., i, None, None], x @ x, x)
    return x


def _squarings_ff(x: np.ndarray, count: np.ndarray) -> np.ndarray:
    x = np.broadcast_to(x, np.broadcast_shapes(x.shape[:-2], count.shape) + x.shape[-2:]).copy()
    return _square_where(x, np.arange(count.max(initial=0)) < count[..., None])


def _squarings_terms(terms: Values, count: Value) -> list[Value]:
    """The series of the result, from that of X. Block Toeplitz matrices multiply as their first rows' series do."""
    n, terms = terms[0].shape[-1], np.broadcast_arrays(*terms)
    zero = np.zeros(terms[0].shape, terms[0].dtype)
    rows = [np.concatenate([zero] * i + list(terms[: len(terms) - i]), axis=-1) for i in range(len(terms))]
    power = squarings(np.concatenate(rows, axis=-2), count)
    return [power[..., :n, i * n : (i + 1) * n] for i in range(len(terms))]


def _squarings_df(cp: Value, ap: Value, at: Value, count: Value) -> Value:
    return _squarings_terms([ap, at], count)[1]


squarings: Op = build_siso(
    "squarings",
    _squarings_ff,
    _squarings_df,
    reverse_rule(_squarings_df),
    extras=1,
    cores=(2, 0),
    series=lambda idxs, order, args, terms: [_squarings_terms(terms[0], args[1])],
    structure=c_exponential.SQUARINGS,
)
"""``squarings(x, count)`` is X, squared `count` times."""


def _approximant(a: Value, count: Value) -> Value:
    """exp A, but for its last ``count - MIN_HALVINGS`` squarings: Padé's of degree 13, as Higham evaluates it."""
    real = np.finfo(a.dtype).dtype
    a = a * (0.5 ** count.astype(real))[..., None, None]
    eye, a2 = np.eye(a.shape[-1], dtype=real), a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def polynomial(c: list[float]) -> Value:
        return a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2) + c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * eye

    even, odd = polynomial(_PADE[::2]), a @ polynomial(_PADE[1::2])
    denominator = even - odd
    x = lu_solve("expm", denominator, even + odd, lu_hint(denominator))
    for _ in range(MIN_HALVINGS):
        x = x @ x
    return x


def _scale_and_square(ap: Value) -> Function:
    """A function that is exp near `ap`."""
    if is_recorded(ap):  # One graph must serve matrices of every norm.
        count = halving_count(ap, log2_radius=LOG2_RADIUS, least=MIN_HALVINGS)
        return lambda a: [squarings(_approximant(a, count), count - MIN_HALVINGS)]
    flags = _halving_flags(ap)
    return lambda a: [_square_where(_approximant(a, np.sum(flags, axis=-1)), flags[..., MIN_HALVINGS:])]


def _exponential_df(cp: Value, ap: Value, at: Value) -> Value:
    return push_forward(_scale_and_square(ap), [ap], [at])[1][0]


def _exponential_ff(a: np.ndarray) -> np.ndarray:
    require_finite("expm", a=a)
    return scipy.linalg.expm(a).astype(a.dtype, copy=False) if a.size else a.copy()


exponential = build_siso(
    "expm",
    _exponential_ff,
    _exponential_df,
    reverse_rule(_exponential_df),
    cores=(2,),
    structure=c_exponential.EXPONENTIAL,
)
