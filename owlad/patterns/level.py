"""The level whose tangent is a set of inputs.

Unlike a tangent, the set stays on a value that has no derivative, such as a comparison's or an `argmax`. That is how
the rules tell an index that the inputs chose from one that is the same at every call.
"""

from typing import Any, NamedTuple

import numpy as np

from owlad.core.level import Level
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.patterns.links import Links, Sets, empty
from owlad.patterns.propagation import Propagation
from owlad.patterns.rules import Entries, constant
from owlad.tracing.traced import Traced
from owlad.transforms.checkpoint import recompute


class Dependent(Traced):
    """A value that depends on the inputs, with the `entries` that say on which."""

    __slots__ = ("entries", "level", "primal")

    def __init__(self, primal: Value, entries: Entries, level: Level) -> None:
        self.primal, self.entries, self.level = primal, entries, level


class Dependence(Level):
    """The level of `sparsity`. It leaves a value that has no derivative plain, if its dtype's kind is `released`."""

    def __init__(self, released: str) -> None:
        super().__init__()
        self.propagation, self.released = Propagation(), released
        self.held: set[str] = set()  # The kinds of the values without a derivative that it has traced.

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        if spec is recompute.spec:  # Its own pattern would be dense.
            return tuple(kw["run"](*args[kw["count"] :]))
        out = self.lower(spec, [x.primal if self.owns(x) else x for x in args], kw)
        outs = out if isinstance(out, tuple) else [out]
        operands = [x.entries if self.owns(x) else constant(x) for x in args]
        results = self.propagation.results(spec, operands, kw, list(map(constant, outs)))
        wrapped = tuple(map(self._wrap, outs, results))
        return wrapped if isinstance(out, tuple) else wrapped[0]

    def _wrap(self, out: Value, entries: Entries) -> Value:
        if entries.sets is None:
            if entries.value is not None or entries.dtype is None or entries.dtype.kind in self.released:
                return out
            self.held.add(entries.dtype.kind)
        return Dependent(out, entries, self)


class Run(NamedTuple):
    """A function's results, and the sets of all their entries, end to end, as vertices of `links`."""

    ys: list[Value]
    outputs: Sets
    links: Links
    conservative: bool


def follow(f: Function, xs: Values) -> Run:
    """Run `f`, and link each entry of its results to the entries of `xs` in which it may have a derivative.

    Under `grad`, a value without a derivative is plain, and may go to `math` or to another library. If `f` fails while
    such values are traced, it runs again with the floats among them plain, and then with all of them.
    """
    level = Dependence(released="")
    while True:
        try:
            return _follow(level, f, xs)
        except (TypeError, ValueError, IndexError, AttributeError):
            if not level.held:
                raise
            level = Dependence(level.released + "".join(level.held & set("fc") or level.held))


def _follow(level: Dependence, f: Function, xs: Values) -> Run:
    links = level.propagation.links
    ys = level.run(f, [Dependent(x, Entries(x.shape, x.dtype, links.fresh(x.shape)), level) for x in xs])
    sets = [(y.entries if level.owns_result(y) else constant(y)).filled().ravel() for y in ys]
    primals = [y.primal if level.owns(y) else y for y in ys]
    return Run(primals, np.concatenate([empty((0,)), *sets]), links, level.propagation.conservative)
