"""State-space matrices for a transfer function, as a chain of small sections.

Each factor of the denominator gives a section. A factor of the numerator then acts on a section's output: while the
input does not reach y = Cx directly, s·y is CAx + CBu. Slow zeros go with slow poles, so that no section has to make a
small gain as the difference of large ones.
"""

import functools
import itertools
from typing import NamedTuple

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
    applied,
    degree,
    dtype_of,
    expanded,
    lead,
    mapped,
    polynomials,
    split,
    vanishes,
)
from owlad.control.lti.reduction import minimal
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.tracing.traced import Traced


class Plan(NamedTuple):
    """How to realise. If `tuned`, the sections are arranged by their values, for accuracy. Otherwise, if need be."""

    name: str
    discrete: bool
    tuned: bool
    dtype: np.dtype


class Section(NamedTuple):
    """Part of a chain, with the degree of the numerator that it can still take, and the size of its poles."""

    system: Matrices
    room: int
    rate: float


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
            rows = [_filtered(system, _prepared(plan, entries[place]).num)[2:] for place in places]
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
    A, B, C, D = _chain(plan._replace(tuned=plan.tuned or _is_delicate(plan, entry)), entry.num, entry.den)
    return A, B, C, np.zeros((1, 1), plan.dtype) if entry.excess < 0 else D


def _is_delicate(plan: Plan, entry: Ratio) -> bool:
    """Whether the factors could lose digits in the order in which they were written."""
    if degree(entry.num) < 2 or len(entry.num + entry.den) < 3:
        return False
    rates = [rate for x in entry.num + entry.den if (rate := _rate(plan._replace(tuned=True), (x,)))]
    return any(isinstance(x, Sum) for x in entry.den) or max(rates, default=0) > 100 * min(rates, default=0)


def _chain(plan: Plan, num: Product, den: Product) -> Matrices:
    """The proper ratio of two products."""
    gains = [tuple(factor for factor in factors if not factor.degree) for factors in (num, den)]
    num, den = (tuple(factor for factor in factors if factor.degree) for factors in (num, den))
    if len(num) <= 1 and len(den) == 1 and all(isinstance(p, Polynomial) and p.centre is None for p in num + den):
        A, B, C, D = companion(expanded(num).astype(plan.dtype), expanded(den))
    else:
        sections, num = _sections(plan, num, den)
        A, B, C, D = _with_zeros(plan, sections, num)
    if not any(gains):
        return A, B, C, D
    gain = cast(lead(gains[0]) / lead(gains[1]), plan.dtype)
    return A, B, gain * C, gain * D


def companion(num: Value, den: Value) -> Matrices:
    """The controllable canonical form of num(s) / den(s)."""
    n = den.size - 1
    b = np.concatenate([np.zeros(den.size - num.size, num.dtype), num]) / den[0]
    a = den[1:] / den[0]
    first = np.eye(n, 1, dtype=den.dtype)
    A = np.eye(n, k=-1, dtype=den.dtype) - first * a
    if num.size < den.size:
        return A, first, b[None, 1:], np.zeros((1, 1), den.dtype)
    return A, first, (b[1:] - b[0] * a)[None], b[:1, None]


def _sections(plan: Plan, num: Product, den: Product) -> tuple[list[Section], Product]:
    """A section for each factor of the denominator, and the factors of the numerator that are left to place."""
    sections: list[Section] = []
    for factor in num:
        if isinstance(factor, Sum) and (found := _partial_fractions(plan, factor, den)):
            section, den = found
            sections, num = [*sections, section], split(num, (factor,))[1]
    for factor in den:
        if isinstance(factor, Sum) and factor.cancelled:
            factor = Polynomial(expanded((factor,), int(plan.discrete)), int(plan.discrete))
        if isinstance(factor, Sum):
            section, num = _loop(plan, factor, num)
        else:
            A, B, C, D = companion(np.ones(1, plan.dtype), factor.coefficients)
            A = A if factor.centre is None else A + factor.centre * np.eye(len(A), dtype=A.dtype)
            section = Section((A, B, C, D), factor.degree, _rate(plan, (factor,)))
        sections.append(section)
    return sections, num


def _partial_fractions(plan: Plan, top: Sum, den: Product) -> tuple[Section, Product] | None:
    """(n₁d₂ + n₂d₁) / d₁d₂ as the sum that it came from, if both terms are proper; and the rest of `den`."""
    d2, n1, rest = split(top.left, den)
    d1, n2, rest = split(top.right, rest)
    room = degree(d1 + d2) - top.degree
    if room < top.cancelled:
        return None
    return Section(blocks.summed(_chain(plan, n1, d1), _chain(plan, n2, d2)), room, _rate(plan, d1 + d2)), rest


def _loop(plan: Plan, bottom: Sum, num: Product) -> tuple[Section, Product]:
    """1 / (a + b) as a loop around b / a, with the factors of `num` that such a loop has by nature; and the rest."""
    a, b, rate = bottom.left, bottom.right, _rate(plan, (bottom,))
    if degree(a) == degree(b) and np.any(every_item(lead(a) == 0)):
        a, b = b, a
    shared, gains, rest = split(a, num)
    if not degree(gains):  # a / (a + b) is the sensitivity function.
        unit = blocks.static(np.ones((1, 1), plan.dtype))
        system = blocks.closed(plan.name, unit, _chain(plan, b, a), -1)
        return Section(blocks.chain(system, _chain(plan, (), gains)), 0, rate), rest
    shared, others, rest = split(b, num)
    A, B, C, D = opened = _chain(plan, shared, a)
    _, _, K, direct = _filtered(opened, others)
    gain = 1 / (1 + direct)  # The input of the open loop is gain·(r − Kx).
    system = A - B @ (gain * K), gain * B, C - blocks.times(D, gain * K), blocks.times(D, gain)
    return Section(system, degree(a) - degree(shared), rate), rest


def _with_zeros(plan: Plan, sections: list[Section], num: Product) -> Matrices:
    """The chain of the sections, times `num`. Sections are joined until they have room for the next factor."""
    pending = sorted(sections, key=lambda section: section.rate)
    zeros = sorted(num, key=lambda factor: _rate(plan, (factor,)))
    groups = []
    while pending:
        system, room, rate = pending.pop(0)
        taken: list[Factor] = []
        while zeros and (room or not taken):
            if zeros[0].degree <= room:
                taken.append(zeros.pop(0))
                room -= taken[-1].degree
            elif taken and degree(tuple(zeros)) <= sum(x.room for x in pending) and pending[0].rate <= 30 * rate:
                break  # The room that is left is not needed, and going without it costs little accuracy.
            else:
                faster = pending.pop(0)
                system, room, rate = blocks.chain(faster.system, system), room + faster.room, faster.rate
        groups.append(_filtered(system, tuple(taken)))
    return functools.reduce(blocks.chain, reversed(groups)) if groups else blocks.static(np.ones((1, 1), plan.dtype))


def _filtered(system: Matrices, factors: Product) -> Matrices:
    """The system times a polynomial, whose degree is at most the system's relative degree."""
    if not factors:
        return system
    A, B, C, D = system
    n, identity = len(A), np.eye(len(A), len(A) + 1, dtype=A.dtype)
    rates = block([[A, B]])
    row = applied(factors, block([[C, D]]), lambda row, centre: row[:, :n] @ (rates - centre * identity))
    return A, B, row[:, :n], row[:, n:]


def _rate(plan: Plan, factors: Product) -> float:
    """The geometric mean of the roots' distances from s = 0 or z = 1, without the roots that are there."""
    if not plan.tuned:
        return 0.0

    def plain(p: Polynomial) -> Product:
        centre = sample_of(p.centre) if isinstance(p.centre, Traced) else p.centre
        return (Polynomial(sample_of(p.coefficients).astype(float), centre),)

    with np.errstate(all="ignore"):
        coefficients = np.trim_zeros(expanded(mapped(Ratio(factors, ()), plain).num, int(plan.discrete)))
        n = len(coefficients) - 1
        return float(np.abs(coefficients[-1] / coefficients[0]) ** (1 / n)) if n > 0 else 0.0
