"""The functions of `numpy.polynomial` on traced values, written once for all its families of polynomials.

NumPy drops trailing coefficients that happen to be zero. Here a traced one stays, since its derivative need not be.
"""

import functools
import operator
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.polynomial import polyutils

from owlad.arrays.conversion import pack
from owlad.core.level import known, live, peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.assertions import nonzero_or
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.shapes import as_float, with_axes
from owlad.tracing.foreign_operands import has_own_arithmetic
from owlad.tracing.traced import Traced


def floats(x: Any) -> Value:
    """The immutable value of `x`, with a float or a complex dtype."""
    return as_float(live(pack(x)))


def _series(c: Any) -> Value:
    c = with_axes(floats(c), 1)
    if c.ndim != 1 or not c.size:
        raise ShapeError(f"The coefficients of a series must be a vector that is not empty, not of shape {c.shape}.")
    return c if isinstance(c, Traced) else polyutils.trimseq(c)


def _padded(c: Value, size: int) -> Value:
    return np.concatenate([c, np.zeros(size - len(c), c.dtype)])


def _count(name: str, what: str, n: Any) -> int:
    if (n := operator.index(n)) < 0:
        raise ArgumentError(f"{name}: {what} must not be negative, as {n} is.")
    return n


def _times(matrix: np.ndarray, c: Value) -> Value:
    return np.tensordot(matrix.astype(c.real.dtype), c, 1)


class Family:
    """The polynomials P₀, P₁, … of one of NumPy's modules. Its public methods are that module's functions."""

    def __init__(self, module: ModuleType, prefix: str) -> None:
        self.module, self.prefix = module, prefix

    def _numpys(self, name: str) -> Function:
        return getattr(self.module, self.prefix + name)

    @functools.cache  # noqa: B019 (there are six families, which live for ever)
    def _recurrence(self, i: int) -> list[float]:
        """The multiples of Pᵢ₋₁, Pᵢ and Pᵢ₊₁ that make up x·Pᵢ."""
        return [0.0, *self._numpys("mulx")(np.eye(1, i + 1, i)[0]).tolist()][-3:]

    def _times_x(self, size: int) -> np.ndarray:
        """The matrix that multiplies a series of `size` coefficients by x. The last row is the new one's."""
        matrix = np.zeros((size + 2, size))
        for i in range(size):
            matrix[i : i + 3, i] = self._recurrence(i)
        return matrix[1:]

    def _terms(self, count: int, start: Value, times_x: Function) -> Iterator[Value]:
        """Pᵢ(x)·start for each i < count, where x is anything that `times_x` can multiply by."""
        previous = current = start
        yield current
        for i in range(count - 1):
            below, same, above = self._recurrence(i)
            following = times_x(current)
            following = following - same * current if same else following
            following = following - below * previous if below else following
            previous, current = current, following if above == 1 else following / above
            yield current

    def _multiples(self, count: int, c: Value, target: "Family") -> Value:
        """The matrix whose column i is Pᵢ times the series c. Both c and the columns are series of the `target`."""
        size = len(c) + count - 1
        x = target._times_x(size)[:-1]
        return np.stack(list(self._terms(count, _padded(c, size), lambda term: _times(x, term))), 1)

    def converted(self, c: Any, target: "Family") -> Value:
        """The series c, as a series of the `target`."""
        c = _series(c)
        return self._multiples(len(c), np.ones(1, c.real.dtype), target) @ c

    def val(self, x: Any, c: Any, tensor: bool = True) -> Value:
        c = with_axes(floats(c), 1)
        if has_own_arithmetic(type(x)):  # Another series, for one.
            terms = self._terms(len(c), x**0, lambda term: x * term)
            return functools.reduce(operator.add, map(operator.mul, terms, c))
        x = floats(x)
        c = c.reshape(c.shape + (1,) * x.ndim) if tensor else c
        # Clenshaw's sum runs the recurrence backwards. For the powers of x it is Horner's rule.
        later, total = 0, c[-1] + np.zeros(x.shape, x.dtype)
        for i in reversed(range(len(c) - 1)):
            (_, same, above), (below, _, next_above) = self._recurrence(i), self._recurrence(i + 1)
            term = c[i] + total * (x if (same, above) == (0, 1) else (x - same) / above)
            later, total = total, term - below / next_above * later if below else term
        return total

    def vander(self, x: Any, deg: int) -> Value:
        x, deg = with_axes(floats(x), 1), _count(f"{self.prefix}vander", "the degree", deg)
        return np.stack(list(self._terms(deg + 1, np.ones(x.shape, x.dtype), lambda term: x * term)), -1)

    def add(self, c1: Any, c2: Any) -> Value:
        c1, c2 = _series(c1), _series(c2)
        size = max(len(c1), len(c2))
        return _padded(c1, size) + _padded(c2, size)

    def sub(self, c1: Any, c2: Any) -> Value:
        return self.add(c1, -_series(c2))

    def mulx(self, c: Any) -> Value:
        c = _series(c)
        return _times(self._times_x(len(c)), c)

    def mul(self, c1: Any, c2: Any) -> Value:
        short, long = sorted([_series(c1), _series(c2)], key=len)
        return self._multiples(len(short), long, self) @ short

    def pow(self, c: Any, pow: Any, maxpower: int | None = 16) -> Value:
        c, count = _series(c), int(pow)
        if isinstance(live(pow), Traced) and pow.dtype.kind not in "iu":
            raise ArgumentTypeError(f"{self.prefix}pow has no derivative in the power. Pass an integer.")
        if count != pow or count < 0 or (maxpower is not None and count > maxpower):
            raise ArgumentError(f"{self.prefix}pow: the power must be a whole number from 0 to maxpower, not {pow}.")
        return functools.reduce(self.mul, [c] * count, np.ones(1, c.dtype))

    def div(self, c1: Any, c2: Any) -> tuple[Value, Value]:
        c1, c2 = _series(c1), _series(c2)
        leading = nonzero_or(c2[-1:], message=f"{self.prefix}div: the last coefficient of the divisor is zero.")
        if len(c2) == 1:
            return c1 / leading, np.zeros(1, c1.dtype)
        if len(c1) < len(c2):
            return np.zeros(1, c1.dtype), c1
        # The remainder has no terms from the divisor's degree up, so those of c1 determine the quotient.
        degree = len(c2) - 1
        multiples = self._multiples(len(c1) - degree, np.concatenate([c2[:-1], leading]), self)
        quotient = np.linalg.solve(multiples[degree:], c1[degree:])
        return quotient, c1[:degree] - multiples[:degree] @ quotient

    def der(self, c: Any, m: int = 1, scl: Any = 1, axis: int = 0) -> Value:
        c, m = np.moveaxis(with_axes(floats(c), 1), axis, 0), _count(f"{self.prefix}der", "the order", m)
        return np.moveaxis(_times(self._numpys("der")(np.eye(len(c)), m), c) * live(scl) ** m, 0, axis)

    def integ(self, c: Any, m: int = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: int = 0) -> Value:
        name, constants = f"{self.prefix}int", with_axes(floats(k), 1)
        c, m = np.moveaxis(with_axes(floats(c), 1), axis, 0), _count(name, "the order", m)
        if len(constants) > m or np.ndim(lbnd) or np.ndim(scl):
            raise ShapeError(f"{name} takes at most {m} constants here, and one number for each of lbnd and scl.")
        for i in range(m):
            c = _times(self._numpys("int")(np.eye(len(c))), c * live(scl))
            constant = (constants[i] if i < len(constants) else 0) - self.val(lbnd, c)
            c = np.concatenate([c[:1] + constant, c[1:]])
        return np.moveaxis(c, 0, axis)

    def fromroots(self, roots: Any) -> Value:
        roots, x = floats(roots), self._numpys("line")(0, 1)
        return functools.reduce(self.mul, [self.sub(x, root) for root in roots], np.ones(1, roots.dtype))

    def roots(self, c: Any) -> Value:
        c = _series(c)
        if len(c) == 1:
            return np.zeros(0, c.dtype)
        # Modulo the series, multiplying by x is a matrix whose eigenvalues are the roots.
        leading = nonzero_or(c[-1], message=f"{self.prefix}roots: the last coefficient is zero. Leave it out.")
        x = self._times_x(len(c) - 1)
        return np.sort(np.linalg.eigvals(x[:-1] - np.outer(c[:-1] / leading, x[-1])))

    def fit(self, x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None) -> Any:
        name, degrees = f"{self.prefix}fit", np.asarray(known(pack(deg)))
        x, y, weights = floats(x), floats(y), floats(np.ones(np.shape(x), np.float16) if w is None else w)
        if degrees.ndim > 1 or not degrees.size or degrees.dtype.kind not in "iu":
            raise ArgumentTypeError(f"{name}: deg must be an integer or a list of them, not {deg!r}.")
        if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape or weights.shape != x.shape:
            raise ShapeError(f"{name}: y and w need a row for each entry of a vector x. Here x is {x.shape}.")
        _count(name, "a degree", degrees.min())
        degrees = np.sort(degrees) if degrees.ndim else np.arange(degrees + 1)
        rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond

        # Columns of length 1 give a better conditioned problem.
        design = self.vander(x, degrees[-1])[:, degrees] * weights[:, None]
        squares = np.sum((design * np.conj(design)).real, axis=0)
        lengths = np.sqrt(np.where(squares == 0, 1, squares))
        c, residuals, rank, singular_values = np.linalg.lstsq(design / lengths, (y.T * weights).T, rcond)
        c = (c.T / lengths).T
        if np.any(peek(rank) != len(degrees)) and not full:
            warnings.warn("The fit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=3)

        places = np.full(degrees[-1] + 1, -1)
        places[degrees] = np.arange(len(degrees))
        c = getitem(np.concatenate([c, np.zeros((1, *c.shape[1:]), c.dtype)]), places)
        return (c, [residuals, rank, singular_values, rcond]) if full else c
