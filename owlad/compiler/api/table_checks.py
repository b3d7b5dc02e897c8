"""Compare a recording that was made with traced tables with a run on the real ones."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from owlad.compiler.api.calls import PythonCall
from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.recording import Recording, effect_log
from owlad.compiler.api.tables import dtypes_of, is_table_class
from owlad.core.spec import Function
from owlad.errors import TracingError
from owlad.tracing.foreign_operands import has_labels
from owlad.transforms.capture.lift import agree
from owlad.transforms.trees import flatten


def may_trace_tables(search: Search) -> bool:
    """Whether the function can be run twice, and cannot tell a traced table from a real one by its class."""
    return not (search.may_vary or search.could_test_for(lambda kind: kind is np.ndarray or is_table_class(kind)))


def record_and_compare(
    run: Function, record: Function, may_record: Callable[[], bool], call: PythonCall
) -> tuple[Any, Recording | None]:
    """The result of a `run` on real tables, and a recording with traced ones if that gives the same result.

    pandas refuses some work on traced values that a traced table can do. Then the recording stands alone.
    """

    def attempt() -> Recording | None:
        log.rewind()
        with contextlib.suppress(Exception):  # If the function has a fault of its own, `run` has shown it.
            if may_record() and (recording := record()).faithful and not call.wrote:
                return recording
        return None

    with effect_log() as log:
        try:
            real = run()
        except TracingError:
            if (recording := attempt()) is None:
                raise
            return None, recording
        if (recording := attempt()) and (tables := call.arguments.tables):
            is_same = _are_same_results(tables.with_real_labels(recording.returned(call.finishers)), real)
            return real, recording if is_same else None
        return real, None


def _are_same_results(traced: Any, real: Any) -> bool:
    """Whether two results have the same structure, labels and dtypes, and the same numbers but for rounding."""
    (xs, structure), (ys, real_structure) = flatten(traced), flatten(real)
    return structure == real_structure and all(map(_is_same_leaf, xs, ys))


def _is_same_leaf(x: Any, y: Any) -> bool:
    if type(x) is not type(y):
        return False
    if has_labels(x) and (dtypes_of(x) != dtypes_of(y) or not all(map(lambda a, b: a.equals(b), x.axes, y.axes))):
        return False
    x, y = np.asarray(x), np.asarray(y)
    return x.dtype == y.dtype and x.dtype.kind in "biufc" and x.shape == y.shape and agree(x, y)
