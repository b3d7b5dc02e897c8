"""Which code objects are rewritten forms of the user's code. owlad/rewriting makes them, and other packages ask."""

import weakref
from collections.abc import Hashable
from types import CodeType
from typing import Any, NamedTuple


class ByCode(dict[int, Any]):
    """A table by the `id` of a code object, whose entry goes when the code does. Code itself is slow to hash."""

    def keep(self, code: CodeType, value: Any) -> Any:
        """Enter `value` for `code`, unless another thread has entered one. Gives the entry."""
        if id(code) not in self:
            weakref.finalize(code, self.pop, id(code), None).atexit = False
        return self.setdefault(id(code), value)


class Provenance(NamedTuple):
    """The code that a user wrote, and the rewrites that were applied to it.

    A function that a rewrite has added stands for itself, and its `home` is the written code that it is a part of.
    """

    code: CodeType
    home: CodeType
    rewrites: frozenset[Hashable]


PROVENANCE = ByCode()

REDIRECTED = ByCode()
"""The code that `traceable` has rewritten."""


def as_written(code: CodeType) -> CodeType:
    """The code that `code` was rewritten from, or else itself. Both read the same variables, at the same places."""
    found = PROVENANCE.get(id(code))
    return code if found is None else found.code


def home_of(code: CodeType) -> CodeType:
    """The written code whose lines `code` runs."""
    found = PROVENANCE.get(id(code))
    return code if found is None else found.home
