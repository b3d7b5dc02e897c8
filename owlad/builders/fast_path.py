"""The fast path, for an op on float64 values that one tape alone is tracing.

It peels the user's handles and records the step at once, with a rule that has nothing to broadcast, cast
or mask. It computes what the general path does, and leaves every other case to that.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, Scalar
from owlad.arrays.views import View
from owlad.builders.make_op import attach
from owlad.core.spec import Function, Keywords, Op, Value
from owlad.modes.reverse import DR
from owlad.modes.sweep import Rule, Steps, contributions
from owlad.threads import CHUNKS_FROM, in_chunks

_FLOAT, _DTYPE, _NDARRAY = np.float64, np.dtype(np.float64), np.ndarray
_NUMBERS = frozenset({float, int, _FLOAT})
_PLAIN = frozenset({_FLOAT, _NDARRAY})
_HANDLES = frozenset({Scalar, Array, View})
_NO_KEYWORDS: Keywords = {}


def with_fast_path(general: Op, drs: Sequence[Function] = (), most_axes: int = 64) -> Op:
    """`general`, an op of one or two inputs, trying the fast path first.

    `drs` are its reverse rules for real values, if those are simpler than its spec's. Unless the op is
    pointwise, they must give their inputs' shapes whenever no input has more than `most_axes` axes.
    """
    spec = general.spec
    drs = drs or [dr for dr in (spec.dr, spec.dr_a, spec.dr_b) if dr is not None]
    arity, pointwise, rule = len(drs), spec.pointwise, _rule(drs)
    ff = spec.operator if pointwise and spec.operator else spec.ff  # On scalars, ten times as quick as the ufunc.
    large_ff, large_rule = ff, rule
    if pointwise and not (spec.linear or spec.bilinear):  # Sums and products are bound by memory, and gain nothing.
        large_ff, large_rule = partial(in_chunks, ff), _rule([partial(in_chunks, dr) for dr in drs])

    def op(*args: Value, **kw: Any) -> Value:
        tape, held, entries, constant_array = None, False, 0, False
        parents: tuple[Any, ...] = ()
        primals: tuple[Value, ...] = ()
        for x in args:
            if type(x) in _HANDLES:
                x, held = x.primal, True
            node = None
            if type(x) is DR and (tape is None or tape is x.level):
                tape, node, x = x.level, x.node, x.primal
            if type(x) not in _NUMBERS:
                if type(x) is not _NDARRAY or x.dtype is not _DTYPE or x.ndim > most_axes:
                    return general(*args, **kw)
                entries, constant_array = entries + (x.size or 1), constant_array or node is None
            parents += (node,)
            primals += (x,)
        if tape is None or not tape.open or tape.keeps_sources or len(args) != arity or (kw and pointwise):
            return general(*args, **kw)

        cp = ff(*primals) if not (entries or kw) else (large_ff if entries >= CHUNKS_FROM else ff)(*primals, **kw)
        step = large_rule if entries >= CHUNKS_FROM else rule
        if entries and pointwise and arity == 2 and _is_broadcast(parents, primals, cp):
            step = contributions
        # The tape must choose what to keep of a large array, and copy one of the caller's.
        record = tape.note if constant_array or entries >= tape.forget_from else tape.record
        out = DR(cp, record(spec, step, parents, primals, cp, kw or _NO_KEYWORDS), tape)
        return out if not held else Scalar(out) if type(cp) is _FLOAT or not cp.shape else Array(out)

    return attach(spec, op)


def _is_broadcast(parents: Any, primals: Any, cp: Value) -> bool:
    (left, right), (ap, bp) = parents, primals
    return (left is not None and ap.shape != cp.shape) or (right is not None and bp.shape != cp.shape)


def _rule(drs: Sequence[Function]) -> Rule:
    """A step's rule that calls `drs` directly, unless the adjoint is masked or traced."""
    dr_a, dr_b = drs[0], drs[-1]

    def single(steps: Steps, node: int, ca: Value) -> Any:
        if type(ca) not in _PLAIN:
            return contributions(steps, node, ca)
        return ((steps.parents[node][0], dr_a(steps.args[node][0], steps.outs[node], ca, **steps.keywords[node])),)

    def pair(steps: Steps, node: int, ca: Value) -> Any:
        if type(ca) not in _PLAIN:
            return contributions(steps, node, ca)
        (left, right), (ap, bp), cp = steps.parents[node], steps.args[node], steps.outs[node]
        if left is None:
            return ((right, dr_b(ap, bp, cp, ca)),)
        if right is None:
            return ((left, dr_a(ap, bp, cp, ca)),)
        return (left, dr_a(ap, bp, cp, ca)), (right, dr_b(ap, bp, cp, ca))

    return single if len(drs) == 1 else pair
