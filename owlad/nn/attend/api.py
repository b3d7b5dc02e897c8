"""`attention` and `attention_backward`."""

from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.handles import hold
from owlad.builders.composite import composite
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.nn.arguments import array, reals
from owlad.nn.attend.arguments import prepare
from owlad.nn.attend.operands import is_captured
from owlad.nn.attend.ops import attend, gradients


class AttentionGradients(NamedTuple):
    """The result of `attention_backward`. `dbias` and `dsink` are None without a bias or a sink."""

    dq: Value
    dk: Value
    dv: Value
    dbias: Value
    dsink: Value


@composite
def attention(
    q: Value,
    k: Value,
    v: Value,
    *,
    scale: Value = None,
    bias: Value = None,
    mask: Value = None,
    causal: bool = False,
    left_bound: int | None = None,
    right_bound: int | None = None,
    alignment: str = "top_left",
    alibi: bool = False,
    seq_len_q: Value = None,
    seq_len_kv: Value = None,
    dropout: float = 0.0,
    seed: Value = None,
    offset: Value = 0,
    dropout_mask: Value = None,
    sink: Value = None,
    score_mod: Function | None = None,
    return_stats: bool = False,
) -> Value:
    """dropout(softmax(masks(score_mod(scale·q kᵀ) + bias + ALiBi))) v.

    The value and the gradient are computed in tiles, in memory that is linear in the length, with
    the same bits on every run. Forward mode and higher orders hold all the scores.

    A key or a value may be NaN or inf where it is masked. It then changes no result and no derivative.

    Parameters
    ----------
    q : (B, Hq, Sq, D)
    k : (B, Hk, Skv, D)
    v : (B, Hv, Skv, Dv)
        Hk and Hv divide Hq, and consecutive query heads share a head of k or v.
    scale
        1/√D by default.
    bias, mask
        Both broadcast to (B, Hq, Sq, Skv). The mask is True where a query attends.
    causal, left_bound, right_bound, alignment
        Query i sees key j when i + d − left_bound < j ≤ i + d + right_bound, and causal is
        ``right_bound=0``. d is 0, or for "bottom_right" the key length less the query length.
    alibi
        Add m·(j − i), with a slope m for each head.
    seq_len_q, seq_len_kv : (B,)
        The length of each batch entry. Rows past it, and rows with no key, give 0 and zero gradients.
    dropout, seed, offset, dropout_mask
        The dropout rate, and either the integers `seed` and `offset` or a mask (True keeps).
    sink : (Hq,)
        One more logit for each head, in the softmax's denominator only.
    score_mod
        An elementwise function of the scores, written in NumPy. It is given tiles
        (B, Hq, queries, keys), perhaps in several threads. What it captures is differentiated too.
    return_stats
        Also return each row's log-sum-exp, (B, Hq, Sq, 1). It is −inf for a row with no key or sink.

    Returns
    -------
    (B, Hq, Sq, Dv), or a pair of that and the stats

    Examples
    --------
    >>> q = k = np.zeros((1, 1, 3, 2))
    >>> v = np.array([3.0, 5.0, 10.0]).reshape(1, 1, 3, 1)
    >>> attention(q, k, v, causal=True).ravel()
    array([3., 4., 6.])
    """
    x, settings, _ = prepare("attention", q, k, v, locals())
    o, total, shift = attend(x, settings)
    result = (o, np.where(total == 0, -np.inf, shift + np.log(np.where(total == 0, 1, total)))) if return_stats else o
    # A traced value may have come in through `score_mod` alone, where `composite` does not look.
    return hold(result) if any(map(is_captured, x)) else result


_DEFAULTS = attention.__wrapped__.__kwdefaults__  # type: ignore[attr-defined]


def _saved(what: str, x: Any, shape: tuple[int, ...], layout: str, dtype: np.dtype) -> Value:
    (x,) = reals("attention_backward", x)
    if x.shape != shape:
        raise ShapeError(f"attention_backward: {what} must be {layout} = {shape}, but it has shape {x.shape}.")
    return cast(x, dtype)


@composite
def attention_backward(q: Value, k: Value, v: Value, o: Value, do: Value, stats: Value, **options: Any) -> Any:
    """The gradients of ⟨do, o⟩, from what ``attention(..., return_stats=True)`` returned.

    `owlad.grad` and `owlad.vjp` do this for you, and also reach what `score_mod` captures.

    Parameters
    ----------
    o, do : (B, Hq, Sq, Dv)
        The output, and its adjoint.
    stats : (B, Hq, Sq, 1)
    **options
        The same as were given to `attention`.

    Returns
    -------
    named tuple
        `dq`, `dk`, `dv`, `dbias` and `dsink`, each shaped as its input, or None if there was none.

    Examples
    --------
    >>> q = k = v = np.ones((1, 1, 2, 1))
    >>> o, stats = attention(q, k, v, causal=True, return_stats=True)
    >>> attention_backward(q, k, v, o, np.ones_like(o), stats, causal=True).dv.ravel()
    array([1.5, 0.5])
    """
    if unknown := sorted(options.keys() - _DEFAULTS.keys()):
        raise ArgumentTypeError(f"attention_backward: {unknown[0]!r} is not one of the options {', '.join(_DEFAULTS)}.")
    x, settings, traced_scale = prepare("attention_backward", q, k, v, _DEFAULTS | options)
    rows, dtype = x["q"].shape[:3], x["q"].dtype
    o, do = (_saved(*pair, (*rows, x["v"].shape[3]), "(B, Hq, Sq, Dv)", dtype) for pair in (("o", o), ("do", do)))
    stats = _saved("stats", stats, (*rows, 1), "(B, Hq, Sq, 1)", dtype)

    # With stats for the shift, total is 1. It is written so as to carry the derivative in stats.
    sees = (stats != -np.inf) & (x["first"] < x["stop"])
    stats = np.where(sees, stats, 0)
    shift = detach(stats)
    total = np.where(sees, np.exp(stats - shift), 0)

    given = {"q": q, "k": k, "v": v, "bias": options.get("bias"), "sink": options.get("sink")}
    found = gradients(x, settings, [name for name in given if name in x], (o, total, shift), do, 0)
    if traced_scale is not None:
        found["q"] = found["q"] * traced_scale
    result = AttentionGradients(*(_like(found[name], given[name]) if name in x else None for name in given))
    return hold(result) if any(map(is_captured, x)) else result


def _like(gradient: Value, argument: Any) -> Value:
    argument = array("attention_backward", argument)
    return cast(gradient, argument.dtype if argument.dtype.kind == "f" else gradient.dtype).reshape(argument.shape)
