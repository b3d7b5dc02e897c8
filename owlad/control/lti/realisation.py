"""State-space matrices for a transfer function, with any number of inputs and outputs."""

import functools
import itertools

import numpy as np

from owlad.control.arguments import block, every_item
from owlad.control.lti import blocks
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.coefficients import recentred
from owlad.control.lti.factors import (
    Factor,
    Grid,
    Polynomial,
    Product,
    Ratio,
    Sum,
    degree,
    dtype_of,
    lead,
    mapped,
    polynomials,
    vanishes,
)
from owlad.control.lti.reduction import minimal
from owlad.control.lti.sections import Plan, chain_of, filtered, rate_of
from owlad.core.broadcasting import cast
from owlad.errors import ArgumentError
from owlad.tracing.traced import Traced


def realise(name: str, entries: Grid, discrete: bool, tuned: bool) -> Matrices:
    """A realisation of a proper transfer function. Plain entries share the poles that they have in common."""
    everything = tuple(factor for row in entries for entry in row for factor in entry.num + entry.den)
    plan = Plan(name, discrete, tuned, dtype_of(everything))
    outputs, inputs = len(entries), len(entries[0])
    for entry in itertools.chain(*entries):
        require_proper(name, entry)
    if outputs == inputs == 1:
        return _entry(plan, entries[0][0])
    plain = [blocks.static(np.zeros((outputs, inputs), plan.dtype))]
    traced: dict[tuple[int, int], Ratio] = {}
    for i, j in np.ndindex(outputs, inputs):
        if is_traced(entry := entries[i][j]):
            traced[i, j] = entry
        elif not vanishes(entry.num):  # Both plans must find the same states to share.
            plain.append(_placed(_entry(plan._replace(tuned=True), entry), [i], j, outputs, inputs))
    shared = minimal(functools.reduce(blocks.summed, plain), discrete)
    by_column = _columns(plan, traced, outputs, inputs)
    by_row = [blocks.dual(x) for x in _columns(plan, {(j, i): x for (i, j), x in traced.items()}, inputs, outputs)]
    return functools.reduce(blocks.summed, min(by_column, by_row, key=lambda xs: sum(len(x[0]) for x in xs)), shared)


def is_traced(entry: Ratio) -> bool:
    """Whether any coefficient or root is traced."""
    parts = polynomials(entry.num + entry.den)
    return any(isinstance(x, Traced) for p in parts for x in (p.coefficients, p.centre))


def require_proper(name: str, entry: Ratio) -> None:
    """Raise if the entry has no state-space form."""
    if entry.excess > 0:
        raise ArgumentError(
            f"{name}: the transfer function is improper (degree {degree(entry.num)} over {degree(entry.den)}), so it "
            "has no state-space form. Filter the derivative, as in s / (τs + 1), or multiply it into the plant first."
        )


def require_finite_poles(name: str, entry: Ratio) -> None:
    """Raise if a traced coefficient that sets the order is zero."""
    if np.any(every_item(lead(entry.den) == 0)):
        raise ArgumentError(
            f"{name}: the denominator's leading coefficient is zero, so a pole is infinite. Leave that "
            "coefficient out, or give it another value."
        )


def _placed(system: Matrices, rows: list[int], column: int, outputs: int, inputs: int) -> Matrices:
    A, B, C, D = system
    out, into = np.eye(outputs, dtype=A.dtype)[:, rows], np.eye(inputs, dtype=A.dtype)[[column]]
    return A, B @ into, out @ C, blocks.times(out, blocks.times(D, into))


def _columns(plan: Plan, entries: dict[tuple[int, int], Ratio], outputs: int, inputs: int) -> list[Matrices]:
    """A system for each group of entries that have one input and one denominator."""
    groups: dict[object, list[tuple[int, int]]] = {}
    for (i, j), entry in entries.items():
        groups.setdefault((j, *map(identity_of, entry.den)), []).append((i, j))
    systems = []
    for places in groups.values():
        first = entries[places[0]]
        system = _entry(plan, first if len(places) == 1 else Ratio((), first.den))
        if len(places) > 1:
            rows = [filtered(system, _prepared(plan, entries[place]).num)[2:] for place in places]
            system = (system[0], system[1], block([[C] for C, _ in rows]), block([[D] for _, D in rows]))
        systems.append(_placed(system, [i for i, _ in places], places[0][1], outputs, inputs))
    return systems


def identity_of(factor: Factor) -> object:
    """A key that is the same for factors that are equal whatever the parameters are."""
    if isinstance(factor, Sum) or is_traced(Ratio((factor,), ())):
        return factor
    return factor.centre, *factor.coefficients


def _prepared(plan: Plan, entry: Ratio) -> Ratio:
    def converted(p: Polynomial) -> Product:
        p = Polynomial(cast(p.coefficients, plan.dtype), p.centre)
        return recentred(p, reluctant=not plan.tuned) if plan.discrete else (p,)

    return mapped(entry, converted)


def _entry(plan: Plan, entry: Ratio) -> Matrices:
    if vanishes(entry.num):
        entry = Ratio((Polynomial(np.zeros(1, plan.dtype)),), entry.den)
    require_finite_poles(plan.name, entry)
    entry = _prepared(plan, entry)
    A, B, C, D = chain_of(plan._replace(tuned=plan.tuned or _is_delicate(plan, entry)), entry.num, entry.den)
    return A, B, C, np.zeros((1, 1), plan.dtype) if entry.excess < 0 else D


def _is_delicate(plan: Plan, entry: Ratio) -> bool:
    """Whether the factors could lose digits in the order in which they were written."""
    if degree(entry.num) < 2 or len(entry.num + entry.den) < 3:
        return False
    rates = [rate for x in entry.num + entry.den if (rate := rate_of(plan._replace(tuned=True), (x,)))]
    return any(isinstance(x, Sum) for x in entry.den) or max(rates, default=0) > 100 * min(rates, default=0)
