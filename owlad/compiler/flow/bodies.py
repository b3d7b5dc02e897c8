"""Record the graph inside a loop or a branch.

Such a graph must be closed. So each traced value that the code captures becomes an input, and even an op on
captured values alone is recorded inside, since it must not run if its branch is not taken.
"""

import functools
import weakref
from collections.abc import Hashable, Sequence
from contextvars import Context, ContextVar
from typing import Any

import numpy as np

from owlad.compiler.flow.ages import Ages
from owlad.compiler.graph.nodes import CONSTANT, GUARD, GUARD_TYPE, INPUT, PICK, Listing, Node
from owlad.compiler.graph.passes import optimise, without_dead_code
from owlad.compiler.graph.postponed import CAREFUL, guessed, harmless
from owlad.compiler.graph.record import Recorded, Recorder
from owlad.core.hooks import SWEEPING
from owlad.core.level import Layer, Level, bind, glance, known, live, open_levels
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.errors import TracingError
from owlad.kinks.reports import without_checks
from owlad.tracing.callers import user_source
from owlad.tracing.constants.copies import same_bits

BODY: ContextVar["Body | None"] = ContextVar("owlad_body", default=None)
"""The innermost body that is being recorded."""

_LARGEST_CONSTANT = 2048
"""In bytes. A larger one is passed in, so that the graphs that are derived from a body share it."""


class Unrecordable(BaseException):
    """The code cannot be recorded once for all steps. It is no `Exception`, so that the user's code does not catch it.

    `reason` completes the sentence "It runs as Python, because…". `error` is what the code raised, if it did.
    """

    def __init__(self, reason: str, error: Exception | None = None) -> None:
        super().__init__(reason)
        self.reason, self.error = reason, error


def example_of(x: Value) -> Value:
    """A plain value with the shape and dtype of `x`. Of a batch, it is the first item."""
    plain = np.asarray(glance(x))
    extra = plain.ndim - np.ndim(x)
    return harmless(x.shape, x.dtype) if 0 in plain.shape[:extra] else plain[(0,) * extra + (...,)][()]


def identity(x: Value) -> Hashable:
    """What tells one captured value from another."""
    return x.node if type(x) is Recorded else id(x)


class Body(Recorder):
    """The level that records an inner graph. Its examples only give shapes and dtypes.

    A node is `varying` if it depends on one of the `inputs`. Any other has the same value at every step, which can be
    computed outside. `objection` is set once the code has done something that cannot be recorded.
    """

    advice = "\nInside a compiled loop or branch, a value stands for every step, and has no single plain form."

    def __init__(self) -> None:
        super().__init__()
        self.parent = BODY.get()
        self.later_levels = open_levels()
        outermost = next((level for level in open_levels() if isinstance(level, Recorder)), self)
        self.ages: Ages = outermost.shared.setdefault(Ages, Ages())
        self.inputs: list[Node] = []
        self.varying: set[Node] = set()
        self.objection: Unrecordable | None = None
        self._captured: dict[Any, Node] = {}
        self._large: dict[Node, np.ndarray] = {}

    @property
    def has_captured(self) -> bool:
        """Whether the code has used a traced value from outside."""
        return bool(self._captured)

    def input(self, example: Value, weak: bool = False) -> Recorded:
        """A new input, whose value may differ from step to step."""
        self.inputs.append(node := Node(INPUT, (), {}, example.shape, example.dtype))
        self.varying.add(node)
        return Recorded(example, node, self, weak)

    def within(self, f: Function, *args: Any) -> Any:
        """``f(*args)``, with every op on a traced value recorded here. It may be called again later."""
        for level in open_levels():
            level.apply = functools.partial(_divert, weakref.ref(level))  # type: ignore[method-assign]
            level.fast = False  # type: ignore[attr-defined]
        self.open, token = True, BODY.set(self)
        try:
            return self.while_open(f, *args)
        finally:
            BODY.reset(token)

    def outside(self, f: Function, *args: Any) -> Any:
        """``f(*args)``, as if it came just before this body."""
        token = BODY.set(self.parent)
        try:
            return f(*args)
        finally:
            BODY.reset(token)

    def object_to(self, cause: str) -> Unrecordable:
        """The exception that ends this recording. Write ``raise body.object_to(...)``."""
        self.objection = self.objection or Unrecordable(f"line {user_source().line} {cause}")
        return self.objection

    def inside(self, x: Value) -> Value:
        """`x` as a value of this level, unless it is plain."""
        if self.owns(x) or self.owns(x := live(x)) or not isinstance(x, Layer):
            return x
        if not isinstance(glance(x), (np.ndarray, np.generic)):
            raise self.object_to("uses a traced value that is no array")
        key, example = identity(x), example_of(x)
        if key not in self._captured:
            node = self._captured[key] = Node(INPUT, (), {}, example.shape, example.dtype)
            self.postponed.values[node] = Recorded(x.primal, x.node, x.level) if type(x) is Recorded else x
        if type(x) is Recorded and x.weak and x.pinned:
            return x.plain
        return Recorded(example, self._captured[key], self, type(x) is Recorded and x.weak)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        args = list(map(self.inside, args))
        if spec.effect:
            raise self.object_to(f"uses {spec.label}, which has an effect")
        if spec.ragged:
            values = [self._before(x, "makes a shape that depends on the step") if self.owns(x) else x for x in args]
            return self.outside(bind, spec, values, kw)
        return super().apply(spec, args, kw) if any(map(self.owns, args)) else bind(spec, args, kw)

    def _example(self, spec: Spec, primals: list[Value], operands: list[Node], kw: Keywords) -> tuple[Value, bool]:
        try:
            return guessed(spec, primals, kw), False
        except Exception:  # This step or this branch may never run on such values.
            for integer in (0, 1):
                pairs = zip(operands, primals, strict=True)
                others = [p if x.spec is CONSTANT else harmless(x.shape, x.dtype, integer) for x, p in pairs]
                try:
                    return guessed(spec, others, kw), False
                except Exception:
                    continue
            raise

    def _result(self, spec: Spec, out: Value, node: Node, weak: bool = False) -> Recorded:
        return Recorded(out, node, self, weak)

    def _add(self, spec: Spec, operands: Sequence[Node], kw: Keywords, out: Value = None) -> Node:
        node = super()._add(spec, operands, kw, out)
        if not self.varying.isdisjoint(operands):
            self.varying.add(node)
        return node

    def node_of(self, x: Value, is_factor: bool = False) -> Node:
        node = super().node_of(x := self.inside(x))
        if node.spec is CONSTANT and type(x) is np.ndarray and x.nbytes > _LARGEST_CONSTANT and all(x.strides):
            self._large.setdefault(node, x)
        return node

    def note_fixed_order(self, x: Value) -> None:
        for level in self.later_levels:
            if isinstance(level, Recorder):
                level.fixed_order.add(None)

    def may_be_infinite(self, x: Value) -> bool:
        return CAREFUL.get() or super().may_be_infinite(x)

    def _before(self, x: Recorded, cause: str) -> Value:
        """The value that `x` has at every step, computed outside."""
        if x.node in self.varying:
            raise self.object_to(cause)
        return self.outside(self.postponed.value, x.node)

    def known(self, x: Value) -> Value:
        branch = self.unrolled.get(user_source())
        cause = f"branches in Python, since {branch}" if branch else "needs the plain value of something that changes"
        try:
            x.primal = self.outside(known, self._before(x, cause))
        except Exception as error:
            raise self.object_to(f"needs a plain value: {error}") from error
        x.pinned = True
        return x.primal

    def shown(self, x: Value) -> Value:
        if x.node in self.varying:
            return x.primal
        return self.outside(self.postponed.value, x.node) if self.open else self.postponed.value(x.node)

    def outlived(self, x: Value) -> Value:
        """A value that does not vary may live on in a cache, as the factors of a matrix do."""
        if x.node in self.varying:
            raise TracingError(
                "A value was used after the loop or the branch that computed it had been recorded. "
                "Return it from the body, instead of storing it outside."
            )
        return self.postponed.value(x.node)

    def closed(
        self, outputs: Sequence[Node], inputs: Sequence[Node], hoist: bool = False
    ) -> tuple[Listing, list[Value]]:
        """The graph, whose inputs are `inputs` and then the values that it captures; and those values.

        With `hoist`, all that does not vary is computed outside. That is right only if the graph is sure to run.
        """
        inner: set[Node] = set()
        outer: dict[Node, None] = {}
        needed = set(outputs)
        for node in reversed(self.nodes):
            if node in needed or node.stays:
                is_array = node.dtype is not None and node.spec is not CONSTANT
                if node in self._large or (hoist and is_array and node not in self.varying):
                    outer[node] = None
                else:
                    inner.add(node)
                    needed.update(node.args)
        outer |= {node: None for node in self._captured.values() if node in needed}
        for node, original in self._large.items():  # The user's own array lets jit read it in place.
            self.postponed.values[node] = original if same_bits(original, node.value) else node.value
        values = [self.postponed.value(node) for node in outer]
        new = {node: Node(INPUT, (), {}, node.shape, node.dtype) for node in [*inputs, *outer]}
        fresh, nodes = list(new.values()), [node for node in self.nodes if node in inner]
        for node in nodes:
            new[node] = Node(node.spec, [new[x] for x in node.args], node.kw, node.shape, node.dtype, node)
            new[node].value = node.value
        return optimise(Listing("body", fresh, [new[x] for x in nodes], [new[y] for y in outputs])), values


def _divert(reference: Any, spec: Spec, args: Any, kw: Keywords) -> Value:
    """The `apply` of a level that encloses a body."""
    level: Level = reference()
    body = BODY.get()
    while body is not None and not body.open:
        body = body.parent
    return body.apply(spec, args, kw) if body and body.tag > level.tag else type(level).apply(level, spec, args, kw)


def derive(name: str, f: Function, operands: Values) -> Listing:
    """The graph of `f`, which captures nothing, on inputs like `operands`. No running transform sees it."""
    examples, careful = list(map(example_of, operands)), CAREFUL.get()

    def record() -> Listing:
        CAREFUL.set(careful)
        np.seterr(all="ignore")
        body = Body()
        outputs = body.within(lambda: [body.node_of(_strong(y)) for y in f(*map(body.input, examples))])
        return optimise(without_dead_code(Listing(name, body.inputs, body.nodes, outputs)))

    return Context().run(without_checks, record)


def _strong(y: Value) -> Value:
    return y if hasattr(y, "dtype") else np.asarray(y)[()]


def replay(graph: Listing, values: Values, specs: dict[Spec, Spec] | None = None) -> list[Value]:
    """Run a graph inside `derive`, on behalf of the lines that it came from. Some `specs` may stand in for others."""
    results = dict(zip(graph.inputs, values, strict=True))
    for node in graph.nodes:
        args = [results[x] for x in node.args]
        SWEEPING.set(node.source)
        if node.spec is CONSTANT:
            results[node] = node.value
        elif node.spec is PICK:
            results[node] = args[0][node.kw["position"]]
        elif node.spec is GUARD:
            require(args[0] if args[1] is np.True_ else args[0] == args[1])
        elif node.spec is not GUARD_TYPE:
            results[node] = bind((specs or {}).get(node.spec, node.spec), args, node.kw)
    return [results[y] for y in graph.outputs]


def require(condition: Value) -> None:
    """Have the graph that is being recorded check, as it runs, that all of `condition` is true."""
    graph = next(level for level in reversed(open_levels()) if isinstance(level, Recorder))
    while isinstance(condition := live(condition), Layer) and condition.level.tag > graph.tag:
        condition = condition.primal
    if isinstance(condition, Layer) or not np.all(condition):
        graph.require(np.all(condition) if np.ndim(condition) else condition)
