"""Ratios of polynomials that are kept as they were built: as products of factors, and as sums of products.

Multiplying factors out would lose their roots, where many are close together. A factor that two products share is
known by its identity and never by its value, since equal values need not have equal derivatives.
"""

import functools
from dataclasses import dataclass

import numpy as np

from owlad.control.lti.blocks import is_zero
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.tracing.traced import Traced


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A polynomial in s − `centre`, from the highest power down. A centre of None is 0."""

    coefficients: Value
    centre: Value = None

    @property
    def degree(self) -> int:
        return self.coefficients.shape[-1] - 1


@dataclass(frozen=True, eq=False)
class Sum:
    """The sum of two products. The left one has the higher degree. So many leading terms are `cancelled`."""

    left: "Product"
    right: "Product"
    cancelled: int = 0

    @functools.cached_property
    def degree(self) -> int:
        return degree(self.left) - self.cancelled


Factor = Polynomial | Sum
Product = tuple[Factor, ...]


@dataclass(frozen=True, eq=False)
class Ratio:
    """One entry of a transfer function."""

    num: Product
    den: Product

    @property
    def excess(self) -> int:
        """By how much the numerator's degree exceeds the denominator's. The ratio is proper unless it does."""
        return (0 if vanishes(self.num) else degree(self.num)) - degree(self.den)


Grid = tuple[tuple[Ratio, ...], ...]


def polynomial(coefficients: Value) -> Polynomial:
    """A factor without plain leading zeros. A traced zero stays, since its derivative need not be zero."""
    if isinstance(coefficients, Traced):
        return Polynomial(coefficients)
    kept = np.trim_zeros(coefficients, "f")
    return Polynomial(np.array(kept) if kept.size else np.zeros(1, coefficients.dtype))


def constant(gain: Value) -> Ratio:
    """A number as a ratio."""
    return Ratio((polynomial(gain.reshape(1)),), ())


def degree(factors: Product) -> int:
    """The degree of a product, counting any leading coefficient that is traced."""
    return sum(factor.degree for factor in factors)


def vanishes(factors: Product) -> bool:
    """Whether a product is zero whatever the parameters are."""
    return any(isinstance(factor, Polynomial) and is_zero(factor.coefficients) for factor in factors)


def polynomials(factors: Product) -> list[Polynomial]:
    """The polynomials that a product is made of, each once."""
    found, pending = {}, list(factors)
    while pending:
        if id(factor := pending.pop()) not in found:
            found[id(factor)] = factor
            pending += (*factor.left, *factor.right) if isinstance(factor, Sum) else ()
    return [factor for factor in found.values() if isinstance(factor, Polynomial)]


def dtype_of(factors: Product) -> np.dtype:
    """The dtype in which to compute with these factors."""
    return np.result_type(np.float32, *{p.coefficients.dtype for p in polynomials(factors)})


def mapped(ratio: Ratio, replace: Function) -> Ratio:
    """The ratio with the product ``replace(p)`` for each polynomial. Shared factors stay shared."""

    @functools.cache
    def one(factor: Factor) -> Product:
        if isinstance(factor, Polynomial):
            return replace(factor)
        return (Sum(each(factor.left), each(factor.right), factor.cancelled),)

    def each(factors: Product) -> Product:
        return tuple(new for factor in factors for new in one(factor))

    return Ratio(each(ratio.num), each(ratio.den))


def lead(factors: Product) -> Value:
    """The coefficient of the highest power."""
    result: Value = 1
    for factor in factors:
        if isinstance(factor, Polynomial):
            result = result * factor.coefficients[0]
        elif factor.cancelled:
            result = result * expanded((factor,))[0]
        else:
            result = result * (lead(factor.left) + (lead(factor.right) if degree(factor.right) == factor.degree else 0))
    return result


def applied(factors: Product, x: Value, step: Function) -> Value:
    """`x` times the product, by Horner's rule. ``step(x, centre)`` multiplies by s − centre."""
    for factor in factors:
        if isinstance(factor, Sum):
            x = applied(factor.left, x, step) + applied(factor.right, x, step)
            continue
        total = factor.coefficients[0] * x
        for k in range(1, factor.degree + 1):
            total = step(total, 0 if factor.centre is None else factor.centre) + factor.coefficients[k] * x
        x = total
    return x


def value_at(factors: Product, s: Value) -> Value:
    """The product at each of the points."""
    return applied(factors, np.ones(s.shape, s.dtype), lambda x, centre: x * (s - centre))


def expanded(factors: Product, origin: int = 0) -> Value:
    """The product's coefficients, as a polynomial in s − origin."""
    if not origin and all(isinstance(factor, Polynomial) and factor.centre is None for factor in factors):
        parts = [factor.coefficients for factor in factors if isinstance(factor, Polynomial)]
        return functools.reduce(np.convolve, parts) if parts else np.ones(1, np.float32)
    identity = np.eye(degree(factors) + 1, dtype=dtype_of(factors))
    shift = np.eye(len(identity), k=-1, dtype=identity.dtype)
    return applied(factors, identity[-1], lambda x, centre: x @ (shift + (origin - centre) * identity))


def first_nonzero(coefficients: Value) -> tuple[Value, Value]:
    """The place of the first coefficient that is not zero, and its value. They may be traced."""
    places = np.arange(len(coefficients))
    place = np.min(np.where(coefficients != 0, places, len(places)))
    return place, np.sum(np.where(places == place, coefficients, 0))


def split(factors: Product, others: Product) -> tuple[Product, Product, Product]:
    """The factors that two products share, and what is left of each."""
    shared, rest, other_rest = [], [], list(others)
    for factor in factors:
        if factor.degree and factor in other_rest:
            shared.append(factor)
            other_rest.remove(factor)
        else:
            rest.append(factor)
    return tuple(shared), tuple(rest), tuple(other_rest)


def product(a: Ratio, b: Ratio) -> Ratio:
    """a·b. Nothing cancels, so a pole that a zero hides is still there to be seen."""
    return Ratio(a.num + b.num, a.den + b.den)


def quotient(a: Ratio, b: Ratio) -> Ratio:
    """a / b. A denominator that both have drops out, so L / (1 + L) has only the poles of the closed loop."""
    _, own, other = split(a.den, b.den)
    return Ratio(a.num + other, own + b.num)


def total(a: Ratio, b: Ratio, share: bool = True) -> Ratio:
    """a + b. With `share`, a denominator that both have is counted once, and a term that is zero leaves no pole."""
    if share and (vanishes(a.num) or vanishes(b.num)):
        return b if vanishes(a.num) else a
    if degree(b.num) < degree(a.num):  # So 1 + L is L's denominator plus its numerator, in that order.
        a, b = b, a
    shared, own, other = split(a.den, b.den) if share else ((), a.den, b.den)
    is_typed = not degree(a.den + b.den) and _is_written_out(a.num) and _is_written_out(b.num)
    return Ratio(plus(a.num + other, b.num + own, expand=is_typed), shared + own + other)


def _is_written_out(factors: Product) -> bool:
    """Whether a product is one list of coefficients, times constants and powers of s."""
    if not all(isinstance(factor, Polynomial) and factor.centre is None for factor in factors):
        return False
    return sum(not is_zero(p.coefficients[1:]) and p.degree > 0 for p in factors if isinstance(p, Polynomial)) <= 1


def plus(left: Product, right: Product, expand: bool = False) -> Product:
    """The sum of two products, as a product of one factor."""
    if vanishes(left) or vanishes(right):
        return right if vanishes(left) else left
    if degree(left) < degree(right):
        left, right = right, left
    leads = [lead(left), lead(right)] if degree(left) == degree(right) else []
    cancels = bool(leads) and not any(isinstance(x, Traced) for x in leads) and nearly_opposite(*leads)
    if not (expand or cancels):
        return (Sum(left, right),)
    coefficients = cast(np.polyadd(expanded(left), expanded(right)), dtype_of(left + right))
    whole = polynomial(coefficients[1:] if cancels and len(coefficients) > 1 else coefficients)
    return (whole,) if expand or not whole.degree else (Sum(left, right, degree(left) - whole.degree),)


def nearly_opposite(x: Value, y: Value) -> Value:
    """Whether x + y is zero but for rounding."""
    return abs(x + y) <= 4 * np.finfo(float).eps * abs(x)
