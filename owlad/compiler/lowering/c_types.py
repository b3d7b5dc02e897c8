"""The C expression for each elementwise op, shared by the C and the CUDA emitters."""

import math
import re
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import CONSTANT, Node

BOOL, F32, F64, I64 = map(np.dtype, (bool, np.float32, np.float64, np.int64))

TYPES = {F64: "double", F32: "float", I64: "int64_t", np.dtype(np.int32): "int32_t", BOOL: "uint8_t"}

LIBM = {
    **{name: name for name in "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc".split()},  # noqa: SIM905
    **{name: name for name in "exp exp2 expm1 log log2 log10 log1p cbrt pow hypot atan2".split()},  # noqa: SIM905
}
"""The ops that are a function of C's maths library."""

# {0}, {1}… are the operands, already cast. `@` marks a function that takes the suffix f for floats.
_ANY_NUMBER = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "sqr": "{0} * {0}",
    "relu": "{0} < 0 ? 0 : {0}",
    "max2": "({0} > {1}) | ({0} != {0}) ? {0} : {1}",
    "min2": "({0} < {1}) | ({0} != {0}) ? {0} : {1}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}",
}
_FLOAT = {
    **{
        label: f"{name}@({{0}}, {{1}})" if name in ("pow", "hypot", "atan2") else f"{name}@({{0}})"
        for label, name in LIBM.items()
    },
    **{name: f"{name}@({{0}})" for name in ("sqrt", "floor", "ceil", "rint", "trunc")},
    "div": "{0} / {1}",
    "reciprocal": "1 / {0}",
    "abs": "fabs@({0})",
    "sigmoid": "1 / (1 + exp@(-{0}))",
    "softplus": "({0} < 0 ? 0 : {0}) + log1p@(exp@(-fabs@({0})))",
    "softsign": "{0} / (1 + fabs@({0}))",
    "sech2": "owlad_sech2@({0})",
    "logaddexp": "({0} > {1} ? {0} : {1}) + log1p@(exp@({0} == {1} ? 0 : -fabs@({0} - {1})))",
    "remainder": "owlad_remainder@({0}, {1})",
    "floor_divide": "owlad_floor_divide@({0}, {1})",
    "one_minus_square": "(1 - {0}) * (1 + {0})",
    "gap": "{0} == {1} ? 0 : {0} - {1}",
    "gate": "{1} == 0 ? 0 : {0} * {1}",
    "share": "{0} > {1} ? 1.0f : {0} == {1} ? 0.5f : 0.0f",
}
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_TESTS = {
    **{label: f"{{0}} {sign} {{1}}" for label, sign in _COMPARISONS.items()},
    "isnan": "{0} != {0}",
    "isinf": "fabs({0}) == INFINITY",
    "isfinite": "fabs({0}) < INFINITY",
    "signbit": "copysign(1.0, {0}) < 0",
}
_LOGIC = {
    **dict.fromkeys(("logical_and", "bitwise_and", "mul", "min2"), "{0} & {1}"),
    **dict.fromkeys(("logical_or", "bitwise_or", "add", "max2"), "{0} | {1}"),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), "{0} ^ {1}"),
    **dict.fromkeys(("logical_not", "invert"), "!{0}"),
}
_INTEGER = {"max2": "{0} > {1} ? {0} : {1}", "min2": "{0} < {1} ? {0} : {1}", "abs": "{0} < 0 ? -{0} : {0}"}
_FORMS = {"b": _LOGIC, "i": _ANY_NUMBER | _INTEGER, "f": _ANY_NUMBER | _FLOAT}


def _product(n: int) -> str:
    """{0} to a positive power, by squaring. The compiler shares the repeated halves."""
    return "{0}" if n == 1 else f"({_product(n // 2)} * {_product(n // 2)}{' * {0}' * (n % 2)})"


_POWERS = {0: "1", 0.5: "sqrt@({0})"} | {n: "1 / " * (n < 0) + _product(abs(n)) for n in range(-16, 17) if n}

HELPERS = {
    "owlad_sech2": "T owlad_sech2@(T a) { T e = exp@(-2 * fabs@(a)); return 4 * e / ((1 + e) * (1 + e)); }",
    "owlad_floor_divide": (
        "T owlad_floor_divide@(T a, T b) { T r = fmod@(a, b); "
        "return b == 0 ? a / b : rint@((a - r) / b) - (r != 0 && (r < 0) != (b < 0)); }"
    ),
    "owlad_remainder": (
        "T owlad_remainder@(T a, T b) { T r = fmod@(a, b); "
        "return r == 0 ? copysign@((T)0, b) : (r < 0) != (b < 0) ? r + b : r; }"
    ),
}
"""Functions that forms call, for the C type T."""

REDUCTIONS = {
    "sum": ("add", 0),
    "prod": ("mul", 1),
    "max": ("max2", -math.inf),
    "min": ("min2", math.inf),
    "any": ("add", 0),
    "all": ("mul", 1),
}
"""For each reduction, the op that combines two entries and its neutral value."""

_SLOW = re.compile(r"\b(?!fabs)[a-z_0-9]+\(")


def for_dtype(text: str, dtype: np.dtype) -> str:
    """A form or a helper, with the functions and the type for `dtype`."""
    return re.sub(r"\bT\b", TYPES[dtype], text).replace("@", "f" if dtype == F32 else "")


def combiner(label: str, dtype: np.dtype) -> str:
    """The form of add, mul, max2 or min2."""
    return _FORMS[dtype.kind][label]


def form(node: Node) -> tuple[str, list[np.dtype]] | None:
    """An elementwise op's expression, and the dtype that each operand is cast to first."""
    label, dtype, count = node.label, node.dtype, len(node.args)
    if label == "cast":
        return "{0}", [dtype]
    if label == "where":
        return "{0} ? {1} : {2}", [BOOL, dtype, dtype]
    if node.kw:
        return None
    if label in _TESTS:
        common = np.result_type(*[x.value if x.spec is CONSTANT else x.dtype for x in node.args])
        if common.kind == "i":  # NumPy compares integers exactly, whatever their width.
            common = I64 if all(abs(x.value) < 2**63 for x in node.args if type(x.value) is int) else None
        return (
            (_TESTS[label], [common if label in _COMPARISONS else F64] * count)
            if common is not None and common in TYPES
            else None
        )
    text = _FORMS[dtype.kind].get(label)
    if label == "pow" and text and node.args[1].spec is CONSTANT and not node.args[1].shape:
        text = _POWERS.get(node.args[1].value, text)
    return None if text is None else (text.replace("@", "f" if dtype == F32 else ""), [dtype] * count)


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
