"""Parse the C expression on an op's spec, and write it out for given dtypes.

The output is rebuilt from the tokens, so it holds only operands, numbers, operators and maths functions. Along the
way, float32 gets its own functions and constants, integers wrap as NumPy's do, and each product of floats becomes
`OWLAD_MUL`, which a compiler cannot fuse with a sum (see emit/prologue.h).
"""

import functools
import math
import re
from typing import NamedTuple

import numpy as np

from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.c_types import F32, F64, TYPES

_TOKEN = re.compile(
    r"\{\w+\}|[A-Za-z_]\w*|(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?[fF]?|\(\s*(?:double|float|int|long)\s*\)"
    r"|[<>=!]=|//|&&|\|\||\+\+|--|\S",
    re.ASCII,
)

_LEVELS = ("?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "+ -", "* / // %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_SUM, _UNARY, _ATOM = _PRECEDENCE["+"], len(_LEVELS), len(_LEVELS) + 1

# C99's functions with their numbers of arguments. Each has a version for float, with the suffix f.
_FUNCTIONS = {
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"), 1),
    **dict.fromkeys(("atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logb", "sqrt", "cbrt"), 1),
    **dict.fromkeys(("erf", "erfc", "lgamma", "tgamma", "fabs", "floor", "ceil", "rint", "nearbyint", "round"), 1),
    **dict.fromkeys(("atan2", "pow", "hypot", "fmax", "fmin", "fdim", "fmod", "remainder", "copysign", "ldexp"), 2),
    **{"trunc": 1, "nextafter": 2, "fma": 3},
}
_PREDICATES = ("isnan", "isinf", "isfinite", "signbit")
# POSIX's Bessel functions. y0 and y1 cannot be called by name, since outputs have those names.
_BESSEL = {"j0": "jn(0, ", "j1": "jn(1, ", "jn": "jn(", "y0": "yn(0, ", "y1": "yn(1, ", "yn": "yn("}

# Strict C99 has no M_PI, so these are written as numbers.
_CONSTANTS = {
    **{"INFINITY": math.inf, "HUGE_VAL": math.inf, "NAN": math.nan, "M_E": math.e, "M_SQRT2": math.sqrt(2)},
    **{"M_PI": math.pi, "M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_1_PI": 1 / math.pi, "M_2_PI": 2 / math.pi},
    **{"M_LN2": math.log(2), "M_LN10": math.log(10), "M_LOG2E": math.log2(math.e), "M_LOG10E": math.log10(math.e)},
    **{"M_SQRT1_2": math.sqrt(0.5), "M_2_SQRTPI": 2 / math.sqrt(math.pi)},
}


class ExpressionError(ValueError):
    """The text is not an expression that can be compiled."""


class Term(NamedTuple):
    """C text, its dtype (None for a plain C `int`), and the precedence of its outermost operator."""

    text: str
    dtype: np.dtype | None
    precedence: int = _ATOM

    @property
    def kind(self) -> str:
        return "" if self.dtype is None else self.dtype.kind

    def within(self, precedence: int) -> str:
        """The text, in brackets if it binds less tightly than `precedence`."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def number(value: float, dtype: np.dtype) -> Term:
    """A constant in the precision of an op whose result has `dtype`."""
    precision = F32 if dtype == F32 else F64
    with np.errstate(over="ignore", under="ignore"):
        return Term(c_types.operand(precision.type(value), precision), precision)


@functools.lru_cache(maxsize=1024)
def translate(text: str, fields: tuple[tuple[str, Term], ...], dtype: np.dtype) -> str:
    """The C for `text`, whose result has `dtype`. `fields` gives the term for each name in braces."""
    parser = _Parser(text, dict(fields), dtype)
    term = parser.expression()
    parser.expect("")
    return term.text


class _Parser:
    """Precedence climbing. Each method consumes tokens, and returns their translation."""

    def __init__(self, text: str, fields: dict[str, Term], dtype: np.dtype) -> None:
        self.tokens, self.fields = ["", *reversed(_TOKEN.findall(text))], fields
        self.precision = F32 if dtype == F32 else F64

    def accept(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise _unexpected(self.tokens[-1])

    def expression(self, lowest: int = 0) -> Term:
        left = self.unary()
        while (level := _PRECEDENCE.get(self.tokens[-1], -1)) >= lowest:
            symbol = self.tokens.pop()
            left = self.choice(left) if symbol == "?" else self.binary(symbol, left, self.expression(level + 1))
        return left

    def choice(self, condition: Term) -> Term:
        a = self.expression()
        self.expect(":")
        b = self.expression()
        return Term(f"{_truth(condition)} ? {a.within(1)} : {b.text}", _promoted(a, b), 0)

    def binary(self, symbol: str, a: Term, b: Term) -> Term:
        level, dtype = _PRECEDENCE[symbol], _promoted(a, b)
        is_float = "f" in (a.kind, b.kind)
        if symbol in ("&&", "||"):
            return Term(f"{_truth(a)} {symbol} {_truth(b)}", None, level)
        if symbol in ("&", "|", "^"):
            if is_float:
                raise ExpressionError(f"C's {symbol} does not take floats (a power is written pow(a, b))")
            return Term(f"{a.within(_ATOM)} {symbol} {b.within(_ATOM)}", dtype, level)
        if symbol in ("//", "%"):  # C's division of integers, which rounds towards zero, and its remainder.
            if is_float:
                raise _unexpected(symbol)
            return Term(f"{a.within(level)} {symbol[0]} {b.within(level + 1)}", dtype, level)
        if level < _SUM:
            return Term(f"{a.within(_SUM)} {symbol} {b.within(_SUM)}", None, level)
        if symbol == "/" and not is_float:
            raise ExpressionError(f"{a.text} / {b.text} would round to an integer (write a half as 1.0 / 2)")
        if symbol == "*" and is_float:
            return Term(f"OWLAD_MUL{'F' * (dtype == F32)}({a.text}, {b.text})", dtype)
        if dtype is not None and dtype.kind == "i":
            return _wrapping(a, symbol, b, dtype)
        return Term(f"{a.within(level)} {symbol} {b.within(level + 1)}", dtype, level)

    def unary(self) -> Term:
        token = self.tokens[-1]
        if token not in ("-", "+", "!") and not (token.startswith("(") and token.endswith(")")):
            return self.atom()
        self.tokens.pop()
        a = self.unary()
        if token == "+":
            return a
        if token == "!":
            return Term(f"!{a.within(_ATOM)}" if a.kind != "f" else f"({a.within(_SUM)} == 0)", None, _SUM - 1)
        if token != "-":
            kind = token.strip("()").strip()
            return Term(f"({kind}){a.within(_ATOM)}", {"double": F64, "float": F32}.get(kind), _UNARY)
        if a.dtype is not None and a.kind == "i":
            return _wrapping(Term("0", None), "-", a, a.dtype)
        if a.kind == "f" and "{" in a.text:  # gcc would merge a minus into OWLAD_MUL, and lose the sign of a zero.
            return self.binary("*", Term("-1", None), a)
        return Term(f"-{a.within(_ATOM)}", a.dtype, _UNARY)

    def atom(self) -> Term:
        token = self.tokens.pop()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token[:1] == "{" and token[1:-1] in self.fields:
            return self.fields[token[1:-1]]
        if token in _CONSTANTS:
            return number(_CONSTANTS[token], self.precision)
        if re.fullmatch(r"[0-9]{1,9}", token):
            return Term(str(int(token)), None)
        if re.match(r"\.?[0-9]", token):
            return number(float(token.rstrip("fF")), self.precision)
        if token.isidentifier() and self.accept("("):
            return self.call(token)
        raise _unexpected(token)

    def call(self, name: str) -> Term:
        name = name if name in _FUNCTIONS or name[:-1] not in _FUNCTIONS else name.removesuffix("f")
        if not (name in _FUNCTIONS or name in _PREDICATES or name in _BESSEL):
            raise ExpressionError(f"{name} is not one of the floating-point functions of <math.h>")
        arguments = [self.expression()]
        while self.accept(","):
            arguments.append(self.expression())
        self.expect(")")
        if len(arguments) != (count := _FUNCTIONS.get(name, 2 if name in ("jn", "yn") else 1)):
            raise ExpressionError(f"{name} takes {count} argument(s)")
        # C++ overloads these functions, so the arguments are converted to one type here, as C would convert them.
        dtype = np.result_type(
            F64 if name in _BESSEL else self.precision, *[x.dtype for x in arguments if x.kind == "f"]
        )
        text = ", ".join(
            x.text if x.kind == "f" and x.dtype == dtype else f"({TYPES[dtype]}){x.within(_ATOM)}" for x in arguments
        )
        if name in _PREDICATES:
            return Term(f"({name}({text}) != 0)", None)
        if name in _BESSEL:
            return Term(f"{_BESSEL[name]}{text})", dtype)
        return Term(f"{name}{'f' * (dtype == F32)}({text})", dtype)


def _unexpected(token: str) -> ExpressionError:
    return ExpressionError(f"{token!r} is not expected there" if token else "it ends too soon")


def _promoted(a: Term, b: Term) -> np.dtype | None:
    """The dtype in which C combines two terms: the wider float if there is one, or else the wider integer."""
    return max(a, b, key=lambda x: (x.kind == "f", 0 if x.dtype is None else x.dtype.itemsize)).dtype


def _truth(x: Term) -> str:
    """`x` as a condition, in a form about which no compiler warns."""
    return f"{x.within(_SUM)} != 0" if x.kind == "f" else x.text if x.precedence == _SUM - 1 else x.within(_ATOM)


def _wrapping(a: Term, symbol: str, b: Term, dtype: np.dtype) -> Term:
    """Signed overflow is undefined in C, so integer arithmetic is done in the unsigned type."""
    kind = TYPES[dtype]
    return Term(f"({kind})((u{kind}){a.within(_ATOM)} {symbol} (u{kind}){b.within(_ATOM)})", dtype, _UNARY)
