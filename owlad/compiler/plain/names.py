"""Arrays that have several names in a plain loop. A loop op passes values, where Python passes the arrays themselves.

A *slot* is one number or array of the carry, or one that is appended to a list.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Array
from owlad.compiler.plain.conversion import Conversion, make_unusable, root_of
from owlad.compiler.plain.journal import Journal
from owlad.compiler.plain.places import Changes
from owlad.core.hooks import Source


class Names:
    """Which arrays each slot may hold at the end of a step, given the `inputs` of the carry and the `lasts` of all.

    Attributes
    ----------
    arrays
        For each slot, by id, the arrays that it may hold.
    older
        For each slot, those of them that may have been there before the loop.
    passed
        For each slot, the slots that may have held its array at the start of the step.
    written
        The slots whose arrays are written to, in this step or once they have moved to another slot.
    """

    def __init__(self, conversion: Conversion, journal: Journal, inputs: Sequence[Any], lasts: Sequence[Any]) -> None:
        self.conversion, self.named, self.lasts = conversion, journal.arrays, lasts
        slots, body = {id(x): k for k, x in enumerate(inputs) if root_of(x) is not None}, journal.body

        def may_be_older(x: Any) -> bool:
            if type(x) is np.ndarray:
                return body.ages.is_older(x, body)
            return id(x) not in slots and not (body.owns(x.primal) and x.primal.node in body.varying)

        self.arrays = [conversion.partners(root_of(x)) for x in lasts]
        self.older = [list(filter(may_be_older, found.values())) for found in self.arrays]
        self.passed = [{slots[key] for key in found if key in slots} for found in self.arrays]
        self.written = {k for k in slots.values() if inputs[k].version}
        for _ in inputs:
            self.written = self.written.union(*[self.passed[k] for k in self.written])

    def check(self, firsts: Sequence[Any], captured: Sequence[Array]) -> None:
        """Raise unless each array that is written to has one name. The body writes to those that are `captured`."""
        roots = [id(root_of(x)) for x in firsts]
        held = [key for found in self.arrays for key in found]

        def is_shared(k: int) -> bool:
            is_whole = _is_whole(firsts[k]) and _is_whole(self.lasts[k])
            starts_alone = firsts[k] is None or (roots.count(roots[k]) == 1 and roots[k] not in self.named)
            ends_alone = not self.older[k] and all(held.count(key) == 1 for key in self.arrays[k])
            return not (is_whole and starts_alone and ends_alone)

        if any(id(a) in (*roots, *held) for a in captured) or any(map(is_shared, self.written)):
            raise Changes("it writes to an array that has several names")

    def settle(self, results: Sequence[Any], firsts: Sequence[Any], steps: int, site: Source) -> None:
        """Link each result with the arrays that it may be in Python, after at least this many `steps`."""
        for k in self.written:
            if firsts[k] is not None:
                self.conversion.before_write(firsts[k])
                make_unusable(firsts[k], site)
        for k, column in list(enumerate(results))[len(firsts) :]:
            if self.older[k] or self.passed[k]:  # Several of its rows may be one array.
                column.setflags(write=False)
        births: list[set[tuple[int, int]]] = []
        for k, result in enumerate(results):
            older, own = self._origins(k, firsts, steps)
            twins = [root_of(results[j]) for j in range(k) if births[j] & own]
            self.conversion.link(result, [*older, *twins], site)
            births.append(own)

    def _origins(self, k: int, firsts: Sequence[Any], steps: int) -> tuple[list[Any], set[tuple[int, int]]]:
        """Where the result in slot `k` may come from: the arrays from before the loop, and its possible births.

        A birth is the id of an array of the recorded step, and how many steps before the end that step was.
        """
        is_appended, horizon = k >= len(firsts), len(firsts) + 2
        slots, older, births = {k}, [], set()
        for back in range(horizon):
            may_be_first_step = back >= steps or is_appended or back == horizon - 1
            if may_be_first_step:
                older += [root_of(firsts[j]) for j in slots if j < len(firsts) and j not in self.written]
            older += [x for j in slots for x in self.older[j]]
            births |= {(key, back) for j in slots for key in self.arrays[j]}
            slots = set().union(*[self.passed[j] for j in slots])
        if is_appended:  # Its stack has a row from every step.
            births = {(key, back) for key, _ in births for back in range(horizon)}
        return older, births


def _is_whole(x: Any) -> bool:
    """Whether a slot's value, if it has one, is a traced array that is no view."""
    return x is None or (root_of(x) is x and type(x) is not np.ndarray)
