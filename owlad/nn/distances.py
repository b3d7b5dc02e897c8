"""Distances between every row of one matrix and every row of another.

The ops take both matrices stacked as one, x = [a; b], which is cut after `split` rows. Their
derivatives are two bilinear forms in the M×N×K differences Δx = a_m − b_n, which are each other's
reverse rules, and compute those differences one block at a time. Expanding them into matrix products
would lose digits to cancellation for points that are close together.
"""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from owlad.builders.builtin import build_piso, build_siso
from owlad.builders.composite import composite
from owlad.core.spec import Op, Value
from owlad.errors import ShapeError
from owlad.kinks.checks import check_jump
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.reductions import l2norm
from owlad.maths.ops.sorting import tied
from owlad.nn.arguments import reals
from owlad.threads import spans

BLOCK_ENTRIES = 1 << 15
"""The most differences that are in memory at once."""


def _row_blocks(x: Value, other: Value, split: int) -> tuple[tuple[int, ...], list[slice]]:
    """The leading axes that `x` and `other` broadcast to, and the blocks of rows of a."""
    leading = np.broadcast_shapes(x.shape[:-2], other.shape[:-2])
    per_row = math.prod(leading) * (x.shape[-2] - split) * x.shape[-1]
    return leading, spans(split, BLOCK_ENTRIES // max(per_row, 1))


def _differences(x: Value, rows: slice, split: int, signs: bool = False) -> Value:
    """Δx for a block of rows, as K×M×N. A short K is not laid out innermost, where it would slow NumPy's loops."""
    a, b = x[..., rows, :].mT, x[..., split:, :].mT
    if b.shape[-2] < 8:
        a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    differences = a[..., :, None] - b[..., None, :]
    return np.sign(differences) if signs else differences


def _pair_dot_ff(y: Value, x: Value, split: int, signs: bool) -> Value:
    leading, blocks = _row_blocks(x, y, split)
    c = np.empty((*leading, split, x.shape[-2] - split), np.result_type(x, y))
    for rows in blocks:
        pair = _differences(y, rows, split), _differences(x, rows, split, signs)
        c[..., rows, :] = np.einsum("...kmn,...kmn->...mn", *pair)
    return c


def _pair_sum_ff(w: Value, x: Value, split: int, signs: bool) -> Value:
    leading, blocks = _row_blocks(x, w, split)
    c = np.zeros((*leading, *x.shape[-2:]), np.result_type(x, w))
    finite = np.isfinite(x).all()
    for rows in blocks:
        differences = _differences(x, rows, split, signs)
        if not finite:  # A pair that was not used has weight 0, and must add 0.
            differences = np.where(w[..., None, rows, :] == 0, 0, differences)
        c[..., rows, :] = np.einsum("...mn,...kmn->...mk", w[..., rows, :], differences)
        c[..., split:, :] -= np.einsum("...mn,...kmn->...nk", w[..., rows, :], differences)
    return c


# Σ_k Δy·Δx for each pair. With `signs`, both ops read sign Δx for Δx, and x must be a constant.
_pair_dot: Op = build_piso(
    "pair_dot",
    _pair_dot_ff,
    lambda cp, ap, at, bp, **kw: _pair_dot(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: _pair_dot(ap, bt, **kw),
    lambda ap, bp, cp, ca, **kw: _pair_sum(ca, bp, **kw),
    lambda ap, bp, cp, ca, **kw: _pair_sum(ca, ap, **kw),
    cores=(2, 2),
    bilinear=True,
)

# [Σ_n w·Δx; −Σ_m w·Δx], the adjoint of `_pair_dot` in y.
_pair_sum: Op = build_piso(
    "pair_sum",
    _pair_sum_ff,
    lambda cp, ap, at, bp, **kw: _pair_sum(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: _pair_sum(ap, bt, **kw),
    lambda ap, bp, cp, ca, **kw: _pair_dot(ca, bp, **kw),
    lambda ap, bp, cp, ca, **kw: _pair_sum(ap, ca, **kw),
    cores=(2, 2),
    bilinear=True,
)


def _euclidean(a: Value, b: Value) -> Value:
    c = cdist(a, b)
    sizes = np.abs(np.concatenate([a, b]), dtype=float)
    if np.all((sizes == 0) | ((sizes > 1e-130) & (sizes < 1e150))):
        return c
    # Some squares may have left the range of floats. `l2norm` scales them.
    for row, point in zip(c, a, strict=True):
        row[:] = l2norm(point - b, axis=1)
    return c


def _each_matrix(distances: Any, x: Value, split: int) -> Value:
    c = np.empty((*x.shape[:-2], split, x.shape[-2] - split), x.dtype)
    for i in np.ndindex(x.shape[:-2]):
        c[i] = distances(x[i][:split], x[i][split:])
    return c


def _over_distance(t: Value, c: Value, dropped: Value) -> Value:
    """t / c, and 0 at every order where `dropped`."""
    return np.where(dropped, 0, t / np.where(dropped, 1, c))


def _l2_distance_df(cp: Value, ap: Value, at: Value, split: int) -> Value:
    # ‖Δx‖′ = Δx·Δx′ / ‖Δx‖, and 0 for points that coincide.
    return _over_distance(_pair_dot(at, ap, split=split, signs=False), cp, cp == 0)


def _l2_distance_dr(ap: Value, cp: Value, ca: Value, split: int) -> Value:
    unused = ~np.isfinite(cp) & (ca == 0)
    return _pair_sum(_over_distance(ca, cp, (cp == 0) | unused), ap, split=split, signs=False)


_l1_distance = build_siso(
    "l1_distance",
    lambda x, split: _each_matrix(lambda a, b: cdist(a, b, "cityblock"), x, split),
    lambda cp, ap, at, split: _pair_dot(at, detach(ap), split=split, signs=True),
    lambda ap, cp, ca, split: _pair_sum(ca, detach(ap), split=split, signs=True),
    cores=(2,),
    reads=["ap"],
    kink=lambda x, split: tied(x, x.ndim - 2),
)

_l2_distance = build_siso(
    "l2_distance",
    lambda x, split: _each_matrix(_euclidean, x, split),
    _l2_distance_df,
    _l2_distance_dr,
    cores=(2,),
)


def _offsets(x: Value, split: int) -> Value:
    """For the pairs that coincide, their difference along one fixed direction; and 1 for the others."""
    fixed = detach(x)
    direction = np.random.default_rng(0).uniform(1, 2, x.shape[1]).astype(x.dtype)
    along = np.sum(x * direction, 1)
    return np.where(_pair_dot(fixed, fixed, split=split, signs=False) == 0, along[:split, None] - along[split:], 1)


def check_coincident(label: str, a: Value, b: Value) -> None:
    """The kink check of a distance, for a row of `a` that equals one of `b`. A nudge would move its other distances."""
    check_jump(label, _offsets, [np.concatenate([a, b])], {"split": len(a)})


def squared_distance(a: Value, b: Value) -> Value:
    """Σ_k (a[m, k] − b[n, k])² for each pair of rows, which is smooth where they coincide."""
    x = np.concatenate([a, b])
    return _pair_dot(x, x, split=len(a), signs=False)


def _distances(op: Op, a: Value, b: Value) -> Value:
    a, b = reals(op.spec.label, a, b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ShapeError(f"{op.spec.label}: expected a (M, K) and b (N, K), but got shapes {a.shape} and {b.shape}.")
    if op is _l2_distance:
        check_coincident(op.spec.label, a, b)
    return op(np.concatenate([a, b]), split=len(a))


@composite
def l1_distance(a: Value, b: Value) -> Value:
    """Σ_k |a[m, k] − b[n, k]| for each pair of rows: (M, K), (N, K) → (M, N).

    No M×N×K array is held, at any order. A difference of 0 has slope 0.

    Examples
    --------
    >>> l1_distance([[0.0, 0.0]], [[3.0, 4.0], [1.0, 0.0]])
    array([[7., 1.]])
    """
    return _distances(_l1_distance, a, b)


@composite
def l2_distance(a: Value, b: Value) -> Value:
    """√Σ_k (a[m, k] − b[n, k])² for each pair of rows: (M, K), (N, K) → (M, N).

    No M×N×K array is held, at any order. A distance of 0 has a zero gradient.

    Examples
    --------
    >>> l2_distance([[0.0, 0.0]], [[3.0, 4.0], [1.0, 0.0]])
    array([[5., 1.]])
    """
    return _distances(_l2_distance, a, b)
