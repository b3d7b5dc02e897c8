"""The fast path: an elementwise op, a slice or a sum of float64 values that one tape alone is tracing.

It peels the user's handle and records in one step, and marks the node as lean for the sweep.
It computes what the general path does, and leaves every other case to it.
"""

import operator
from typing import Any

import numpy as np

from owlad.builders.handle import Array, Scalar, View
from owlad.builders.level import Keywords, bind
from owlad.builders.registry import Function, Value
from owlad.builders.reverse import DR, FORGET_FROM, Blank, Node, Tape
from owlad.builders.spec import Spec

_F64, _DTYPE = np.float64, np.dtype(np.float64)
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


def unary(spec: Spec, general: Function) -> Function:
    """The op of one operand, trying the fast path before `general`."""
    ff, partials = _OPERATORS.get(spec.ff, spec.ff), spec.partials

    def op(a: Value) -> Value:
        if type(a) not in _HANDLES or type(x := a.primal) is not DR or not (tape := x.level).fast:
            return general(a)
        ap = x.primal
        if type(ap) is _F64:
            cp = ff(ap)
            tape.record(node := Node(spec, (x.node,), (ap,), cp, _NO_KEYWORDS, partials))
            return Scalar(DR(cp, node, tape))
        if type(ap) is not np.ndarray or ap.dtype is not _DTYPE or not ap.shape:
            return general(a)
        return _record_array(spec, tape, (x.node,), [ap], ff(ap))

    return op


def binary(spec: Spec, general: Function) -> Function:
    """The op of two operands, trying the fast path before `general`."""
    ff, partials = _OPERATORS.get(spec.ff, spec.ff), spec.partials

    def op(a: Value, b: Value) -> Value:
        tape = left = right = None
        ap, bp = a, b
        if type(a) in _HANDLES and type(x := a.primal) is DR:
            tape, left, ap = x.level, x.node, x.primal
        if type(b) in _HANDLES and type(x := b.primal) is DR and (tape is None or tape is x.level):
            tape, right, bp = x.level, x.node, x.primal
        if tape is None or not tape.fast:
            return general(a, b)
        if type(ap) in _NUMBERS and type(bp) in _NUMBERS:
            cp = ff(ap, bp)
            tape.record(node := Node(spec, (left, right), (ap, bp), cp, _NO_KEYWORDS, partials))
            return Scalar(DR(cp, node, tape))
        for p in (ap, bp):
            if type(p) not in _NUMBERS and (type(p) is not np.ndarray or p.dtype is not _DTYPE or not p.shape):
                return general(a, b)
        return _record_array(spec, tape, (left, right), [ap, bp], ff(ap, bp))

    return op


def linear(spec: Spec, transpose: Function) -> Function:
    """``(a, keywords) -> op(a, **keywords)`` for a linear op whose `transpose` gives the shape of `a`."""
    ff, lean = spec.ff, (lambda ca, cp, ap, **kw: transpose(ca, ap, **kw),)

    def apply(a: Value, kw: Keywords) -> Value:
        if (
            type(a) is not DR
            or not (tape := a.level).fast
            or type(ap := a.primal) is not np.ndarray
            or ap.dtype is not _DTYPE
        ):
            return bind(spec, (a,), kw)
        cp, parent = ff(ap, **kw), a.node
        tape.record(node := Node(spec, (parent,), (parent.out,), cp if cp.size < FORGET_FROM else Blank(cp), kw, lean))
        return DR(cp, node, tape)

    return apply


def _record_array(spec: Spec, tape: Tape, parents: Any, primals: list[Value], cp: np.ndarray) -> Array:
    lean, keep_all = spec.partials, cp.size < FORGET_FROM
    for parent, p in zip(parents, primals):  # noqa: B905 (the keyword costs more than the loop)
        if parent is None:
            keep_all = keep_all and type(p) is not np.ndarray
        elif p.shape != cp.shape:
            lean = None
    if keep_all:
        tape.record(node := Node(spec, parents, primals, cp, _NO_KEYWORDS, lean))
    else:
        node = tape.note(spec, parents, primals, cp, _NO_KEYWORDS)
        node.lean = lean
    return Array(DR(cp, node, tape))
