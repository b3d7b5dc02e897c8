"""The formulas of a step's rules. Those of a short library call are the formulas of its ops, put into one another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from owlad.core.level import peek
from owlad.maths.ops.arithmetic import add
from owlad.teaching.notation import WHOLE_UP_TO, Expression, Name
from owlad.teaching.record.formulas import MOST_OPS, adjoint_formulas, tangent_formulas
from owlad.teaching.record.levels import Journal
from owlad.teaching.record.stories import Part


class _Unwritable(Exception):
    pass


class _Inliner:
    """Writes formulas in terms of the steps that have names. `derivatives` has those of the values that have none."""

    def __init__(self, journal: Journal, part: Part) -> None:
        self.journal, self.names = journal, part.story.names
        self.derivatives: dict[int, Any] = {}

    def formula(self, x: Any) -> Any:
        """`x` without hidden names, or None if that cannot be done briefly."""
        try:
            inlined = self._inlined(x, 0)
        except _Unwritable:
            return None
        return inlined if _size(inlined) <= MOST_OPS else None

    def _inlined(self, x: Any, depth: int) -> Any:
        if x is None or depth > 2 * MOST_OPS:
            raise _Unwritable
        if type(x) is Expression:
            x = self.journal.without_hints(x)
            return x._replace(operands=[self._inlined(operand, depth + 1) for operand in x.operands])
        if type(x) is not Name or x.step in self.names:
            return x
        if x.derivative:
            return self._inlined(self.derivatives.get(x.step), depth)
        entry = self.journal.entries[x.step]
        if entry.op is None and np.size(value := peek(entry.value)) <= WHOLE_UP_TO:
            return value
        return self._inlined(entry.op, depth)


def _size(x: Any) -> int:
    return 1 + sum(map(_size, x.operands)) if type(x) is Expression else 0


def _is_short(part: Part) -> bool:
    """The ops of a call with several rows are shared between them, so no row's ops tell its whole story."""
    return not part.row.call or (len(part.row.outputs) == 1 and len(part.row.ops) <= MOST_OPS and not part.step.is_loop)


def tangent_formula(journal: Journal, part: Part) -> Any:
    """The formula for the tangent of a step, or None."""
    if not _is_short(part):
        return None
    inliner = _Inliner(journal, part)
    for first in part.row.ops if part.row.call else [journal.outputs(part.row.number).start]:
        for number, formula in enumerate(_formulas(tangent_formulas, journal, first), first):
            inliner.derivatives[number] = inliner.formula(formula)
    return inliner.derivatives.get(part.row.number)


def term_formulas(journal: Journal, part: Part) -> dict[int, Any]:
    """The formula for each term that a step adds: by the operand's position for one op, by its number for a call."""
    if not _is_short(part):
        return {}
    inliner = _Inliner(journal, part)
    sums = inliner.derivatives
    for first in reversed(part.row.ops):
        op, _, idxs, *_ = journal.rule_arguments(first)
        formulas = map(inliner.formula, _formulas(adjoint_formulas, journal, first) or [None] * len(idxs))
        if not part.row.call:
            return dict(zip(idxs, formulas, strict=True))
        for i, formula in zip(idxs, formulas, strict=True):
            target = op.operands[i].step
            sums[target] = (
                inliner.formula(Expression(add.spec, [sums[target], formula], {})) if target in sums else formula
            )
    return sums


def _formulas(find: Callable[..., Any], journal: Journal, first: int) -> list[Any]:
    op, args, idxs, out, _ = journal.rule_arguments(first)
    return (find(op, args, idxs, out, first) if idxs and op.spec.pull else None) or []
