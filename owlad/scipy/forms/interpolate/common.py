"""What the interpolants share: the checks of their samples, the layout of their results, and their linear systems."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.linalg.direct.banded import banded_solve
from owlad.maths.ops.indexing import getitem, scatter
from owlad.scipy.frame.objects import doubles, provided, reals


def samples(name: str, x: Any, y: Any, axis: int, least: int) -> tuple[Value, Value, int]:
    """The ascending positions x, the values y with their `axis` moved to the front, and that axis."""
    x, y = reals(name, "x", x), doubles(y)
    if x.ndim != 1 or not y.ndim or y.shape[axis := normalize_axis_index(axis, y.ndim)] != len(x):
        raise ShapeError(f"{name}: x must be a vector as long as axis {axis} of y, but they are {x.shape}, {y.shape}.")
    if len(x) < least:
        raise ShapeError(f"{name} needs at least {least} samples here, not {len(x)}.")
    ascends = np.all(np.diff(x) > 0) & np.all(np.isfinite(x))
    return provided(x, ascends, f"{name}: x must be finite and strictly increasing."), np.moveaxis(y, axis, 0), axis


def closed(name: str, y: Value, rtol: float) -> Value:
    """The values of a periodic spline, checked."""
    message = f"{name}: a periodic spline needs the first and last values to be equal. Repeat the first at the end."
    return provided(y, np.isclose(y[0], y[-1], rtol, 1e-15), message)


def spread(x: Value, like: Value) -> Value:
    """`x`, whose axes are the first ones of `like`, shaped to broadcast against it."""
    return np.reshape(x, np.shape(x) + (1,) * (like.ndim - np.ndim(x)))


def placed(y: Value, query: Value, axis: int) -> Value:
    """The results at the points `query`, with the axes of those moved from the front to `axis`."""
    return np.moveaxis(y, range(query.ndim), range(axis, axis + query.ndim)) if axis and query.ndim else y


def filled(y: Value, mask: Value, fill: Value) -> Value:
    """The results y, with `fill` at the points of `mask`."""
    return np.where(spread(mask, y), fill, y)


def wrapped(x: Value, start: Value, end: Value) -> tuple[Value, Value]:
    """`x` moved into the period from `start` to `end`, and the number of periods by which it was beyond that."""
    periods, rest = np.divmod(x - start, end - start)
    return start + rest, periods


def clamped(x: Value, start: Value, end: Value) -> Value:
    """`np.clip`, except that a point on a bound keeps its whole slope."""
    return np.where(x < start, start, np.where(x > end, end, x))


def solve_rows(name: str, entries: Value, columns: Value, b: Value, width: int) -> Value:
    """A⁻¹b, where row i of A has `entries[i]` in its `columns[i]`, which are within `width` of the diagonal."""
    n, dtype = len(b), np.result_type(entries.dtype, b.dtype)
    bands = width + np.arange(n)[:, None] - columns
    ab = scatter((2 * width + 1, n), dtype, [((bands, columns), entries.astype(dtype))])
    return banded_solve(name, ab, b.reshape(n, b.size // n).astype(dtype), width, width).reshape(b.shape)


def solve_cyclic(name: str, entries: Value, first: int, b: Value) -> Value:
    """A⁻¹b, where row i of A has `entries[i]` in the columns from i + `first` on, which wrap around.

    In the order 0, n − 1, 1, n − 2, …, neighbours on the circle are two places apart at most. So A is banded in it.
    """
    n, count = entries.shape
    places = np.minimum(2 * np.arange(n), 2 * np.arange(n)[::-1] + 1)
    order = np.argsort(places)
    columns = places[(order[:, None] + first + np.arange(count)) % n]
    width = int(np.abs(columns - np.arange(n)[:, None]).max())
    return getitem(solve_rows(name, getitem(entries, order), columns, getitem(b, order), width), places)
