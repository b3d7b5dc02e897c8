"""Users' names, paths and lines, made safe to stand in generated code and graphs."""

import keyword
import linecache
import os
import re

from owlad.core.hooks import Source

# `identifier` puts f_ before these. Users call exports by their default names, so this list must not change.
_TAKEN = re.compile(
    r"auto|case|char|const|default|do|double|enum|extern|float|goto|inline|int|long|register|restrict|short|signed"
    r"|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|main|work|NAN|INFINITY|u?int\d+_t"
    r"|(a?(sin|cos|tan)h?|atan2|erfc?|exp(2|m1)?|log(2|10|1p|b)?|cbrt|sqrt|pow|hypot|floor|ceil|rint|round|trunc|fabs|fma"
    r"|fmod|fm(ax|in)|remainder|copysign|[lt]?gamma|[jy]n)[fl]?|([cjvxy]|loop|block)\d+|(constant|work)_\w+"
    r"|np|scipy|io|base64|owlad|importlib|complex|getattr|ValueError"
)


def one_line(text: str) -> str:
    """`text` with line breaks, and all else that does not print, written as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def dot_string(text: str) -> str:
    """A quoted Graphviz label that shows `text`, line breaks included."""
    lines = (
        one_line(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in text.split("\n")
    )
    return '"' + "\\n".join(lines) + '"'


def c_string(text: str) -> str:
    """A C string literal. `?` is escaped too, since it can start a trigraph."""
    data = text.encode("utf-8", "backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}" for b in data) + '"'


def identifier(text: str) -> str:
    """A name for Python and for C that resembles `text`."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60] or "f"
    return f"f_{name}" if name[0].isdigit() or keyword.iskeyword(name) or _TAKEN.fullmatch(name) else name


def quote_source(source: Source | None) -> str:
    """The user's line with its place, on one line."""
    if source is None:
        return ""
    code = linecache.getline(source.file, source.line).strip()
    return one_line(f"{os.path.basename(source.file)}:{source.line}" + (f": {code}" if code else ""))


def note_source(error: Exception, source: Source | None) -> None:
    """Add the user's line to an error from compiled code, whose traceback does not pass through that line."""
    if source is not None:
        error.add_note(f"In compiled code, at {quote_source(source)}")
