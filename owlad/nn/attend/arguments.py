"""Check the arguments of attention, and turn them into the operands and settings of its ops."""

import functools
import math
from typing import Any

import numpy as np

from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.nn.arguments import array, in_range, integer, probability, reals, seed_word
from owlad.nn.attend.dropout import streams
from owlad.nn.attend.operands import Operands, Settings, scores_shape
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import numeric
from owlad.transforms.capture.lift import Lifted, as_user_value

Options = dict[str, Any]


def _heads(name: str, q: Any, k: Any, v: Any) -> Operands:
    q, k, v = reals(name, q, k, v)
    shapes = (
        f"Expected q (B, Hq, Sq, D), k (B, Hk, Skv, D) and v (B, Hv, Skv, Dv), "
        f"but got shapes {q.shape}, {k.shape} and {v.shape}."
    )
    if not q.ndim == k.ndim == v.ndim == 4:
        raise ShapeError(f"{name}: q, k and v must have 4 axes. {shapes}")
    if not (len(q) == len(k) == len(v) and q.shape[3] == k.shape[3] and k.shape[2] == v.shape[2]):
        raise ShapeError(f"{name}: the batch sizes B, the widths D or the lengths Skv differ. {shapes}")
    if not all(0 < x.shape[1] <= q.shape[1] and q.shape[1] % x.shape[1] == 0 for x in (k, v)):
        raise ShapeError(f"{name}: the heads Hk and Hv must divide Hq. {shapes}")
    return {"q": q, "k": k, "v": v}


def _per_score(name: str, what: str, value: Any, x: Operands) -> Value:
    """A bias or a mask, with four axes."""
    value, shape = array(name, value), scores_shape(x)
    if what == "bias" and value.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{name}: bias must be real, not {value.dtype}. Pass booleans as `mask`.")
    if what != "bias" and value.dtype != bool:
        raise ArgumentTypeError(
            f"{name}: {what} must be boolean, with True for the scores to keep, not {value.dtype}. "
            f"Write `{what} != 0`, or pass numbers that are to be added as `bias`."
        )
    padded = (1,) * (4 - value.ndim) + value.shape
    if value.ndim > 4 or any(n not in (1, full) for n, full in zip(padded, shape, strict=True)):
        raise ShapeError(
            f"{name}: {what} has shape {value.shape}, which does not broadcast to (B, Hq, Sq, Skv) = {shape}."
        )
    return (cast(value, x["q"].dtype) if what == "bias" else value).reshape(padded)


def _sink(name: str, sink: Any, q: Value) -> Value:
    (sink,) = reals(name, sink)
    if sink.shape != q.shape[1:2]:
        raise ShapeError(f"{name}: sink must be (Hq,), not {sink.shape}, for q (B, Hq, Sq, D) of shape {q.shape}.")
    return cast(sink, q.dtype).reshape((1, len(sink), 1, 1))


def _lengths(name: str, what: str, lengths: Any, padded: Value) -> Value:
    """The length of each batch entry, shaped (B or 1, 1, 1, 1)."""
    batch, _, full, _ = padded.shape
    if lengths is None:
        return np.full((1, 1, 1, 1), full)
    lengths = in_range(name, what, lengths, full + 1, f"for an array (B, H, S, D) of shape {padded.shape}")
    if lengths.shape not in ((batch,), (batch, 1, 1, 1)):
        raise ShapeError(f"{name}: {what} must be (B,) = {(batch,)}, but it has shape {lengths.shape}.")
    return lengths.reshape((batch, 1, 1, 1))


def _visible_keys(name: str, x: Operands, options: Options) -> Operands:
    """The band and the lengths, as the range of keys that each query sees."""
    _, _, queries, keys = scores_shape(x)
    left, right = (
        None if options[bound] is None else min(integer(name, bound, options[bound], 0), queries + keys)
        for bound in ("left_bound", "right_bound")
    )
    if options["causal"]:
        if right:
            raise ArgumentError(
                f"{name}: causal=True means right_bound=0, which conflicts with "
                f"right_bound={options['right_bound']}. Give one of them."
            )
        right = 0
    if str(options["alignment"]) not in ("top_left", "bottom_right"):
        raise ArgumentError(f"{name}: alignment must be 'top_left' or 'bottom_right', not {options['alignment']!r}.")
    query_count = _lengths(name, "seq_len_q", options["seq_len_q"], x["q"])
    key_count = _lengths(name, "seq_len_kv", options["seq_len_kv"], x["k"])

    i = np.arange(queries).reshape(1, 1, queries, 1)
    diagonal = i + (key_count - query_count) if options["alignment"] == "bottom_right" else i
    first = 0 if left is None else np.maximum(diagonal - left + 1, 0)
    stop = key_count if right is None else np.minimum(diagonal + right + 1, key_count)
    sees = (i < query_count) & (first < stop)
    return {"first": np.where(sees, first, keys), "stop": np.where(sees, stop, 0)}


def _dropout(name: str, rate: float, x: Operands, options: Options) -> Operands:
    seed, mask = options["seed"], options["dropout_mask"]
    if mask is not None and seed is not None:
        raise ArgumentError(f"{name}: seed and dropout_mask conflict, as both say what to drop. Give one of them.")
    if mask is not None:
        return {"dropout_mask": _per_score(name, "dropout_mask", mask, x)}
    if not rate:
        return {}
    if seed is None:
        raise ArgumentError(f"{name}: dropout={rate} needs an integer `seed`, or a `dropout_mask`.")
    return {
        "stream": streams(
            seed_word(name, "seed", seed), seed_word(name, "offset", options["offset"]), entries=len(x["q"])
        )
    }


def _of_values(name: str, lifted: Lifted) -> Function:
    """`score_mod` as a function of immutable scores and captured values."""
    settle = functools.cache(lifted.settle)

    def score_mod(scores: Value, *values: Value) -> Value:
        modified = numeric(name, "the results of score_mod", lifted.with_values(values)(as_user_value(scores)))
        settle()
        if isinstance(modified, Traced) and not any(isinstance(x, Traced) for x in (scores, *values)):
            raise lifted.missed()
        if modified.shape != scores.shape or modified.dtype.kind == "c":
            raise ShapeError(
                f"{name}: score_mod must be real and elementwise, but it turned scores (B, Hq, Sq, Skv) of "
                f"shape {scores.shape} into {modified.dtype} of shape {modified.shape}."
            )
        return cast(modified, scores.dtype)

    return score_mod


def _scale(name: str, scale: Any, q: Value) -> Value:
    if scale is None:
        return 1 / math.sqrt(max(q.shape[-1], 1))
    (scale,) = reals(name, scale)
    if scale.shape or not np.isfinite(peek(scale)).all():
        raise ArgumentError(f"{name}: scale must be one finite number, not {peek(scale)!r:.60}.")
    return cast(scale, q.dtype) if isinstance(scale, Traced) else float(scale)


def _scaled_queries(x: Operands, scale: Value) -> Value:
    """scale · q, for a traced scale. An unused NaN or inf in q must not reach the scale's derivative."""
    ordinary = np.isfinite(x["q"]) & (x["first"] < x["stop"])
    with np.errstate(invalid="ignore"):
        return np.where(ordinary, x["q"], 0) * scale + np.where(ordinary, 0, x["q"]) * detach(scale)


def prepare(name: str, q: Any, k: Any, v: Any, options: Options) -> tuple[Operands, Settings, Value]:
    """The operands and settings, and the scale if it is traced, in which case q has been multiplied by it."""
    x = _heads(name, q, k, v)
    for flag in ("causal", "alibi"):
        if np.shape(options[flag]) or isinstance(options[flag], str):
            raise ArgumentTypeError(f"{name}: {flag} must be True or False, not {options[flag]!r:.60}.")
    rate = probability(name, "dropout", options["dropout"])
    x |= _visible_keys(name, x, options) | _dropout(name, rate, x, options)
    x |= {what: _per_score(name, what, options[what], x) for what in ("bias", "mask") if options[what] is not None}
    if options["sink"] is not None:
        x["sink"] = _sink(name, options["sink"], x["q"])

    score_mod = options["score_mod"]
    if score_mod is not None:
        if not callable(score_mod):
            raise ArgumentTypeError(f"{name}: score_mod must be a function of the scores, not {score_mod!r:.60}.")
        lifted = Lifted(f"{name}'s score_mod", score_mod)
        score_mod = _of_values(name, lifted)
        x |= {f"captured{i}": value for i, value in enumerate(lifted.values)}

    scale, traced_scale = _scale(name, options["scale"], x["q"]), None
    if isinstance(scale, Traced):
        scale, traced_scale = 1.0, scale
        x["q"] = _scaled_queries(x, traced_scale)
    return x, Settings(scale, bool(options["alibi"]), rate, score_mod), traced_scale
