"""C's types and constants, and the expression that an elementwise op's spec gives for one entry."""

import math
import numbers
import re
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import CONSTANT, Node
from owlad.core.spec import Op
from owlad.maths.forms import C

BOOL, F32, F64, I64 = map(np.dtype, (bool, np.float32, np.float64, np.int64))

TYPES = {F64: "double", F32: "float", I64: "int64_t", np.dtype(np.int32): "int32_t", BOOL: "uint8_t"}

# The functions of <math.h>, each of which has a form for floats with the suffix f.
_MATHS = re.compile(
    r"\b(a?(?:sin|cos|tan)h?|atan2|erfc?|exp(?:2|m1)?|log(?:2|10|1p)?|cbrt|sqrt|pow|hypot|[lt]gamma"
    r"|floor|ceil|rint|round|trunc|fabs|fma|fmax|fmin|fmod|copysign)\("
)
_SLOW = re.compile(r"\b(?!fabs|copysign)[a-z_0-9]+\(")
_OPERAND, _KEYWORD = re.compile(r"\{(\d+)\}"), re.compile(r"\{([^\d}][^}]*)\}")


def _expressions(c: C | str) -> C:
    return C(c) if isinstance(c, str) else c


def _for_kind(c: C, dtype: np.dtype) -> Any:
    return c.floats if dtype.kind == "f" else c.integers if dtype.kind == "i" else c.booleans


def combiner(op: Op, dtype: np.dtype) -> str:
    """The expression of an op that a loop accumulates with, such as a sum's `add`."""
    return _for_kind(op.spec.c, dtype)


def form(node: Node) -> tuple[str, list[tuple[Node, np.dtype]]] | None:
    """An elementwise op's expression, and each operand that it reads with the dtype to cast it to."""
    if node.spec.c is None or (text := _for_kind(c := _expressions(node.spec.c), node.dtype)) is None:
        return None
    if callable(text):
        text = text(*[x.value if x.spec is CONSTANT and not x.shape else None for x in node.args])
    dtypes = c.operands(node.dtype, _common_dtype(node)) if c.operands else [node.dtype] * len(node.args)
    read = sorted(set(map(int, _OPERAND.findall(text))))
    if any(i >= len(dtypes) or dtypes[i] is None or np.dtype(dtypes[i]) not in TYPES for i in read):
        return None
    # A user's expression must name each keyword, since any of them may change the value.
    if not node.spec.builtin and set(_KEYWORD.findall(text)) != node.kw.keys():
        return None
    if not all(isinstance(node.kw[name], numbers.Real) for name in _KEYWORD.findall(text)):
        return None
    text = _MATHS.sub(r"\1f(", text) if node.dtype == F32 else text
    text = _KEYWORD.sub(lambda found: literal(node.kw[found[1]], node.dtype), text)
    text = _OPERAND.sub(lambda found: f"{{{read.index(int(found[1]))}}}", text)
    return text, [(node.args[i], np.dtype(dtypes[i])) for i in read]


def _common_dtype(node: Node) -> np.dtype | None:
    common = np.result_type(*[x.value if x.spec is CONSTANT else x.dtype for x in node.args])
    if common.kind != "i":
        return common
    # NumPy compares integers exactly, whatever their width.
    return I64 if all(abs(x.value) < 2**63 for x in node.args if type(x.value) is int) else None


def is_slow(text: str) -> bool:
    """Whether a form calls a function, and so is better stored than computed twice."""
    return _SLOW.search(text) is not None


def literal(value: Any, dtype: np.dtype) -> str:
    """A C constant of `dtype`."""
    if dtype.kind != "f":
        limit = np.iinfo(np.int64 if dtype == BOOL else dtype)
        whole = int(min(max(value, limit.min), limit.max))
        return f"({whole + 1} - 1)" if whole == limit.min else f"({whole})" if whole < 0 else str(whole)
    number = float(value)
    text = (
        "NAN" if math.isnan(number) else "INFINITY" if math.isinf(number) else repr(abs(number)) + "f" * (dtype == F32)
    )
    return f"(-{text})" if math.copysign(1, number) < 0 else text
