"""Each mode, for a function from immutable values to a list of them.

The public drivers, and the rules of ops that take a function, are built on these four.
"""

import threading
from collections.abc import Sequence

import numpy as np

from owlad.builders.adjoints import accumulate, dense
from owlad.builders.batch import Batch, Batched
from owlad.builders.fit import zeros
from owlad.builders.forward import DF, Forward
from owlad.builders.registry import Function, Value
from owlad.builders.reverse import Tape, sweep
from owlad.builders.taylor import Series, Taylor
from owlad.builders.traced import live
from owlad.builders.watch import SWEEPING, WATCHER, user_source
from owlad.transforms.boundary import at_level, float_dtype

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
        with Tape() as tape:
            self._inputs = [tape.input(tape.snapshots.watch(p)) for p in primals]
            ys = list(map(live, f(*self._inputs)))
            self._outputs = [y.node if at_level(tape, y) else None for y in ys]
        self.tape = tape
        self.ys = [y if node is None else y.primal for y, node in zip(ys, self._outputs, strict=True)]
        self._lock = threading.Lock()

    def __call__(self, seeds: Values, last: bool = False) -> list[Value]:
        """A seed may be None for zero. If this is the `last` call, the tape is freed as it goes."""
        self.tape.snapshots.verify()
        nodes = self.tape.nodes
        with self._lock:  # The nodes hold the adjoints of one sweep at a time.
            try:
                for node, seed in zip(self._outputs, seeds, strict=True):
                    if node is not None and seed is not None:
                        node.adjoint = accumulate(node.adjoint, seed)
                sweep(reversed(nodes), last)
                return self._adjoints()
            except BaseException:
                for node in nodes:
                    node.adjoint = None
                raise
            finally:
                for x in self._inputs:
                    x.node.adjoint = None

    def _adjoints(self) -> list[Value]:
        token = self.tape.keeps_sources and SWEEPING.set(user_source())  # A last scatter is part of the sweep.
        try:
            return [zeros(x.primal) if x.node.adjoint is None else dense(x.node.adjoint) for x in self._inputs]
        finally:
            if token:
                SWEEPING.reset(token)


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
