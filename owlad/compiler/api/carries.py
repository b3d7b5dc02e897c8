"""The values that pass into and out of the user's loop bodies and branches: copies of them, and checks on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack, value_of
from owlad.arrays.handles import hold
from owlad.compiler.flow.attempts import Kind, is_number, kind_of
from owlad.compiler.graph.record import Recorded
from owlad.core.hooks import Source
from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.tracing.callers import user_source
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import numeric, release
from owlad.transforms.trees import Structure, flatten, leaves_like


def finished(x: Value) -> Value:
    """A result of a loop or a branch. Whether or not that was compiled, a number is NumPy's."""
    x = value_of(x)
    if type(x) is Recorded and x.weak:
        x = Recorded(x.primal, x.node, x.level)
    return hold(release(x if isinstance(x, Traced) else np.asarray(x)))


class Checks:
    """Checks the values in one call of a loop or a branch. An error names the leaf, and the line of the call."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.source: Source = user_source()
        self.place = f'{name} (File "{self.source.file}", line {self.source.line})'

    def error(self, message: str) -> ShapeError:
        """An error about this call."""
        return ShapeError(f"{self.place}: {message}")

    def numbers(self, what: str, leaves: Sequence[Any]) -> list[Value]:
        """The leaves, as numbers and arrays. Handles and Python's scalars stay as they are."""
        return [x if is_number(x) else self._converted(what, x) for x in leaves]

    def _converted(self, what: str, x: Any) -> Value:
        value = numeric(self.name, what, x)
        return pack(x) if isinstance(value, Traced) else value

    def leaves(self, what: str, tree: Any) -> tuple[list[Value], Structure]:
        """The leaves of a container of numbers, and its structure."""
        leaves, structure = flatten(tree)
        return self.numbers(what, leaves), structure

    def like(self, what: str, tree: Any, structure: Structure, remedy: str) -> list[Value]:
        """The leaves of a container that must have this structure. A dict's keys may come in any order."""
        leaves, found = flatten(tree)
        if found != structure:
            if _outline(found) != _outline(structure):
                raise self.error(f"{_difference(what, structure, found)}. {remedy}")
            leaves = leaves_like(structure, tree) or []
        return self.numbers(what, leaves)

    def joined(
        self, what: str, structure: Structure, first: Sequence[Kind], second: Sequence[Kind], wording: str
    ) -> list[Kind]:
        """The kinds that serve for both lists of leaves. `wording` says that a leaf is {0} here, and {1} there."""
        if first == second:
            return list(first)
        kinds = [a.joined(b) for a, b in zip(first, second, strict=True)]
        for path, a, b, kind in zip(structure.paths(), first, second, kinds, strict=True):
            if kind is None:
                raise self.error(f"{what}{path} {wording.format(a, b)}")
        return kinds  # type: ignore[return-value]

    def predicate(self, what: str, x: Any) -> Value:
        """`x`, which must be one boolean."""
        x = pack(x)
        if not is_number(x) or (kind := kind_of(x))[:2] != ((), bool):
            found = kind if is_number(x) else "None" if x is None else f"a {type(x).__name__}"
            raise self.error(f"{what} must be one boolean, but it is {found}. Use a comparison, np.all or np.any.")
        return x

    def integer(self, what: str, x: Any) -> Value:
        """`x`, which must be one integer."""
        if not is_number(x) or (kind := kind_of(x)).shape or kind.dtype.kind not in "iu":
            found = kind if is_number(x) else f"a {type(x).__name__}"
            raise self.error(f"{what} must be one integer, but it is {found}. Use int(x), or x.astype(int).")
        return x if isinstance(x, Traced) else int(x)


def _outline(structure: Structure) -> Any:
    """What two structures must share. A list may stand for a tuple."""
    parts = list(map(_outline, structure.children))
    kind = tuple if structure.kind is list else structure.kind
    return kind, dict(zip(structure.keys, parts, strict=True)) if structure.keys else parts


def _difference(path: str, expected: Structure, found: Structure) -> str:
    """The first place at which two structures differ."""
    if _described(expected) == _described(found):
        others = dict(zip(found.keys or range(len(found.children)), found.children, strict=True))
        for key, child in zip(expected.keys or range(len(others)), expected.children, strict=True):
            if _outline(child) != _outline(others[key]):
                is_field = expected.keys and not issubclass(expected.kind or dict, dict)
                return _difference(f"{path}.{key}" if is_field else f"{path}[{key!r}]", child, others[key])
    return f"{path} should be {_described(expected)}, but it is {_described(found)}"


def _described(structure: Structure) -> str:
    if structure.kind is None or structure.kind is type(None):
        return "one array or number" if structure.kind is None else "None"
    kind = "tuple" if structure.kind is list else structure.kind.__name__
    return f"a {kind} of {', '.join(sorted(map(repr, structure.keys))) or len(structure.children)}"
