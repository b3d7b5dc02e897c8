"""Record the arms of a branch from their Python, and apply the op. Either may raise `Unrecordable`."""

from collections.abc import Callable, Sequence

import numpy as np

from owlad.compiler.flow.attempts import Attempt, kind_of
from owlad.compiler.flow.bodies import identity
from owlad.compiler.flow.kinks import NONE_MET
from owlad.compiler.flow.recording import Join, apply_recorded, finish
from owlad.compiler.graph.blocks import Branch
from owlad.compiler.graph.editing import new_inputs
from owlad.compiler.graph.nodes import Listing
from owlad.core.level import live
from owlad.core.spec import Function, Value, Values


class Arm:
    """One arm of a branch: ``f()`` gives its results. `arrays` has, by id, the captured arrays that it writes to.

    It runs again if that is needed to tell what it has captured, or if ``is_sure()`` says so.
    """

    def __init__(self, f: Function, is_sure: Callable[[], bool] = lambda: True) -> None:
        self.attempt = first = Attempt(f, [])
        if len(first.captured()) < len(first.written) or not is_sure():
            self.attempt = Attempt(f, [])
        self.arrays = {id(a): a for a in self.attempt.captured()}
        for attempt in (first, self.attempt):
            attempt.release(list(self.arrays.values()))


def choose(predicate: Value, arms: Sequence[Arm], join: Join) -> list[Value]:
    """Apply the branch whose arm for False is the first. Gives its results."""
    kinds = join(*[list(map(kind_of, arm.attempt.results)) for arm in arms])
    arrays = list((arms[0].arrays | arms[1].arrays).values())
    graphs, has_kinks = [], any(arm.attempt.switches.found for arm in arms)
    for arm in arms:
        attempt = arm.attempt
        others = attempt.body.within(attempt.switches.added_to, *NONE_MET) if has_kinks else []
        others += [attempt.written[id(a)][1] if id(a) in arm.arrays else live(a) for a in arrays]
        outputs = attempt.nodes([*attempt.results, *others], [*kinds, *map(kind_of, others)])
        graphs.append(attempt.body.closed(outputs, []))

    operands = {identity(x): x for _, captured in graphs for x in captured}

    def widened(graph: Listing, captured: Values) -> Listing:
        own = dict(zip(map(identity, captured), graph.inputs, strict=True))
        inputs = [own.get(k) or new_inputs([(x.shape, x.dtype)])[0] for k, x in operands.items()]
        return graph._replace(inputs=[*new_inputs([((), np.dtype(bool))]), *inputs])

    results = apply_recorded(Branch(tuple(widened(*pair) for pair in graphs)), [predicate, *operands.values()])
    return finish(results, len(kinds), arrays)
