"""Turn a graph into a function that is quick to call again and again with the same last operands."""

import functools
import threading

import numpy as np

from owlad.compiler.emit import python_function
from owlad.compiler.flow.execution import for_backend
from owlad.compiler.graph.blocks import all_nodes
from owlad.compiler.graph.editing import Draft, new_inputs, type_of
from owlad.compiler.graph.nodes import CONSTANT, GuardError, Listing, Node
from owlad.compiler.graph.passes import without_dead_code
from owlad.compiler.lowering.lower_stacks import NoLoopForm
from owlad.compiler.runtime import cpu, toolchain
from owlad.compiler.runtime.statuses import RoutineError
from owlad.core.spec import Function, Value, Values
from owlad.errors import CompileError
from owlad.maths.forms import BROADCAST, Routine
from owlad.solvers.recorded.graphs import following, graph_of
from owlad.solvers.recorded.scalars import on_floats


def kernel(listing: Listing, varying: int, compiled: bool) -> Function:
    """``bind(*fixed)``, which gives the graph as a function from its first `varying` inputs to a list of results.

    What follows from the `fixed` inputs alone is computed once, by `bind`. The rest is C if it is to be `compiled`, and
    otherwise Python. Either step may raise `GuardError`. A result must not be written to, and each thread
    must bind for itself.
    """
    once, again = _split(for_backend(listing), varying)
    prepare = python_function.function(once)
    with_numpy = functools.cache(lambda: python_function.function(again))

    def careful(*values: Value) -> list[Value]:
        return with_numpy()(*[np.asarray(x)[()] for x in values])

    bind = (_in_c(again, varying) if compiled else None) or on_floats(again, varying) or _with_numpy
    return lambda *fixed: bind(careful, *prepare(*fixed))


def _with_numpy(careful: Function, *fixed: Value) -> Function:
    return lambda *values: careful(*values, *fixed)


def _in_c(listing: Listing, varying: int) -> Function | None:
    """As `on_floats`. A routine that fails leaves the verdict to LAPACK."""
    is_complex = any(node.dtype is not None and node.dtype.kind == "c" for node in listing.nodes)
    if is_complex or toolchain.compiler() is None:
        return None
    try:
        bind = cpu.function(listing, varying)
    except (CompileError, NoLoopForm):
        return None

    if not any(type(node.spec.structure) is Routine or node.spec.decomposition for node in all_nodes(listing)):
        return lambda careful, *fixed: bind(*fixed)

    def bind_checked(careful: Function, *fixed: Value) -> Function:
        run = bind(*fixed)

        def checked(*values: Value) -> list[Value]:
            try:
                return run(*values)
            except RoutineError:
                return careful(*values, *fixed)

        return checked

    return bind_checked


def _split(listing: Listing, varying: int) -> tuple[Listing, Listing]:
    """The graph of what follows from the fixed inputs, and that of the rest, whose last inputs are its results."""
    moving = following(listing, listing.inputs[:varying])
    needed, nodes = set(listing.outputs), []
    for node in reversed(listing.nodes):
        if node in moving or (node in needed and not _is_worth_keeping(node)):
            needed.update(node.args)
            nodes.append(node)
    inside = {*nodes, *listing.inputs[:varying]}
    kept = [x for x in (*listing.inputs, *listing.nodes) if x in needed and x not in inside]
    once = Listing("once", listing.inputs[varying:], [x for x in listing.nodes if x not in moving], kept)
    again = Listing("again", [*listing.inputs[:varying], *kept], nodes[::-1], listing.outputs)
    return without_dead_code(once), _with_new_inputs(again)


def _is_worth_keeping(node: Node) -> bool:
    """Whether a node can be an input of a compiled graph, and costs anything to make again."""
    is_free = node.spec is CONSTANT or node.spec.structure is BROADCAST
    return node.dtype is not None and not is_free


def _with_new_inputs(listing: Listing) -> Listing:
    inputs, draft = new_inputs(map(type_of, listing.inputs)), Draft()
    return draft.listing(listing.name, inputs, draft.splice(listing, inputs))


def fast(f: Function, examples: Values, compiled: bool = False) -> Function:
    """`f`, a function from plain arrays to a list of them, made quick for operands that are like the `examples`.

    It is `f` itself if that cannot be recorded, and calls `f` wherever that takes another branch than it did on the
    examples. A result must not be written to.
    """
    if (listing := graph_of(f, examples)) is None:
        return f
    bind, own = kernel(listing, len(examples), compiled), threading.local()

    def call(*values: Value) -> list[Value]:
        try:
            if (run := getattr(own, "run", None)) is None:
                run = own.run = bind()
            return run(*values)
        except GuardError:
            return f(*values)

    return call
