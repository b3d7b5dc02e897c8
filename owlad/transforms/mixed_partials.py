"""Full tensors of mixed partial derivatives, interpolated from univariate series."""

import functools
import itertools
import math
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse

from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.matmul import matmul
from owlad.modes.forward import push_forward
from owlad.modes.taylor import expand
from owlad.transforms.arguments import Call, check_callable
from owlad.transforms.directions import in_blocks, repeatable
from owlad.transforms.jacobian import check_holomorphic
from owlad.transforms.taylor import check_factorial, check_order
from owlad.transforms.trees import LEAF

MAX_TENSOR_ENTRIES = 1 << 27


@functools.lru_cache(maxsize=4096)
def _polarisation(counts: tuple[int, ...]) -> list[tuple[tuple[int, ...], float]]:
    """Directions v and weights w with ∂^counts f = Σ w·(the Taylor coefficient of f along v).

    The top coefficient is a homogeneous polynomial in v, so its central difference of the same
    order is exact. Opposite and proportional directions are merged.
    """
    order = sum(counts)
    weights: dict[tuple[int, ...], Fraction] = {}
    for steps in itertools.product(*(range(m + 1) for m in counts)):
        v = [m - 2 * j for m, j in zip(counts, steps, strict=True)]
        if any(v):
            scale = math.gcd(*v) * (1 if next(filter(None, v)) > 0 else -1)
            weight = (-1) ** sum(steps) * math.prod(map(math.comb, counts, steps)) * Fraction(scale, 2) ** order
            key = tuple(k // scale for k in v)
            weights[key] = weights.get(key, Fraction()) + weight
    return [(v, float(w * max(map(abs, v)) ** order)) for v, w in weights.items() if w]


def derivatives(f: Function, x: Any, order: int) -> Any:
    """Every partial derivative of `f` of one order, as a symmetric tensor.

    The tensor is interpolated from univariate series along lattice directions.
    Each entry is accurate relative to the largest entries
    in the same variables, so give the variables similar scales.

    Returns
    -------
    array of shape ``y.shape + x.shape * order``

    Examples
    --------
    >>> print(derivatives(lambda x: x[0] ** 2 * x[1], np.array([1.0, 1.0]), 3)[0, 1, 0])
    2.0
    """
    check_callable("derivatives", f)
    order, call = check_order("derivatives", order), Call("derivatives", f, (x,))
    if call.structure is not LEAF:
        raise ShapeError("derivatives: x must be one array, not a container. Use np.array(x).")
    (x,), n = call.inputs, call.inputs[0].size
    if order == 0:
        values = expand(call, [(x,)], 0)
        return call.like_outputs([terms[0] for terms in values])
    check_factorial("derivatives", order, x.dtype)
    if n**order > MAX_TENSOR_ENTRIES or x.ndim * order > 60:
        raise ArgumentError(
            f"derivatives: a tensor of {n}^{order} entries is too large. Use owlad.taylor along chosen directions."
        )

    run = repeatable("derivatives", call)
    if x.dtype.kind == "c":
        v = np.cos(np.arange(n, dtype=x.dtype)).reshape(x.shape)
        for along in zip(*[push_forward(call, [x], [unit * v])[1] for unit in (1, 1j)], strict=True):
            check_holomorphic(*along)

    partials = list(itertools.combinations_with_replacement(range(n), order))
    places: dict[tuple[tuple[int, float], ...], int] = {}
    rows, columns, weights = [], [], []
    for row, partial in enumerate(partials):
        counts = Counter(partial)
        for v, weight in _polarisation(tuple(counts.values())):
            direction = tuple((i, k / max(map(abs, v))) for i, k in zip(counts, v, strict=True) if k)
            rows.append(row)
            columns.append(places.setdefault(direction, len(places)))
            weights.append(weight)
    listed = list(places)

    def directions(start: int, stop: int) -> list[Value]:
        block = np.zeros((stop - start, n), x.dtype)
        for row, direction in enumerate(listed[start:stop]):
            for i, k in direction:
                block[row, i] = k
        return [block.reshape((stop - start, *x.shape))]

    def tensor(tops: Value) -> Value:
        combine = scipy.sparse.csr_array(
            (np.array(weights, np.finfo(x.dtype).dtype), (rows, columns)), (len(partials), len(listed))
        )
        distinct = matmul(combine, tops.reshape((len(listed), math.prod(tops.shape[1:]))))
        return distinct.T[:, _symmetric_layout(n, order)].reshape(tops.shape[1:] + x.shape * order)

    stacks = in_blocks(
        lambda v: [terms[order] for terms in expand(run, [(x, v)], order)], directions, range(len(listed))
    )
    return call.like_outputs(list(map(tensor, stacks)))


def _symmetric_layout(n: int, order: int) -> np.ndarray:
    """For each entry of the flat tensor, the place of its sorted index among all sorted indices."""
    layout, previous = np.zeros(1, np.intp), [()]
    for k in range(1, order + 1):
        current = {index: place for place, index in enumerate(itertools.combinations_with_replacement(range(n), k))}
        extended = [[current[tuple(sorted((*index, i)))] for i in range(n)] for index in previous]
        layout, previous = np.array(extended, np.intp).reshape(len(previous), n)[layout].ravel(), list(current)  # type: ignore[arg-type]
    return layout
