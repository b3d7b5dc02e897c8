"""`jit`'s backends. Each turns a listing into a function from plain values to a list of new ones."""

import functools

import numpy as np

from owlad.compiler.emit import python_function
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering.lower_stacks import NoLoopForm
from owlad.compiler.runtime import cpu, cuda, toolchain
from owlad.compiler.runtime.statuses import RoutineError
from owlad.core.spec import Function, Value
from owlad.errors import CompileError
from owlad.tracing.callers import warn
from owlad.transforms.arguments import release


def _as_input(x: Value, node: Node) -> Value:
    return np.asarray(x, node.dtype)[()]


def _with_numpy(listing: Listing) -> Function:
    run = python_function.function(listing)
    return lambda *values: [release(np.asarray(y)) for y in run(*map(_as_input, values, listing.inputs))]


def _compiled(build: Function, listing: Listing) -> Function:
    """``build(listing)``. If a routine fails, NumPy runs the graph, and LAPACK's verdict gives the usual error."""
    run = build(listing)
    with_numpy = functools.cache(functools.partial(_with_numpy, listing))

    def checked(*values: Value) -> list[Value]:
        try:
            return run(*values)
        except RoutineError:
            pass
        return with_numpy()(*values)

    return checked


def _with_c(listing: Listing) -> Function:
    try:
        return _compiled(cpu.function, listing)
    except NoLoopForm:  # As for an op that has no C form, NumPy stands in.
        return _with_numpy(listing)


def _automatic(listing: Listing) -> Function:
    """C if it can be built, and otherwise NumPy."""
    if toolchain.is_installed() and cpu.layout_is_known():
        try:
            return _with_c(listing)
        except CompileError as error:
            warn(f"{error}\nUsing the NumPy backend.", RuntimeWarning)
    return _with_numpy(listing)


BACKENDS: dict[str, Function] = {
    "auto": _automatic,
    "numpy": _with_numpy,
    "c": _with_c,
    "cuda": functools.partial(_compiled, cuda.function),
}
