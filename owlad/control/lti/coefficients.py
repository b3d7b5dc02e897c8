"""Make ratios of factors from coefficients, from roots, and from other libraries' transfer functions."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.builders.builtin import build_op
from owlad.control.arguments import common_dtype, every_item, real, reals, sample_of, vector
from owlad.control.lti.factors import Grid, Polynomial, Product, Ratio, first_nonzero, polynomial, vanishes
from owlad.control.lti.plans import Plan, States
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.tracing.doubts import out_of_sight
from owlad.tracing.traced import Traced

CROWDED = 1e7
"""A polynomial in z is rewritten in z − 1 if evaluating it near z = 1 would magnify rounding by this much."""


def from_coefficients(name: str, num: Any, den: Any) -> Grid:
    """The entries for two vectors of coefficients, or for a table of each. One denominator may serve a whole table."""
    nums, dens = _table(name, "num", num), _table(name, "den", den)
    dens = [dens[0] * len(row) for row in nums] if not _is_table(den) else dens
    if [len(row) for row in nums] != [len(row) for row in dens]:
        shapes = [(len(table), len(table[0])) for table in (nums, dens)]
        raise ShapeError(f"{name}: num has (outputs, inputs) = {shapes[0]}, but den has {shapes[1]}. Make them alike.")
    known: dict[tuple[int, Any], Polynomial] = {}  # A denominator that is given twice is one factor.

    def ratio(num: Any, den: Any) -> Ratio:
        top, bottom = reals(name, num=_without_zeros(num), den=_without_zeros(den))
        top, bottom = vector(name, "num", top), vector(name, "den", bottom)
        below = known.setdefault((id(den), bottom.dtype), polynomial(bottom))
        if vanishes((below,)):
            raise ArgumentError(f"{name}: the denominator is zero. Give one with a coefficient that is not.")
        return Ratio((polynomial(top),), (below,))

    return tuple(tuple(map(ratio, *rows)) for rows in zip(nums, dens, strict=True))


def _without_zeros(given: Any) -> Any:
    """A list without its plain leading zeros, which could not be told from traced ones once it is an array."""
    while type(given) in (list, tuple) and len(given) > 1 and type(given[0]) in (int, float) and not given[0]:
        given = given[1:]
    return given


def _is_sequence(x: Any) -> bool:
    return isinstance(x, (list, tuple)) or getattr(x, "ndim", 0) > 0


def _is_table(x: Any) -> bool:
    return _is_sequence(x) and len(x) > 0 and _is_sequence(x[0]) and any(_is_sequence(y) for y in x[0])


def _table(name: str, label: str, x: Any) -> list[list[Any]]:
    if not _is_table(x):
        return [[x]]
    if not all(_is_sequence(row) and len(row) == len(x[0]) for row in x):
        raise ShapeError(f"{name}: the rows of {label} differ in length. Give each an entry for each input.")
    return [list(row) for row in x]


def from_roots(name: str, zeros: Any, poles: Any, gain: Any) -> Ratio:
    """gain·Π(s − zero) / Π(s − pole), with a factor for each real root and for each conjugate pair."""
    roots = [_numbers(name, "zeros", zeros), _numbers(name, "poles", poles)]
    dtype = common_dtype([gain, *(x.real for x in roots if x.size)])
    factor = cast(real(name, "the gain", gain), dtype)
    if factor.size != 1:
        raise ShapeError(f"{name}: the gain must be one number. Join several entries with tf([[G11, G12], ...]).")
    num, den = (_sections(name, x, dtype) for x in roots)
    return Ratio((polynomial(factor.reshape(1)), *num), den)


def _numbers(name: str, label: str, given: Any) -> Value:
    x = value_of(given)
    x = x if isinstance(x, Traced) else np.array(x)
    if x.dtype.kind not in "biufc":
        raise ArgumentTypeError(f"{name}: the {label} must be numbers, not a {type(given).__name__}.")
    return vector(name, label, x)


def _sections(name: str, roots: Value, dtype: np.dtype) -> Product:
    mirrors: Value = np.zeros((len(roots), len(roots)), bool)
    if roots.dtype.kind == "c" and roots.size:
        near = np.abs(roots[:, None] - np.conj(roots)) <= 100 * np.finfo(dtype).eps * np.abs(roots)
        mirrors = every_item(near).reshape(-1, *mirrors.shape).all(axis=0)
    sections, pending = [], list(range(len(roots)))
    while pending:
        i = pending.pop(0)
        j = next((j for j in pending if mirrors[i, j]), None)
        if j is not None:  # (s − σ)² + ω² keeps the digits that s² − 2σs + σ² + ω² loses, near z = 1.
            pending.remove(j)
            square = cast(-((roots[i] - roots[j]) ** 2).real / 4, dtype)
            coefficients = np.eye(3, dtype=dtype)[0] + np.eye(3, dtype=dtype)[2] * square
            sections.append(Polynomial(coefficients, cast((roots[i] + roots[j]).real / 2, dtype)))
        elif roots.dtype.kind != "c" or mirrors[i, i]:
            sections.append(Polynomial(np.array([1, 0], dtype), cast(roots[i].real, dtype)))
        else:
            root = sample_of(roots)[i]
            raise ArgumentError(f"{name}: the root {root:.6g} has no conjugate beside it. A real system needs both.")
    return tuple(sections)


def from_library(name: str, sys: Any) -> Grid:
    """The entries of a transfer function or a zero-pole-gain model of python-control or scipy.signal."""
    if hasattr(sys, "gain"):
        return ((from_roots(name, sys.zeros, sys.poles, sys.gain),),)
    if _is_sequence(sys.den[0]):
        return from_coefficients(name, sys.num, sys.den)
    return from_coefficients(name, [[num] for num in np.atleast_2d(sys.num)], sys.den)  # A row for each output.


def recentred(plan: Plan, p: Polynomial) -> Product:
    """A polynomial in z, as one in z − 1 if its roots crowd there. Exact delays stay a factor of their own."""
    if p.centre is not None or not 2 <= p.degree <= 60:
        return (p,)
    own = p.coefficients if isinstance(p.coefficients, Traced) else np.trim_zeros(p.coefficients, "b")
    n = len(own) - 1
    if not _is_crowded(plan, own):
        return (p,)
    if plan.states is States.OWN and own is p.coefficients and plan.holds(plan.seen(own)[-1] == 0):
        out_of_sight("the states of a sampled transfer function with a delay (give the delay a factor of its own)")
    # The exact values have no derivative. The term beside them is zero, and has the derivative.
    exact = _shifted(detach(own)) + _pascal(n).astype(own.dtype) @ (own - detach(own))
    delays = Polynomial(np.eye(p.degree - n + 1, dtype=own.dtype)[0])
    return Polynomial(exact, 1), delays


def _is_crowded(plan: Plan, coefficients: Value) -> bool:
    """Whether to write them in z − 1. For `States.OWN`, integrators are no reason, and it takes more crowding."""
    seen, powers = plan.seen(coefficients), np.arange(len(coefficients))[::-1]
    size, shifted = np.sum(np.abs(seen)), np.abs(_pascal(len(seen) - 1) @ seen)
    near, far = shifted @ 1e-4**powers, shifted @ 2.0**powers
    if not plan.holds((size > CROWDED * near) & (far * near < size**2)):  # The second form must lose less, at z = −1.
        return False
    if plan.states is not States.OWN:
        return True
    return plan.holds(size >= 100 * CROWDED * np.abs(first_nonzero(_shifted(cast(seen, np.dtype(float)))[::-1])[1]))


def _pascal(n: int) -> np.ndarray:
    """The matrix that takes coefficients in z to those in z − 1."""
    return np.array([[math.comb(n - j, n - i) for j in range(n + 1)] for i in range(n + 1)], float)


def _shift_exactly(coefficients: np.ndarray) -> np.ndarray:
    if not np.isfinite(coefficients).all():
        return coefficients
    n = len(coefficients) - 1
    terms = [Fraction(c) for c in coefficients.tolist()]
    shifted = np.array([float(sum(math.comb(n - j, n - i) * c for j, c in enumerate(terms))) for i in range(n + 1)])
    # An integrator that rounding has moved off z = 1 goes back, if the other roots are well clear of it.
    noise = np.finfo(coefficients.dtype).eps * (_pascal(n) @ np.abs(coefficients))
    last = np.flatnonzero(np.abs(shifted) > 2 * noise).max(initial=0)
    if abs(shifted[last]) > 1e3 * noise[last]:
        shifted[last + 1 :] = 0
    return shifted.astype(coefficients.dtype)


def _shifted_ff(coefficients: np.ndarray) -> np.ndarray:
    return np.vectorize(_shift_exactly, [coefficients.dtype], signature="(n)->(n)")(coefficients)


_shifted = build_op("shifted_coefficients", _shifted_ff, cores=(1,), constant=True)
