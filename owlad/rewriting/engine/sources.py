"""Find the source of a function, and prove that it is what runs.

A file may have changed since it was imported, and other text may be filed under its name. So the text is compiled, and
is believed only if that gives a code object equal to the function's: the same instructions, constants and columns.
"""

import __future__

import ast
import collections
import contextlib
import functools
import linecache
import re
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from owlad.rewriting.engine.trees import copied, pruned

_FUTURES = sum({getattr(__future__, name).compiler_flag for name in ("annotations", "barry_as_FLUFL")})

RECEIVED: set[str] = set()
"""Texts that came with a pickle. cloudpickle sends a script's functions to another process without their file."""

Key = tuple[str, int, int]
"""A function's name, its first line, and its rank among those of that name on that line."""


class Source(NamedTuple):
    """The definition of a function.

    Attributes
    ----------
    tree
        A module with only the outermost statements that hold it. It is shared, so change only a copy.
    codes
        The plain code objects of that part of the file.
    key
        The place of the function among them.
    """

    tree: ast.Module
    codes: dict[Key, CodeType]
    key: Key


def source_of(code: CodeType, namespace: dict[str, Any]) -> Source | None:
    """The definition that `code` was compiled from, in the module whose globals are `namespace`, if it is found."""
    for text in _texts(code.co_filename, namespace):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            tree = pruned(_parsed(text, code.co_filename), code.co_firstlineno)
            for codes in _compilations(text, tree, code, namespace):
                for key, plain in codes.items():
                    if key[1] == code.co_firstlineno and plain == code:
                        return Source(tree, codes, key)
    return None


def _texts(filename: str, namespace: dict[str, Any]) -> Iterator[str]:
    """The text that tracebacks show, which is also where notebooks and doctests put theirs; then the file's."""
    if cached := "".join(linecache.getlines(filename, namespace)):
        yield cached
        linecache.checkcache(filename)
        if (text := "".join(linecache.getlines(filename, namespace))) != cached:
            yield text
    else:
        yield from list(RECEIVED)


def _compilations(text: str, tree: ast.Module, code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The code objects that each way of running the text gives."""
    yield _whole_file(text, code.co_filename, code.co_flags & _FUTURES, None)
    if (pytest := namespace.get("@pytest_ar")) is not None:
        yield _whole_file(text, code.co_filename, code.co_flags & _FUTURES, pytest.rewrite_asserts)
    for statement in tree.body:  # A notebook compiles each alone, and so without knowing which names are imported.
        yield codes_in(compiled(ast.Module([statement], []), code))


@functools.lru_cache(16)
def _parsed(text: str, filename: str) -> ast.Module:
    return _compile(text, filename, ast.PyCF_ONLY_AST)


@functools.lru_cache(64)
def _whole_file(text: str, filename: str, flags: int, rewrite_asserts: Any) -> dict[Key, CodeType]:
    if rewrite_asserts is None:
        return codes_in(_compile(text, filename, flags))
    tree = copied(_parsed(text, filename))
    rewrite_asserts(tree, text.encode())
    return codes_in(_compile(tree, filename, flags))


def compiled(tree: ast.Module, like: CodeType) -> CodeType:
    """`tree`, compiled with the file name and the future imports of the code `like`."""
    return _compile(tree, like.co_filename, like.co_flags & _FUTURES)


def _compile(source: Any, filename: str, flags: int) -> Any:
    # The import has already warned of this file's faults. `catch_warnings` would undo other threads' filters.
    module = re.compile(re.escape(filename.removesuffix(".py")) + r"(\.py)?\Z")
    filters: Any = warnings.filters
    filters.insert(0, quiet := ("ignore", None, (SyntaxWarning, DeprecationWarning), module, 0))
    try:
        return compile(source, filename, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(quiet)


def codes_in(module: CodeType) -> dict[Key, CodeType]:
    """Every code object inside `module`, under a key that a rewrite does not change."""
    groups = collections.defaultdict(list)
    for code in inner_codes(module):
        groups[code.co_name, code.co_firstlineno].append(code)
    codes: dict[Key, CodeType] = {}
    for (name, line), group in groups.items():
        # The compiler repeats the code of a `finally` block, and with it any lambda there.
        by_start = {_start(code): code for code in group} if len(group) > 1 else {(0, 0): group[0]}
        codes |= {(name, line, rank): by_start[start] for rank, start in enumerate(sorted(by_start))}
    return codes


def inner_codes(code: CodeType) -> Iterator[CodeType]:
    """The functions, classes and comprehensions in `code`, at any depth."""
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield inner
            yield from inner_codes(inner)


def _start(code: CodeType) -> Any:
    return min(((line or 0, column or 0) for line, _, column, end in code.co_positions() if end), default=(0, 0))
