"""List the inputs that each output reaches in a graph of `Links`.

Small sets are written out, for all the vertices at one depth together. A large one, such as that of a sum, is not:
every entry computed from it would need a copy. The outputs that include a large set are found by searches instead.
"""

import math
import os
from contextvars import ContextVar

import numpy as np
from scipy.sparse import csgraph, csr_array

from owlad.errors import PatternError
from owlad.patterns.links import Links, Sets

_BYTES_PER_ENTRY = 128  # At the peak, which comes while the pattern is coloured.
_SMALL_SET = 256
_SAMPLE = 16
_SEARCH_STEPS = 10**7

USEFUL_ENTRIES: ContextVar[float] = ContextVar("owlad_useful_entries", default=math.inf)
"""A caller that has another way for a dense matrix sets this, and gets `PatternError` for a pattern with more."""


def most_entries() -> int:
    """The size of the largest pattern for which this machine has the memory."""
    try:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        memory = 1 << 34
    return min(memory // _BYTES_PER_ENTRY, 2**31 - 1)


def require_room(name: str, entries: float, shape: tuple[int, int]) -> None:
    """Raise unless there is memory for this many entries of a derivative."""
    if entries > min(most_entries(), USEFUL_ENTRIES.get()):
        raise PatternError(
            f"{name}: the {shape[0]:,} × {shape[1]:,} pattern is too dense: it needs about {entries:.2g} entries, and "
            f"there is memory for {most_entries():.2g}. A sum that feeds every result does this, as does a solve, a "
            "dense matrix or an index computed from the inputs. Make such a sum a variable of its own, store a "
            "constant matrix with scipy.sparse, or use products with the derivative: owlad.jvp, vjp and hvp."
        )


def boolean_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """The matrix that is true at these places, with each row in order."""
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def _runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges of `counts` integers from `starts`, end to end."""
    ends = np.cumsum(counts)
    return np.repeat(starts - ends + counts, counts) + np.arange(ends[-1] if len(ends) else 0)


def _distinct(numbers: np.ndarray) -> np.ndarray:
    numbers = np.sort(numbers)
    return np.concatenate([numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]]])


def _neighbours(graph: csr_array, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each link from one of the vertices, its place among them, and where it leads."""
    starts = graph.indptr[vertices]
    counts = graph.indptr[vertices + 1] - starts
    return np.repeat(np.arange(len(vertices)), counts), graph.indices[_runs(starts, counts)]


def _acyclic(links: Links, inputs: int, outputs: Sets) -> tuple[csr_array, Sets]:
    """The links that the outputs reach, with each cycle as one vertex, and the outputs' vertices in that graph."""
    (unions, parts), root = links.edges(), links.count
    graph = boolean_matrix(np.append(unions, np.full(outputs.size, root)), np.append(parts, outputs), (root + 1,) * 2)
    is_reached = np.zeros(root + 1, bool)
    is_reached[csgraph.breadth_first_order(graph, root, return_predecessors=False)] = True
    is_reached[: inputs + 1] = True
    _, components = csgraph.connected_components(graph, connection="strong")
    member = np.empty(root + 1, np.intp)
    member[components] = np.arange(root + 1)
    numbers = (np.cumsum(is_reached) - 1)[member[components]]
    kept = is_reached[unions] & (numbers[unions] != numbers[parts])
    count = int(np.count_nonzero(is_reached)) - 1
    return boolean_matrix(numbers[unions[kept]], numbers[parts[kept]], (count, count)), numbers[outputs]


class _Written:
    """The members of sets, end to end in `pool`. The count of a set that has not been written is −1."""

    def __init__(self, vertices: int, inputs: int) -> None:
        self.inputs = self.used = inputs
        self.pool = np.arange(inputs, dtype=np.int32)
        self.starts, self.counts = np.arange(vertices) - 1, np.full(vertices, -1)
        self.counts[1 : inputs + 1] = 1

    def members(self, vertices: np.ndarray) -> np.ndarray:
        return self.pool[_runs(self.starts[vertices], self.counts[vertices])]

    def write(self, vertices: np.ndarray, counts: np.ndarray, members: np.ndarray) -> None:
        end = self.used + len(members)
        if end > len(self.pool):
            self.pool = np.concatenate([self.pool[: self.used], np.empty(end, np.int32)])
        self.pool[self.used : end] = members
        self.starts[vertices], self.counts[vertices] = self.used + np.cumsum(counts) - counts, counts
        self.used = end

    def write_unions(self, graph: csr_array, vertices: np.ndarray, limit: int) -> np.ndarray:
        """Write out those vertices whose parts have at most `limit` members in all, and give them."""
        owners, parts = _neighbours(graph, vertices)
        is_small = np.bincount(owners, self.counts[parts], len(vertices)) <= limit
        owners, parts = owners[is_small[owners]], parts[is_small[owners]]
        if self.used + self.counts[parts].sum() > most_entries():
            return vertices[:0]
        pairs = _distinct(np.repeat(owners * self.inputs, self.counts[parts]) + self.members(parts))
        owners, members = np.divmod(pairs, self.inputs)
        self.write(vertices[is_small], np.bincount(owners, minlength=len(vertices))[is_small], members)
        return vertices[is_small]


def _small_sets(graph: csr_array, inputs: int, limit: int) -> _Written:
    """Write out each set once its parts have been, which is Kahn's topological sort."""
    written, users, waiting = _Written(graph.shape[0], inputs), graph.T.tocsr(), np.diff(graph.indptr)
    ready = np.flatnonzero(waiting == 0)
    written.counts[ready] = np.maximum(written.counts[ready], 0)
    while len(ready):
        _, vertices = _neighbours(users, ready)
        np.subtract.at(waiting, vertices, waiting.dtype.type(1))
        ready = written.write_unions(graph, _distinct(vertices[waiting[vertices] == 0]), limit)
    return written


def _search(graph: csr_array, inputs: int, vertex: int) -> np.ndarray:
    reached = csgraph.breadth_first_order(graph, vertex, return_predecessors=False)
    return np.sort(reached[(reached > 0) & (reached <= inputs)] - 1)


def pattern_of(name: str, links: Links, inputs: int, outputs: Sets) -> csr_array:
    """The boolean matrix with a row for each of the `outputs`, which is true at the inputs in its set."""
    shape, limit = (outputs.size, inputs), _SMALL_SET
    graph, outputs = _acyclic(links, inputs, outputs)
    graph = graph.astype(float)  # Otherwise each search would convert it.
    while True:
        written = _small_sets(graph, inputs, limit)
        large = outputs[written.counts[outputs] < 0]
        sample = large[:: len(large) // _SAMPLE + 1]
        sizes = [len(_search(graph, inputs, vertex)) for vertex in sample]
        require_room(name, len(large) * np.median(sizes or 0), shape)
        large = _distinct(large)
        # Searches are worth it for a few sets, or for those that cover much of the graph.
        if len(large) <= _SAMPLE or len(large) * graph.nnz < _SEARCH_STEPS or limit > inputs:
            break
        limit *= 8
    total = written.counts[outputs].clip(0).sum()
    for vertex in large:
        members = _search(graph, inputs, vertex)
        require_room(name, total := total + len(members), shape)
        written.write(np.array([vertex]), np.array([len(members)]), members)
    counts = written.counts[outputs]
    require_room(name, counts.sum(), shape)
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return csr_array((np.ones(indptr[-1], bool), written.members(outputs), indptr), shape=shape)
