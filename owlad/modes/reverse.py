"""Reverse mode: a tape records each op as it runs, and a pullback sweeps it backwards."""

import math
from contextvars import copy_context
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from owlad.core.broadcasting import is_inexact, zeros
from owlad.core.hooks import SWEEPING, WATCHER, Source
from owlad.core.level import Level, open_levels
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.errors import RuleError
from owlad.infinities.reverse import SWEEPS
from owlad.modes.masked_adjoints import Outputs, dense
from owlad.modes.snapshots import Snapshots
from owlad.modes.sweep import Rule, Steps, Terms, contributions, sweep
from owlad.tracing.callers import user_source
from owlad.tracing.constants.loans import Loan, after_checking
from owlad.tracing.traced import Traced

INPUT = Spec("input", lambda a: a)
OUTPUT = Spec("output", lambda outputs, position: outputs[position], moves=True)


class DR(Traced):
    """A primal, and the node of the step that made it."""

    __slots__ = ("level", "node", "primal")
    level: "Tape"

    def __init__(self, primal: Value, node: Any, level: "Tape") -> None:
        self.primal = primal
        self.node = node
        self.level = level


class Tape(Level):
    """The level of `grad` and `vjp`."""

    forget_from = 256  # An array with this many entries or more is dropped if no reverse rule reads it.

    def __init__(self, tag: float | None = None) -> None:
        super().__init__(tag)
        self.steps = Steps()
        self.record: Function = self.steps.add
        self.snapshots = Snapshots()
        self.notes: dict[Any, Any] = {}  # What `checkpoint` learns from one call for the next.
        for level in open_levels():
            self.keeps_sources |= level.keeps_sources
        self.keeps_sources |= WATCHER.get() is not None
        self.fast = not self.keeps_sources  # Whether an op may skip `apply`: see builders/fast_path.py.

    def close(self, outside: tuple[Level, ...]) -> None:
        self.fast = False
        super().close(outside)

    def input(self, primal: Value) -> DR:
        """Start tracing `primal`, which nothing may change."""
        return DR(primal, self.record(INPUT, _keep_adjoint, (), (), primal, {}), self)

    def lift(self, x: Value) -> Value:
        return self.input(x)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        primals = [x.primal if type(x) is DR and x.level is self else x for x in args]
        parents = tuple([None if x is primal else x.node for x, primal in zip(args, primals, strict=True)])
        cp = self.lower(spec, primals, kw)
        if spec.pull is None or not (isinstance(cp, tuple) or is_inexact(cp)):
            return cp
        node = self.note(spec, contributions, parents, primals, cp, kw)
        if isinstance(cp, tuple):
            return tuple(self._output(node, i, x) if is_inexact(x) else x for i, x in enumerate(cp))
        return DR(cp, node, self)

    def note(self, spec: Spec, rule: Rule, parents: Any, primals: Values, cp: Value, kw: Keywords) -> Any:
        """Record a step, with only the values that its reverse rule will read."""
        reads, kept, inputs = _reads(spec, parents), list(primals), len(primals[: spec.first_extra])
        loans: list[Loan] = []
        for i, x in enumerate(primals):
            if not hasattr(x, "dtype") or (spec.laws.transparent and i < len(cp)):  # Python scalars, or outputs.
                continue
            is_read = (
                i >= inputs or x.dtype.kind not in "fc" or (("ap", "bp")[i] in reads if i < 2 else not spec.linear)
            )
            if spec.by_hint and i == 0:  # Only a lower level that traces the matrix still needs it.
                if not isinstance(x, Traced) and x.size >= self.forget_from:
                    kept[i] = np.broadcast_to(x.dtype.type(0), x.shape)
            elif is_read and parents[i] is None:  # The user may refill a plain array before the sweep.
                kept[i] = self.snapshots.keep(x, spec.label, loans)
            elif not is_read and x.size >= self.forget_from:
                kept[i] = blanks(x.shape, x.dtype)[0]
        if "cp" not in reads and not isinstance(cp, tuple) and cp.size >= self.forget_from:
            cp = blanks(cp.shape, cp.dtype)[0]
        if loans:
            rule = partial(after_checking, loans, rule)
        if self.keeps_sources:
            rule = partial(_on_behalf_of, user_source(), rule)
        return self.record(spec, rule, parents, tuple(kept), cp, kw)

    def _output(self, node: Any, position: int, primal: Value) -> DR:
        return DR(primal, self.record(OUTPUT, _pass_to_op, (node,), (), primal, {"position": position}), self)


class Pullback:
    """Runs `f` on a tape. Called with an adjoint for each of its results `ys`, it gives one for each input."""

    def __init__(self, f: Function, primals: Values) -> None:
        self.tape = tape = Tape()
        self.steps, self._snapshots, self._primals = tape.steps, tape.snapshots, primals
        try:
            self.ys = tape.run(f, map(tape.input, primals))
        finally:  # A step can hold values of this tape, and that cycle would keep all its arrays alive.
            del tape.steps, tape.record, tape.snapshots, tape.notes
        self._outputs: dict[int, int] = {}  # The node of each result that depends on the inputs.
        for i, y in enumerate(self.ys):
            if tape.owns_result(y):
                self.ys[i], self._outputs[i] = y.primal, y.node

    def __call__(self, seeds: Values, last: bool = False) -> list[Value]:
        """The inputs' adjoints. A seed of None means zero. The `last` call frees the tape as it sweeps."""
        self._snapshots.verify()
        if kinks := self.tape.kinks:
            kinks.probe(self.steps)
        results = copy_context().run(self._sweep, seeds, last)
        return kinks.settle(results) if kinks else results

    def _sweep(self, seeds: Values, last: bool) -> list[Value]:
        SWEEPS.set((*SWEEPS.get(), (self.ys, seeds)))
        if self.tape.keeps_sources:
            SWEEPING.set(user_source())
        adjoints: dict[int, Value] = {}
        for i, node in self._outputs.items():
            if (seed := seeds[i]) is not None:
                adjoints[node] = adjoints[node] + seed if node in adjoints else seed
        sweep(self.steps, adjoints, last)
        # The inputs are the first nodes.
        return [dense(adjoints.pop(i)) if i in adjoints else zeros(x) for i, x in enumerate(self._primals)]


def _keep_adjoint(steps: Steps, node: int, ca: Value) -> Terms:
    return ((node, ca),)


def _pass_to_op(steps: Steps, node: int, ca: Value) -> Terms:
    """The rule of one of an op's several outputs. The op's own rule runs once it has all their adjoints."""
    return ((steps.parents[node][0], Outputs({dict(steps.keywords[node])["position"]: ca})),)  # type: ignore[return-value]


def _on_behalf_of(source: Source, rule: Rule, steps: Steps, node: int, ca: Value) -> Terms:
    SWEEPING.set(source)  # A sweep has a context of its own.
    return rule(steps, node, ca)


def _reads(spec: Spec, parents: Any) -> Any:
    """The names of the values that the adjoints of the traced operands need."""
    if spec.linear or spec.reads is None:
        return () if spec.linear else ("ap", "bp", "cp")
    return [name for names, parent in zip(spec.reads, parents, strict=False) if parent is not None for name in names]


class Blank:
    """The shape and dtype of an array that the tape has dropped."""

    __slots__ = ("dtype", "ndim", "shape", "size")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)

    def __array__(self, *args: Any, **kw: Any) -> NoReturn:
        raise RuleError("A reverse rule read a value that its op's `reads` or `linear` mark leaves out. Mend the mark.")

    __eq__ = __bool__ = __array__  # The default methods would give a wrong answer, with no error.


@lru_cache
def blanks(shape: tuple[int, ...], dtype: Any = float) -> tuple[Blank]:
    """A tuple of one `Blank`. Steps share these tuples, so a long tape adds no work for the garbage collector."""
    return (Blank(shape, np.dtype(dtype)),)
