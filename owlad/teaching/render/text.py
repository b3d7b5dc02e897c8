"""Text that keeps its order and its width, whatever script the user's names are in, and numbers that stay whole."""

import itertools
import textwrap
import unicodedata

import numpy as np

from owlad.core.spec import Value
from owlad.teaching.notation import summary

PAD = "\N{NO-BREAK SPACE}"


def width(text: str) -> int:
    """The columns that `text` takes in a font of fixed width."""
    return len(text) if text.isascii() else sum(map(_columns, text))


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def shorten(text: str, columns: int) -> str:
    """`text`, cut to fit."""
    if width(text) <= columns:
        return text
    kept = sum(total <= columns - 3 for total in itertools.accumulate(map(_columns, text)))
    return text[:kept] + "..."


def left_to_right(text: str) -> str:
    """`text` with a mark after each word in a right-to-left script, which would otherwise swap with its neighbours."""
    if text.isascii():
        return text
    marked = []
    for _, characters in itertools.groupby(text, lambda c: c == "_" or unicodedata.category(c)[0] in "LMN"):
        run = "".join(characters)
        is_reversed = any(unicodedata.bidirectional(c) in ("R", "AL", "AN") for c in run)
        marked.append(run + "\N{LEFT-TO-RIGHT MARK}" * is_reversed)
    return "".join(marked)


def grid(x: Value, digits: int, rows: int, columns: int) -> list[str] | None:
    """All the entries of `x` in at most `rows` lines of `columns` characters, or None if they do not fit."""
    if hasattr(x, "nnz") or np.ndim(x) > 2 or np.size(x) > rows * columns:
        return None
    x = np.asarray(x)
    if not x.shape or not x.size:
        return [summary(x, digits)]
    if x.ndim == 1:
        line = "[" + ", ".join(summary(entry, digits) for entry in x) + "]"
        lines = textwrap.wrap(line, columns, subsequent_indent=PAD, break_long_words=False, break_on_hyphens=False)
    else:
        texts = [[summary(entry, digits) for entry in row] for row in x]
        widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
        lines = [
            "[" + ", ".join(text.rjust(n, PAD) for text, n in zip(row, widths, strict=True)) + "]" for row in texts
        ]
        lines = [("[" if i == 0 else PAD) + line + ("]" if i == len(x) - 1 else ",") for i, line in enumerate(lines)]
    return lines if len(lines) <= rows and max(map(len, lines)) <= columns else None
