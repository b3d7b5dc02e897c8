"""The forward and the backward op of attention, with their rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.broadcasting import unbroadcast
from owlad.core.spec import Function, Op, Value
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch, batch_size, map_items, spread
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.nn.arguments import is_differentiated
from owlad.nn.attend import dense, kernels
from owlad.nn.attend.operands import Operands, Settings, is_captured

Names = tuple[str, ...]


def _named(names: Sequence[str], values: Sequence[Value]) -> Operands:
    return dict(zip(names, values, strict=True))


def attend(x: Operands, settings: Settings) -> tuple[Value, Value, Value]:
    """o, total and shift."""
    o, total, shift = _forward(*x.values(), names=tuple(x), settings=settings)
    return o, total, detach(shift)


def _row_products(a: Value, b: Value) -> Value:
    return (a[..., None, :] @ b[..., None])[..., 0]


def _unused_nan_rows_ff(do: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    nan = np.isnan(overlap)
    return nan & ~do.any(axis=-1, keepdims=True) if nan.any() else nan


_unused_nan_rows = build_op("attention_unused_nan_rows", _unused_nan_rows_ff, cores=(1, 1))
"""The rows of o that are not finite and have a zero adjoint, given do and ⟨do, o⟩. They must add 0, not 0·NaN."""


def gradients(
    x: Operands, settings: Settings, wanted: Sequence[str], results: Sequence[Value], do: Value, dtotal: Value
) -> Operands:
    """The gradients in the operands `wanted`, from the results of `attend` and the adjoints of o and total."""
    o, total, shift = results
    with np.errstate(invalid="ignore"):
        overlap = _row_products(do, o)
    counts = (total != 0) & ~(_unused_nan_rows(do, overlap) & (dtotal == 0))
    sees = counts & (x["first"] < x["stop"])
    if is_differentiated(o) or is_differentiated(do):  # The rules of the product must not see NaN rows either.
        overlap = _row_products(np.where(sees, do, 0), np.where(sees, o, 0))
    weight = np.where(sees, 1 / np.where(sees, total, 1), 0)
    # o is a sum over total, so its adjoint adds −⟨do, o⟩ / total to that of total.
    delta = np.where(sees, overlap, 0) * weight - dtotal
    found = {}
    if "sink" in wanted:
        found["sink"] = -unbroadcast(delta * np.exp(np.where(counts, x["sink"] - shift, 0)), x["sink"].shape)
    if others := tuple(name for name in wanted if name != "sink"):
        operands = {name: value for name, value in x.items() if name != "sink"}
        operands |= {"shift": shift, "do": do, "weight": weight, "delta": delta}
        found |= _named(others, _backward(*operands.values(), names=tuple(operands), settings=settings, wanted=others))
    return found


def _forward_df(idxs: Any, cp: Any, args: Any, tangents: Any, names: Names, settings: Settings) -> tuple[Value, ...]:
    def results(*values: Value) -> list[Value]:
        return dense.forward(_named(names, values) | {"shift": detach(cp[2])}, settings, cp[:2])

    return *push_forward(results, args, tangents)[1], None


def _forward_dr(idxs: Any, args: Any, cp: Any, ca: Any, names: Names, settings: Settings) -> list[Value]:
    wanted, (o, total, shift) = [names[i] for i in idxs], cp
    found = gradients(_named(names, args), settings, wanted, (o, total, detach(shift)), ca[0], ca[1])
    return [found[name] for name in wanted]


def _dense_backward(x: Operands, varied: Sequence[str], settings: Settings, wanted: Names) -> Function:
    """The backward op, as a function of the operands `varied`."""

    def backward(*values: Value) -> list[Value]:
        at = x | _named(varied, values)
        pullback = Pullback(
            lambda *inputs: [dense.objective(at | _named(wanted, inputs), settings)], [at[name] for name in wanted]
        )
        return pullback([x["q"].dtype.type(1)], last=True)

    return backward


def _backward_df(idxs: Any, cp: Any, args: Any, tangents: Any, names: Names, **kw: Any) -> tuple[Value, ...]:
    return tuple(push_forward(_dense_backward(_named(names, args), names, **kw), args, tangents)[1])


def _backward_dr(idxs: Any, args: Any, cp: Any, ca: Any, names: Names, **kw: Any) -> list[Value]:
    backward = _dense_backward(_named(names, args), [names[i] for i in idxs], **kw)
    return Pullback(backward, [args[i] for i in idxs])(ca, last=True)


def _for_each_item(score_mod: Function, size: int, entries: int) -> Function:
    """`score_mod`, for the scores of `size` items in one batch, and captured values that are stacked."""

    def mapped(scores: Value, *values: Value) -> Value:
        stacks = [scores.reshape((size, entries, *scores.shape[1:])), *values]
        (modified,) = map_items(lambda *item: [score_mod(*item)], stacks, [True] * len(stacks), Batch(size))
        return modified.reshape(scores.shape)

    return mapped


def _as_more_entries(op: Op, args: Any, batched: Any, names: Names, settings: Settings, **kw: Any) -> tuple[Value, ...]:
    """The batch rule of both ops: the items of a `vmap` join the batch axis B."""
    size, stacks, wanted = batch_size(args, batched), _named(names, spread(args, batched)), kw.get("wanted", ())
    entries = stacks["q"].shape[1]

    def merged(name: str, x: Value, varies: bool) -> Value:
        if is_captured(name):
            return stacks[name]
        if name in ("bias", "mask", "dropout_mask") and not varies and len(x) == 1 and name not in wanted:
            return x
        rest = stacks[name].shape[2:]
        return np.broadcast_to(stacks[name], (size, entries, *rest)).reshape((size * entries, *rest))

    def parted(y: Value) -> Value:
        return y.reshape((size, entries, *y.shape[1:]))

    if settings.score_mod:
        settings = settings._replace(score_mod=_for_each_item(settings.score_mod, size, entries))
    results = op(*map(merged, names, args, batched), names=names, settings=settings, **kw)
    if not wanted:
        return tuple(map(parted, results))
    pairs = zip(wanted, results, strict=True)
    return tuple(y if is_captured(name) else unbroadcast(parted(y), stacks[name].shape) for name, y in pairs)


_forward: Op = build_op(
    "attention",
    lambda *args, names, settings: kernels.forward(_named(names, args), settings),
    _forward_df,
    _forward_dr,
    zeros=False,
    batch=lambda args, batched, **kw: _as_more_entries(_forward, args, batched, **kw),
)
_backward: Op = build_op(
    "attention_backward",
    lambda *args, names, settings, wanted: kernels.backward(_named(names, args), settings, wanted),
    _backward_df,
    _backward_dr,
    zeros=False,
    batch=lambda args, batched, **kw: _as_more_entries(_backward, args, batched, **kw),
)
