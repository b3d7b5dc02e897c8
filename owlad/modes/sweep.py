"""Reverse mode's second half: go through the recorded steps backwards, applying each one's reverse rule."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from owlad.core.broadcasting import fit_adjoint
from owlad.core.hooks import SWEEPING, WATCHER
from owlad.core.level import live
from owlad.core.spec import Keywords, Spec, Value, Values
from owlad.modes import masked_adjoints as masks
from owlad.tracing.constants.loans import Loan

Terms = Iterable[tuple[int, Value]]
Rule = Callable[["Steps", int, Value], Terms]
"""``rule(steps, node, ca)`` gives each parent of a node, with the term to add to that parent's adjoint."""


class Steps:
    """The ops that have run, in order. A step's number is its *node*, and its *parents* are its operands' nodes.

    Each field is a list. With an object for each step, the garbage collector would keep scanning a long tape.
    """

    def __init__(self) -> None:
        self.specs: list[Spec] = []
        self.rules: list[Any] = []
        self.parents: list[Sequence[int | None]] = []  # None stands for a constant.
        self.args: list[Any] = []
        self.outs: list[Value] = []
        self.keywords: list[Any] = []  # As pairs: the garbage collector untracks tuples, but not dicts.
        self._lock = threading.Lock()

    def add(self, spec: Spec, rule: Rule, parents: Sequence[int | None], args: Values, cp: Value, kw: Keywords) -> int:
        """Record a step, and return its node."""
        self._lock.acquire()  # This takes half the time of `with`, which matters in a loop over scalars.
        try:
            self.specs.append(spec)
            self.rules.append(rule)
            self.parents.append(parents)
            self.args.append(args)
            self.outs.append(cp)
            self.keywords.append(tuple(kw.items()) if kw else ())
            return len(self.specs) - 1
        finally:
            self._lock.release()


def sweep(steps: Steps, adjoints: dict[int, Value], last: bool = False) -> None:
    """Turn `adjoints` from those of the outputs into those of the inputs. A `last` sweep frees each step's values."""
    Loan.start_sweep()
    rules, args, outs, keywords = steps.rules, steps.args, steps.outs, steps.keywords
    for node in reversed(range(len(rules))):
        ca = adjoints.pop(node, None)
        terms = rules[node](steps, node, ca) if ca is not None or steps.specs[node].effect else ()
        if last:
            args[node] = outs[node] = rules[node] = keywords[node] = None
        for parent, term in terms:
            adjoints[parent] = adjoints.pop(parent) + term if parent in adjoints else term
        terms = term = ()  # Free them now, since they may be large.


def contributions(steps: Steps, node: int, ca: Value) -> Terms:
    """The rule of an ordinary step: its op's reverse rule, for each operand that is traced."""
    spec, parents = steps.specs[node], steps.parents[node]
    wanted = {i: masks.can_use(steps.specs[parent]) for i, parent in enumerate(parents) if parent is not None}
    terms = pull(spec, wanted, steps.args[node], steps.outs[node], ca, dict(steps.keywords[node]))
    if spec.choice:
        terms = spec.choice.restrict(steps, node, wanted, terms)
    pairs: Any = [(parents[i], term) for i, term in zip(wanted, terms, strict=True) if term is not None]
    if watcher := WATCHER.get():
        for _, term in pairs:
            watcher.adjoint(spec, term, SWEEPING.get())
    return pairs


def pull(spec: Spec, wanted: dict[int, bool], args: Values, cp: Value, ca: Value, kw: Keywords) -> list[Value]:
    """The adjoints of the operands. `wanted` maps each one's position to whether its adjoint should keep a mask."""
    assert spec.pull is not None
    idxs, zeroed = list(wanted), type(ca) is masks.Masked and ca.zeroed
    ca, mask = masks.separate(spec, cp, ca, any(wanted.values()))

    def fit(i: int, term: Value) -> Value:
        if isinstance(term, masks.Partial):
            return term.fit(args[i], wanted[i])
        return None if term is None else fit_adjoint(live(term), args[i])

    if mask is not None:
        return list(map(fit, idxs, masks.pull(spec, idxs, args, cp, ca, mask, kw, zeroed)))
    if spec.partials and len(idxs) > 1:
        # The smallest operand first, so that its broadcast term is summed before the next is made.
        terms = {i: fit(i, spec.pull([i], args, cp, ca, **kw)[0]) for i in sorted(idxs, key=lambda i: args[i].size)}
        return [terms[i] for i in idxs]
    return list(map(fit, idxs, spec.pull(idxs, args, cp, ca, **kw)))
