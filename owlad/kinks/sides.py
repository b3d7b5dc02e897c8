"""A level that computes a derivative three times: by the convention at a kink, and just to either side of it.

NUDGE moves the entries that lie on a kink slightly up and slightly down. The kinked op and its rules then run on all
three operands, and KEEP_MAIN drops the two extra values of the op's result. So only tangents and adjoints keep their
sides, and the user's code never sees one. COMPARE tests whether the three derivatives agree. They do if the
entry is a constant, if it is never used, or if the kink cancels, as that of the shift in a softmax does.

Every entry is moved up on the same side, although that of −x should go down when that of x goes up. So the errors of
|x| and |−x| could cancel on both sides. STRETCH prevents this: it scales each one by a factor of its own.

All these ops are identities in the main value, so they change no result, and a compiled graph can leave them out.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.core.broadcasting import is_inexact
from owlad.core.level import Level, bind
from owlad.core.spec import Keywords, Spec, Value, Values
from owlad.infinities.constant_entries import first_operand
from owlad.kinks.reports import Site, report
from owlad.modes.batch import spread
from owlad.tracing.traced import Traced

_GOLDEN = (math.sqrt(5) - 1) / 2


def _identity(label: str, differentiable: bool = True) -> Spec:
    """An op that gives its first operand. The others are for this level only."""

    def batch(args: Values, batched: Sequence[bool], **kw: Any) -> Value:
        # A last operand, where there are several, is the scalar that brings this level in.
        count = max(len(args) - 1, 1)
        return bind(spec, [*spread(args[:count], batched[:count]), *args[count:]], kw)

    spec = Spec(label, first_operand, pointwise=True, linear=True, batch=batch)
    if differentiable:
        spec.push = lambda idxs, cp, args, tangents, **kw: tangents[0]
        spec.pull = lambda idxs, args, cp, ca, **kw: [ca]
    return spec


NUDGE = _identity("nudge")
"""(a, mask, trigger): `a`, with sides that differ from it inside the mask."""

KEEP_MAIN = _identity("keep_main")
"""(a): `a` without its sides."""

STRETCH = _identity("stretch_sides")
"""(a, mask, trigger): `a`. Inside the mask, its sides move away from it by factors that are drawn from `seed`."""
STRETCH.push = lambda idxs, cp, args, tangents, **kw: _stretched(tangents[0], args, kw)
STRETCH.pull = lambda idxs, args, cp, ca, **kw: [_stretched(ca, args, kw)]


def _stretched(derivative: Value, args: Values, kw: Keywords) -> Value:
    return bind(STRETCH, (derivative, *args[1:]), kw)


WIDEN = _identity("widen_sides", differentiable=False)
"""(mask): `mask`, with its entries set on both sides too. An adjoint's mask must not cut off what STRETCH has moved."""

COMPARE = _identity("compare_sides")
"""(a): `a` without its sides. Adds to the list `found` whether they differed from it."""

NONZERO = _identity("any_nonzero", differentiable=False)
"""(a, trigger): adds to the list `found` whether `a` or either of its sides has an entry that is not 0."""

AT_KINK = _identity("at_kink", differentiable=False)
"""(mask, trigger): tells `jit` which entries lie on a kink. Without any, it skips the check."""

CONSTANT = _identity("constant_part", differentiable=False)
"""(a): `a` without its derivatives."""

CHECKS = frozenset({NUDGE, KEEP_MAIN, STRETCH, WIDEN, COMPARE, NONZERO, AT_KINK, CONSTANT})


class Sided(Traced):
    """A main value, and its values on the two sides of the kinks at `sites`."""

    __slots__ = ("level", "primal", "sides", "sites")

    def __init__(self, primal: Value, sides: Values, sites: Sequence[Site], level: Level) -> None:
        self.primal, self.sides, self.sites, self.level = primal, sides, sites, level


class Sides(Level):
    """The level of `Sided` values. It lies beneath every level that differentiates."""

    differentiates = False

    @property
    def trigger(self) -> Sided:
        """An operand that only serves to bring an op to this level."""
        return Sided(np.float64(0), [np.float64(0)] * 2, (), self)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        main, *sides = zip(*[(x.primal, *x.sides) if self.owns(x) else (x, x, x) for x in args], strict=True)
        sites = tuple(dict.fromkeys(site for x in args if self.owns(x) for site in x.sites))
        if spec in CHECKS:
            with np.errstate(all="ignore"):
                return self._check(spec, main, [side[0] for side in sides], sites, kw)
        if spec.effect:  # It may run only once, so the sides end here.
            report((any(_differs(x.primal, side) for side in x.sides), x.sites) for x in args if self.owns(x))
            return bind(spec, main, kw)
        out = bind(spec, main, kw)
        with np.errstate(all="ignore"):
            others = [_on_one_side(spec, side, kw, out) for side in sides]
        if isinstance(out, tuple):
            return tuple(self._join(x, rest, sites) for x, *rest in zip(out, *others, strict=True))
        return self._join(out, others, sites)

    def _check(self, spec: Spec, main: Values, sides: Values, sites: Sequence[Site], kw: Keywords) -> Value:
        a = main[0]
        if spec is NUDGE:
            step = np.where(main[1] & np.isfinite(a), _step(a, kw["operand"]), 0)
            return Sided(a, [sides[0] + step, sides[1] - step], (*sites, kw["site"]), self)
        if spec is STRETCH:
            return self._join(a, [_stretch(a, side, main[1], kw["seed"]) for side in sides], sites)
        if spec is WIDEN:
            return self._join(a, [side | a for side in sides], sites)
        if spec is COMPARE:
            kw["found"].append((_differs(a, sides[0]) | _differs(a, sides[1]), sites))
        if spec is NONZERO:
            noise = _tolerance(a) if is_inexact(a) and all(site.to_rounding for site in kw["sites"]) else 0
            zero = (np.abs(a) <= noise) & (np.abs(sides[0]) <= noise) & (np.abs(sides[1]) <= noise)
            kw["found"].append((~np.all(zero), kw["sites"]))
        return a

    def _join(self, main: Value, sides: Values, sites: Sequence[Site]) -> Value:
        """Once the sides have come to equal the main value, they cost nothing more."""
        if not any(isinstance(x, Traced) for x in (main, *sides)) and all(np.array_equal(main, x) for x in sides):
            return main
        return Sided(main, sides, sites, self)


EAGER = Sides(-math.inf)
"""The level for code that is not being compiled. A pullback may run at any later time, so it never closes."""


def _step(a: Value, operand: int) -> Value:
    """A step far above rounding and far below `_tolerance`. Its size differs between entries, which breaks ties."""
    info = np.finfo(a.dtype)
    sizes = 1 + (np.arange(a.size).reshape(a.shape) + operand / 2) * _GOLDEN % 1
    return (np.abs(a) * info.eps**0.75 + info.eps**2) * sizes.astype(info.dtype)


def _stretch(main: Value, side: Value, mask: Value, seed: int) -> Value:
    factors = np.random.default_rng(seed).uniform(1, 2, main.shape).astype(np.finfo(main.dtype).dtype)
    return np.where(mask & np.isfinite(main), main + factors * (side - main), side)[()]


def _tolerance(x: Value) -> float:
    return float(np.finfo(x.dtype).eps) ** 0.6


def _on_one_side(spec: Spec, args: Values, kw: Keywords, main: Value) -> Value:
    """The op's result. If it is a sum that differs from `main` only by the rounding of its terms, then `main`."""
    try:
        out = bind(spec, args, kw)
    except (ArithmeticError, ValueError):  # An op that refuses this side has no result like the main one.
        return tuple(map(_spoilt, main)) if isinstance(main, tuple) else _spoilt(main)
    if isinstance(out, tuple) or not is_inexact(out):
        return out
    if spec.operator in (operator.add, operator.sub):
        terms = functools.reduce(np.add, map(np.abs, args))
    elif spec.moves and spec.linear and (len(args) > 1 or out.size < args[0].size):
        terms = np.abs(bind(spec, [np.abs(x).astype(x.dtype) if _is_float_array(x) else x for x in args], kw))
        terms = np.where(terms > np.abs(out), terms, 0)  # Nothing cancels in a copy, which must keep its nudge.
    else:
        return out
    side: Value = np.where((np.abs(out - main) <= _tolerance(out) * terms) & np.isfinite(terms), main, out)
    return side[()]


def _is_float_array(x: Value) -> bool:
    return hasattr(x, "dtype") and is_inexact(x)


def _spoilt(x: Value) -> Value:
    return x * np.nan if is_inexact(x) else x


def _differs(main: Value, side: Value) -> Value:
    if not is_inexact(main):
        return np.any(main != side)
    sizes = np.where(np.isfinite(main), np.abs(main), 0)
    allowed = _tolerance(main) * sizes + 16 * np.finfo(main.dtype).eps * np.max(sizes, initial=0)
    return np.any(~((np.abs(side - main) <= allowed) | (side == main) | (np.isnan(side) & np.isnan(main))))
