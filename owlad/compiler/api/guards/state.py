"""The state of everything that a function reads from outside, and the check that it is still the same."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.compiler.api.guards.probes import Change
from owlad.compiler.api.guards.search import Search
from owlad.compiler.graph.nodes import INPUT, Listing, Node
from owlad.core.spec import Value
from owlad.tracing.constants.checksums import Checksum, checksum

_SAMPLES = np.append(np.random.default_rng(0).random(254), [0.0, 1.0])

# A checksum costs a pass over the array, so one is taken only if the graph's nodes have this many entries for each of
# the array's. An array that is read in place needs it less: only what NumPy computed from it beforehand can go stale.
_WORK_IF_COPIED, _WORK_IF_IN_PLACE = 0.5, 16


class _LargeArray:
    """A captured array that is too large to keep a copy of. It is compared by a sample, or by a checksum."""

    def __init__(self, path: str, array: np.ndarray) -> None:
        self.path, self.reference = path, weakref.ref(array)
        self._places = np.unravel_index((_SAMPLES * (array.size - 1)).astype(np.intp), array.shape)
        self._sample = array[self._places].tobytes()
        self._checksum: Checksum | None = None

    def check_whole(self, array: np.ndarray) -> None:
        if self._checksum is None:
            self._checksum = checksum(array)

    def is_unchanged(self) -> bool:
        array = self.reference()
        if array is None or array[self._places].tobytes() != self._sample:
            return False
        return self._checksum is None or checksum(array) == self._checksum


class Guard:
    """What a search found, as a test that keeps none of the user's large arrays or instances alive.

    ``holds(roots)`` says whether all of it is as it was.
    """

    def __init__(self, search: Search) -> None:
        self._probes = search.probes
        self._large = large = [_LargeArray(*found) for found in search.large_arrays]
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
        """Whether a large array has been freed, so that the guard can never hold again."""
        return any(array.reference() is None for array in self._large)

    def read_in_place(
        self, listing: Listing, originals: dict[Node, np.ndarray]
    ) -> tuple[Listing, list[Callable[[], Value]]]:
        """Make inputs of the constants that are large captured arrays, so that the graph sees every change to them.

        Gives the listing, and for each new input a function that fetches it. From now on, the arrays
        that are small beside the graph's own work are checked whole.
        """
        work = sum(node.size for node in listing.nodes)
        fetchers: dict[Node, Callable[[], Value]] = {}
        arrays = {large: array for large in self._large if (array := large.reference()) is not None}
        in_place = set()
        for large, array in arrays.items():
            for node, original in originals.items():
                if node not in fetchers and (fetch := _fetcher(array, original, node.value)):
                    fetchers[node] = fetch
                    in_place.add(large)
        holds_copies = len(fetchers) < len(originals)  # One may be computed from any array, as its LU factors are.
        for large, array in arrays.items():
            if work >= array.size * (_WORK_IF_COPIED if holds_copies or large not in in_place else _WORK_IF_IN_PLACE):
                large.check_whole(array)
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
    return lambda: reference().ravel("K")[run].reshape(shape)
