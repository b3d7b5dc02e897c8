"""Run the Python of a loop's body or of a branch at a level of its own, and leave no mark if that fails.

The code may write to arrays that it captures. Each write is undone afterwards, so that those arrays can become
results of the loop or the branch. An array that the code makes for itself is another one in each attempt.
"""

import copy
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.handles import WRITE_WATCHERS, Array
from owlad.compiler.flow.bodies import BODY, Body, Unrecordable, example_of
from owlad.compiler.flow.kinks import Avoided, Switches
from owlad.compiler.graph.blocks import Form
from owlad.compiler.graph.digests import digest, of_constant
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.graph.record import Recorded
from owlad.core.broadcasting import cast
from owlad.core.level import Layer, open_levels
from owlad.core.spec import Function, Value
from owlad.kinks.checks import COLLECTOR
from owlad.tracing.foreign_operands import has_labels
from owlad.transforms.arguments import is_long_int
from owlad.transforms.capture.provenance import fingerprint

PYTHON_SCALARS = (float, int, bool, complex)


class Kind(NamedTuple):
    """The shape and dtype of a value. It is `weak` if it is a Python scalar, or stands for one."""

    shape: tuple[int, ...]
    dtype: np.dtype
    weak: bool = False

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def joined(self, other: "Kind") -> "Kind | None":
        """The kind that both can be given: a Python scalar takes a dtype that can hold it. None if there is none."""
        if self.shape != other.shape or not (self.weak or other.weak):
            return self if self == other else None
        dtype = np.result_type(*[kind.dtype.type(0).item() if kind.weak else kind.dtype for kind in (self, other)])
        fits = all(kind.weak or kind.dtype == dtype for kind in (self, other))
        return Kind(self.shape, dtype, self.weak and other.weak) if fits else None


def is_number(x: Any) -> bool:
    """Whether `x` is a number or an array of numbers that a graph can hold."""
    if type(x) in PYTHON_SCALARS:
        return not is_long_int(x)
    if isinstance(x, Layer):
        return not has_labels(x)
    return (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "biufc"


def kind_of(x: Value) -> Kind:
    """The kind of a number, an array, or a traced value with or without its handle."""
    if type(x) in PYTHON_SCALARS:
        return Kind((), np.result_type(x), weak=True)
    inner = x.primal if isinstance(x, Layer) and not isinstance(x, (Array, Recorded)) and not x.level.open else x
    return Kind(x.shape, x.dtype, type(inner) is Recorded and inner.weak)


def as_kind(x: Value, kind: Kind) -> Value:
    """`x` as a NumPy value of this dtype."""
    return np.asarray(x, kind.dtype)[()] if type(x) in PYTHON_SCALARS else cast(x, kind.dtype)


class Attempt:
    """One run of ``f(*inputs)``, on `examples` that are `weak` or not. The `arrays` are inputs too, after those.

    It raises `Unrecordable` if the code fails or cannot be recorded.

    Attributes
    ----------
    results
        What `f` gave.
    written
        By id, each array that was written to and may have been there before, with its last value.
    """

    def __init__(self, f: Function, examples: Sequence[tuple[Value, bool]], arrays: Sequence[Array] = ()) -> None:
        self.body = body = Body()
        self.written: dict[int, tuple[Array, Value]] = {}
        self._first: dict[int, tuple[Array, Value]] = {id(a): (a, a.primal) for a in arrays}
        self._touched: dict[int, Array] = {}
        doubts = [(level, copy.copy(level.doubts)) for level in open_levels()]
        inputs = self.inputs = [body.input(*example) for example in examples]
        self.array_inputs = {id(a): body.input(example_of(a)) for a in arrays}
        self.switches = Switches(body)
        token, collector = WRITE_WATCHERS.set((*WRITE_WATCHERS.get(), self._note)), COLLECTOR.get()
        COLLECTOR.set(collector if type(collector) is Avoided else self.switches)
        try:
            for a in arrays:
                a.rebind(self.array_inputs[id(a)])
            body.within(self._run, f, inputs)
        except BaseException as error:
            for level, before in doubts:
                level.doubts = before
            if isinstance(error, Exception):
                first_line = str(error).partition("\n")[0].partition(". ")[0]
                raise Unrecordable(f"recording it raised {type(error).__name__}: {first_line:.200}", error) from error
            raise
        finally:
            WRITE_WATCHERS.reset(token)
            COLLECTOR.set(collector)
            for a, value in self._first.values():
                a.rebind(value)

    def _run(self, f: Function, inputs: list[Value]) -> None:
        body = self.body
        self.results = list(map(body.inside, f(*inputs)))
        self.written = {key: (a, a.primal) for key, a in self._touched.items()}
        doubts = body.doubts
        if not body.faithful or (doubts and (doubts.refusal or doubts.blind_spot or doubts.complex_objects)):
            body.object_to("follows an error that was caught, or code that owlad cannot see into")
        if body.objection:
            raise body.objection

    def _note(self, a: Array) -> None:
        if BODY.get() is not self.body:  # An inner attempt will undo this write.
            return
        if id(a) not in self._first:
            if a.is_shared:
                raise self.body.object_to("writes to an array that shares its memory with a plain one")
            value = self.body.outside(lambda: a.primal)
            if self.body.owns(value) and value.node in self.body.varying:  # It was made in this very step.
                return
            self._first[id(a)] = a, value
        self._touched[id(a)] = a
        self.body.ages.note(a)

    def captured(self) -> list[Array]:
        """The arrays that were written to, and are known to have been there before."""
        return [a for a, _ in self.written.values() if self.body.ages.is_older(a, self.body)]

    def nodes(self, values: Sequence[Value], kinds: Sequence[Kind]) -> list[Node]:
        """The nodes of these values, converted to these kinds."""
        body = self.body
        return body.within(
            lambda: [body.node_of(as_kind(body.inside(x), k)) for x, k in zip(values, kinds, strict=True)]
        )

    def release(self, kept: Sequence[Array]) -> None:
        """Give the arrays that the code made for itself their last values again, so that a later use is an error."""
        for a, value in self.written.values():
            if not any(a is other for other in kept):
                a.rebind(value)


def outline(graph: Listing, captured: Sequence[Value]) -> Hashable:
    """A value that two recordings of the same code share, unless they differ in what they compute."""
    return digest(graph, _outline), *[of_constant(example_of(x)) for x in captured]


def _outline(x: Any) -> Any:
    """As `constant_key`, except that objects such as a solver's function, which are made anew each time, are equal."""
    if isinstance(x, Form):
        return tuple(digest(graph, _outline) for graph in x.graphs)
    if type(x) in (dict, tuple, list):
        return tuple(map(_outline, x.items() if type(x) is dict else x))
    return fingerprint(x, set())
