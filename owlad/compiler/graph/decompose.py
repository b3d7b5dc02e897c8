"""Replace an op by other ops: those of its spec's `decomposition`, or of a user's `ff` where that can be traced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.graph.nodes import CONSTANT, GUARD_TYPE, Listing, Node
from owlad.compiler.graph.passes import optimise, values_only
from owlad.compiler.graph.record import record
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Spec, Value
from owlad.modes.snapshots import constant_key
from owlad.transforms.capture.lift import as_user_value


def decomposed(listing: Listing, supported: Callable[[Node], bool], trace_ff: bool) -> Listing:
    """`listing`, with each op that is not `supported` replaced by ops that all are, where there are such."""
    found: dict[Any, Listing | None] = {}

    def expand(node: Node) -> Listing | None:
        if (recipe := _recipe(node.spec, trace_ff)) is None or supported(node):
            return None
        key = node.spec, constant_key([node.kw, *((x.shape, x.dtype, _number(x)) for x in node.args)])
        if key not in found:
            found[key] = None  # An `ff` that calls its own op stops here.
            if inner := _trace(recipe, node):
                inner = optimise(values_only(inner), expand)
                found[key] = inner if all(map(supported, inner.nodes)) else None
        return found[key]

    return optimise(listing, expand) if any(_recipe(node.spec, trace_ff) for node in listing.nodes) else listing


def _recipe(spec: Spec, trace_ff: bool) -> Function | None:
    if spec.decomposition is None and trace_ff and not (spec.builtin or spec.effect):
        return spec.ff.__wrapped__  # type: ignore[attr-defined]
    return spec.decomposition


def _number(x: Node) -> Value:
    """The value of a constant scalar, which is passed as it is, so that a Python number stays weak."""
    return x.value if x.spec is CONSTANT and not x.shape else None


def _trace(recipe: Function, node: Node) -> Listing | None:
    """The graph of `recipe`, with the types of the op's own results; None unless it holds for every input."""
    numbers = list(map(_number, node.args))

    def given(values: Any) -> list[Value]:
        return [x if number is None else number for x, number in zip(values, numbers, strict=True)]

    def run(*values: Value) -> list[Value]:
        out = recipe(*given(map(as_user_value, values)), **node.kw)
        outs = list(map(value_of, out)) if isinstance(out, (tuple, list)) else [value_of(out)]
        return [cast(y, like.dtype) for y, like in zip(outs, results, strict=True)]

    examples = [np.ones(x.shape, x.dtype)[()] for x in node.args]
    try:
        with np.errstate(all="ignore"):
            results = [node] if node.dtype is not None else node.spec.ff(*given(examples), **node.kw)
            inner, _, faithful = record(node.spec.label, run, examples)
    except Exception:  # Whatever the cause, the op stays as it is, and its `ff` is called or it is refused.
        return None
    same_shapes = [y.shape for y in inner.outputs] == [like.shape for like in results]
    return (
        inner
        if faithful and same_shapes and not any(x.stays and x.spec is not GUARD_TYPE for x in inner.nodes)
        else None
    )
