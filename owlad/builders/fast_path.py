"""The fast path, for an op on float64 values that one tape alone is tracing.

It unwraps the user's handles and records the step directly, with a reverse rule that needs no broadcasting,
cast or mask. Its results equal those of the general path, which takes every other case.
"""

from collections.abc import Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, Scalar
from owlad.arrays.views import View
from owlad.builders.make_op import attach
from owlad.core.broadcasting import PLAIN
from owlad.core.spec import Function, Op, Value
from owlad.infinities.reverse import fast_rules
from owlad.modes.reverse import DR, blanks
from owlad.modes.sweep import Rule, Steps, contributions
from owlad.threads import CHUNKS_FROM, in_chunks

_FLOAT, _DTYPE, _NDARRAY = np.float64, np.dtype(np.float64), np.ndarray
_NUMBERS, _HANDLES = frozenset({float, int, _FLOAT}), frozenset({Scalar, Array, View})
_new: Any = object.__new__
_ABSENT = float("nan")  # The default second operand. It is a float, so that it passes the type tests.


def with_fast_path(general: Op, most_axes: int = 0, shortcut: Function | None = None) -> Op:
    """An op that tries the fast path, and otherwise calls `general`, which has one or two inputs.

    The op must be elementwise; or linear, with a `dr` that gives its input's shape; or a product of two arrays,
    whose reverse rules do so for up to `most_axes` axes. A `shortcut` may compute and record a step itself.
    """
    spec: Any = general.spec
    single, pointwise, saturates = spec.dr is not None, spec.pointwise, spec.saturates
    shapes_only = single and spec.linear and not pointwise  # A slice or a sum, whose rule reads no entries.
    ff = large_ff = spec.operator or spec.ff  # On NumPy's scalars, an operator is ten times as quick as its ufunc.
    rule = large_rule = _rule(spec, spec.partials or [None, None])
    if pointwise and not (spec.linear or spec.bilinear):  # Threads do not speed up sums and products.
        large_ff, large_rule = partial(in_chunks, ff), _rule(spec, [partial(in_chunks, df) for df in spec.partials])
    rules = fast_rules(spec, rule, large_rule, contributions)
    rule, small_rule, large_rule = map(spec.choice.fast, rules) if spec.choice else rules

    def op(a: Value, b: Value = _ABSENT, **kw: Any) -> Value:
        tape = left = right = None
        held = type(a) in _HANDLES
        if type(ap := a.primal if held else a) is DR:
            tape, left, ap = ap.level, ap.node, ap.primal
        if (a_is_array := type(ap) not in _NUMBERS) and (type(ap) is not _NDARRAY or ap.dtype is not _DTYPE):
            return general(a, **kw) if b is _ABSENT else general(a, b, **kw)
        if b_is_array := type(bp := b) not in _NUMBERS:
            if type(b) in _HANDLES:
                bp, held = b.primal, True
            if type(bp) is DR and (tape is None or tape is bp.level):
                tape, right, bp = bp.level, bp.node, bp.primal
            if (b_is_array := type(bp) not in _NUMBERS) and (type(bp) is not _NDARRAY or bp.dtype is not _DTYPE):
                tape = None
        if tape is None or not tape.fast or single is not (b is _ABSENT) or (kw and not shapes_only):
            return general(a, **kw) if b is _ABSENT else general(a, b, **kw)

        if not (a_is_array or b_is_array or kw):
            cp, parents, args = (ff(ap), (left,), (ap,)) if single else (ff(ap, bp), (left, right), (ap, bp))
            node = tape.record(spec, contributions if saturates and not isfinite(cp) else rule, parents, args, cp, kw)
        elif shapes_only:
            cp = ff(ap, **kw)
            kept = cp if cp.size < tape.forget_from else blanks(cp.shape)[0]
            node = tape.record(spec, rule, (left,), blanks(ap.shape), kept, kw)
        else:
            parents, args = ((left,), (ap,)) if single else ((left, right), (ap, bp))
            size = ap.size if a_is_array else bp.size
            # `note` copies an array of the caller's, and chooses what to keep of a large one.
            must_note = size >= tape.forget_from or (a_is_array and left is None) or (b_is_array and right is None)
            if pointwise and not must_note and (right is None or (left is None and b_is_array)):  # Array and number.
                node = tape.record(spec, small_rule, parents, args, cp := ff(*args), kw)
            elif shortcut and (done := shortcut(spec, tape, parents, args)):
                cp, node = done
            else:
                cp, step = (large_ff(*args), large_rule) if size >= CHUNKS_FROM else (ff(*args), small_rule)
                if not pointwise:
                    step = step if max(ap.ndim, bp.ndim) <= most_axes else contributions
                    must_note |= bp.size >= tape.forget_from
                elif (left is not None and ap.shape != cp.shape) or (right is not None and bp.shape != cp.shape):
                    step = contributions  # It sums over the axes that were broadcast.
                record = tape.note if must_note or cp.size >= tape.forget_from else tape.record
                node = record(spec, step, parents, args, cp, kw)

        out = _new(DR)  # Calling the constructors would add a sixth to a scalar op's time.
        out.primal, out.node, out.level = cp, node, tape
        if not held:
            return out
        if type(cp) is not _FLOAT and cp.shape:
            return Array(out)
        handle = _new(Scalar)
        handle.primal = out
        return handle

    op.__wrapped__ = general  # type: ignore[attr-defined]
    return attach(spec, op)


def _rule(spec: Any, dfs: Sequence[Any]) -> Rule:
    """A step's rule, for an adjoint that is neither masked nor traced. An elementwise op's `dfs` serve as its `dr`."""
    df_da, df_db, dr = dfs[0], dfs[-1], spec.dr
    if not spec.pointwise:
        df_da, df_db = (
            lambda cp, ap, ca, bp: spec.dr_a(ap, bp, cp, ca),
            lambda cp, ap, bp, ca: spec.dr_b(ap, bp, cp, ca),
        )

    def single(steps: Steps, node: int, ca: Value) -> Any:
        if type(ca) not in PLAIN:
            return contributions(steps, node, ca)
        (parent,), (ap,), cp, kw = steps.parents[node], steps.args[node], steps.outs[node], steps.keywords[node]
        return ((parent, df_da(cp, ap, ca) if spec.pointwise else dr(ap, cp, ca, **dict(kw))),)

    def pair(steps: Steps, node: int, ca: Value) -> Any:
        if type(ca) not in PLAIN:
            return contributions(steps, node, ca)
        (left, right), (ap, bp), cp = steps.parents[node], steps.args[node], steps.outs[node]
        if left is None:
            return ((right, df_db(cp, ap, bp, ca)),)
        if right is None:
            return ((left, df_da(cp, ap, ca, bp)),)
        return (left, df_da(cp, ap, ca, bp)), (right, df_db(cp, ap, bp, ca))

    return pair if dr is None else single
