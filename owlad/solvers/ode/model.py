"""An ODE's function as a graph, from which each system that the solver steps is derived and recorded once."""

import contextlib
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import GuardError, Listing
from owlad.compiler.graph.passes import without_dead_code
from owlad.core.spec import Function, Value, Values
from owlad.solvers.ode import pulses
from owlad.solvers.problem import Problem, join
from owlad.solvers.recorded.graphs import following, graph_of
from owlad.solvers.recorded.kernels import kernel
from owlad.solvers.switches.hidden import is_smooth
from owlad.tracing.constants.copies import COPY_LIMIT
from owlad.transforms.capture.lift import agree

MAX_PATHS = 8
"""The most paths through one function's branches that are recorded."""

_MODELS: weakref.WeakKeyDictionary[Function, dict[Hashable, list["Model | None"]]] = weakref.WeakKeyDictionary()


class Model:
    """The function ``f(t, y, *parameters) -> [slope]``, run as Python.

    `is_smooth` says that it is known to have no jump or kink in t or y. `notes` keeps what has been found out about it.
    """

    is_smooth = False

    def __init__(self, f: Function) -> None:
        self.f = f
        self.notes: dict[Hashable, Any] = {}

    def derived(self, key: Hashable, derive: Callable[[Function], Function], first: Values, fixed: Values) -> Function:
        """``derive(f)``, as a function of operands like `first`, which the `fixed` ones follow.

        Functions that are given the same `key` must be the same.
        """
        return self.eager(derive, fixed)

    def eager(self, derive: Callable[[Function], Function], fixed: Values) -> Function:
        """As `derived`, but op by op. Only then do the rules provide for infinite operands."""
        g = derive(self.f)
        return lambda t, *vectors: g(np.float64(t), *vectors, *fixed)

    def longest_step(self, times: np.ndarray, y: Value, parameters: Values) -> float:
        """The longest step that cannot pass over a pulse between these `times`, as far as is known."""
        return np.inf

    def confirm(self, origin: Function, values: Values) -> None:
        """Raise `GuardError` unless the user's function, `origin`, gives what the model does at these operands."""


class Graph(Model):
    """One path through the function, as a graph. On leaving that path, whatever is derived raises `GuardError`."""

    def __init__(self, listing: Listing, compiled: bool, first: tuple[np.ndarray, np.ndarray]) -> None:
        super().__init__(lambda *values: listing.run(values))
        self.compiled, self.is_refuted = compiled, False
        self.is_smooth = is_smooth(following(listing, listing.inputs[:2]))
        # jit lets a large array be refilled between calls, and the graph has a copy of it.
        self.may_go_stale = any(getattr(node.value, "nbytes", 0) > COPY_LIMIT for node in listing.nodes)
        self._signals = pulses.signals_in(listing)
        self._guards = without_dead_code(listing._replace(outputs=[]))
        self._unconfirmed: tuple[np.ndarray, np.ndarray] | None = first
        self._kernels: dict[Hashable, Function | None] = {}

    def serves(self, values: Values) -> bool:
        """Whether the function takes this path on these operands."""
        try:
            self._guards.run(values)
        except GuardError:
            return False
        return True

    def derived(self, key: Hashable, derive: Callable[[Function], Function], first: Values, fixed: Values) -> Function:
        key = key, *[(x.shape, x.dtype) for x in (*first, *fixed)]
        if key not in self._kernels:
            listing = graph_of(derive(self.f), [*first, *fixed])
            self._kernels[key] = listing and kernel(listing, len(first), self.compiled)
        bind = self._kernels[key]
        return bind(*fixed) if bind else self.eager(derive, fixed)

    def longest_step(self, times: np.ndarray, y: Value, parameters: Values) -> float:
        return pulses.longest_step(self._signals, times, y, parameters) if self._signals else np.inf

    def confirm(self, origin: Function, values: Values) -> None:
        """No guard records a test of a type, or a count of calls. Values at both ends of the first solve show them."""
        if (first := self._unconfirmed) is not None:
            try:
                last = self.f(*values), origin(*values)
            except GuardError:
                raise
            except (ValueError, ArithmeticError):  # The end may be a singular point, at which no solver looked.
                last = [], []
            recorded, plain = [join([start, *end]) for start, end in zip(first, last, strict=True)]
            self._unconfirmed, self.is_refuted = None, not agree(recorded, plain)
        if self.is_refuted:
            raise GuardError


def graph_for(problem: Problem, values: Values, compiled: bool) -> Graph | None:
    """The graph of the path that the problem's own function takes on these operands, if it can be recorded.

    Graphs are kept for as long as that function is.
    """
    known: dict[Hashable, list[Any]] = {}
    with contextlib.suppress(TypeError):  # The function may be an object that cannot be a weak key.
        known = _MODELS.setdefault(problem.origin, known)
    paths = known.setdefault((compiled, *[(x.shape, x.dtype) for x in values]), [])
    for graph in paths:
        if graph is None or graph.is_refuted:
            return None
        if graph.serves(values):
            if graph.may_go_stale:
                problem.verify()
            return graph
    if len(paths) >= MAX_PATHS:
        return None
    problem.verify()
    plain = join(problem.origin(*values))
    listing = graph_of(problem.origin, values)
    paths.append(graph := listing and Graph(listing, compiled, (join(listing.run(values)), plain)))
    return graph


def as_vector(blocks: Values) -> Value:
    """`join`, for values that may be traced."""
    parts = [np.stack([x.real, x.imag], axis=-1) if x.dtype.kind == "c" else x for x in blocks]
    vectors = [x if x.ndim == 1 else x.reshape(-1) for x in parts]
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def as_blocks(vector: Value, like: Values) -> list[Value]:
    """`split`, for a vector that may be traced."""
    blocks, start = [], 0
    for x in like:
        part = vector[start : (start := start + x.nbytes // 8)]
        part = part[::2] + 1j * part[1::2] if x.dtype.kind == "c" else part
        blocks.append(part if part.shape == x.shape else part.reshape(x.shape))
    return blocks
