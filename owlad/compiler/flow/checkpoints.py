"""`checkpoint` while a graph is recorded: the function becomes a call, which its adjoint runs again."""

from typing import Any

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Handle, hold
from owlad.compiler.flow.attempts import Attempt, kind_of
from owlad.compiler.flow.bodies import Unrecordable
from owlad.compiler.flow.kinks import NONE_MET
from owlad.compiler.flow.recording import apply_recorded, finish
from owlad.compiler.flow.unrolling import blame_outer_body, innermost_recorder
from owlad.compiler.graph.blocks import Call
from owlad.core.level import is_live
from owlad.core.spec import Function, Keywords, Value
from owlad.tracing.registry import HOOKS
from owlad.transforms.capture.saved_state import SavedState
from owlad.transforms.trees import flatten


def _as_call(f: Function, args: Any, kw: Keywords) -> Any:
    """``f(*args, **kw)``, or NotImplemented if no graph is being recorded.

    A traced value that leaves `f` in any other way than as a result is computed again outside, when it is used.
    """
    if (recorder := innermost_recorder()) is None or not recorder.nests:
        return NotImplemented
    state = SavedState((f, args, kw))
    found: list[Any] = []

    def run() -> list[Value]:
        leaves, structure = flatten(f(*args, **kw))
        found.extend([leaves, structure, [i for i, y in enumerate(leaves) if isinstance(y, Handle) and is_live(y)]])
        return [value_of(leaves[i]) for i in found[2]]

    try:
        attempt = Attempt(run, [])
        kinks = attempt.body.within(attempt.switches.added_to, *NONE_MET) if attempt.switches.found else []
        values = [*attempt.results, *kinks]
        graph, captured = attempt.body.closed(attempt.nodes(values, list(map(kind_of, values))), [])
        results = apply_recorded(Call(graph, "numpy", is_checkpoint=True), captured)
    except Unrecordable as cause:
        blame_outer_body(cause)
        state.restore()
        return f(*args, **kw)
    attempt.release(())
    leaves, structure, places = found
    for i, y in zip(places, finish(results, len(places), ()), strict=True):
        leaves[i] = hold(y)
    return structure.build(leaves)


HOOKS.checkpoint = _as_call
