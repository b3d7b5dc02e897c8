"""`trace`, and the graph that it gives."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.compiler.api.recording import integer_places, record_call
from owlad.compiler.api.signatures import has_own_meaning
from owlad.compiler.emit import c_file, cuda_file, python_file
from owlad.compiler.emit.escaping import dot_string, identifier, one_line, quote_source
from owlad.compiler.emit.naming import check_name
from owlad.compiler.flow.execution import for_backend
from owlad.compiler.flow.written_out import written_out
from owlad.compiler.graph.blocks import form_of
from owlad.compiler.graph.editing import has_nested
from owlad.compiler.graph.nodes import CONSTANT, GuardError, Listing, Node
from owlad.compiler.graph.passes import optimise, without_dead_code
from owlad.compiler.graph.postponed import carefully
from owlad.compiler.graph.record import describe_unrolled
from owlad.compiler.plain.calls import resolve
from owlad.core.level import known
from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentError, ArgumentTypeError, CompileError, ShapeError, TracingError
from owlad.tracing.callers import warn
from owlad.tracing.orders import has_derivatives
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import TypedCall, check_callable, name_of, numeric, release
from owlad.transforms.capture.saved_state import SavedState
from owlad.transforms.trees import Structure, leaves_like


class Graph:
    """A function as a flat list of typed, shaped ops. `trace` makes one.

    Print it, call it on inputs of the same shapes and dtypes, or differentiate it like any other
    function. Where the function branched on a value, the graph holds a guard, and raises on
    inputs that would take the other branch.
    """

    unrolled: Sequence[str] = ()
    """For each of the function's loops that ran as Python, a sentence with its line and the reason."""

    _examples: Values = ()
    _fixed_order: Sequence[int] = ()

    def __init__(self, listing: Listing, arguments: Structure, results: Structure) -> None:
        self._listing, self._arguments, self._results = listing, arguments, results
        self.__name__ = listing.name

    def __len__(self) -> int:
        """The number of ops."""
        return len(self._ops())

    def _ops(self) -> list[Node]:
        return [node for node in self._listing.nodes if node.spec is not CONSTANT]

    def __call__(self, *args: Any) -> Any:
        leaves = leaves_like(self._arguments, args)
        if leaves is None:
            raise ArgumentTypeError(
                f"Graph: the arguments must be nested as they were traced: {self._arguments.paths()}."
            )
        values = [self._input(i, leaf) for i, leaf in enumerate(leaves)]
        for i in self._fixed_order:
            if has_derivatives(values[i]):
                raise TracingError(
                    f"Graph: argument {self._arguments.paths()[i]} reaches code, such as a solver, that was recorded "
                    "without this derivative. Differentiate first, as in trace(grad(f)), or use owlad.jit."
                )
        return self._results.build(release(numeric("Graph", "results", y)) for y in self._listing.run(values))

    def _input(self, i: int, leaf: Any) -> Value:
        x, node = numeric("Graph", "the arguments", leaf), self._listing.inputs[i]
        if x.shape != node.shape or not np.can_cast(x.dtype, node.dtype, "same_kind"):
            raise ShapeError(
                f"Graph: argument {self._arguments.paths()[i]} is {x.dtype}{list(x.shape)}, but it was traced as "
                f"{node.type}. Trace the function again, or use owlad.jit."
            )
        return x if x.dtype == node.dtype else x.astype(node.dtype)

    def source(self, language: str = "numpy", name: str | None = None) -> str:
        """The graph as source code that stands alone.

        Parameters
        ----------
        language : {"numpy", "c", "cuda"}
            A Python module with one function; C99; or CUDA kernels with a host function. C and
            CUDA refuse, by name, an op that has no C form. The text documents its own signature.
        name
            The function's name. By default it follows the traced function's.
        """
        if language not in ("numpy", "c", "cuda"):
            raise ArgumentError(f"Graph.source: the language must be 'numpy', 'c' or 'cuda', not {language!r}.")
        if name is not None:
            check_name(name, language)
        listing = for_backend(self._listing)
        if language == "numpy":
            return python_file.module(listing, self._arguments, self._results, name)
        if language == "cuda" and has_nested(listing):
            listing = written_out(listing, self._examples)
        emitter = c_file if language == "c" else cuda_file
        return emitter.standalone(listing, name or identifier(f"owlad {listing.name}"))

    def _describe(self, node: Node, names: dict[Node, str]) -> str:
        operands = [names.get(x) or str(x.value) for x in node.args]
        keywords = [] if form_of(node) else [f"{key}={value!r:.60}" for key, value in node.kw.items()]
        return one_line(f"{node.spec.label}({', '.join(operands + keywords)})")

    def __str__(self) -> str:
        return "\n".join(self._lines(self._listing, self._listing.name))

    def _lines(self, listing: Listing, title: str) -> list[str]:
        """A graph as text. An inner graph, which stands under its node, has names of its own."""
        names = listing.names()
        lines = [f"graph {one_line(title)}({', '.join(f'{names[x]}: {x.type}' for x in listing.inputs)}):"]
        for node in listing.nodes:
            if node in names:
                what = "constant" if node.spec is CONSTANT else self._describe(node, names)
                line = f"{names[node]}: {node.type} = {what}" if node.type else f"{names[node]} = {what}"
                lines.append(f"  {line:<50}  # {quote_source(node.source)}" if node.source else f"  {line}")
            graphs = form.graphs if (form := form_of(node)) else ()
            for inner, title in zip(graphs, ["if_false", "if_true"] if len(graphs) > 1 else ["body"], strict=False):
                lines += [f"    {line}" for line in self._lines(inner, title)]
        return [*lines, f"  return {', '.join(names.get(x) or str(x.value) for x in listing.outputs)}"]

    __repr__ = __str__

    def to_dot(self) -> str:
        """The graph in Graphviz's language, with the reverse sweep in a second colour."""
        listing, names = self._listing, self._listing.names()
        lines = ["digraph {", '  node [shape=box, style="rounded,filled", fillcolor="#f2f2f2", fontname=monospace];']
        for node, name in names.items():
            label = f"{name} = {self._describe(node, names)}" if node.args else name
            style = ', fillcolor="#fde3cf"' if node.backward else ', fillcolor="#dbe9f6"' if node.args else ""
            border = ", penwidth=2" if node in listing.outputs else ""
            lines.append(f"  {name} [label={dot_string(label + chr(10) + node.type)}{style}{border}];")
            lines += [f"  {names[x]} -> {name};" for x in dict.fromkeys(node.args) if x in names]
        return "\n".join([*lines, "}", ""])


def trace(f: Function, *args: Any) -> Graph:
    """Record `f` on example arguments, as an optimised `Graph`.

    Every argument is traced in its own dtype. A loop that cannot be one op is unrolled, up to
    250,000 nodes, and the values that `f` captures are copied into the graph as they are now.

    Examples
    --------
    >>> import owlad
    >>> graph = trace(owlad.grad(lambda x: np.sin(x) * 1.0), 0.5)
    >>> len(graph), float(graph(0.0))
    (1, 1.0)
    """
    check_callable("trace", f)
    call = TypedCall("trace", f, args, argnums=range(len(args)))
    examples = [
        leaf if type(leaf) in (float, int, complex) else known(x) if isinstance(x, Traced) else x
        for x, leaf in zip(call.inputs, call.leaves, strict=True)
    ]
    if kind := next((type(leaf).__name__ for leaf in call.leaves if has_own_meaning(leaf)), None):
        warn(
            f"trace: a graph takes plain arrays, so the function is given one in place of a {kind}, and NumPy's "
            "methods then apply. Pass np.asarray of it to say so, capture it in a closure, or use owlad.jit.",
            RuntimeWarning,
        )

    def on_leaves(*values: Value) -> Any:
        return resolve(f)(*call.structure.build(values))

    pinned, guard = set(), None
    if integer_places(examples):
        guard = Guard(search := Search([f], [name_of(f)]))
        pinned = {i for i, x in enumerate(examples) if type(x) is int and int in search.exact_types}

    def may_repeat() -> bool:
        return guard is None or guard.is_only_filled([f])

    record = functools.partial(record_call, "trace", name_of(f), on_leaves, examples, pinned, may_repeat, owner=f)
    state, recording = SavedState(f), record()
    values = [np.array(x)[()] for x in examples] if has_nested(recording.listing) else []
    if any(node.stays and form_of(node) for node in recording.listing.nodes) and not _passes(recording.listing, values):
        state.restore()
        recording = carefully(record)
    if not recording.faithful:
        raise CompileError(
            "trace: the function caught an op's exception, or an error that a traced value caused, "
            "which a graph cannot do. Branch with `if`, and give traced values only to NumPy's and owlad's functions."
        )
    graph = Graph(optimise(recording.listing), call.structure, recording.outputs)
    graph.unrolled, graph._examples = describe_unrolled(recording.unrolled), values
    graph._fixed_order = recording.fixed_order
    return graph


def _passes(listing: Listing, values: Values) -> bool:
    """Whether these values pass the guards inside a graph's loops, which have not run yet."""
    if any(node.spec.effect for node in listing.nodes):
        return False
    try:
        with np.errstate(all="ignore"):
            without_dead_code(listing._replace(outputs=[])).run(values)
    except GuardError:
        return False
    return True
