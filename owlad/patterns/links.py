"""Sets of inputs, as the vertices of a graph. An array of vertex numbers stands for one set at each entry.

Vertex 0 is the empty set, and the next ones are the inputs. Any other is the union of those that it links to. So
moving entries makes no vertex, and a million entries that all depend on one sum share one.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

Sets = np.ndarray
"""An array of vertex numbers."""


def empty(shape: tuple[int, ...]) -> Sets:
    """The empty set at each entry."""
    return np.zeros(shape, np.intp)


def positions(shape: tuple[int, ...]) -> np.ndarray:
    """The flat position of each entry."""
    return np.arange(math.prod(shape)).reshape(shape)


class Links:
    """The graph. Each vertex in `unions` includes the one at the same place in `parts`."""

    def __init__(self) -> None:
        self.count = 1
        self.unions: list[np.ndarray] = []
        self.parts: list[np.ndarray] = []
        self.pairs: list[int] = []  # In threes: a union of two scalars' sets, and its parts.

    def fresh(self, shape: tuple[int, ...]) -> Sets:
        """New vertices, with no links yet."""
        start = self.count
        self.count += math.prod(shape)
        return np.arange(start, self.count).reshape(shape)

    def link(self, unions: Sets, parts: Sets) -> None:
        """Make each of `unions` include the matching one of `parts`."""
        self.unions.append(unions.ravel())
        self.parts.append(parts.ravel())

    def union(self, a: Sets, b: Sets) -> Sets:
        """The unions of matching sets, with broadcasting."""
        if a is b:
            return a
        if not (a.ndim or b.ndim):
            return self._union_of_two(a, b)
        larger, smaller = np.maximum(a, b), np.minimum(a, b)
        differ = (smaller != 0) & (smaller != larger)
        if count := int(np.count_nonzero(differ)):
            new = self.fresh((count,))
            self.link(new, larger[differ])
            self.link(new, smaller[differ])
            larger[differ] = new
        return larger

    def _union_of_two(self, a: Sets, b: Sets) -> Sets:
        """A loop of scalar steps spends most of its time here."""
        i, j = int(a), int(b)
        if i == j or not (i and j):
            return a if i else b
        self.pairs += self.count, i, j
        self.count += 1
        return np.array(self.count - 1)

    def collect(self, shape: tuple[int, ...], targets: np.ndarray, parts: Sets) -> Sets:
        """At each flat position, the union of the `parts` that have it as their target."""
        used = parts != 0
        targets, parts, sets = targets[used], parts[used], empty((math.prod(shape),))
        sets[targets] = parts
        is_shared = np.zeros(sets.size, bool)
        is_shared[targets[sets[targets] != parts]] = True
        if count := int(np.count_nonzero(is_shared)):
            sets[is_shared] = self.fresh((count,))
            shared = is_shared[targets]
            self.link(sets[targets[shared]], parts[shared])
        return sets.reshape(shape)

    def reduce(self, sets: Sets, axes: Sequence[int] | None = None) -> Sets:
        """The unions along some axes, or all of them. Those axes are kept, with length 1."""
        axes = range(sets.ndim) if axes is None else [axis % sets.ndim for axis in axes]
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(sets.shape))
        if shape == sets.shape:
            return sets
        return self.collect(shape, np.broadcast_to(positions(shape), sets.shape), sets)

    def accumulate(self, sets: Sets, axis: int) -> Sets:
        """The union of each set with all those before it on an axis.

        Neighbours are paired, and the pairs accumulated. That makes 2n vertices, at a depth of 2 log n.
        """
        sets = np.moveaxis(sets, axis, 0).copy()
        if len(sets) > 1:
            sets[1::2] = self.accumulate(self.union(sets[:-1:2], sets[1::2]), 0)
            sets[2::2] = self.union(sets[2::2], sets[1:-1:2])
        return np.moveaxis(sets, 0, axis)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """All the links, as an array of unions and one of their parts."""
        unions, left, right = np.array(self.pairs, np.intp).reshape(-1, 3).T
        return np.concatenate([unions, unions, *self.unions]), np.concatenate([left, right, *self.parts])

    def digest(self, outputs: Sets) -> bytes:
        """A value that two graphs share only if they have the same links and outputs."""
        state = hashlib.sha256(str(outputs.size).encode())
        for array in (outputs, *self.edges()):
            state.update(array.astype(np.min_scalar_type(self.count)).data)
        return state.digest() + str(self.count).encode()
