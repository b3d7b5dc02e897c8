"""Make a graph ready for a backend, and run a single loop, branch or call."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.compiler.emit import python_function
from owlad.compiler.flow.pruning import pruned
from owlad.compiler.flow.sweeps import with_sweeps
from owlad.compiler.graph.blocks import Adjoint, Call, Form, Loop, all_nodes
from owlad.compiler.graph.editing import Draft, has_nested, new_inputs, type_of
from owlad.compiler.graph.nodes import Listing
from owlad.compiler.graph.passes import values_only
from owlad.compiler.runtime import toolchain
from owlad.compiler.runtime.backends import BACKENDS
from owlad.core.spec import Value, Values

_FREE_OPS = 50_000
"""About how many ops NumPy runs in the time that a build takes. A form that needs more is compiled."""


def for_backend(listing: Listing) -> Listing:
    """The graph with only what its values need, and with no nested nodes other than loops and branches."""
    listing = values_only(listing)
    return values_only(pruned(with_sweeps(listing))) if has_nested(listing) else listing


class _OutOfFuel(Exception):
    """NumPy has run as many steps as it is allowed."""


class _Runner:
    """Runs a form with NumPy, until compiling it would have been quicker."""

    def __init__(self, form: Form) -> None:
        count = form.operands + len(form.seeded) if type(form) is Adjoint else None
        inputs, draft = new_inputs(map(type_of, form.graphs[0].inputs[:count])), Draft()
        self.listing = for_backend(draft.listing(form.spec.label, inputs, draft.run(form, inputs)))
        original = form.of if type(form) is Adjoint else form
        if type(original) is Call:
            self.run = BACKENDS[original.backend](self.listing)
        else:
            loops = [node.kw["form"] for node in all_nodes(self.listing) if node.spec is Loop.spec]
            self.fuel = _FREE_OPS // max([len(loop.body.nodes) + 1 for loop in loops], default=1)
            self.run = python_function.function(self.listing, self._steps if toolchain.compiler() else range)

    def _steps(self, count: int) -> Iterator[int]:
        for step in range(count):
            self.fuel -= 1
            if self.fuel < 0:
                raise _OutOfFuel
            yield step

    def __call__(self, operands: Values) -> list[Value]:
        try:
            return self.run(*operands)
        except _OutOfFuel:
            self.run = BACKENDS["auto"](self.listing)
        return self.run(*operands)


def run(*operands: Value, form: Form) -> tuple[Any, ...]:
    """The `ff` of each nested op."""
    return tuple(np.asarray(y)[()] for y in form.once(run, lambda: _Runner(form))(operands))
