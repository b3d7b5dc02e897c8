"""Convert users' arguments to real matrices of one dtype, and check their shapes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.flow.bodies import Body
from owlad.core.broadcasting import cast
from owlad.core.level import live, peek
from owlad.core.spec import Value
from owlad.errors import ArgumentTypeError, OwladError, ShapeError
from owlad.modes.batch import Batched
from owlad.tracing.layers import levels_of
from owlad.tracing.traced import Traced


def real(name: str, label: str, x: Any) -> Value:
    """`x` as an immutable real value."""
    try:
        value = value_of(np.asarray(x) if type(x) is np.matrix else x)
    except ValueError as error:
        if isinstance(error, OwladError) and not isinstance(error, ShapeError):
            raise
        raise ShapeError(f"{name}: the rows of {label} differ in length. Give a rectangular array.") from error
    if not isinstance(value, Traced):
        value = np.asarray(value)[()]
    if not hasattr(value, "dtype") or value.dtype.kind not in "biuf":
        found = "complex" if getattr(value, "dtype", np.dtype(object)).kind == "c" else f"a {type(x).__name__}"
        raise ArgumentTypeError(f"{name}: {label} must be a real number or a dense array of them, but it is {found}.")
    return value


def common_dtype(given: Iterable[Any]) -> np.dtype:
    """The float dtype of a computation on `given`. Integers and Python's numbers, in lists or not, are ignored."""
    dtypes, pending = set(), list(given)
    while pending:
        x = pending.pop()
        if isinstance(x, (list, tuple)):
            pending += x
        elif type(x) is np.ndarray and x.dtype.kind == "O":
            pending += x.flat
        elif type(x) not in (int, float):
            dtypes.add(x.dtype if isinstance(x, Traced) else np.asarray(x).dtype)
    dtypes = {dtype for dtype in dtypes if dtype.kind == "f"}
    return np.result_type(np.float32, *dtypes) if dtypes else np.dtype(float)


def reals(name: str, **given: Any) -> list[Value]:
    """The arguments as real values of one float dtype."""
    values = [real(name, label, x) for label, x in given.items()]
    dtype = common_dtype(given.values())
    return [cast(value, dtype) for value in values]


def matrix(name: str, label: str, x: Value, rows: int | None, columns: int | None, why: str) -> Value:
    """`x` as a matrix of the given size, where None allows any length. A vector becomes one row or one column."""
    given = x.shape
    if x.ndim < 2:
        if not x.size:
            x = x.reshape(0, 0) if rows and columns else x.reshape(rows or 0, columns or 0)
        else:
            x = x.reshape(1, -1) if rows == 1 or (rows is None and columns != 1) else x.reshape(-1, 1)
    if x.ndim != 2 or rows not in (None, x.shape[0]) or columns not in (None, x.shape[1]):
        wanted = ", ".join("any" if size is None else str(size) for size in (rows, columns))
        advice = " Use owlad.vmap for a stack of systems." if x.ndim > 2 else ""
        raise ShapeError(f"{name}: {label} has shape {given}, but must have shape ({wanted}): {why}.{advice}")
    return x


def state_matrix(name: str, A: Value) -> Value:
    """`A`, checked to be square."""
    n = A.shape[-1] if A.ndim and A.size else min(A.size, 1)
    return matrix(name, "A", A if A.size else A.reshape(0), n, n, "it is square")


def vector(name: str, label: str, x: Value) -> Value:
    """`x` as a vector. A number becomes a vector of one entry."""
    if x.ndim > 1:
        raise ShapeError(f"{name}: {label} must be a number or a vector, but it has shape {x.shape}.")
    return x if x.ndim else x.reshape(1)


def block(rows: list[list[Value]]) -> Value:
    """The matrix with these blocks."""
    return np.concatenate([np.concatenate(row, axis=1) for row in rows])


def symmetric(x: Value) -> Value:
    """The symmetric part, so that a matrix which must be symmetric has a symmetric gradient."""
    return (x + x.mT) / 2


def aliased(name: str, keywords: dict[str, Any], **values: Any) -> list[Any]:
    """The arguments that have a second name: each is the entry of `keywords` with that name, or else its value."""
    if unknown := sorted(keywords.keys() - values.keys()):
        raise ArgumentTypeError(f"{name}: there is no argument {unknown[0]!r}. See help(owlad.control.{name}).")
    for alias, value in values.items():
        if alias in keywords and value is not None:
            raise ArgumentTypeError(
                f"{name}: {alias} was also given by position or under its other name. Give it once."
            )
    return [keywords.get(alias, value) for alias, value in values.items()]


def every_item(x: Value) -> np.ndarray:
    """The plain value of `x`, for Python to branch on. Under `vmap`, it holds the values of the whole batch."""
    while isinstance(x := live(x), Traced):
        x = x.primal if type(x) is Batched else x.level.known(x)
    return np.asarray(x)


def sample_of(x: Value) -> np.ndarray:
    """A value that `x` has had, with no guard. It may choose between ways of computing the same thing, and no more."""
    plain = np.asarray(peek(x))
    return plain.reshape(-1, *x.shape)[0] if plain.size else np.zeros(x.shape, x.dtype)


def in_loop(x: Value) -> bool:
    """Whether `x` is part of a compiled loop's body, where Python cannot branch on it."""
    return any(isinstance(level, Body) for level in levels_of(x))


def possibly(flag: Value) -> bool:
    """Whether any entry of `flag` is set, in any item of a batch. In a compiled loop, it may be."""
    return in_loop(flag) or bool(np.any(every_item(np.any(flag))))


def same_count(name: str, what: str, count: Value) -> int:
    """A count that decides a shape, and so must be the same for every item of a batch."""
    counts = np.unique(every_item(count))
    if len(counts) > 1:
        raise ShapeError(f"{name}: the items of the batch differ in {what}: {counts.tolist()}. Map each kind apart.")
    return int(counts.sum())
