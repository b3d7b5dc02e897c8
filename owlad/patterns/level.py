"""The level whose tangent is a set of inputs.

Unlike a tangent, the set stays on a value that has no derivative, such as a comparison's or an `argmax`. That is how
the rules tell an index that the inputs chose from one that is the same at every call.
"""

from typing import Any, NamedTuple

import numpy as np

from owlad.core.level import Level
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.patterns.entries import Entries, Operands, constant
from owlad.patterns.links import Links, Sets, empty
from owlad.patterns.propagation import Propagation
from owlad.tracing.traced import Traced
from owlad.transforms.checkpoint import recompute


class Dependent(Traced):
    """A value that depends on the inputs, with the `entries` that say on which."""

    __slots__ = ("entries", "level", "primal")

    def __init__(self, primal: Value, entries: Entries, level: Level) -> None:
        self.primal, self.entries, self.level = primal, entries, level


class Dependence(Level):
    """The level of `sparsity`. It leaves a value that has no derivative plain, if its dtype's kind is `released`."""

    finds_pattern = True

    def __init__(self, released: str) -> None:
        super().__init__()
        self.propagation, self.released = Propagation(), released
        self.held: set[str] = set()  # The kinds of the values without a derivative that it has traced.
        self.masks: dict[Any, tuple[Operands, list[Entries]]] = {}

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        if spec is recompute.spec:  # Its own pattern would be dense.
            return tuple(kw["run"](*args[kw["count"] :]))
        out = self.lower(spec, [x.primal if self.owns(x) else x for x in args], kw)
        outs = out if isinstance(out, tuple) else [out]
        operands = [x.entries if self.owns(x) else constant(x) for x in args]
        results = self.propagation.results(spec, operands, kw, list(map(constant, outs)))
        if not kw and spec.builtin and all(y.shape and y.sets is None for y in results):
            results = self._shared(spec, operands, results)
        wrapped = tuple(map(self._wrap, outs, results))
        return wrapped if isinstance(out, tuple) else wrapped[0]

    def _shared(self, spec: Spec, operands: Operands, results: list[Entries]) -> list[Entries]:
        """The results that an op first gave for these operands. So ``x > 0``, written twice, is known as one mask."""
        if any(isinstance(x.value, np.ndarray) for x in operands):  # It may have been changed since.
            return results
        key = spec, *[x if x.value is None else _identity(x.value) for x in operands]
        return self.masks.setdefault(key, (operands, results))[1]

    def lift(self, x: Value) -> Value:
        """A constant as a value that may be another at the next call."""
        x = np.array(x)[()]
        return Dependent(x, Entries(x.shape, x.dtype), self)

    def _wrap(self, out: Value, entries: Entries) -> Value:
        if entries.sets is None:
            if entries.value is not None or entries.dtype is None or entries.dtype.kind in self.released:
                return out
            self.held.add(entries.dtype.kind)
        return Dependent(out, entries, self)


def _identity(x: Value) -> Any:
    """A key that only equal constants share. The `repr` tells −0 from 0."""
    return (type(x), x, repr(x)) if type(x) in np.ScalarType else id(x)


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
