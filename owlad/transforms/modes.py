"""Each mode, for a function from immutable values to a list of them.

The public drivers, and the rules of ops that take a function, are built on these four.
"""

import threading
from collections.abc import Sequence

import numpy as np

from owlad.core.broadcasting import zeros
from owlad.core.hooks import SWEEPING, WATCHER, user_source
from owlad.modes.batch import Batch, Batched
from owlad.modes.forward import DF, Forward
from owlad.modes.masked_adjoints import accumulate, dense
from owlad.modes.reverse import Node, Tape
from owlad.modes.sweep import sweep
from owlad.modes.taylor import Series, Taylor
from owlad.tracing.registry import Function, Value
from owlad.tracing.traced import live
from owlad.transforms.arguments import at_level, float_dtype

Values = Sequence[Value]


def _zero_derivative(y: Value) -> Value:
    return np.zeros(y.shape, float_dtype(y))[()]


def push_forward(f: Function, primals: Values, tangents: Values) -> tuple[list[Value], list[Value]]:
    """The results of `f` and their tangents. An input whose tangent is None is a constant."""
    with Forward() as level:
        ys = f(*[p if t is None else DF(p, t, level) for p, t in zip(primals, tangents, strict=True)])
        pairs = [(y.primal, y.tangent) if at_level(level, y) else (y, _zero_derivative(y)) for y in map(live, ys)]
    if watcher := WATCHER.get():
        watcher.results([t for _, t in pairs])
    return [p for p, _ in pairs], [t for _, t in pairs]


class Pullback:
    """Runs `f` on a tape. Called with an adjoint for each of `ys`, it gives one for each input."""

    def __init__(self, f: Function, primals: Values) -> None:
        self.ys: list[Value] = []
        self._outputs: list[Node | None] = []
        self._lock = threading.Lock()
        with Tape() as self.tape:
            self._inputs = list(map(self.tape.input, primals))
            for y in map(live, f(*self._inputs)):
                traced = at_level(self.tape, y)
                self.ys.append(y.primal if traced else y)
                self._outputs.append(y.node if traced else None)

    def __call__(self, seeds: Values, last: bool = False) -> list[Value]:
        """A seed may be None for zero. If this is the `last` call, the tape is freed as it goes."""
        tape, adjoints = self.tape, []
        tape.snapshots.verify(last)
        with self._lock:  # The nodes hold the adjoints of one sweep at a time.
            token = None
            try:
                for i, node in enumerate(self._outputs):
                    if node is not None and seeds[i] is not None:
                        node.adjoint = accumulate(node.adjoint, seeds[i])
                sweep(reversed(tape.nodes), last)
                if tape.keeps_sources:  # A last scatter is part of the sweep.
                    token = SWEEPING.set(user_source())
                for x in self._inputs:
                    adjoint, x.node.adjoint = x.node.adjoint, None
                    adjoints.append(zeros(x.primal) if adjoint is None else dense(adjoint))
            except BaseException:
                for node in (*tape.nodes, *(x.node for x in self._inputs)):
                    node.adjoint = None
                raise
            finally:
                if token:
                    SWEEPING.reset(token)
        return adjoints


def expand(f: Function, series: Sequence[Values], order: int) -> list[list[Value]]:
    """The terms up to `order` of each result of `f`, given the first terms of each input."""
    with Taylor(order) as level:
        ys = f(*[Series([*terms, *[None] * order][: order + 1], level) for terms in series])
        expansions = [y.terms if at_level(level, y) else [y, *[None] * order] for y in map(live, ys)]
    if watcher := WATCHER.get():
        watcher.results([t for terms in expansions for t in terms[1:]])
    return [[_zero_derivative(terms[0]) if term is None else term for term in terms] for terms in expansions]


def map_items(f: Function, stacks: Values, batched: Sequence[bool], level: Batch) -> list[Value]:
    """The results of `f` on each item, stacked along a first axis like the `batched` inputs."""
    with level:
        ys = f(*[Batched(x, level) if flag else x for x, flag in zip(stacks, batched, strict=True)])
        return [y.primal if at_level(level, y) else np.broadcast_to(y, (level.size, *y.shape)) for y in map(live, ys)]
