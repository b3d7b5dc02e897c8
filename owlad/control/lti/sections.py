"""State-space matrices for a ratio of factors, as a chain of small sections.

Each factor of the denominator gives a section. A factor of the numerator then acts on a section's output: while the
input does not reach y = Cx directly, s·y is CAx + CBu. Slow zeros go with slow poles, so that no section has to make a
small gain as the difference of large ones.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from owlad.control.arguments import block, every_item
from owlad.control.lti import blocks
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.factors import (
    Factor,
    Polynomial,
    Product,
    Ratio,
    Sum,
    applied,
    degree,
    expanded,
    first_nonzero,
    lead,
    mapped,
    split,
)
from owlad.control.lti.plans import Plan
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.tracing.traced import Traced

FASTER, MUCH_FASTER = np.exp(1), np.exp(3.4)
"""Ratios of speeds at which the arrangement changes. They are not round, so that no ordinary model sits on one."""


class Section(NamedTuple):
    """Part of a chain, with the degree of the numerator that it can still take, and the size of its poles."""

    system: Matrices
    room: int
    rate: Value


def chain_of(plan: Plan, num: Product, den: Product) -> Matrices:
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
            section = Section((A, B, C, D), factor.degree, rate_of(plan, (factor,)))
        sections.append(section)
    return sections, num


def _partial_fractions(plan: Plan, top: Sum, den: Product) -> tuple[Section, Product] | None:
    """(n₁d₂ + n₂d₁) / d₁d₂ as the sum that it came from, if both terms are proper; and the rest of `den`."""
    d2, n1, rest = split(top.left, den)
    d1, n2, rest = split(top.right, rest)
    room = degree(d1 + d2) - top.degree
    if room < top.cancelled:
        return None
    return Section(blocks.summed(chain_of(plan, n1, d1), chain_of(plan, n2, d2)), room, rate_of(plan, d1 + d2)), rest


def _loop(plan: Plan, bottom: Sum, num: Product) -> tuple[Section, Product]:
    """1 / (a + b) as a loop around b / a, with the factors of `num` that such a loop has by nature; and the rest."""
    a, b, rate = bottom.left, bottom.right, rate_of(plan, (bottom,))
    if degree(a) == degree(b) and np.any(every_item(lead(a) == 0)):
        a, b = b, a
    shared, gains, rest = split(a, num)
    if not degree(gains):  # a / (a + b) is the sensitivity function.
        unit = blocks.static(np.ones((1, 1), plan.dtype))
        system = blocks.closed(plan.name, unit, chain_of(plan, b, a), -1)
        return Section(blocks.chain(system, chain_of(plan, (), gains)), 0, rate), rest
    shared, others, rest = split(b, num)
    A, B, C, D = opened = chain_of(plan, shared, a)
    _, _, K, direct = filtered(opened, others)
    gain = 1 / (1 + direct)  # The input of the open loop is gain·(r − Kx).
    system = A - B @ (gain * K), gain * B, C - blocks.times(D, gain * K), blocks.times(D, gain)
    return Section(system, degree(a) - degree(shared), rate), rest


def _with_zeros(plan: Plan, sections: list[Section], num: Product) -> Matrices:
    """The chain of the sections, times `num`. Sections are joined until they have room for the next factor."""
    pending = _slowest_first(plan, sections, [section.rate for section in sections])
    zeros = _slowest_first(plan, list(num), [rate_of(plan, (factor,)) for factor in num])
    groups = []
    while pending:
        system, room, rate = pending.pop(0)
        taken: list[Factor] = []
        while zeros and (room or not taken):
            has_room = degree(tuple(zeros)) <= sum(section.room for section in pending)
            if zeros[0].degree <= room:
                taken.append(zeros.pop(0))
                room -= taken[-1].degree
            elif taken and has_room and not plan.holds(pending[0].rate > MUCH_FASTER * rate):
                break  # The room that is left is not needed, and going without it costs little accuracy.
            else:
                faster = pending.pop(0)
                system, room, rate = blocks.chain(faster.system, system), room + faster.room, faster.rate
        groups.append(filtered(system, tuple(taken)))
    return functools.reduce(blocks.chain, reversed(groups)) if groups else blocks.static(np.ones((1, 1), plan.dtype))


def _slowest_first(plan: Plan, items: list[Any], rates: list[Value]) -> list[Any]:
    """The items by their rates. Those with like rates stay in their order."""
    order: list[int] = []
    for i, rate in enumerate(rates):
        place = next((k for k, j in enumerate(order) if plan.holds(rates[j] > FASTER * rate)), len(order))
        order.insert(place, i)
    return [items[i] for i in order]


def filtered(system: Matrices, factors: Product) -> Matrices:
    """The system times a polynomial, whose degree is at most the system's relative degree."""
    if not factors:
        return system
    A, B, C, D = system
    n, identity = len(A), np.eye(len(A) + 1, dtype=A.dtype)
    rates = block([[A, B], [0 * identity[n:]]])  # The row [C, D] times this is the row of s·y, without D·s.
    row = applied(factors, block([[C, D]]), lambda row, centre: row @ (rates - centre * identity))
    return A, B, row[:, :n], row[:, n:]


def rate_of(plan: Plan, factors: Product) -> Value:
    """The geometric mean of the roots' distances from s = 0 or z = 1, without the roots that are there."""
    if not plan.arranges:
        return np.float64(0)

    def seen(p: Polynomial) -> Product:
        return (
            Polynomial(plan.seen(p.coefficients), plan.seen(p.centre) if isinstance(p.centre, Traced) else p.centre),
        )

    with np.errstate(all="ignore"):
        sizes = np.abs(expanded(mapped(Ratio(factors, ()), seen).num, int(plan.discrete)))
        (first, highest), (last, lowest) = first_nonzero(sizes), first_nonzero(sizes[::-1])
        count = len(sizes) - 1 - first - last
        return np.where(count > 0, (lowest / np.where(count > 0, highest, 1)) ** (1 / np.maximum(count, 1)), 0)[()]
