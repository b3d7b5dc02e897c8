"""The state of everything that a function reads from outside, and the check that it is still the same."""

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from owlad.compiler.api.guards.probes import Change
from owlad.compiler.api.guards.search import Search
from owlad.compiler.graph.nodes import INPUT, Listing, Node
from owlad.compiler.graph.record import Original
from owlad.core.spec import Value
from owlad.tracing.callers import Position
from owlad.tracing.constants.checksums import Checksum, checksum


class _LargeArray:
    """A captured array that is too large to keep a copy of. It is compared by a checksum.

    That stops while every compiled graph is known to read it only in place. `products` are the positions of all its
    uses, if those are all matrix products.
    """

    def __init__(self, path: str, array: np.ndarray, products: Collection[Position] | None) -> None:
        self.path, self.reference, self.products = path, weakref.ref(array), products
        self._checksum: Checksum | None = checksum(np.asarray(array))
        self._is_needed = False
        self._has_changed = False  # Once it has, a call need not take this checksum again for each old state.

    def add_graph(self, array: np.ndarray, is_only_in_place: bool) -> None:
        self._is_needed |= not is_only_in_place
        self._checksum = (self._checksum or checksum(np.asarray(array))) if self._is_needed else None

    def is_unchanged(self) -> bool:
        array, expected = self.reference(), self._checksum
        if array is not None and expected is not None and not self._has_changed:
            self._has_changed = checksum(np.asarray(array)) != expected
        return not self.is_obsolete()

    def is_obsolete(self) -> bool:
        return self._has_changed or self.reference() is None


class Guard:
    """What a search found, as a test that keeps none of the user's large arrays or instances alive.

    ``holds(roots)`` says whether all of it is as it was. `unread` has the paths whose entries it leaves out.
    """

    def __init__(self, search: Search) -> None:
        self._probes = search.probes
        self.unread = search.unread
        self._large = large = [_LargeArray(path, x, search.sites.products(x)) for path, x in search.large_arrays]
        self.holds = probes_hold = search.probes.function()
        if large:
            self.holds = lambda roots: probes_hold(roots) and all(array.is_unchanged() for array in large)

    def changes(self, roots: Sequence[Any]) -> dict[str, Change]:
        """By path, the values that have changed."""
        if self.holds(roots):
            return {}
        rewritten = [large.path for large in self._large if large.reference() is not None and not large.is_unchanged()]
        return self._probes.changes(roots) | dict.fromkeys(rewritten, Change.VALUE)

    def is_only_filled(self, roots: Sequence[Any]) -> bool:
        """Whether nothing has changed, other than by the filling of caches."""
        return all(change is Change.FILL for change in self.changes(roots).values())

    def is_obsolete(self) -> bool:
        """Whether a large array has been freed or changed, so that the guard can never hold again."""
        return any(array.is_obsolete() for array in self._large)

    def read_in_place(
        self, listing: Listing, originals: dict[Node, Original]
    ) -> tuple[Listing, list[Callable[[], Value]]]:
        """Make inputs of the constants that are large captured arrays, so that the graph sees every change to them.

        Gives the listing, and for each new input a function that fetches it.
        """
        fetchers: dict[Node, Callable[[], Value]] = {}
        for large in self._large:
            if (array := large.reference()) is None:
                continue
            in_place: set[Position] = set()
            for node, original in originals.items():
                if fetch := _fetcher(array, original.array, node.value):
                    fetchers[node] = fetch
                    in_place |= original.positions
            large.add_graph(array, large.products is not None and in_place.issuperset(large.products))
        for node in fetchers:
            node.spec, node.value = INPUT, None
        nodes = [node for node in listing.nodes if node not in fetchers]
        return listing._replace(inputs=[*listing.inputs, *fetchers], nodes=nodes), list(fetchers.values())


def _fetcher(array: np.ndarray, part: np.ndarray, recorded: np.ndarray) -> Callable[[], Value] | None:
    """A function that gives `part` again, if that is one run of the floats in `array`, and still as it was recorded."""
    if part.dtype != array.dtype or part.dtype.kind not in "fc" or not (part.flags.c_contiguous and array.flags.forc):
        return None
    start, misplaced = divmod(part.ctypes.data - array.ctypes.data, array.itemsize)
    if misplaced or not 0 <= start <= array.size - part.size or not np.array_equal(part, recorded, equal_nan=True):
        return None
    reference: Any = weakref.ref(array)
    run, shape = slice(start, start + part.size), part.shape
    return lambda: np.asarray(reference()).ravel("K")[run].reshape(shape)
