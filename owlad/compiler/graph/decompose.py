"""Replace an op by other ops: those of its spec's `decomposition`, or of a user's `ff` where that can be traced."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.graph.editing import map_inner
from owlad.compiler.graph.nodes import CONSTANT, GUARD, GUARD_TYPE, Listing, Node
from owlad.compiler.graph.passes import optimise, values_only
from owlad.compiler.graph.record import record
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Spec, Value
from owlad.tracing.constants.keys import constant_key
from owlad.transforms.capture.lift import as_user_value

_SAMPLE_RANGES = ((0.25, 0.75), (1, 1), (-3, 3), (-0.75, -0.25), (-1e-3, 1e-3), (3, 1e3), (-1e3, -3))


class _Unusable(Exception):
    """An op's function cannot become a graph. The message completes the sentence "Its ff…"."""


def decomposed(
    listing: Listing, supported: Callable[[Node], bool], trace_ff: bool, causes: dict[Spec, str] | None = None
) -> Listing:
    """`listing`, with each op that is not `supported` replaced by supported ops, where that is possible.

    Where it is not, the op stays, and `causes` is given the reason.
    """
    found: dict[Any, Listing | None] = {}
    causes = {} if causes is None else causes
    listing = map_inner(listing, lambda graph: decomposed(graph, supported, trace_ff, causes))

    def expand(node: Node) -> Listing | None:
        if (recipe := _recipe(node.spec, trace_ff)) is None or supported(node):
            return None
        key = node.spec, constant_key([node.kw, *((x.shape, x.dtype, x.value) for x in node.args)])
        if key not in found:
            found[key] = None  # An `ff` that calls its own op stops here.
            try:
                inner = optimise(values_only(_trace(recipe, node)), expand)
                if others := [x for x in inner.nodes if not supported(x)]:
                    raise _Unusable(f"uses the op {others[0].spec.label!r}, which has no such form either")
                found[key] = inner
            except _Unusable as cause:
                causes[node.spec] = f"Its {'decomposition' if node.spec.decomposition else 'ff'} {cause}."
        return found[key]

    return optimise(listing, expand) if any(_recipe(node.spec, trace_ff) for node in listing.nodes) else listing


def _recipe(spec: Spec, trace_ff: bool) -> Function | None:
    """The function to trace in place of an op, if it has one."""
    if spec.decomposition is None and trace_ff and not (spec.builtin or spec.effect):
        return spec.ff.__wrapped__  # type: ignore[attr-defined]
    return spec.exported if trace_ff and spec.exported else spec.decomposition


def _operands(node: Node, values: Sequence[Value]) -> list[Value]:
    """`values`, except that a constant is passed as it is: a Python number stays weak, and an index stays known."""
    return [x.value if x.spec is CONSTANT else value for x, value in zip(node.args, values, strict=True)]


def _listed(node: Node, result: Any) -> list[Value]:
    """The outputs in a result of `node`'s op. A node without a dtype has several."""
    return list(result) if node.dtype is None else [result]


def _samples(node: Node) -> Iterator[tuple[list[Value], Sequence[Any]]]:
    """Sample operands, with the op's results on them. For a built-in op, the node stands in for the result."""
    if node.spec.builtin and node.dtype is not None:
        yield [np.ones(x.shape, x.dtype)[()] for x in node.args], [node]
        return
    rng = np.random.default_rng(0)
    for low, high in _SAMPLE_RANGES:
        values = [np.asarray(rng.uniform(low, high, x.shape)).astype(x.dtype)[()] for x in node.args]
        try:
            results = _listed(node, node.spec.ff(*_operands(node, values), **node.kw))
        except Exception:  # These values are outside its domain.
            continue
        yield values, results


@np.errstate(all="ignore")
def _trace(recipe: Function, node: Node) -> Listing:
    """The graph of `recipe`, with the dtypes of the op's own results. It must hold for every input."""

    def run(*values: Value) -> list[Value]:
        outs = _listed(node, recipe(*_operands(node, list(map(as_user_value, values))), **node.kw))
        if (doubts := values[0].level.doubts) and doubts.refusal:
            raise doubts.refusal  # The recipe caught this error, and took a path that plain values do not take.
        return [cast(value_of(y), like.dtype) for y, like in zip(outs, results, strict=True)]

    samples = _samples(node)
    if (first := next(samples, None)) is None:
        raise _Unusable("could not be tried, since the op raised an error on every sample input")
    examples, results = first
    try:
        inner, _, faithful = record(node.spec.label, run, examples)
    except Exception as error:  # Whatever the cause, the op stays as it is: jit calls it, and an export refuses it.
        first_line = str(error).partition("\n")[0].partition(". ")[0]
        raise _Unusable(f"cannot be traced ({type(error).__name__}: {first_line:.200})") from error
    if not faithful or any(x.spec is GUARD for x in inner.nodes):
        raise _Unusable("branches on a value (np.where does not)")
    if any(x.spec.ragged for x in inner.nodes):
        raise _Unusable("makes an array whose shape depends on values")
    if any(x.stays and x.spec is not GUARD_TYPE for x in inner.nodes):
        raise _Unusable("uses an op with an effect")
    types = [(y.shape, y.dtype) for y in results] if node.dtype is None else [(node.shape, node.dtype)]
    if [(y.shape, y.dtype) for y in inner.outputs] != types:
        raise _Unusable("does not always give the shape and dtype that the op gave")
    # No guard records a test of an argument's type, a random number or changing state. Comparing values reveals those.
    if not (node.spec.decomposition or node.spec.exported) and not _agrees(inner, [first, *samples]):
        raise _Unusable("gives other values when it is traced, as it would if it tested types or drew random numbers")
    return inner


def _agrees(listing: Listing, samples: Sequence[tuple[list[Value], Sequence[Value]]]) -> bool:
    """Whether the graph gives each sample's results."""
    try:
        results = [listing.run(values) for values, _ in samples]
    except Exception:
        return False
    expected = [outputs for _, outputs in samples]
    return all(map(_close, zip(*results, strict=True), zip(*expected, strict=True)))


def _close(results: Sequence[Value], expected: Sequence[Value]) -> bool:
    """Whether one output is as `expected` on every sample, to half of its digits."""
    if list(map(np.shape, results)) != list(map(np.shape, expected)):
        return False
    if expected[0].dtype.kind not in "fc":
        return np.array_equal(results, expected)
    rtol = np.sqrt(np.finfo(expected[0].dtype).eps)
    sizes = [np.max(np.abs(y), initial=0, where=np.isfinite(y)) for y in expected]
    # Terms can cancel on one sample. They are taken to be of order 1, unless the output is smaller on every sample.
    terms = min(max(sizes), 1)
    return all(
        np.allclose(got, want, rtol, rtol**1.5 * max(size, terms), equal_nan=True)
        for got, want, size in zip(results, expected, sizes, strict=True)
    )
