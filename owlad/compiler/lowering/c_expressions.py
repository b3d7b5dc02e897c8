"""The C expression that computes one entry of an elementwise op."""

import contextlib
import inspect
import numbers
import re
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import CONSTANT, Node
from owlad.compiler.lowering.c_parser import ExpressionError, Term, number, translate
from owlad.compiler.lowering.c_types import I64, TYPES
from owlad.core.spec import Op
from owlad.errors import CompileError
from owlad.maths.forms import C

_SLOW = re.compile(r"\b(?!fabs|copysign)[a-z_0-9]+\(")
_OPERAND, _KEYWORD = re.compile(r"\{(\d+)\}"), re.compile(r"\{([^\d}][^}]*)\}")


def _for_kind(c: C, dtype: np.dtype) -> Any:
    return c.floats if dtype.kind == "f" else c.integers if dtype.kind == "i" else c.booleans


def combiner(op: Op, dtype: np.dtype) -> str:
    """The expression of an op that a loop accumulates with, such as a sum's `add`."""
    return translate(_for_kind(op.spec.c, dtype), (("0", Term("{0}", dtype)), ("1", Term("{1}", dtype))), dtype)


def form(node: Node) -> tuple[str, list[tuple[Node, np.dtype]]] | None:
    """An elementwise op's expression, and each operand that it reads with the dtype to cast it to."""
    c = C(node.spec.c) if isinstance(node.spec.c, str) else node.spec.c
    if c is None or (text := _for_kind(c, node.dtype)) is None:
        return None
    if callable(text):
        text = text(*[x.value if x.spec is CONSTANT and not x.shape else None for x in node.args])
    dtypes = c.operands(node.dtype, _common_dtype(node)) if c.operands else [node.dtype] * len(node.args)
    read = sorted(set(map(int, _OPERAND.findall(text))))
    if any(i >= len(dtypes) or dtypes[i] is None or np.dtype(dtypes[i]) not in TYPES for i in read):
        return None
    keywords = {name: _keyword(node, name) for name in _KEYWORD.findall(text)}
    if not all(isinstance(value, (numbers.Real, np.bool_)) for value in keywords.values()):
        return None
    # A user's expression must name each keyword, since any of them may change the value.
    if not node.spec.builtin and not (node.kw.keys() <= keywords.keys() and _is_broadcast(node)):
        return None
    operands = [(node.args[i], np.dtype(dtypes[i])) for i in read]
    fields = [(str(i), Term(f"{{{k}}}", operands[k][1])) for k, i in enumerate(read)]
    fields += [(name, number(value, node.dtype)) for name, value in keywords.items()]
    try:
        return translate(text, tuple(fields), node.dtype), operands
    except ExpressionError as error:
        raise CompileError(
            f"The op {node.spec.label!r} cannot be compiled from c={text!r}: {error}. Write it with numbers, "
            "arithmetic, comparisons, ?: and the functions of <math.h>, or leave `c` out."
        ) from None


def _keyword(node: Node, name: str) -> Any:
    """The value of a keyword in this call, or else its default in `ff`."""
    if name not in node.kw:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return inspect.signature(node.spec.ff).parameters[name].default
    return node.kw.get(name)


def _is_broadcast(node: Node) -> bool:
    """Whether the result has the shape of the operands broadcast together, as a loop over entries assumes."""
    with contextlib.suppress(ValueError):
        return np.broadcast_shapes(*[x.shape for x in node.args]) == node.shape
    return False


def _common_dtype(node: Node) -> np.dtype | None:
    common = np.result_type(*[x.value if x.spec is CONSTANT else x.dtype for x in node.args])
    if common.kind != "i":
        return common
    # NumPy compares integers exactly, whatever their width.
    return I64 if all(-(2**63) <= x.value < 2**63 for x in node.args if type(x.value) is int) else None


def is_slow(text: str) -> bool:
    """Whether an expression calls a function, and so is better stored than computed twice."""
    return _SLOW.search(text) is not None
