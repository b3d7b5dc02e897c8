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
    """Which arrays each slot may hold at the end of a step, given the `inputs` of the carry and the `lasts` of all."""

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
        # The slots whose arrays are written to, in this step or once they have moved to another slot.
        self.written = {k for k in slots.values() if inputs[k].version}
        for _ in inputs:
            self.written = self.written.union(*[self.passed[k] for k in self.written])

    def check(self, firsts: Sequence[Any], captured: Sequence[Array]) -> None:
        """Raise unless each array that is written to has one name. The body writes to those that are `captured`."""
        roots = [id(root_of(x)) for x in firsts]
        held = [key for found in self.arrays for key in found]

        def is_shared(k: int) -> bool:
            is_whole = all(
                x is None or (root_of(x) is x and type(x) is not np.ndarray) for x in (firsts[k], self.lasts[k])
            )
            is_alone = roots.count(roots[k]) == 1 and roots[k] not in self.named
            is_alone = (is_alone or firsts[k] is None) and all(held.count(key) == 1 for key in self.arrays[k])
            return bool(self.older[k]) or not (is_whole and is_alone)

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
        made: list[set[Any]] = []
        for k, result in enumerate(results):
            # Going back step by step: the slots that may have held this array, and so when it may have been made.
            slots, older, births = {k}, [], set()
            for back in range(len(firsts) + 2):
                if back >= steps or k >= len(firsts) or back > len(firsts):
                    older += [root_of(firsts[j]) for j in slots if j < len(firsts) and j not in self.written]
                older += [x for j in slots for x in self.older[j]]
                births |= {(key, back) for j in slots for key in self.arrays[j]}
                slots = set().union(*[self.passed[j] for j in slots])
            made.append(
                births | {(key, back) for key, _ in births if k >= len(firsts) for back in range(len(firsts) + 2)}
            )
            twins = [root_of(results[j]) for j in range(k) if made[j] & made[k]]
            self.conversion.link(result, [*older, *twins], site)
