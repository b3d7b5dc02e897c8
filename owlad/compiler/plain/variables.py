"""The variables that a plain statement assigns, and their values as the leaves of a carry or of a branch's results."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import holds_traced, pack, value_of
from owlad.arrays.handles import hold
from owlad.compiler.flow.attempts import PYTHON_SCALARS, Kind, is_number, kind_of
from owlad.compiler.flow.stand_ins import as_python_number
from owlad.compiler.plain.conversion import root_of
from owlad.compiler.plain.places import Changes, Place
from owlad.core.level import Layer
from owlad.core.spec import Value
from owlad.transforms.trees import Structure, children, flatten


class Site(NamedTuple):
    """The variables that a statement assigns, those of them that it reads first, and those that are read after it."""

    assigned: Sequence[str]
    read_first: Sequence[str]
    read_after: Sequence[str]


class Variables:
    """The variables that some functions assign, and the `places` that they are found to rebind.

    `before` has the values of those that were bound.
    """

    def __init__(self, functions: Sequence[Any], assigned: Sequence[str]) -> None:
        cells = {name: cell for f in functions if f for name, cell in _cells(f)}
        self._cells = {name: cells[name] for name in assigned}
        self.places: list[Place] = []
        self.before = self.read()
        self.named = list(_contents(cells).values())
        """The values of all the variables that the functions name."""

    def add(self, places: Mapping[Place, Any]) -> None:
        """Count these places among the variables, unless they are already. Each comes with its first value."""
        new = {place: x for place, x in places.items() if place not in self.before}
        self.places += new
        self.before |= new

    def read(self) -> dict[Any, Any]:
        """The values that they have now."""
        return _contents(self._cells) | {place: place.read() for place in self.places}

    def write(self, values: Mapping[Any, Any]) -> None:
        """Give them these values. One that has none is unbound."""
        for name, cell in self._cells.items():
            cell.cell_contents = values.get(name)
            if name not in values:
                del cell.cell_contents
        for place in self.places:
            place.write(values[place])


def _cells(f: FunctionType) -> Any:
    return zip(f.__code__.co_freevars, f.__closure__ or (), strict=True)


def _contents(cells: dict[str, Any]) -> dict[Any, Any]:
    values = {}
    for name, cell in cells.items():
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


class Tree(NamedTuple):
    """A value taken apart, as it was at one moment.

    `leaves` are its parts, `values` their immutable values, and `numbers` the positions of the numeric ones.
    `mutable` has the lists, dicts and dataclasses in it.
    """

    structure: Structure
    leaves: list[Any]
    numbers: list[int]
    values: list[Value]
    mutable: list[Any]

    def is_like(self, other: "Tree") -> bool:
        """Whether the two differ only in their numbers."""
        pairs = enumerate(zip(self.leaves, other.leaves, strict=False))
        same = all(a is b or (type(a) is type(b) is str and a == b) for i, (a, b) in pairs if i not in self.numbers)
        return same and (self.structure, self.numbers) == (other.structure, other.numbers)

    def with_numbers(self, numbers: Sequence[Any]) -> Any:
        """The value, with these in place of its numbers."""
        given = dict(zip(self.numbers, numbers, strict=True))
        return self.structure.build(given.get(i, leaf) for i, leaf in enumerate(self.leaves))

    def blank(self) -> "Tree":
        """A value like this one, for a variable that is not bound yet, and is not read until it is."""
        kinds = map(kind_of, self.values)
        zeros = [np.zeros((), k.dtype).item() if k.weak else np.zeros(k.shape, k.dtype)[()] for k in kinds]
        leaves = [None if i in self.numbers else x for i, x in enumerate(self.leaves)]
        return self._replace(leaves=leaves, values=zeros, mutable=[])

    @property
    def holds_only_data(self) -> bool:
        """Whether all of its leaves are numbers, arrays or strings."""
        return all(i in self.numbers or x is None or type(x) is str for i, x in enumerate(self.leaves))

    @property
    def roots(self) -> list[Any]:
        """For each number, the owner of its entries; None if it is no array."""
        return [root_of(self.leaves[i]) for i in self.numbers]


def tree_of(x: Any) -> Tree:
    """Take a value apart."""
    leaves, structure = flatten(x, whole=(object,))
    numbers = [
        i for i, leaf in enumerate(leaves) if is_number(leaf) or (type(leaf) is np.ndarray and holds_traced(leaf))
    ]
    values = [value_of(pack(leaves[i])) for i in numbers]
    return Tree(structure, leaves, numbers, [x.copy("K") if type(x) is np.ndarray else x for x in values], _mutable(x))


def _mutable(x: Any) -> list[Any]:
    if (found := children(x)) is None:
        return []
    return [
        *([] if x is None or isinstance(x, tuple) else [x]),
        *[part for item in found[1] for part in _mutable(item)],
    ]


def has_repeats(trees: Iterable[Tree]) -> bool:
    """Whether one list, dict or dataclass is in several places, which the copies of these values would not be."""
    parts = [id(x) for tree in trees for x in tree.mutable]
    return len(set(parts)) < len(parts)


def joined(name: Hashable, first: Kind, second: Kind, values: Sequence[Value] = ()) -> Kind:
    """The kind that a variable can have throughout, without a change in its `values` or in how they compute."""
    kind = first.joined(second)
    if kind is None or (first.dtype.kind == "b") != (second.dtype.kind == "b"):
        raise Changes(f"{described(name)} is {first} at one time, and {second} at another")
    for x, own in zip(values, (first, second), strict=False):
        is_narrowed = own.weak and not np.can_cast(own.dtype, kind.dtype)
        if is_narrowed and (isinstance(x, Layer) or np.asarray(x).astype(kind.dtype).item() != x):
            raise Changes(f"{described(name)} is a Python number at one time, and {kind} at another")
    return kind


def described(name: Hashable) -> str:
    """What to call a variable in a message."""
    return f"`{name}`" if type(name) is Place or (type(name) is str and name[0] != ".") else "its result"


def as_users(x: Value, kind: Kind) -> Any:
    """A result of a loop or a branch as a variable gets it."""
    if type(x) in PYTHON_SCALARS:
        return x
    if isinstance(x, Layer):
        return as_python_number(x) if kind.weak else hold(x)
    return x.item() if kind.weak else x
