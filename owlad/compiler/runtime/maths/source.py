"""The C source of the maths functions, and calls of them."""

import functools
import re
from collections.abc import Collection
from importlib import resources

import numpy as np

from owlad.compiler.runtime.maths.tables import CONSTANTS, POLYNOMIALS

LIMITED = ("sin", "cos", "tan")
"""These take the address of a flag first. They set it if the argument is too large for them."""

FUNCTIONS = (
    *LIMITED,
    *("sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "erf", "erfc"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "pow", "hypot", "atan2"),
)

_CALL = re.compile(rf"\b({'|'.join(FUNCTIONS)})(f?)\(")
_OWN_CALL = re.compile(rf"\bowlad_({'|'.join(FUNCTIONS)})f?\(")
_PRECISIONS: dict[str, tuple[np.finfo, str]] = {
    "double": (np.finfo(np.float64), ""),
    "float": (np.finfo(np.float32), "f"),
}


def called(code: str) -> set[str]:
    """The FUNCTIONS that `code` calls, under the C library's names, such as expf."""
    return {name + suffix for name, suffix in _CALL.findall(code)}


def is_needed_by(code: str) -> bool:
    """Whether `code` calls any of owlad's functions."""
    return _OWN_CALL.search(code) is not None


def with_own(expression: str, names: Collection[str]) -> str:
    """`expression` with owlad's functions in place of those `names`. The flag is a variable called `huge`."""

    def own(call: re.Match[str]) -> str:
        return f"owlad_{call[0]}{'&huge, ' * (call[1] in LIMITED)}" if call[1] + call[2] in names else call[0]

    return _CALL.sub(own, expression)


@functools.cache
def definitions() -> str:
    """The functions for double and then those for float, which leave no macro behind."""
    lines = []
    for kind in _PRECISIONS:
        macros = _macros(kind)
        lines += [f"#define {name} {text}" for name, text in macros.items()]
        lines += [_read("parts.h"), *(_horner(*entry) for entry in POLYNOMIALS[kind].items())]
        lines += map(_read, ("exponentials.h", "logarithms.h", "circular.h"))
        lines += [f"#undef {name.partition('(')[0]}" for name in macros]
    return "\n".join(lines)


def _read(file: str) -> str:
    """A file without its comments, whose symbols the locale may be unable to write."""
    return re.sub(r"/\*.*?\*/", "", resources.files(__package__).joinpath(file).read_text("utf-8"), flags=re.DOTALL)


def _macros(kind: str) -> dict[str, object]:
    info, suffix = _PRECISIONS[kind]
    numbers = {"INTEGRAL": 2.0**info.nmant, "ROUNDER": 1.5 * 2**info.nmant, **CONSTANTS[kind]}
    return {
        "real": kind,
        "word": f"uint{info.bits}_t",
        "INLINE": "static inline __attribute__((always_inline))",
        "F(name)": f"owlad_##name{'##f' * len(suffix)}",
        "LIBM(name)": f"__builtin_##name{'##f' * len(suffix)}",
        "DIGITS": info.nmant,
        "BIAS": info.maxexp - 1,
        **{name: f"({x!r}{suffix})" for name, x in numbers.items()},
    }


def _horner(name: str, coefficients: str) -> str:
    value, *others = coefficients.split()
    for coefficient in others:
        value = f"F(mul_add)({value}, x, {coefficient})"
    return f"INLINE real F({name}_polynomial)(real x) {{ return {value}; }}"
