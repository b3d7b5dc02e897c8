"""Let SciPy move traced entries about: it is given their serial numbers, and its result says where each one went.

So indexing, assignment and stacking have SciPy's own meaning, errors and cost.
"""

import bisect
from typing import Any

import numpy as np

from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.sparse.entries import Entries
from owlad.sparse.layouts import Kind
from owlad.sparse.patterns import frozen


class Numbering:
    """Values with serial numbers, which start at 1. The number 0 stands for a zero that is constant."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self._pieces: list[Value] = [np.zeros(1, dtype)]
        self._starts = [0, 1]

    def add(self, values: Value) -> int:
        """Give the next numbers to these values, and return the first."""
        self._pieces.append(cast(values if values.ndim == 1 else values.reshape(-1), self.dtype))
        self._starts.append(self._starts[-1] + values.size)
        return self._starts[-2]

    def of_dense(self, x: Value) -> np.ndarray:
        """New numbers for the entries of an array."""
        is_plain = isinstance(x, (np.ndarray, np.generic))
        numbers = np.arange(x.size, dtype=float).reshape(x.shape) + self.add(np.array(x) if is_plain else x)
        return np.where(x != 0, numbers, 0) if is_plain else np.asarray(numbers)

    def of_sparse(self, entries: Entries, kind: Kind) -> Any:
        """A SciPy matrix of this kind, with new numbers for the entries."""
        data, pattern = entries.distinct()
        return kind.plain(np.arange(pattern.size, dtype=float) + self.add(data), pattern)

    def shared(self, entries: Entries) -> Any:
        """As `of_sparse`, for the first values, in a CSR array that is made once for each pattern and is only read."""
        data, pattern = entries.distinct()
        self.add(data)
        return pattern.numbered

    def make_plain(self, plain_value: Function) -> None:
        """Replace each value, after its transform has ended."""
        self._pieces = list(map(plain_value, self._pieces))

    def values(self, numbers: Any) -> Value:
        """The values that have these numbers, at a cost that does not depend on how many others there are."""
        if not np.ndim(numbers):
            k = bisect.bisect_right(self._starts, int(numbers)) - 1
            return self._pieces[k][int(numbers) - self._starts[k]]
        numbers = np.asarray(numbers, np.intp)
        if len(self._pieces) == 2 and numbers.all():
            return self._pieces[1][frozen(numbers - 1)]
        wanted, order = np.unique(numbers.ravel(), return_inverse=True)
        parts, done = [], 0
        while done < len(wanted):
            k = bisect.bisect_right(self._starts, wanted[done]) - 1
            start, stop = self._starts[k : k + 2]
            places = wanted[done : np.searchsorted(wanted, stop)] - start
            parts.append(self._pieces[k] if len(places) == stop - start else self._pieces[k][frozen(places)])
            done += len(places)
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts or self._pieces[:1])
        return joined[frozen(order.reshape(np.shape(numbers)))]
