"""The general form of an op's spec: the one form that every level reads."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol

from owlad.tracing.registry import Function


@dataclass(eq=False, repr=False)
class Spec:
    """An op's value and rules, and the marks that let levels treat it better.

    Attributes
    ----------
    ff : ``ff(*args, **kw)``
        The value, on plain arrays. An op with several outputs returns a tuple.
    push : ``push(idxs, cp, args, tangents, **kw)``
        The output's tangent. `tangents` lines up with `args`, and holds None outside `idxs`.
        None marks an op without a derivative.
    pull : ``pull(idxs, args, cp, ca, **kw)``
        One adjoint for each of `idxs`. Either rule may give None for a zero.
    batch : ``batch(args, batched, **kw)``
        The op over a leading axis, which the operands flagged in `batched` carry, as must every
        output. Without it the op is looped.
    reads
        For each operand, the values that its adjoint needs: "a" and "b" are the first two
        operands and "c" is the output. The tape keeps only the shapes of the others. "A" is
        a first operand that `dr` only hands on, beside a hint that stands for its entries.
    linear
        `push` reads no float primal, so Taylor coefficients pass through it one by one.
    bilinear
        The op is linear in each of its first two operands, so its series is a Cauchy product.
    quotient
        The position of r, for an op that solves L c = r with L linear in the other operands
        (as a / b does). Its series then costs O(k²) instead of O(k³).
    series : ``series(idxs, order, args, terms, **kw)``
        The terms up to `order` of each output, for an op whose `push` calls it on a larger problem.
        `terms` lines up with `args`: `order` + 1 arrays at each of `idxs`, and None elsewhere.
    pointwise
        Each output entry depends on the matching entries of the broadcast operands alone.
    partials
        For an elementwise op, one ``(t, c, *args) -> t * ∂c/∂arg`` for each operand.
    moves
        The op only copies or adds up entries, so `pull` also says which entries were used.
    ragged
        The output's shape depends on the operands' values.
    hint
        The op factorises its one operand, for other ops to take beside it. A tape shares the last.
    effect
        The op acts on the outside world: no sweep or pass may skip, merge or reorder it.
    builtin
        The op is owlad's own. Only users' rules are screened.
    """

    label: str
    ff: Function
    push: Function | None = None
    pull: Function | None = None
    _: KW_ONLY
    batch: Function | None = None
    reads: Sequence[str] | None = None
    linear: bool = False
    bilinear: bool = False
    quotient: int | None = None
    series: Function | None = None
    pointwise: bool = False
    partials: Sequence[Function] | None = None
    moves: bool = False
    ragged: bool = False
    hint: bool = False
    effect: bool = False
    builtin: bool = True
    op: "Op" = field(init=False)

    def __post_init__(self) -> None:
        if self.reads is None and self.bilinear:
            self.reads = ("b", "a")

    def __repr__(self) -> str:
        return f"<spec of {self.label}>"


class Op(Protocol):
    """A built op: a function of its operands that carries its spec."""

    spec: Spec

    def __call__(self, *args: Any, **kw: Any) -> Any: ...


BUILTIN: dict[str, Spec] = {}
"""Every spec of owlad's own, by label."""
