"""The terms in which an op's spec tells the compiler how to compute it: its marks `c` and `structure`.

An elementwise op gives a C expression for one entry. Any other gives one of the structures below, each of which
the compiler can turn into loops, or else a `decomposition` into ops that do. What gives none of these is run
by calling its `ff`, and cannot be exported as C.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Op


class C(NamedTuple):
    """An expression for each kind of result; a plain string in its place is the one for floats.

    {0}, {1}… are the operands, cast to the result's dtype, or to those that ``operands(result, common)``
    gives, where `common` is the dtype that NumPy promotes them to. Functions of <math.h> are written for
    doubles. `floats` may be a function of the operands' values, in which one that is not constant is None.
    """

    floats: str | Callable[..., str] | None = None
    integers: str | None = None
    booleans: str | None = None
    operands: Callable[[np.dtype, Any], Sequence[Any]] | None = None


def any_number(expression: str, booleans: str | None = None) -> C:
    """One expression for floats and for integers."""
    return C(expression, expression, booleans)


Source = tuple[int, int, int | None]
"""(start, step, axis): position i along that `axis` of the result reads start + step·i; with no axis, just start."""


class Rearranged(NamedTuple):
    """A view. ``sources(shape, result_shape, **kw)`` gives a `Source` for each axis of the operand.

    It gives None if there are no such sources, but the entries keep their order, as in most reshapes.
    """

    sources: Callable[..., Sequence[Source] | None]


def _broadcast_sources(shape: Sequence[int], result_shape: Sequence[int], /, **kw: Any) -> list[Source]:
    return [(0, 1, None if n == 1 else axis) for axis, n in enumerate(shape, len(result_shape) - len(shape))]


BROADCAST = Rearranged(_broadcast_sources)


class Selected(NamedTuple):
    """The entries of the first operand at the keyword `index`, a template whose arrays are the other operands."""


class Written(NamedTuple):
    """A value at each of the keyword `indices`: written over the first operand, or if it `adds`, added to zeros."""

    adds: bool


class Joined(NamedTuple):
    """The operands side by side. ``places(shapes, **kw)`` gives the basic index of each in the result."""

    places: Callable[..., Sequence[tuple[Any, ...]]]


class Reduced(NamedTuple):
    """The entries along the keyword `axis`, a tuple, combined by an op from its `neutral` value."""

    combine: Op
    neutral: float


class Running(NamedTuple):
    """Each entry combined with the result before it, along the keyword `axis` or else the last.

    Given two operands, the earlier result is first multiplied by the first, and the entries are the second's.
    """

    combine: Op


class Product(NamedTuple):
    """The matrix product."""


class Routine(NamedTuple):
    """A C routine that works on the last axes of dense arrays. It is run at each index of the leading ones.

    `operands`, `results` and `scratch` declare its arrays, as in ``"a[n, n] pivots[n]:int32 sign[]"``. An array is
    flat and in C order, and has the floating type `real` unless it names a dtype. An operand named _ is not read.

    `body` is C statements. They may use the arrays; each size and keyword, as an integer constant; `EPSILON`; and
    ``MUL(a, b)``, a product that is rounded on its own, or `MUL64` for doubles. They say ``return FAILED;`` where `ff`
    might raise an error. The sizes come from the operands' shapes, and ``sizes(**those, **kw)`` gives any others.
    """

    name: str
    operands: str
    results: str
    body: str
    scratch: str = ""
    sizes: Callable[..., dict[str, int]] | None = None
