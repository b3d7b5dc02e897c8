"""What the rules know about an array: the sets of its entries, and its value if that cannot vary."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from owlad.core.level import Layer, known
from owlad.core.spec import Value
from owlad.errors import BranchError
from owlad.patterns.links import Links, Sets, empty

Shape = tuple[int, ...]


class Selection(NamedTuple):
    """An array's sets are ``sets[at]``, where the inputs choose that index. It has `Entries` in place of arrays."""

    at: tuple[Any, ...]
    sets: Sets


@dataclass(slots=True, eq=False)
class Entries:
    """What is certain about an array, whatever the inputs are.

    `sets` holds the inputs in which each entry may have a derivative, and is None if none has any. `value` is None if
    the inputs may affect it. It is `counted` if it follows from the counter of a loop.
    """

    shape: Shape
    dtype: Any
    sets: Sets | None = None
    value: Value = None
    counted: bool = False
    selection: Selection | None = None

    def plain(self) -> Value:
        """The value, or None if it can vary. One that an outer transform traces is known only if it holds integers."""
        if not isinstance(self.value, Layer):
            return self.value
        try:
            return known(self.value) if self.dtype.kind in "iu" else None
        except BranchError:
            return None

    def filled(self) -> Sets:
        """The sets, even if all are empty."""
        return stretched(empty(()), self.shape) if self.sets is None else self.sets


Operands = Sequence[Entries]


def constant(x: Value) -> Entries:
    """The entries of a value that does not depend on the inputs."""
    if type(x) in (float, int, bool, complex):
        return Entries((), np.dtype(type(x)), value=x)
    return Entries(getattr(x, "shape", ()), getattr(x, "dtype", None), value=x)


def stretched(sets: Sets, shape: Shape) -> Sets:
    """`sets`, broadcast to a shape."""
    return sets if sets.shape == shape else np.broadcast_to(sets, shape)


def union_of(links: Links, parts: Sequence[Sets | None], shape: Shape) -> Sets | None:
    """The union of the `parts` that are not None, broadcast to a shape."""
    present = [sets for sets in parts if sets is not None]
    return stretched(functools.reduce(links.union, present), shape) if present else None
