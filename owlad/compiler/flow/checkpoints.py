"""`checkpoint` while a graph is recorded: the function becomes a call, which its adjoint runs again."""

from collections.abc import Hashable
from typing import Any

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Handle, hold
from owlad.compiler.flow.attempts import Attempt, kind_of, outline
from owlad.compiler.flow.bodies import Unrecordable
from owlad.compiler.flow.kinks import NONE_MET, Avoided
from owlad.compiler.flow.recording import apply_recorded, finish
from owlad.compiler.flow.unrolling import blame_outer_body, innermost_recorder
from owlad.compiler.graph.blocks import Call
from owlad.core.level import is_live
from owlad.core.spec import Function, Keywords, Value
from owlad.kinks.checks import COLLECTOR
from owlad.tracing.registry import HOOKS
from owlad.transforms.capture.saved_state import SavedState
from owlad.transforms.trees import flatten


class _Run:
    """One recording of a call. Its `graph` gives the leaves of the result at `places`, and then what tells of kinks."""

    def __init__(self, f: Function, args: Any, kw: Keywords) -> None:
        self.attempt = attempt = Attempt(lambda: self._call(f, args, kw), [])
        kinks = attempt.body.within(attempt.switches.added_to, *NONE_MET) if attempt.switches.found else []
        values = [*attempt.results, *kinks]
        self.graph, self.captured = attempt.body.closed(attempt.nodes(values, list(map(kind_of, values))), [])

    def _call(self, f: Function, args: Any, kw: Keywords) -> list[Value]:
        self.leaves, self.structure = flatten(f(*args, **kw))
        self.places = [i for i, y in enumerate(self.leaves) if isinstance(y, Handle) and is_live(y)]
        return [value_of(self.leaves[i]) for i in self.places]

    def outline(self) -> Hashable:
        return outline(self.graph, self.captured), *self.places


def _as_call(f: Function, args: Any, kw: Keywords, is_taped: bool) -> Any:
    """``f(*args, **kw)``; or NotImplemented if no graph is being recorded, or two recordings of the call differ.

    A traced value that leaves `f` in any other way than as a result is computed again outside, when it is used.
    """
    will_be_taped = type(COLLECTOR.get()) is Avoided  # This is a jitted function inside a transform.
    if not (is_taped or will_be_taped) or innermost_recorder() is None:
        return NotImplemented
    state = SavedState((f, args, kw))
    try:
        first, run = _Run(f, args, kw), _Run(f, args, kw)
        if first.outline() != run.outline() or run.attempt.captured():
            raise Unrecordable("it has effects")
        results = apply_recorded(Call(run.graph, "numpy", is_checkpoint=True), run.captured)
    except Unrecordable as cause:
        blame_outer_body(cause)
        state.restore()
        return NotImplemented
    run.attempt.release(())
    for i, y in zip(run.places, finish(results, len(run.places), ()), strict=True):
        run.leaves[i] = hold(y)
    return run.structure.build(run.leaves)


HOOKS.checkpoint = _as_call
