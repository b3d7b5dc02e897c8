"""Check what a builder is given, so that a mistake is an error when the op is built."""

import dataclasses
import re
import string
from collections.abc import Iterable
from typing import Any

from owlad.core.spec import Spec
from owlad.errors import ArgumentTypeError, RuleError

_MARKS = {field.name for field in dataclasses.fields(Spec) if field.init}
_FUNCTIONS = {"batch", "series", "decomposition", "kink", "jump", "pieces", "branch_point", "sparsity"}
_FUNCTIONS |= {"textbook", "lesson"}
_LETTERS = {"a": "ap", "A": "ap", "b": "bp", "c": "cp"}
_NOT_AN_EXPRESSION = re.compile(r"""[;#"'\\\n]|//|/\*|\{\{|\}\}""")


def checked(label: str, functions: dict[str, Any], marks: dict[str, Any], arity: int | None, extras: Any) -> Any:
    """The `marks` in the form that a spec holds, for an op with `arity` inputs and perhaps `extras`."""
    for name, function in (functions | {name: marks[name] for name in _FUNCTIONS & marks.keys()}).items():
        if not callable(function) and (function is not None or name == "ff"):
            raise ArgumentTypeError(f"{label}: `{name}` must be a function, not {type(function).__name__}.")
    if unknown := marks.keys() - _MARKS:
        raise ArgumentTypeError(f"{label}: there is no mark {min(unknown)!r}. See the marks in owlad.builders.Spec.")
    if not (arity if extras is ... else isinstance(extras, int) and extras >= 0):
        raise ArgumentTypeError(f"{label}: extras={extras!r} must be the number of operands that follow the inputs.")
    marks = {**marks, "first_extra": (arity or -extras) if extras else None}
    if isinstance(marks.get("c"), str):
        _check_expression(label, marks["c"], None if extras else arity)
        marks["pointwise"] = True
    if marks.get("reads") is not None:
        return {**marks, "reads": _reads(label, marks["reads"], arity)}
    return {**marks, "reads": [{"bp"}, {"ap"}]} if marks.get("bilinear") else marks


def _reads(label: str, reads: Any, arity: int | None) -> list[set[str]]:
    """For each input, the set of names in its entry of `reads`, where "ap cp" may also be written "ac"."""
    entries = reads if isinstance(reads, Iterable) and not (isinstance(reads, str) and arity == 1) else [reads]
    texts = [" ".join(map(str, x)) if isinstance(x, Iterable) and not isinstance(x, str) else str(x) for x in entries]
    names = [{_LETTERS.get(word, word) for word in re.findall(r"[abc]p|\S", text)} for text in texts]
    allowed = {"ap", "cp"} if arity == 1 else {"ap", "bp", "cp"}
    if (arity is not None and len(names) != arity) or not all(entry <= allowed for entry in names):
        raise RuleError(
            f"{label}: reads={reads!r} must have one entry for each input, naming which of {sorted(allowed)} "
            'its reverse rule reads, as in reads=["ap cp"]. Leave the mark out to keep every value.'
        )
    return names


def _check_expression(label: str, text: str, arity: int | None) -> None:
    try:
        fields = [(name, how) for _, name, *how in string.Formatter().parse(text) if name is not None]
    except ValueError:
        fields = [("", [])]
    sound = all(
        not any(how) and (name.isidentifier() or (name.isdigit() and (arity is None or int(name) < arity)))
        for name, how in fields
    )
    if not (sound and text.strip()) or _NOT_AN_EXPRESSION.search(text):
        raise RuleError(
            f"{label}: c={text!r} must be one C expression, with {{0}}, {{1}}… for the operands and {{name}} for "
            'a keyword, as in c="exp(-{0} * {0})".'
        )
