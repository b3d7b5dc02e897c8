"""Attention with all its scores at once. Tracing it gives forward mode and the higher derivatives.

The sums are taken with zeros in place of any NaN or inf in q, k, v and the bias. If such an entry reaches a row
through a pair that is not masked, that row is multiplied by NaN at the end. So the row is NaN if it is used, and
adds nothing to any adjoint if it is not.
"""

from collections.abc import Sequence

import numpy as np

from owlad.builders.builtin import build_siso
from owlad.core.spec import Value
from owlad.maths.ops.comparisons import detach
from owlad.nn.attend.dropout import all_kept
from owlad.nn.attend.masked_products import are_moderate, pair_products, stacked_like, weighted_sums
from owlad.nn.attend.operands import Operands, Settings, alibi_slopes, captured, scores_shape


def _for_each_query_head(x: Value, heads: int) -> Value:
    return x if x.shape[1] == heads else np.repeat(x, heads // x.shape[1], axis=1)


def _restore_infinities_ff(scores: Value, q: Value, k: Value, visible: Value, shift: Value, scale: float) -> Value:
    if are_moderate(q, k):
        return stacked_like(scores, q, k, visible, shift)
    with np.errstate(invalid="ignore", over="ignore"):
        exact = (q * scale) @ k.mT
    return np.where(visible & np.isfinite(shift) & ~np.isfinite(exact), exact, scores)


_restore_infinities = build_siso(
    "attention_restore_infinities",
    _restore_infinities_ff,
    df=lambda cp, ap, at, *extras, scale: at,
    dr=lambda ap, cp, ca, *extras, scale: ca,
    extras=4,
    cores=(2, 2, 2, 2, 2),
    linear=True,
)
"""The scores, with the infinite ones put back that leave their row finite: −inf, or an inf that `score_mod` caps."""


def _shift(x: Operands) -> Value:
    """The shift, with inf in place of NaN, which makes all the weights of that row 0."""
    return np.where(np.isnan(x["shift"]), np.inf, x["shift"])


def _sums(x: Operands, settings: Settings) -> tuple[Value, Value]:
    """(e ∘ kept) v and Σ e, for e = exp(scores − shift)."""
    _, heads, queries, keys = scores_shape(x)
    i, j = np.arange(queries)[:, None], np.arange(keys)
    visible = (x["first"] <= j) & (j < x["stop"])
    used = np.any(visible, axis=2)[..., None]
    q = np.where((x["first"] < x["stop"]) & np.isfinite(x["q"]), x["q"], 0)
    k, v = (_for_each_query_head(np.where(used & np.isfinite(x[name]), x[name], 0), heads) for name in "kv")
    if "mask" in x:
        visible = visible & x["mask"]
    if "bias" in x:
        visible = visible & (x["bias"] != -np.inf)

    scores = pair_products(q * settings.scale, k, visible)
    given = detach(x["q"]), _for_each_query_head(detach(x["k"]), heads)
    scores = _restore_infinities(scores, *given, visible, x["shift"], scale=settings.scale)
    if settings.score_mod:
        scores = settings.score_mod(scores, *captured(x))
        visible = visible & (scores != -np.inf)
    if "bias" in x:
        scores = scores + np.where(np.isfinite(x["bias"]), x["bias"], 0)
    if settings.alibi:
        scores = scores + alibi_slopes(heads, q.dtype) * (j - i).astype(q.dtype)
    e = np.exp(np.where(visible, scores - _shift(x), -np.inf))

    kept, total = x.get("dropout_mask"), np.sum(e, axis=-1, keepdims=True)
    if "stream" in x:
        kept = all_kept(x["stream"], shape=(heads, queries, keys), rate=settings.dropout)
    if kept is not None:
        e, visible = np.where(kept, e, 0) / (1 - settings.dropout), visible & kept
    return weighted_sums(e, v, visible), total


def forward(x: Operands, settings: Settings, known: Sequence[Value]) -> list[Value]:
    """o and total, given the shift. They are NaN where the tiled kernel's `known` values are not finite."""
    weighted, total = _sums(x, settings)
    if "sink" in x:
        total = total + np.exp(x["sink"] - _shift(x))
    results = weighted / np.where(total == 0, 1, total), total
    one, nan = total.dtype.type(1), total.dtype.type(np.nan)
    return [y * np.where(np.isfinite(value), one, nan) for y, value in zip(results, known, strict=True)]


def objective(x: Operands, settings: Settings) -> Value:
    """The number whose gradient is the backward op. In a row that is not finite, `delta` is NaN."""
    weighted, total = _sums(x, settings)
    do = np.where(x["weight"] == 0, 0, x["do"]) * x["weight"]
    return np.sum(weighted * do) - np.sum(total * x["delta"])
