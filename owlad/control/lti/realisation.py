"""State-space matrices for a transfer function, with any number of inputs and outputs."""

import functools
import itertools

import numpy as np

from owlad.control.arguments import block, every_item, sample_of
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
from owlad.control.lti.plans import Plan, States, item_by_item
from owlad.control.lti.reduction import minimal
from owlad.control.lti.sections import chain_of, filtered, rate_of
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.tracing.doubts import out_of_sight
from owlad.tracing.traced import Traced

Place = tuple[int, int]

WIDE = np.exp(4.6)
"""Factors whose speeds are within this ratio, about 100, can be realised in any order."""


def realise(name: str, entries: Grid, discrete: bool, states: States) -> Matrices:
    """A realisation of a proper transfer function. Plain entries share the poles that they have in common."""
    everything = tuple(factor for row in entries for entry in row for factor in entry.num + entry.den)
    plan = Plan(name, discrete, states, dtype_of(everything))
    outputs, inputs = len(entries), len(entries[0])
    for entry in itertools.chain(*entries):
        require_proper(name, entry)
    if outputs == inputs == 1:
        return _entry(plan, entries[0][0])
    # Plain entries have the same states in every plan, so that the same ones are shared.
    plan = plan._replace(states=States.JOINED) if states is States.OWN else plan
    plain: dict[Place, Matrices] = {}
    traced: dict[Place, Ratio] = {}
    for i, j in np.ndindex(outputs, inputs):
        if is_traced(entry := entries[i][j]):
            traced[i, j] = entry
        elif not vanishes(entry.num):
            plain[i, j] = _placed(_entry(plan._replace(states=States.JOINED), entry), [i], j, outputs, inputs)
    nothing = blocks.static(np.zeros((outputs, inputs), plan.dtype))
    shared = minimal(functools.reduce(blocks.summed, plain.values(), nothing), discrete)
    if len(shared[0]) < _count(plain):
        plain = {min(plain): shared}
    by_row = _columns(plan, {(j, i): x for (i, j), x in traced.items()}, inputs, outputs)
    by_row = {(i, j): blocks.dual(x) for (j, i), x in by_row.items()}
    systems = plain | min(_columns(plan, traced, outputs, inputs), by_row, key=_count)
    whole = functools.reduce(blocks.summed, (systems[place] for place in sorted(systems)), nothing)
    if traced and states is States.OWN and (len(systems) < len(plain) + len(traced) or _repeats_a_pole(whole[0])):
        out_of_sight("a transfer matrix whose states are not those of the plain one, as its entries share poles")
    return whole


def _repeats_a_pole(A: Value) -> bool:
    """Whether two poles are equal, or nearly so, at the present values."""
    poles = np.linalg.eigvals(np.nan_to_num(sample_of(A)))
    return bool(np.sum(np.abs(poles[:, None] - poles) <= 1e-6 * np.abs(poles)) > len(poles))


def _count(systems: dict[Place, Matrices]) -> int:
    return sum(len(A) for A, _, _, _ in systems.values())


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


def _columns(plan: Plan, entries: dict[Place, Ratio], outputs: int, inputs: int) -> dict[Place, Matrices]:
    """A system for each group of entries that have one input and one denominator, by the place of its first."""
    groups: dict[object, list[Place]] = {}
    for (i, j), entry in entries.items():
        groups.setdefault((j, *map(identity_of, entry.den)), []).append((i, j))
    systems, hidden = {}, plan._replace(states=States.HIDDEN)  # The form of a numerator does not affect the states.
    for places in groups.values():
        first = entries[places[0]]
        system = _entry(plan, first if len(places) == 1 else Ratio((), first.den))
        if len(places) > 1:
            rows = [filtered(system, _prepared(hidden, entries[place]).num)[2:] for place in places]
            system = (system[0], system[1], block([[C] for C, _ in rows]), block([[D] for _, D in rows]))
        systems[places[0]] = _placed(system, [i for i, _ in places], places[0][1], outputs, inputs)
    return systems


def identity_of(factor: Factor) -> object:
    """A key that is the same for factors that are equal whatever the parameters are."""
    if isinstance(factor, Sum) or is_traced(Ratio((factor,), ())):
        return factor
    return factor.centre, *factor.coefficients


def _prepared(plan: Plan, entry: Ratio) -> Ratio:
    def converted(p: Polynomial) -> Product:
        p = Polynomial(cast(p.coefficients, plan.dtype), p.centre)
        return recentred(plan, p) if plan.discrete else (p,)

    return mapped(entry, converted)


def _entry(plan: Plan, entry: Ratio) -> Matrices:
    if vanishes(entry.num):
        entry = Ratio((Polynomial(np.zeros(1, plan.dtype)),), entry.den)
    require_finite_poles(plan.name, entry)

    def build(plan: Plan) -> Matrices:
        ready = _prepared(plan, entry)
        arranges = plan.states is States.HIDDEN or _is_delicate(plan, ready)
        return chain_of(plan._replace(arranges=arranges), ready.num, ready.den)

    A, B, C, D = item_by_item(build, plan)
    return A, B, C, np.zeros((1, 1), plan.dtype) if entry.excess < 0 else D


def _is_delicate(plan: Plan, entry: Ratio) -> bool:
    """Whether the factors could lose digits in the order in which they were written."""
    if not degree(entry.num):
        return False
    if any(isinstance(x, Sum) for x in entry.den):
        return True
    if sum(bool(x.degree) for x in entry.den) < 2:
        return False
    rates = np.stack([rate_of(plan, (x,)) for x in entry.num + entry.den if x.degree])
    return plan.holds(np.max(rates) > WIDE * np.min(np.where(rates > 0, rates, np.inf)))
