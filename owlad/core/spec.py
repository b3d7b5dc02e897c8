"""An op's spec: its value, its rules, and all else that is known about it, in the one form that every level reads."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

Value: TypeAlias = Any
"""A NumPy array, a scalar, or a traced stand-in for one."""

Values: TypeAlias = Sequence[Value]
Keywords: TypeAlias = dict[str, Any]
Function: TypeAlias = Callable[..., Any]


class Laws(NamedTuple):
    """Identities that hold for every float, NaN and inf included, and so may simplify a graph."""

    neutral: float | None = None  # op(a, neutral) = a
    commutative: bool = False  # op(a, b) = op(b, a)
    involution: bool = False  # op(op(a)) = a
    last_wins: bool = False  # op(op(a, **first), **second) = op(a, **second)
    converts: bool = False  # op(a) = a, if the two have one shape and dtype
    transparent: bool = False  # The outputs are the first operands: the op is there only for its rules.


@dataclass(eq=False, repr=False)
class Spec:
    """An op's value and rules, and its marks. A builder makes one, and the op keeps it as `op.spec`.

    A builder takes the marks as keywords. The manual's "Writing an op" describes those that users need.

    Attributes
    ----------
    ff : ``ff(*args, **kw)``
        The value, on plain arrays. An op with several outputs returns a tuple.
    push, pull : ``push(idxs, cp, args, tangents, **kw)``, ``pull(idxs, args, cp, ca, **kw)``
        The output's tangent, and an adjoint for each operand in `idxs`; None stands for a zero.
        `tangents` lines up with `args`. An op without a derivative has neither rule.
    df, dr, df_da, df_db, df_dab, dr_a, dr_b, dr_ab, partials
        The rules as the builder was given them. `partials` are those of `elementwise`.
    """

    label: str
    ff: Function
    push: Function | None = None
    pull: Function | None = None
    _: KW_ONLY
    df: Function | None = None
    dr: Function | None = None
    df_da: Function | None = None
    df_db: Function | None = None
    df_dab: Function | None = None
    dr_a: Function | None = None
    dr_b: Function | None = None
    dr_ab: Function | None = None
    partials: Sequence[Function] | None = None

    # What kind of op it is.
    first_extra: int | None = None  # `args[:first_extra]` are its inputs, and the rest never have derivatives.
    builtin: bool = True  # It is owlad's own, so its rules are trusted, and are not checked at each call.
    pointwise: bool = False  # Each output entry depends only on the matching entries of the broadcast operands.
    linear: bool = False  # `push` reads no float primal, so Taylor terms pass through it one by one.
    bilinear: bool = False  # It is linear in each of two operands, so its series is a Cauchy product.
    quotient: int | None = None  # It solves L c = r, as a / b does, for r at this position and L linear in the rest.
    moves: bool = False  # It only copies or adds up entries, so `pull` also says which entries were used.
    saturates: bool = False  # It is pointwise, and constant wherever an operand is infinite: see owlad/infinities.
    ragged: bool = False  # The output's shape depends on the operands' values.
    hint: bool = False  # It factorises its one operand. Calls on the same traced value share the result.
    effect: bool = False  # It acts on the outside world: no sweep or pass may skip, merge or reorder it.

    # What the modes can use.
    cores: Sequence[int] | None = None  # It broadcasts over all but this many last axes of each operand.
    batch: Function | None = None  # batch(args, batched, **kw): the op over a first axis. Without it, a loop.
    reads: Sequence[Collection[str]] | None = None  # For each input, which of "ap", "bp" and "cp" its adjoint needs.
    by_hint: bool = False  # A hint stands for the first operand's entries, so the tape need not keep them.
    zeros: bool = True  # `pull` gets zeros, not None, as the adjoint of an output that was not used.
    series: Function | None = None  # series(idxs, order, args, terms, **kw): each output's terms up to `order`.
    choice: Any = None  # Which entries of its operands it uses, if not all: see owlad/maths/choices.py.
    kink: Function | None = None  # kink(*args, **kw): which entries of the operands lie where the slope jumps.
    jump: Function | None = None  # jump(*args, **kw): a smooth function that is 0 where the value jumps.
    pieces: Function | None = None  # Its value by one smooth piece, for solvers: see owlad/maths/pieces.py.
    branch_point: Function | None = None  # As `kink`, for entries with a finite value and a singular derivative.
    series_push: Function | None = None  # A form of `push` that is more accurate when it runs on series.
    # sparsity(i, *args, **kw): a boolean sparse matrix (output.size, args[i].size), true where an entry of the output
    # may depend on one of operand i; or None if all may. An operand whose entries can vary comes as an `Unknown`.
    sparsity: Function | None = None

    # How it is compiled and printed. owlad/maths/forms.py describes `c` and `structure`.
    c: Any = None  # The C expression for one entry, such as "{0} * {1}".
    structure: Any = None  # For an op that is not pointwise, the kind of loop that computes it.
    decomposition: Function | None = None  # The same value from other ops, for one with neither of those.
    exported: Function | None = None  # As `decomposition`, but only for an export: another value that serves as well.
    laws: Laws = field(default_factory=Laws)
    python: str | Function | None = None  # Its expression in an exported module, such as "np.sum({0}, {axis})".
    symbol: str | None = None  # Its operator in a printed formula, such as "*".
    # textbook(cp, *args, **kw): for each operand, a list of its slopes as a student would write them. `explain` prints
    # the first that agrees with the rule. It is for an op that is pointwise, or whose output is a scalar.
    textbook: Function | None = None
    lesson: Function | None = None  # lesson(mode, **kw): the "forward" or the "reverse" rule, in a sentence or two.
    operator: Function | None = None  # The Python operator that it stands for, such as `operator.mul`.

    op: "Op" = field(init=False)

    def __repr__(self) -> str:
        return f"<spec of {self.label}>"


class Unknown(NamedTuple):
    """What a `sparsity` rule gets for an operand whose entries may differ at the next call."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Op(Protocol):
    """A built op: a function of its operands that carries its spec."""

    spec: Spec

    def __call__(self, *args: Any, **kw: Any) -> Any: ...


BUILTIN: dict[str, Spec] = {}
"""Every spec of owlad's own, by label."""
