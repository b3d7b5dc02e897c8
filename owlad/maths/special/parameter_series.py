"""The derivatives of hypergeometric functions in their parameters, on plain arrays.

A *jet* holds a value's Taylor coefficients in the parameters: one axis for each, and then one for the entries. The
function's series is summed on jets. Beyond its reach, the differential equation carries the jet on in Taylor steps.
The same code runs on floats and, for the entries whose floats have cancelled, on `Decimal`s with ever more digits.
"""

import decimal
import itertools
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Function, Value
from owlad.errors import ConvergenceError, UnsupportedError

_MOST_TERMS, _DIGITS = 30_000, (28, 45, 90, 180, 360, 720)


class Linear(NamedTuple):
    """A `value`, plus the small change of each parameter times its weight."""

    value: Value
    weights: np.ndarray

    def plus(self, other: "Linear", sign: int = 1) -> "Linear":
        return Linear(self.value + sign * other.value, self.weights + sign * other.weights)

    def raised(self, k: Value) -> "Linear":
        return Linear(self.value + k, self.weights)

    def times(self, jet: np.ndarray) -> np.ndarray:
        c = self.value * jet
        for axis, weight in enumerate(self.weights.tolist()):
            if weight and jet.shape[axis] > 1:
                c.swapaxes(0, axis)[1:] += weight * jet.swapaxes(0, axis)[:-1]
        return c

    def divides(self, jet: np.ndarray) -> np.ndarray:
        """`jet` over this, which must be one parameter."""
        c = jet / self.value
        rows = c.swapaxes(0, self.weights.argmax())
        for k in range(1, len(rows)):
            rows[k] -= rows[k - 1] / self.value
        return c


def _digits(x: np.ndarray) -> int:
    return decimal.getcontext().prec if x.dtype == object else 17


def _sum(terms: Iterator[np.ndarray], least: int) -> np.ndarray:
    """The sum of a series, whose terms may be small by accident before the `least` number. It is NaN if it fails."""
    total = previous = next(terms)
    size = np.abs(total)
    tiny = Decimal(10) ** -_digits(total) if total.dtype == object else 1e-17
    for k, term in enumerate(itertools.islice(terms, _MOST_TERMS)):
        total = total + term
        if k % 4 == 3:
            size, last = np.maximum(size, np.abs(total)), np.abs(term) + np.abs(previous)
            if k > least and not np.any(last > tiny * size):
                return total
        previous = term
    return total * (Decimal("nan") if total.dtype == object else np.nan)


def _series(one: np.ndarray, upper: list[Linear], lower: list[Linear], x: np.ndarray) -> np.ndarray:
    def terms(term: np.ndarray = one) -> Iterator[np.ndarray]:
        for k in itertools.count():
            yield term
            term = _pochhammer(term * (x / (k + 1)), [a.raised(k) for a in upper], [b.raised(k) for b in lower], 1)

    # Terms may shrink and grow again until each parameter is positive. A series with no lower one diverges in the end.
    return _sum(terms(), int(max(np.max(-p.value) for p in lower + upper)) if lower else 0)


def _pochhammer(jet: np.ndarray, upper: list[Linear], lower: list[Linear], n: int) -> np.ndarray:
    """`jet` times ∏ (upper)ₙ / ∏ (lower)ₙ."""
    for k in range(n):
        for a in upper:
            jet = a.raised(k).times(jet)
        for b in lower:
            jet = b.raised(k).divides(jet)
    return jet


def _continued(y: np.ndarray, slope: np.ndarray, z: Value, x: Value, reach: Function, equation: Function) -> np.ndarray:
    """Carry a solution from z to x, in steps of at most ``reach(z)``.

    ``equation(z, k, r, tₖ, tₖ₊₁)`` is (k + 1)(k + 2)·tₖ₊₂, where tₖ is rᵏ times its k-th Taylor coefficient at z.
    """

    def terms(previous: np.ndarray, term: np.ndarray, r: Value, s: Value) -> Iterator[np.ndarray]:
        power = 1
        for k in itertools.count():
            yield np.stack([term * (power * s), term * (power * (k + 1))])
            previous, term, power = term, equation(z, k, r, previous, term) / ((k + 1) * (k + 2)), power * s

    while np.any(z != x):
        r = reach(z)
        target = np.minimum(np.maximum(x, z - r), z + r)
        change, slope = _sum(terms(y, slope * r, r, (target - z) / r), 0)
        y, slope, z = y + change, slope / r, target
    return y


def _hyp0f1(one: np.ndarray, b: Linear, x: np.ndarray) -> np.ndarray:
    return _series(one, [], [b], x)


def _hyp1f1(one: np.ndarray, a: Linear, b: Linear, x: np.ndarray) -> np.ndarray:
    # Kummer's transformation turns an alternating series into one that is not. All entries have the same sign.
    return _series(one, [a], [b], x) if x[0] >= 0 else np.exp(x) * _series(one, [b.plus(a, -1)], [b], -x)


def _hyp2f1(one: np.ndarray, a: Linear, b: Linear, c: Linear, x: np.ndarray) -> np.ndarray:
    if np.all(4 * np.abs(x) <= 3):
        return _series(one, [a, b], [c], x)

    def equation(z: Value, k: int, r: Value, previous: np.ndarray, term: np.ndarray) -> np.ndarray:
        middle = c.raised(k - (2 * k + 1) * z).times(term) - z * a.plus(b).times(term)
        return (a.raised(k).times(b.raised(k).times(previous)) * r - (k + 1) * middle) * (r / z / (1 - z))

    z = x / np.maximum(2 * np.abs(x), 1)
    slope = _pochhammer(_series(one, [a.raised(1), b.raised(1)], [c.raised(1)], z), [a, b], [c], 1)
    y = _series(one, [a, b], [c], z)
    return _continued(y, slope, z, x, lambda z: np.minimum(np.abs(z), 1 - z) / 2, equation)


def _far_hyperu(one: np.ndarray, a: Linear, b: Linear, x: np.ndarray) -> np.ndarray:
    """The asymptotic series x⁻ᵃ·₂F₀(a, a − b + 1; ; −1/x)."""
    log = np.frompyfunc(Decimal.ln, 1, 1)(x) if x.dtype == object else np.log(x)
    power = one * np.exp(-a.value * log)
    for k in range(1, len(power)):
        power[k] = power[k - 1] * -log / k
    return _series(power, [a, a.plus(b, -1).raised(1)], [], -1 / x)


def _hyperu(one: np.ndarray, a: Linear, b: Linear, x: np.ndarray) -> np.ndarray:
    def equation(z: Value, k: int, r: Value, previous: np.ndarray, term: np.ndarray) -> np.ndarray:
        return (a.raised(k).times(previous) * r - (k + 1) * b.raised(k - z).times(term)) * (r / z)

    # Inwards the other solution decays, but its Taylor terms do not, and so the steps are short.
    z = np.maximum(x, 4 * (_digits(x) + np.abs(a.value) + np.abs(a.value - b.value) + sum(one.shape[:2])))
    slope = -a.times(_far_hyperu(one, a.raised(1), b.raised(1), z))
    return _continued(_far_hyperu(one, a, b, z), slope, z, x, lambda z: np.minimum(z / 2, _digits(x) // 2), equation)


_FUNCTIONS: dict[str, tuple[Function, int, int]] = {
    "hyp0f1": (_hyp0f1, 0, 1),
    "hyp1f1": (_hyp1f1, 1, 1),
    "hyp2f1": (_hyp2f1, 2, 1),
    "hyperu": (_hyperu, 1, 0),
}
"""With each, the number of upper and lower parameters that a derivative in x brings out."""


def _evaluate(name: str, operands: np.ndarray, orders: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The derivative at the columns of `operands`, in their own arithmetic, and the size of its jet."""
    (function, upper, lower), (*values, x), (*counts, n) = _FUNCTIONS[name], operands, orders
    parameters = list(map(Linear, values, np.eye(len(values), dtype=int)))
    one = np.zeros((*(count + 1 for count in counts), 1), operands.dtype) + 0 * x
    one[(0,) * len(counts)] += 1
    jet = function(one, *(p.raised(n) for p in parameters), x)  # Each derivative in x raises every parameter.
    jet = _pochhammer(jet, parameters[:upper], parameters[upper : upper + lower], n)
    jet = jet.reshape(-1, x.size).astype(float) * math.prod(map(math.factorial, counts)) * (1 if lower else (-1) ** n)
    return jet[-1], np.abs(jet).max(axis=0)


def _agree(first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    return np.isfinite(second) & (np.abs(first - second) <= tolerance * np.abs(second))


def _accurately(name: str, operands: np.ndarray, orders: tuple[int, ...]) -> np.ndarray:
    # A second run, a few roundings away, makes other rounding errors and so shows their size.
    c, other = np.split(_evaluate(name, np.hstack([operands, operands * (1 - 5e-16)]), orders)[0], 2)
    (doubtful,) = np.nonzero(~_agree(c, other, 1e-11) | ((c == 0) & (operands[-1] != 0)))
    exact: Any = np.frompyfunc(Decimal, 1, 1)
    for digits in _DIGITS:
        if not doubtful.size:
            break
        with decimal.localcontext(decimal.Context(digits, traps=[])):
            better, size = _evaluate(name, exact(operands[:, doubtful]), orders)
        # If the last run had two digits right, this one has many more. A derivative that is exactly 0 comes out as
        # noise, which in the end is far below the rest of its jet.
        last = c[doubtful]
        settled = _agree(last, better, 0.01) | (last == better) | (np.abs(last - better) < 1e-25 * size)
        c[doubtful], doubtful = better, doubtful[~settled]
        if np.isnan(better).any():
            break
    if doubtful.size:
        raise _out_of_reach(name, operands[:, doubtful[0]])
    return c


def _length(name: str, operands: np.ndarray) -> np.ndarray:
    """Roughly the number of terms that a series needs before they fall for good."""
    parameters, x = operands[:-1], np.abs(operands[-1])
    if name == "hyperu":
        return 10 * np.abs(parameters).max(axis=0)
    return (-parameters).max(axis=0) + {"hyp0f1": 20 * np.sqrt(x), "hyp1f1": x}.get(name, 0)


def _out_of_reach(name: str, point: np.ndarray) -> ConvergenceError:
    return ConvergenceError(
        f"{name}: the series for the derivative in a parameter does not reach {tuple(point.tolist())}. "
        "Keep the parameters constant, or write the function's asymptotic form for such large arguments."
    )


def derivative(*args: np.ndarray, name: str, orders: tuple[int, ...]) -> np.ndarray:
    """The derivative of the ufunc with that `name`, of these `orders` in its operands. NaN where it has none."""
    operands = np.stack(args)
    if operands.dtype.kind == "c":
        raise UnsupportedError(f"{name} has derivatives in its parameters only for a real x. Keep them constant.")
    lower, x = operands[-2:]
    defined = np.isfinite(operands).all(axis=0) & (x > 0 if name == "hyperu" else (lower > 0) | (lower % 1 != 0))
    defined &= x < (1 if name == "hyp2f1" else np.inf)
    if (huge := defined & (_length(name, operands) > _MOST_TERMS / 2)).any():
        raise _out_of_reach(name, operands[:, huge.argmax()])
    c, groups = np.full(x.shape, np.nan), 2 * (x < 0) + (np.abs(x) > 0.75)
    for group in np.unique(groups[defined]):
        chosen = defined & (groups == group)
        c[chosen] = _accurately(name, operands[:, chosen], orders)
    return c
