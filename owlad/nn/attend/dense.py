"""Attention with all its scores at once, in plain NumPy: the source of forward mode and higher orders."""

import numpy as np

from owlad.core.spec import Value
from owlad.nn.attend.dropout import all_kept
from owlad.nn.attend.operands import Operands, Settings, alibi_slopes, captured, scores_shape


def _for_each_query_head(x: Value, heads: int) -> Value:
    return x if x.shape[1] == heads else np.repeat(x, heads // x.shape[1], axis=1)


def _sums(x: Operands, settings: Settings) -> tuple[Value, Value]:
    """(e ∘ kept) v and Σ e, for e = exp(scores − shift)."""
    _, heads, queries, keys = scores_shape(x)
    i, j = np.arange(queries)[:, None], np.arange(keys)
    visible = (x["first"] <= j) & (j < x["stop"])
    # Padding may hold anything, and 0·NaN is not 0.
    used = np.any(visible, axis=2)[..., None]
    q = np.where(x["first"] < x["stop"], x["q"], 0)
    k, v = (_for_each_query_head(np.where(used, x[name], 0), heads) for name in "kv")

    scores = (q * settings.scale) @ k.mT
    if settings.score_mod:
        scores = settings.score_mod(scores, *captured(x))
    if "bias" in x:
        scores = scores + x["bias"]
    if settings.alibi:
        scores = scores + alibi_slopes(heads, q.dtype) * (j - i).astype(q.dtype)
    e = np.exp(np.where(visible & x["mask"] if "mask" in x else visible, scores - x["shift"], -np.inf))

    kept = x.get("dropout_mask")
    if "stream" in x:
        kept = all_kept(x["stream"], shape=(heads, queries, keys), rate=settings.dropout)
    dropped = e if kept is None else np.where(kept, e, 0) / (1 - settings.dropout)
    return dropped @ v, np.sum(e, axis=-1, keepdims=True)


def forward(x: Operands, settings: Settings) -> list[Value]:
    """o and total, given the shift."""
    weighted, total = _sums(x, settings)
    if "sink" in x:
        total = total + np.exp(x["sink"] - x["shift"])
    return [weighted / np.where(total == 0, 1, total), total]


def objective(x: Operands, settings: Settings) -> Value:
    """The number whose gradient is the backward op."""
    weighted, total = _sums(x, settings)
    do = np.where(x["weight"] == 0, 0, x["do"]) * x["weight"]
    return np.sum(weighted * do) - np.sum(total * x["delta"])
