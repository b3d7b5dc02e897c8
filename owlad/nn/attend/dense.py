"""Attention with all its scores at once. Tracing it gives forward mode and the higher derivatives.

The sums are taken with zeros in place of any NaN or inf in q, k and v, and of any NaN or +inf in the bias. If such
an entry reaches a row through a pair that is not masked, that row is multiplied by NaN at the end. So the row is
NaN if it is used, and adds nothing to any adjoint if it is not.
"""

from collections.abc import Sequence

import numpy as np

from owlad.builders.builtin import build_siso, elementwise
from owlad.core.spec import Value
from owlad.maths.ops.comparisons import detach
from owlad.nn.arguments import is_differentiated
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
"""Put back the infinite scores that zeroing q and k has removed, in the rows whose result is finite.

Those are scores of −inf, and infinite scores that `score_mod` caps.
"""


_zero = elementwise("attention_zero", np.zeros_like, lambda cp, ap, at: 0 * at)
"""0, with a tangent that is NaN where the operand's is not finite."""


def _poles(x: Operands, visible: Value) -> Value:
    """0 for each row, with a NaN tangent if the row sees an infinite entry of q or k whose tangent is not finite.

    Such an entry may be a pole, like log p at p = 0. Its weight is then 0, but need not have slope 0.
    """

    def of_vectors(a: Value) -> Value:
        with np.errstate(invalid="ignore", over="ignore"):
            return _zero(np.where(np.isinf(a).any(axis=-1), a.sum(axis=-1), 0))[..., None]

    q, k = of_vectors(x["q"]), of_vectors(x["k"])
    from_keys = weighted_sums(visible.astype(k.dtype), _for_each_query_head(k, q.shape[1]), visible)
    return from_keys + np.where(np.any(visible, axis=-1, keepdims=True), q, 0)


def _shift(x: Operands) -> Value:
    """The shift, with inf in place of NaN, which makes all the weights of that row 0."""
    return np.where(np.isnan(x["shift"]), np.inf, x["shift"])


def _sums(x: Operands, settings: Settings) -> tuple[Value, Value, Value]:
    """(e ∘ kept) v and Σ e, for e = exp(scores − shift); and the pairs that are not masked."""
    _, heads, queries, keys = scores_shape(x)
    i, j = np.arange(queries)[:, None], np.arange(keys)
    allowed = (x["first"] <= j) & (j < x["stop"])
    used = np.any(allowed, axis=2)[..., None]
    q = np.where((x["first"] < x["stop"]) & np.isfinite(x["q"]), x["q"], 0)
    k, v = (_for_each_query_head(np.where(used & np.isfinite(x[name]), x[name], 0), heads) for name in "kv")
    if "mask" in x:
        allowed = allowed & x["mask"]
    visible = allowed & (x["bias"] != -np.inf) if "bias" in x else allowed

    scores = pair_products(q * settings.scale, k, visible)
    given = detach(x["q"]), _for_each_query_head(detach(x["k"]), heads)
    scores = _restore_infinities(scores, *given, visible, x["shift"], scale=settings.scale)
    if settings.score_mod:
        scores = settings.score_mod(scores, *captured(x))
    if "bias" in x:
        if is_differentiated(x["bias"]):
            scores = np.where(visible, scores, 0)
        else:  # A constant −inf cannot be a pole, so it is a mask like any other.
            allowed = visible
        scores = scores + np.where(x["bias"] < np.inf, x["bias"], 0)
    if settings.score_mod:
        visible = visible & (scores != -np.inf)
    if settings.alibi:
        scores = scores + alibi_slopes(heads, q.dtype) * (j - i).astype(q.dtype)
    # A score of −inf goes through exp with its tangent. If that is infinite, as for log p at 0, the result is NaN.
    # Other masked scores get a finite stand-in, since the rules of exp are slower where they meet an infinity.
    with np.errstate(under="ignore"):
        e = np.exp(np.where(allowed, scores - _shift(x), np.finfo(q.dtype).min))

    kept, total = x.get("dropout_mask"), np.sum(e, axis=-1, keepdims=True)
    if "stream" in x:
        kept = all_kept(x["stream"], shape=(heads, queries, keys), rate=settings.dropout)
    if kept is None:
        return weighted_sums(e, v, visible), total, visible
    return weighted_sums(np.where(kept, e, 0) / (1 - settings.dropout), v, visible & kept), total, visible


def forward(x: Operands, settings: Settings, known: Sequence[Value]) -> list[Value]:
    """o and total, given the shift. They are NaN where the tiled kernel's `known` values are not finite."""
    weighted, total, visible = _sums(x, settings)
    total = total + _poles(x, visible)
    if "sink" in x:
        total = total + np.exp(x["sink"] - _shift(x))
    results = weighted / np.where(total == 0, 1, total), total
    one, nan = total.dtype.type(1), total.dtype.type(np.nan)
    return [y * np.where(np.isfinite(value), one, nan) for y, value in zip(results, known, strict=True)]


def objective(x: Operands, settings: Settings) -> Value:
    """The scalar whose gradient is the backward op. In a row that is not finite, `delta` is NaN."""
    weighted, total, _ = _sums(x, settings)
    do = np.where(x["weight"] == 0, 0, x["do"]) * x["weight"]
    return np.sum(weighted * do) - np.sum(total * x["delta"])
