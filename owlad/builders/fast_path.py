"""The fast path: an elementwise op, a product, a slice or a sum of float64 values that one tape alone is tracing.

It peels the user's handle and records in one step, and marks the node as lean for the sweep.
It computes what the general path does, and leaves every other case to it.
"""

import operator
from functools import partial
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, Scalar, View
from owlad.builders.chunks import CHUNKS_FROM, in_chunks
from owlad.core.level import Keywords, bind
from owlad.core.spec import Spec
from owlad.modes.reverse import DR, FORGET_FROM, Blank, Node
from owlad.tracing.registry import Function, Value

_F64, _DTYPE, _NDARRAY = np.float64, np.dtype(np.float64), np.ndarray
_NUMBERS = frozenset({float, int, _F64})
_HANDLES = frozenset({Scalar, Array, View})
_NO_KEYWORDS: dict[str, Any] = {}

# On NumPy's scalars an operator is ten times as quick as its ufunc.
_OPERATORS: dict[Any, Function] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
}


def _for_arrays(spec: Spec, ff: Function) -> tuple[Function, Any]:
    """The value and the partials for arrays that are not small. Sums and products are bound by memory."""
    if spec.linear or spec.bilinear:
        return ff, spec.partials
    return partial(in_chunks, ff), [partial(in_chunks, rule) for rule in spec.partials or ()]


def unary(spec: Spec, general: Function) -> Function:
    """The op of one operand, trying the fast path before `general`."""
    ff, partials = _OPERATORS.get(spec.ff, spec.ff), spec.partials
    large_ff, large_partials = _for_arrays(spec, ff)

    def op(a: Value) -> Value:
        if type(a) not in _HANDLES or type(x := a.primal) is not DR or not (tape := x.level).fast:
            return general(a)
        if type(ap := x.primal) is not _F64 and (type(ap) is not _NDARRAY or ap.dtype is not _DTYPE):
            return general(a)
        if type(ap) is _F64 or ap.size < FORGET_FROM:
            cp = ff(ap)
            tape.record(node := Node(spec, (x.node,), (ap,), cp, _NO_KEYWORDS, partials))
        else:
            cp = large_ff(ap)
            node = tape.note(spec, (x.node,), [ap], cp, _NO_KEYWORDS, large_partials)
        return (Scalar if type(cp) is _F64 else Array)(DR(cp, node, tape))

    return op


def binary(spec: Spec, general: Function) -> Function:
    """The op of two operands, trying the fast path before `general`."""
    ff, partials = _OPERATORS.get(spec.ff, spec.ff), spec.partials
    large_ff, large_partials = _for_arrays(spec, ff)

    def op(a: Value, b: Value) -> Value:
        tape = left = right = None
        ap, bp = a, b
        if type(a) in _HANDLES and type(x := a.primal) is DR:
            tape, left, ap = x.level, x.node, x.primal
        if type(b) in _HANDLES and type(x := b.primal) is DR and (tape is None or tape is x.level):
            tape, right, bp = x.level, x.node, x.primal
        if tape is None or not tape.fast:
            return general(a, b)
        a_is_array, b_is_array = type(ap) not in _NUMBERS, type(bp) not in _NUMBERS
        if not (a_is_array or b_is_array):
            cp = ff(ap, bp)
            tape.record(node := Node(spec, (left, right), (ap, bp), cp, _NO_KEYWORDS, partials))
            return Scalar(DR(cp, node, tape))

        if (a_is_array and (type(ap) is not _NDARRAY or ap.dtype is not _DTYPE)) or (
            b_is_array and (type(bp) is not _NDARRAY or bp.dtype is not _DTYPE)
        ):
            return general(a, b)
        large = (ap if a_is_array else bp).size >= CHUNKS_FROM
        cp, lean = (large_ff(ap, bp), large_partials) if large else (ff(ap, bp), partials)
        shape = cp.shape
        if (left is not None and ap.shape != shape) or (right is not None and bp.shape != shape):
            lean = None
        # The tape must choose what to keep of a large array, and copy one of the caller's.
        if cp.size >= FORGET_FROM or (a_is_array and left is None) or (b_is_array and right is None):
            node = tape.note(spec, (left, right), [ap, bp], cp, _NO_KEYWORDS, lean)
        else:
            tape.record(node := Node(spec, (left, right), (ap, bp), cp, _NO_KEYWORDS, lean))
        return (Array if shape else Scalar)(DR(cp, node, tape))

    return op


def product(spec: Spec, general: Function, dr_a: Function, dr_b: Function) -> Function:
    """A product of vectors and matrices, whose rules give their operands' shapes."""
    lean = (lambda ca, cp, ap, bp: dr_a(ap, bp, cp, ca), lambda ca, cp, ap, bp: dr_b(ap, bp, cp, ca))

    def op(a: Value, b: Value) -> Value:
        tape, parents, primals = None, [], []
        for operand in (a, b):
            x: Value = operand.primal if type(operand) in _HANDLES else None
            traced = type(x) is DR and x.level.fast and (tape is None or tape is x.level)
            tape, parent, p = (x.level, x.node, x.primal) if traced else (tape, None, operand)
            if type(p) is not _NDARRAY or p.dtype is not _DTYPE or p.ndim > 2:
                return general(a, b)
            parents.append(parent)
            primals.append(p)
        if tape is None:
            return general(a, b)
        cp = spec.ff(*primals)
        return (Array if cp.shape else Scalar)(DR(cp, tape.note(spec, parents, primals, cp, _NO_KEYWORDS, lean), tape))

    return op


def linear(spec: Spec, transpose: Function) -> Function:
    """``(a, keywords) -> op(a, **keywords)`` for a linear op whose `transpose` gives the shape of `a`."""
    ff, lean = spec.ff, (transpose,)

    def apply(a: Value, kw: Keywords) -> Value:
        if (
            type(a) is not DR
            or not (tape := a.level).fast
            or type(ap := a.primal) is not _NDARRAY
            or ap.dtype is not _DTYPE
        ):
            return bind(spec, (a,), kw)
        cp, parent = ff(ap, **kw), a.node
        tape.record(node := Node(spec, (parent,), (parent.out,), cp if cp.size < FORGET_FROM else Blank(cp), kw, lean))
        return DR(cp, node, tape)

    return apply
