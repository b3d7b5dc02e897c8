"""Find the values that a function replaces before it reads them, as in ``model.w = w; return model.loss()``.

A recording leaves traced values in those places, and any later use of such a leftover raises. So a recording that
starts with leftovers, succeeds, and replaces them all, has shown that it does not read their entries.
"""

from typing import Any

from owlad.compiler.api.guards.probes import Change
from owlad.compiler.api.guards.search import Search
from owlad.core.level import live
from owlad.errors import TracingError


def only_stores(changes: dict[str, Change], after: Search) -> bool:
    """Whether all that a recording changed was to store traced values. `after` is a search that followed it."""
    return bool(changes) and changes.keys() <= {path for path, _ in after.leftovers} and not after.may_vary


def overwrites(before: Search, after: Search) -> bool:
    """Whether the recording between two searches replaced every leftover without reading it."""
    if not before.leftovers or [path for path, _ in before.leftovers] != [path for path, _ in after.leftovers]:
        return False
    old = {id(x) for _, x in before.leftovers}
    return all(_is_unusable(x) for _, x in before.leftovers) and not any(id(x) in old for _, x in after.leftovers)


def _is_unusable(x: Any) -> bool:
    try:
        live(x)
    except TracingError:
        return True
    return False
