"""The ops `loop`, `branch`, `call` and `adjoint`. Each rule derives another form from the op's own, once.

The series and the batch of a form are forms of the same kind. Its reverse rule is an `Adjoint`, and the rules of that
are the reverse rules of the others, so that nothing more is needed for higher orders. If an op inside has a
rule that cannot be recorded, as one that branches on a value, the form is differentiated op by op instead.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.compiler.flow.bodies import Unrecordable, derive, replay
from owlad.compiler.flow.execution import run
from owlad.compiler.flow.joints import adjoint_of
from owlad.compiler.graph.blocks import Adjoint, Branch, Call, Form, Loop, Nested
from owlad.compiler.graph.dependence import as_set, sources
from owlad.compiler.graph.nodes import Listing
from owlad.compiler.graph.postponed import CAREFUL, carefully
from owlad.compiler.graph.record import Recorder
from owlad.core.level import bind, open_levels, peek
from owlad.core.spec import Function, Value, Values
from owlad.maths.ops.indexing import put
from owlad.modes.batch import Batch, Batched, Shared, batch_size
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.modes.taylor import expand

Flags = Sequence[bool]

_UNRECORDABLE = Unrecordable, Exception  # If a rule's error is real, it is raised again op by op.


def apply(form: Form, operands: Values) -> list[Value]:
    """The results of a form."""
    return list(bind(form.spec, [x if hasattr(x, "dtype") else np.asarray(x)[()] for x in operands], {"form": form}))


def zeros_like(x: Any, *lead: int) -> Value:
    """Zeros that take no memory, with the type of a value or a node, after the axes `lead`."""
    return np.broadcast_to(np.zeros((), x.dtype), (*lead, *x.shape))[()]


def _reach(form: Form, flags: Flags, smoothly: bool) -> tuple[tuple[bool, ...], tuple[bool, ...]]:
    """The inputs and the results of a form that the flagged operands reach."""
    given = as_set(i for i, flag in enumerate(flags) if flag)
    results = tuple(bool(bits & given) for bits in sources(form, smoothly).results)
    if type(form) is not Loop:
        return tuple(flags), results
    count, fixed = flags[0], flags[1 + form.carries :]
    return (count, *results, *fixed), results  # The results of one step are the carry of the next.


def _grouped(values: Values, flags: Flags, size: int) -> list[list[Value]]:
    """`values` in groups: `size` of them for each flag that is set, and one for each other."""
    remaining = iter(values)
    return [[next(remaining) for _ in range(size if flag else 1)] for flag in flags]


def _series(form: Form, series: Sequence[Values], order: int) -> list[list[Value]]:
    """The terms of each result, from those of each operand. A constant has only its first term."""
    inputs, results = _reach(form, [len(terms) > 1 for terms in series], smoothly=True)
    operands: list[Value] = []
    for terms, varies in zip(series, inputs, strict=True):
        operands += _padded(terms, order) if varies else terms

    def expanded(graph: Listing, *values: Value) -> list[Value]:
        return terms_of(functools.partial(replay, graph), values)

    def terms_of(function: Function, values: Values) -> list[Value]:
        groups = _grouped(values, inputs, order + 1)
        f = _in_terms_of(function, [terms[0] for terms in groups], inputs)
        varying = [terms for terms in groups if len(terms) > 1]
        ys = _dual(f, varying) if order == 1 else expand(f, varying, order)
        return [y for terms, varies in zip(ys, results, strict=True) for y in (terms if varies else terms[:1])]

    try:
        derived = _derived(form, ("series", inputs, order), expanded, operands, is_derivative=True)
    except _UNRECORDABLE:
        return _grouped(terms_of(functools.partial(op_by_op, form), operands), results, order + 1)
    return _grouped(apply(derived, operands), results, order + 1)


def op_by_op(form: Form, operands: Values) -> list[Value]:
    """The results of a form, with Python's own `for` and `if`."""
    if type(form) is not Loop:
        return form.graphs[bool(operands[0]) if type(form) is Branch else 0].run(operands)
    count, carry, fixed = operands[0], list(operands[1 : 1 + form.carries]), operands[1 + form.carries :]
    for step in range(count):
        if form.tested and not carry[0]:
            break
        carry = form.body.run([np.int64(step), *carry, *fixed])
    return carry


def _dual(f: Function, pairs: Sequence[Values]) -> list[list[Value]]:
    """As `expand` at order 1, by the forward rules as they are written."""
    ys, dys = push_forward(f, [x for x, _ in pairs], [dx for _, dx in pairs])
    return [[y, dy] for y, dy in zip(ys, dys, strict=True)]


def _derived(form: Form, key: Any, f: Function, operands: Values, **settings: Any) -> Form:
    """The form that has ``f(graph, *inputs)`` in place of each graph."""
    examples = [np.int64(0), *operands[1:]] if type(form) is Loop else operands

    def change(graph: Listing) -> Listing:
        return derive(graph.name, functools.partial(f, graph), examples)

    return form.once((key, CAREFUL.get()), lambda: dataclasses.replace(form.map(change), **settings))


def _in_terms_of(f: Function, values: Values, flags: Flags) -> Function:
    """``f(values)``, as a function of only the values that are flagged."""

    def restricted(*given: Value) -> Any:
        remaining = iter(given)
        return f([next(remaining) if flag else x for x, flag in zip(values, flags, strict=True)])

    return restricted


def _pulled(f: Function, values: Values, seeds: Values) -> list[Value]:
    return Pullback(f, values)(seeds, last=True)


def _adjoint_series(form: Adjoint, series: Sequence[Values], order: int) -> list[list[Value]]:
    # Term k of the series of `of` has the derivative J_(k−j) in term j of an operand. So if it is seeded with term
    # n − k of the seed, the adjoint of term j is Σ J_(k−j)ᵀ s_(n−k), which is term n − j of Jᵀs.
    operands, seeds = series[: form.operands], series[form.operands :]
    wanted = [i in form.wanted for i in range(form.operands)]

    def seeded_terms(*values: Value) -> list[Value]:
        groups = _grouped(values, [True] * len(form.wanted), order + 1)
        ys = _in_terms_of(lambda given: _series(form.of, given, order), operands, wanted)(*groups)
        return [y for j in form.seeded for y in _padded(ys[j], order)]

    terms = [x for i in form.wanted for x in _padded(operands[i], order)]
    backwards = [s for seed in seeds for s in reversed(_with_nones(seed, order))]
    adjoints = _pulled(seeded_terms, terms, backwards)
    return [terms[::-1] for terms in _grouped(adjoints, [True] * len(form.wanted), order + 1)]


def _padded(terms: Values, order: int) -> Values:
    """A series with exactly the terms up to `order`. Those that it lacks are zeros."""
    missing = order + 1 - len(terms)
    return [*terms, *[zeros_like(terms[0])] * missing] if missing > 0 else terms[: order + 1]


def _with_nones(terms: Values, order: int) -> list[Value]:
    """As `_padded`, with None for zero."""
    return [*terms, *[None] * order][: order + 1]


def _minding_infinities(rule: Function) -> Function:
    """A rule that is tried again with the rules for infinities, if it gives NaN. Under jit, that is done for it."""

    @functools.wraps(rule)
    def checked(*args: Any, **kw: Any) -> Any:
        results = rule(*args, **kw)
        if CAREFUL.get() or any(isinstance(level, Recorder) for level in open_levels()):
            return results
        return carefully(functools.partial(rule, *args, **kw)) if _has_nan(results) else results

    return checked


def _has_nan(results: Any) -> bool:
    """Whether there is a NaN in what a rule gave: values and Nones, in lists."""
    if type(results) is list:
        return any(map(_has_nan, results))
    y = peek(results)
    return math.isnan(y) if isinstance(y, float) else y is not None and bool(np.isnan(y).any())


@_minding_infinities
def _series_rule(idxs: Any, order: int, args: Values, terms: Any, form: Form) -> list[list[Value]]:
    series = [terms[i] if i in idxs else [x] for i, x in enumerate(args)]
    ys = _adjoint_series(form, series, order) if type(form) is Adjoint else _series(form, series, order)
    return [_with_nones(y, order) for y in ys]


def _df(idxs: Any, cp: Values, args: Values, tangents: Values, form: Form) -> tuple[Value, ...]:
    return tuple(y[1] for y in _series_rule(idxs, 1, args, list(zip(args, tangents, strict=True)), form))


@_minding_infinities
def _dr(idxs: Any, args: Values, cp: Values, ca: Values, form: Form) -> list[Value]:
    if type(form) is Adjoint:
        return _adjoint_dr(idxs, args, ca, form)
    try:
        adjoint = adjoint_of(form, idxs, [j for j, seed in enumerate(ca) if seed is not None], args)
    except _UNRECORDABLE:
        f = _in_terms_of(functools.partial(op_by_op, form), args, [i in idxs for i in range(len(args))])
        return _pulled(f, [args[i] for i in idxs], ca)
    if adjoint is None:
        return [None] * len(idxs)
    seeds = [zeros_like(cp[j]) if ca[j] is None else ca[j] for j in adjoint.seeded]
    adjoints = dict(zip(adjoint.wanted, apply(adjoint, [*args, *seeds]), strict=True))
    return [adjoints.get(i) for i in idxs]


def _adjoint_dr(idxs: Any, args: Values, ca: Values, form: Adjoint) -> list[Value]:
    # For the adjoints w of the results, ⟨w, Jᵀs⟩ = ⟨Jw, s⟩. The seeds s get Jw, and the operands its gradient.
    directions = {i: w for i, w in zip(form.wanted, ca, strict=True) if w is not None}

    def tangents(operands: Values) -> list[Value]:
        series = [[x, directions[i]] if i in directions else [x] for i, x in enumerate(operands)]
        ys = _series(form.of, series, 1)
        return [_padded(ys[j], 1)[1] for j in form.seeded]

    operands, seeds = args[: form.operands], args[form.operands :]
    traced = [i for i in idxs if i < form.operands]
    traced_seeds = [i - form.operands for i in idxs if i >= form.operands]
    f = _in_terms_of(tangents, operands, [i in traced for i in range(form.operands)])
    pullback = Pullback(f, [args[i] for i in traced])
    return [*pullback(seeds, last=True), *[pullback.ys[k] for k in traced_seeds]]


def _batch(stacks: Values, batched: Flags, form: Form) -> tuple[Value, ...]:
    size = batch_size(stacks, batched)
    if type(form) is Adjoint:
        return tuple(_adjoint_batch(form, stacks, batched, size))
    inputs, results = _reach(form, batched, smoothly=False)
    if not size:
        return tuple(np.zeros((0, *y.shape), y.dtype) for y in form.outputs)
    if any(inputs[: form.controls]):
        return tuple(_item_by_item(form, stacks, tuple(batched), size))
    operands = [x if had == has else _spread(x, size) for x, had, has in zip(stacks, batched, inputs, strict=True)]

    def mapped(graph: Listing, *values: Value) -> list[Value]:
        level = Batch(size)
        items = [Batched(x, level) if flag else x for x, flag in zip(values, inputs, strict=True)]
        pairs = zip(level.run(lambda *xs: replay(graph, xs), items), results, strict=True)
        return [y.primal if level.owns(y) else _spread(y, size) if flag else y for y, flag in pairs]

    ys = apply(_derived(form, ("batch", inputs, size), mapped, operands), operands)
    return tuple(y if flag else Shared(y) for y, flag in zip(ys, results, strict=True))


def _spread(x: Value, size: int) -> Value:
    return np.broadcast_to(x, (size, *np.shape(x)))


def _item_by_item(form: Form, stacks: Values, batched: Flags, size: int) -> list[Value]:
    """The batch of a form whose items take different branches, or stop at different steps, as a loop over them."""
    count = len(form.outputs)
    operands = [np.int64(size), *[zeros_like(y, size) for y in form.outputs], *stacks]

    def body(item: Value, *values: Value) -> list[Value]:
        ys = apply(form, [x[item] if flag else x for x, flag in zip(values[count:], batched, strict=True)])
        return [put(stack, [((item,), y)]) for stack, y in zip(values[:count], ys, strict=True)]

    def record() -> Loop:
        return Loop(derive("items", body, [np.int64(0), *operands[1:]]), most=size)

    return apply(form.once(("items", batched, size), record), operands)


def _adjoint_batch(form: Adjoint, stacks: Values, batched: Flags, size: int) -> list[Value]:
    # Each item needs an adjoint of its own, so each gets its own copy of the wanted operands.
    wanted = [i in form.wanted for i in range(form.operands)]
    flags = [a or b for a, b in zip(wanted, batched, strict=False)]
    needed = [*flags, *[True] * len(form.seeded)]
    values = [x if had == has else _spread(x, size) for x, had, has in zip(stacks, batched, needed, strict=True)]

    def seeded(operands: Values) -> list[Value]:
        ys = _batch(operands, flags, form.of)
        return [_spread(ys[j].value, size) if type(ys[j]) is Shared else ys[j] for j in form.seeded]

    f = _in_terms_of(seeded, values[: form.operands], wanted)
    return _pulled(f, [values[i] for i in form.wanted], values[form.operands :])


for _kind in (Loop, Branch, Call, Adjoint):
    _kind.spec = build_op(
        _kind.__name__.lower(), run, _df, _dr, zeros=False, series=_series_rule, batch=_batch, structure=Nested()
    ).spec
    _kind.spec.zeros = False  # A result that was not used has no adjoint, so that it adds nothing to the sweep.
