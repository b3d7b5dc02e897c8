"""Record a solver's function as a graph, or find that no graph can stand for it."""

import contextvars
import operator
from collections.abc import Collection

import numpy as np

from owlad.compiler.graph.nodes import GUARD, Listing, Node
from owlad.compiler.graph.passes import optimise, without_dead_code
from owlad.compiler.graph.record import JIT_BACKEND, Recorder, record
from owlad.core.effects import EFFECTS_BARRED
from owlad.core.hooks import WATCHER
from owlad.core.level import open_levels, recording
from owlad.core.spec import Function, Value, Values


class _Recorder(Recorder):
    """The user did not ask for this recording, so a value that the function stores, as in a log, stays usable."""

    nests = False

    def outlived(self, x: Value) -> Value:
        return x.primal


def under_jit() -> bool:
    """Whether `jit` is recording the caller, with a backend that compiles."""
    return JIT_BACKEND.get() in ("auto", "c") and recording()


def is_recording_for_solver() -> bool:
    """Whether the caller runs inside `graph_of`."""
    return any(type(level) is _Recorder for level in open_levels())


def graph_of(f: Function, examples: Values) -> Listing | None:
    """The graph of `f`, a function from arrays to a list of them; None if it must run as Python.

    A branch becomes a guard. Recording raises nothing: an error that is the function's own comes again when it runs.
    """
    if WATCHER.get():  # debug_nans has to see each op.
        return None
    try:
        return _apart_from_transforms().run(_record, f, examples)
    except Exception:
        return None


def _apart_from_transforms() -> contextvars.Context:
    """A context with the user's variables and the notes of which solvers are running, but no transform's state."""
    context = contextvars.Context()
    for variable, value in contextvars.copy_context().items():
        if not variable.name.startswith("owlad_") or variable.name.startswith("owlad_inside_"):
            context.run(variable.set, value)
    return context


def _record(f: Function, examples: Values) -> Listing | None:
    EFFECTS_BARRED.set(True)
    np.seterr(all="ignore")
    level = _Recorder()

    def watched(*values: Value) -> Values:
        results = f(*values)
        if (doubts := level.doubts) and (doubts.refusal or doubts.blind_spot or doubts.complex_objects):
            level.faithful = False
        return results

    listing, _, faithful = record("solver", watched, examples, level)
    if not faithful or level.fixed_order or any(node.spec.effect for node in listing.nodes):
        return None
    return None if _has_shortcut(listing) else optimise(listing)


def _has_shortcut(listing: Listing) -> bool:
    """Whether a branch tests floats for equality. Only the function's own run is checked for a wrong slope there."""
    guards = without_dead_code(listing._replace(outputs=[])).nodes
    tests = [node for node in guards if node.spec.operator in (operator.eq, operator.ne) or node.spec is GUARD]
    return any(x.dtype is not None and x.dtype.kind in "fc" for node in tests for x in node.args)


def following(listing: Listing, sources: Collection[Node]) -> set[Node]:
    """These nodes, and all that are computed from them."""
    found = set(sources)
    for node in listing.nodes:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found
