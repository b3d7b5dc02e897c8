"""Taylor mode, derived from each op's forward rule.

If c = f(a), then c′ = df(c, a, a′) as series in t. So coefficient k of c is coefficient k − 1 of
that series, divided by k, and it needs only the coefficients of c below k. Running `df` on lazy,
memoised series therefore expands any op. The recursion ends at linear ops, products and quotients.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from owlad.core.broadcasting import fit_tangent, is_inexact, zero_derivative, zeros
from owlad.core.hooks import WATCHER
from owlad.core.level import Level, bind
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.errors import RuleError
from owlad.infinities.constant_entries import note_origin, sparing_constants
from owlad.infinities.forward import forward_rule, result_tangent
from owlad.tracing.constants.keys import KEY_LIMIT, constant_key
from owlad.tracing.doubts import refused
from owlad.tracing.traced import Traced

MAX_SERIES = 300_000
"""The most series that the expansion of one op may make."""


class Series(Traced):
    """A truncated power series. `terms[k]` multiplies tᵏ, and None is an exact zero."""

    __slots__ = ("level", "origin", "terms")

    def __init__(self, terms: list[Value], level: Level) -> None:
        self.terms = terms
        self.level = level

    @property
    def primal(self) -> Value:  # type: ignore[override]
        return self.terms[0]


class Lazy(Series):
    """A series that grows on demand: ``term(k)`` needs each of `sources` up to k + `ahead`.

    While `expand` is set, the series has not yet run `df`, whose result then becomes its only source.
    """

    __slots__ = ("ahead", "expand", "slope", "sources", "term")

    def __init__(self, terms: list[Value], level: Level, sources: Sequence["Lazy"] = (), ahead: int = 0) -> None:
        super().__init__(terms, level)
        self.sources = sources
        self.ahead = ahead
        self.term: Callable[[int], Value] = _zero
        self.expand: Callable[[], None] | None = None
        self.slope: Lazy | None = None


def _zero(k: int) -> None:
    return None


def force(series: Lazy, order: int) -> None:
    """Compute the terms of `series` up to `order`. An explicit stack avoids Python's recursion limit."""
    stack = [(series, order)]
    while stack:
        series, order = stack[-1]
        k = len(series.terms)
        if k > order:
            stack.pop()
            continue
        needed = k + series.ahead
        if short := [(source, needed) for source in series.sources if len(source.terms) <= needed]:
            stack += short
        elif series.expand is not None:
            series.expand()
        else:
            term = series.term(k)
            series.terms.append(None if term is None else fit_tangent(term, series.terms[0]))


class Taylor(Level):
    """The level of `taylor`. It computes all the terms of each op at once, so series are lazy only within one op."""

    def __init__(self, order: int) -> None:
        super().__init__()
        self.order = order

    def lift(self, x: Value) -> Value:
        return Series([x, *[zeros(x)] * self.order], self)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        expansion = Expansion(self.tag, self.order, spec.label)
        operands = {id(x): Lazy(x.terms, expansion) for x in args if self.owns(x)}
        out = expansion.build(spec, [operands.get(id(x), x) for x in args], kw, args)

        def finish(x: Value) -> Value:
            if not expansion.owns(x):
                return x
            try:
                force(x, self.order)
            except Exception as error:  # As in forward mode, the plain function would not have raised this.
                refused(error, next(filter(self.owns, args)))
                raise
            if watcher := WATCHER.get():
                for term in x.terms[1:]:
                    watcher.tangent(spec, term, [t for a in args if self.owns(a) for t in a.terms[1:]])
            return Series(x.terms, self)

        result = tuple(map(finish, out)) if isinstance(out, tuple) else finish(out)
        expansion.release()
        if spec.choice or self.has_origins:
            note_origin(self, spec, args, kw, result)
        return result


class Expansion(Level):
    """The level of the lazy series that expanding one op creates. It has the same tag as its Taylor level."""

    def __init__(self, tag: float, order: int, label: str) -> None:
        super().__init__(tag)
        self.order = order
        self.label = label
        self._shared: dict[Any, tuple[Value, Any]] = {}
        self._made: list[Lazy] = []
        self._users_ops, self._most_users_ops = 0, math.inf

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        # Reusing a series that was already built, as in sin → cos → sin, brings the cost from O(k³) down to O(k²).
        if not spec.effect and (found := self._shared.get((spec, constant_key(args), constant_key(kw)))):
            return found[0]
        self._users_ops += not spec.builtin
        if len(self._made) > MAX_SERIES or self._users_ops > self._most_users_ops:
            raise RuleError(
                f"{self.label}: the Taylor expansion grows exponentially. A forward rule that calls "
                "its own op must call it once: give `df_dab`, with the two calls merged."
            )
        return self.build(spec, [x.copy() if type(x) is np.ndarray and x.nbytes <= KEY_LIMIT else x for x in args], kw)

    def build(self, spec: Spec, args: list[Value], kw: Keywords, eager: Values = ()) -> Value:
        """The op's result, as series with only a first term. For the op being expanded, `eager` has its operands."""
        idxs = [i for i, x in enumerate(args) if self.owns(x)]
        primals = [x.terms[0] if self.owns(x) else x for x in args]
        cp = self.lower(spec, primals, kw)
        if spec.push is None:
            return cp
        sources = [args[i] for i in idxs]
        outputs = [self._new(x, sources) if is_inexact(x) else x for x in (cp if isinstance(cp, tuple) else [cp])]
        out: Value = tuple(outputs) if isinstance(cp, tuple) else outputs[0]
        own = spec.series_push or spec.push
        push = forward_rule(eager[idxs[0]].level, spec, own, idxs, primals, cp) if eager and spec.saturates else own
        push = sparing_constants(push, spec, eager, idxs, kw) if eager else push
        rule = _shortcut(spec, idxs) if self.owns(out) and push is own else None
        if spec.series is not None:
            found: list[list[Value]] = []
            for i, x in enumerate(outputs):
                if self.owns(x):
                    x.term = partial(_own_term, spec, idxs, args, primals, kw, found, i)
        elif rule is not None:
            out.term = partial(rule, spec, idxs, args, primals, kw, out.terms)
        else:
            for x in filter(self.owns, outputs):
                x.expand = partial(self._expand, spec, push, idxs, args, kw, out)
        if rule is None or self._shared:
            self._shared[spec, constant_key(args), constant_key(kw)] = out, (args, kw)
        return out

    def _new(self, first: Value, sources: Sequence[Lazy], ahead: int = 0) -> Lazy:
        self._made.append(Lazy([first], self, sources, ahead))
        return self._made[-1]

    def _expand(self, spec: Spec, push: Any, idxs: list[int], args: list[Value], kw: Keywords, out: Value) -> None:
        """Run `df` on the series, and make each output the integral of what it gives."""
        if len(self._made) == 1 and not spec.builtin:  # A correct rule calls users' ops a few times an order.
            self._most_users_ops = 500 + 3 * self.order**2
        tangents = [self._slope(x) if self.owns(x) else None for x in args]
        slopes = push(idxs, out, args, tangents, **kw)
        pairs = zip(out, slopes, strict=True) if isinstance(out, tuple) else [(out, slopes)]
        for c, slope in pairs:
            if self.owns(c):
                if not self.owns(slope):
                    slope = self._new(None if slope is None else self.beneath(spec, slope), ())
                c.sources, c.ahead, c.expand = (slope,), -1, None
                c.term = partial(_integral_term, slope.terms)

    def _slope(self, a: Lazy) -> Lazy:
        """The series a′."""
        if a.slope is None:
            first = np.zeros(a.shape, a.dtype)[()] if a.terms[1] is None else a.terms[1]
            a.slope = self._new(first, (a,), ahead=1)
            a.slope.term = partial(_slope_term, a.terms)
        return a.slope

    def release(self) -> None:
        """Break the cycles between the series, so that their memory is freed at once."""
        for x in self._made:
            x.sources, x.term, x.expand, x.slope = (), _zero, None, None
        self._made.clear()
        self._shared.clear()


def _slope_term(a: list[Value], k: int) -> Value:
    return None if a[k + 1] is None else a[k + 1] * (k + 1)


def _integral_term(slope: list[Value], k: int) -> Value:
    return slope[k - 1] if k == 1 or slope[k - 1] is None else slope[k - 1] / k


def _shortcut(spec: Spec, idxs: list[int]) -> Callable[..., Value] | None:
    if spec.linear or (spec.bilinear and len(idxs) == 1) or idxs == [spec.quotient]:
        return _linear_term
    if spec.bilinear:
        return _product_term
    return _quotient_term if spec.quotient is not None else None


def _push(spec: Spec, idxs: Sequence[int], args: Any, primals: Any, kw: Keywords, cp: Value, k: int) -> Value:
    """The forward rule at the primals, with the operands' k-th terms as tangents."""
    assert spec.push is not None
    traced = {i for i in idxs if args[i].terms[k] is not None}
    tangents = [x.terms[k] if i in traced else None for i, x in enumerate(args)]
    return spec.push(sorted(traced), cp, primals, tangents, **kw) if traced else None


def _linear_term(spec: Spec, idxs: list[int], args: Any, primals: Any, kw: Keywords, c: Any, k: int) -> Value:
    return _push(spec, idxs, args, primals, kw, c[0], k)


def _product_term(spec: Spec, idxs: list[int], args: Any, primals: Any, kw: Keywords, c: Any, k: int) -> Value:
    # c_k = Σ a_j b_(k−j)
    a, b, rest = args[0].terms, args[1].terms, primals[2:]
    return _sum(
        bind(spec, (a[j], b[k - j], *rest), kw) for j in range(k + 1) if a[j] is not None and b[k - j] is not None
    )


def _quotient_term(spec: Spec, idxs: list[int], args: Any, primals: Any, kw: Keywords, c: Any, k: int) -> Value:
    # L c = r gives c_k = L₀⁻¹(r_k − Σ L_j c_(k−j)), and the forward rule is L₀⁻¹(r′ − L′ c).
    operator = [i for i in idxs if i != spec.quotient]
    earlier = (_push(spec, operator, args, primals, kw, c[k - j], j) for j in range(1, k) if c[k - j] is not None)
    return _sum((_push(spec, idxs, args, primals, kw, c[0], k), *earlier))


def _own_term(spec: Spec, idxs: list[int], args: Any, primals: Any, kw: Keywords, found: Any, i: int, k: int) -> Value:
    """Term k of output i by the op's `series` rule, which computes as many terms as the operands have."""
    assert spec.series is not None
    if not found or len(found[i]) <= k:
        order = min(len(args[j].terms) for j in idxs) - 1
        terms: list[Value] = [None] * len(args)
        for j in idxs:
            terms[j] = [zeros(primals[j]) if term is None else term for term in args[j].terms[: order + 1]]
        found[:] = spec.series(idxs, order, primals, terms, **kw)
    return found[i][k]


def _sum(terms: Any) -> Value:
    present = (term for term in terms if term is not None)
    return sum(present, next(present, None))  # type: ignore[arg-type]


def expand(f: Function, series: Sequence[Values], order: int) -> list[list[Value]]:
    """The terms up to `order` of each result of `f`, given the first terms of each input."""
    level = Taylor(order)
    ys = level.run(f, [Series([*terms, *[None] * order][: order + 1], level) for terms in series])
    expansions = [y.terms if level.owns_result(y) else [y, *[None] * order] for y in ys]
    if watcher := WATCHER.get():
        watcher.results([t for terms in expansions for t in terms[1:]])
    if level.kinks:
        settled = iter(level.kinks.settle([term for terms in expansions for term in terms]))
        expansions = [[next(settled) for _ in terms] for terms in expansions]
    expansions = [[zero_derivative(terms[0]) if term is None else term for term in terms] for terms in expansions]
    return [[y, *(result_tangent(y, t) for t in terms)] for y, *terms in expansions] if level.saturated else expansions
