"""Numbers, arrays and expressions as short text."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.emit.escaping import one_line
from owlad.core.level import peek
from owlad.core.spec import Spec, Value
from owlad.maths.forms import Rearranged, Selected, Written
from owlad.maths.ops.index_operands import Slot, assemble

WHOLE_UP_TO = 4
"""The most entries of an array that are all shown."""

_MOST_OPERANDS = 6
_WORDING = ("name", "argument", "given")  # Keywords by which owlad's ops word their errors.
_LITERALS = (Number, str, slice, NoneType, EllipsisType, Slot, np.dtype, np.generic, np.ndarray)
_COMPARISON, _SUM, _PRODUCT, _NEGATION, _POWER, _ATOM = range(6)
_BINDINGS = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "@": _PRODUCT, "**": _POWER}


class Name(NamedTuple):
    """A step's value or, if `derivative` is set, its tangent or adjoint."""

    step: int
    derivative: bool = False


class Expression(NamedTuple):
    """An op applied to operands, each a Name, an Expression or a constant. `output` picks one of several."""

    spec: Spec
    operands: Sequence[Any]
    kw: dict[str, Any]
    output: int | None = None


class Invocation(NamedTuple):
    """A call of a library's function. An argument is a Name, a constant, some text, or a list of those.

    `result` says which of the call's values is meant, as in "S of {}". `captured` are the values that it reads
    in other ways, as through a closure.
    """

    function: str
    arguments: Sequence[Any]
    kw: dict[str, Any]
    result: str = "{}"
    captured: Sequence[Name] = ()


def names_in(x: Any) -> Iterator[Name]:
    """The names in an expression, from left to right."""
    if type(x) is Name:
        yield x
    elif type(x) is Expression:
        yield from names_in(list(x.operands))
    elif type(x) is Invocation:
        yield from names_in([*x.arguments, *x.kw.values()])
    elif type(x) is list:
        for item in x:
            yield from names_in(item)


def is_hint(op: Expression) -> bool:
    """Whether `op` gives a part of a factorisation."""
    spec = op.spec
    return spec.hint or (spec.builtin and op.output is not None and spec.pull is None and spec.cores is not None)


def is_transpose(op: Expression) -> bool:
    """Whether `op` transposes a matrix."""
    return type(op.spec.structure) is Rearranged and op.kw.get("axes") == (1, 0)


def only_warns(spec: Spec, kw: dict[str, Any], args: Sequence[Value], out: Value) -> bool:
    """Whether an op has passed its first operand through, and is there only to give a message."""
    return spec.builtin and "message" in kw and peek(out) is peek(args[0])


def is_literal(keyword: Any) -> bool:
    """Whether a keyword's value is plain data, and not a function or a solver's state."""
    if type(keyword) in (tuple, list):
        return all(map(is_literal, keyword))
    return isinstance(keyword, _LITERALS)


def counted(count: int, noun: str) -> str:
    """As in "1 step" and "1,200 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def summary(x: Value, digits: int) -> str:
    """A number, a small array in full, or a large one by its shape and its ends."""
    if hasattr(x, "nnz"):
        return f"{x.shape} sparse"
    x = np.asarray(x)
    if not x.shape:
        # Adding 0 turns the −0 that rules leave behind into 0.
        return format(x.item() + 0, f".{digits}g") if x.dtype.kind in "fc" else str(x)
    if not x.size:
        return f"{x.shape} []"
    if x.size <= WHOLE_UP_TO:
        return "[" + ", ".join(summary(item, digits) for item in x) + "]"
    first, second, last = (summary(x.flat[i], digits) for i in (0, 1, -1))
    bad = x.size - np.count_nonzero(np.isfinite(x)) if x.dtype.kind in "fc" else 0
    return f"{x.shape} [{first}, {second}, ..., {last}]" + (f", {bad:,} not finite" if bad else "")


def spell(x: Any, name: Callable[[Name], str], digits: int, tightness: int = _COMPARISON) -> str:
    """An expression as Python would have it, in brackets if it binds less than `tightness`."""

    def part(operand: Any, tightness: int = _COMPARISON) -> str:
        return spell(operand, name, digits, tightness)

    if type(x) is Invocation:
        keywords = [f"{key}={part(value)}" for key, value in x.kw.items()]
        text = x.result.replace("{}", one_line(f"{x.function}({_listed([*map(part, x.arguments), *keywords])})"))
        text, binding = text + (f" with {_listed(list(map(part, x.captured)))}" if x.captured else ""), _ATOM
    elif type(x) is list:
        text, binding = f"[{_listed(list(map(part, x)))}]", _ATOM
    elif type(x) is not Expression:
        text = name(x) if type(x) is Name else x if type(x) is str else _constant(x, digits)
        is_complex = text.endswith("j") and text.lstrip("-")[:1].isdigit()
        binding = _COMPARISON if is_complex or text.startswith("-") else _ATOM
    elif x.spec.symbol and len(x.operands) == 2 and not x.kw and x.output is None:
        binding = _BINDINGS.get(x.spec.symbol, _COMPARISON)
        symbol = "**" if binding == _POWER else f" {one_line(x.spec.symbol)} "
        # A reader cannot know how tightly any other symbol binds, so its operands get brackets too.
        left, right = (binding + (binding == _POWER), binding + 1) if x.spec.symbol in _BINDINGS else (_ATOM, _ATOM)
        text = part(x.operands[0], left) + symbol + part(x.operands[1], right)
    elif x.spec.symbol and len(x.operands) == 1 and not x.kw and x.output is None:
        text, binding = one_line(x.spec.symbol) + part(x.operands[0], _POWER), _NEGATION
    elif type(x.spec.structure) is Selected:
        (index,) = assemble([x.kw["index"]], list(map(part, x.operands[1:])))
        text, binding = part(x.operands[0], _ATOM) + index_text(index), _ATOM
    elif is_transpose(x):
        text, binding = part(x.operands[0], _ATOM) + ".T", _ATOM
    else:
        text, binding = _call(x, list(map(part, x.operands))), _ATOM
    return f"({text})" if binding < tightness else text


def index_text(index: Sequence[Any]) -> str:
    """An index as it is written between square brackets."""

    def part(item: Any) -> str:
        if type(item) is slice:
            ends = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
            return ":".join("" if end is None else str(end) for end in ends)
        return "..." if item is ... else str(item)

    return "[" + (", ".join(map(part, index)) or "()") + "]"


def is_identity(x: Any) -> bool:
    """Whether `x` is a plain identity matrix, of two rows or more."""
    return type(x) is np.ndarray and x.ndim == 2 and len(x) > 1 and np.array_equal(x, np.eye(len(x), dtype=bool))


def _constant(x: Value, digits: int) -> str:
    return f"eye({len(x)})" if is_identity(x) else summary(x, digits)


def _listed(parts: list[str]) -> str:
    if len(parts) > _MOST_OPERANDS:
        parts = [*parts[:3], f"... {len(parts) - 4:,} more", parts[-1]]
    return ", ".join(parts)


def _call(x: Expression, parts: list[str]) -> str:
    kw = x.kw
    if type(x.spec.structure) is Written:
        start = int(not x.spec.structure.adds)
        stop = start + len(kw["indices"])
        pieces = zip(assemble(kw["indices"], parts[stop:]), parts[start:stop], strict=True)
        parts, kw = parts[:start] + [f"{value} at {index_text(index)}" for index, value in pieces], {}
    parts = [_listed(parts)]
    for key, value in kw.items():
        if value is not None and value is not False and is_literal(value) and not (x.spec.builtin and key in _WORDING):
            parts.append(f"{key}={value if isinstance(value, np.dtype | np.generic) else reprlib.repr(value)}")
    return one_line(f"{x.spec.label}({', '.join(parts)})") + ("" if x.output is None else f"[{x.output}]")
