"""Check the name that a user gives to an exported function."""

import keyword
import re
import unicodedata

from owlad.compiler.emit import reserved_names
from owlad.compiler.emit.escaping import identifier
from owlad.errors import ArgumentError, ArgumentTypeError


def check_name(name: str, language: str) -> None:
    """Raise an error, which suggests another name, unless a function in `language` can be called `name`."""
    if not isinstance(name, str):
        raise ArgumentTypeError(f"Graph.source: the name must be a string, not {type(name).__name__}.")
    if cause := _objection(name, language):
        other = identifier(name)
        other = f"f_{other}" if _objection(other, language) else other
        raise ArgumentError(f"Graph.source: {name!r} is not a free identifier: {cause}. Try name={other!r}.")


def _objection(name: str, language: str) -> str | None:
    if language == "numpy":
        if not name.isidentifier() or keyword.iskeyword(name) or unicodedata.normalize("NFKC", name) != name:
            return "Python does not allow it as a function's name"
        return "the exported module uses it" if reserved_names.PYTHON.fullmatch(name) else None
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        return "a portable C name is an ASCII letter, followed by letters, digits and underscores"
    if language == "c":
        return "C, its library or the exported code uses it" if reserved_names.C.fullmatch(name) else None
    return "CUDA, C++, their libraries or the exported code use it" if reserved_names.CUDA.fullmatch(name) else None
