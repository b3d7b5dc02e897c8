"""Choose scales for the states of a plain system.

LAPACK's balancing evens out the states that feed each other. It says nothing about a chain, such as systems in series,
where any link can be made as small as one likes. Here each link becomes about as large as the rates at its two ends,
and the gain is shared between B and C. All sizes below are logarithms to base 2, with −∞ for zero.
"""

import graphlib

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

from owlad.core.spec import Value

WEAK = 10
"""A link does not hold two states together if it is this many bits smaller than their rates."""

NEGLIGIBLE = 43
"""A rate that is this many bits below the fastest counts as an integrator's."""


def plain_scales(A: np.ndarray, B: np.ndarray, C: np.ndarray, discrete: bool = False) -> np.ndarray:
    """A power of two for each state. They are 1 if an entry is not finite."""
    if not A.size or not all(np.isfinite(x).all() for x in (A, B, C)):
        return np.ones(len(A), A.dtype)
    sizes = np.abs(A.astype(float) - discrete * np.eye(len(A)))  # In discrete time, rates are measured from z = 1.
    fed, seen = np.abs(B).max(axis=1, initial=0), np.abs(C).max(axis=0, initial=0)
    in_loop = _same_loop(sizes > 0)
    inner = scipy.linalg.lapack.dgebal(sizes * in_loop * ~np.eye(len(A), dtype=bool), scale=1)[3]
    sizes, fed, seen = sizes * (inner / inner[:, None]), fed / inner, seen * inner
    with np.errstate(divide="ignore"):
        rates = _rates(sizes, in_loop, fed, seen)
        links, fed, seen = np.log2(sizes), np.log2(fed), np.log2(seen)
    count, group = _components(in_loop & (links > (rates + rates[:, None]) / 2 - WEAK), "weak")
    between = _largest(links, (group[:, None], group), (count, count))
    np.fill_diagonal(between, -np.inf)
    outer = _group_scales(between, *(_largest(x, group, count) for x in (rates, fed, seen)))
    limit = np.finfo(A.dtype).maxexp // 2 - 1  # So that the ratio of two scales is finite.
    return np.exp2(np.clip(np.rint(np.log2(inner) + outer[group]), -limit, limit)).astype(A.dtype)


def _same_loop(links: np.ndarray) -> np.ndarray:
    """Which pairs of states feed each other, directly or not."""
    labels = _components(links, "strong")[1]
    return labels[:, None] == labels


def _components(links: np.ndarray, connection: str) -> tuple[int, np.ndarray]:
    """The number of connected sets of states, and the set of each. A dense matrix needs no search."""
    mutual = links & links.T
    if len(links) and mutual[mutual[0]].any(axis=0).all():  # Every state is within two steps of the first.
        return 1, np.zeros(len(links), int)
    return connected_components(links, connection=connection)


def loops_of(A: np.ndarray) -> list[np.ndarray]:
    """The sets of states that feed each other. No set is fed by one before it."""
    count, labels = connected_components(A != 0, connection="strong")
    feeds = _largest(1.0 * (A != 0), (labels[:, None], labels), (count, count)) > 0
    sorter = graphlib.TopologicalSorter({j: set(np.flatnonzero(feeds[:, j]).tolist()) - {j} for j in range(count)})
    return [np.flatnonzero(labels == label) for label in sorter.static_order()]


def upstream_last(A: np.ndarray) -> np.ndarray:
    """An order of the states that makes A block upper triangular, a form that the QR algorithm keeps."""
    return np.arange(len(A)) if A.all() else np.concatenate(loops_of(A))


def _rates(sizes: np.ndarray, in_loop: np.ndarray, fed: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """How fast each state moves. An integrator gets the others' mean, or else the crossover frequency."""
    own = sizes * in_loop
    rates = np.log2(np.maximum(own.max(axis=0), own.max(axis=1)))
    moving = rates > rates.max() - NEGLIGIBLE
    if moving.any():
        return np.where(moving, rates, rates[moving].mean())
    crossover = np.abs(np.linalg.eigvals(sizes + np.outer(fed, seen))).max()
    return np.full(len(rates), np.log2(crossover or 1))


def _largest(values: np.ndarray, index: Value, shape: Value) -> np.ndarray:
    result = np.full(shape, -np.inf)
    np.maximum.at(result, index, values)
    return result


def _group_scales(links: np.ndarray, rates: np.ndarray, fed: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The scales at which each group of states responds to the input as much as the output responds to it."""
    forward, backward = links - rates[:, None], links.T - rates[:, None]
    reach, sight = _longest_paths(forward, fed - rates), _longest_paths(backward, seen - rates)
    reached, visible = reach > -np.inf, sight > -np.inf
    scales = np.full(len(rates), -np.inf)
    both = reached & visible
    scales[both] = (reach[both] - sight[both]) / 2
    # A group that the input misses, or that the output misses, follows its neighbours.
    upstream = -_longest_paths(backward, np.where(both, -scales, seen - rates))
    scales = np.where(visible & ~reached, upstream, scales)
    downstream = _longest_paths(forward, np.where(visible, scales, np.where(reached, fed - rates, 0)))
    return np.where(visible, scales, downstream)


def _longest_paths(steps: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The least x ≥ `start` with xᵢ ≥ stepsᵢⱼ + xⱼ, by Bellman and Ford's method."""
    lengths, changed = start, np.flatnonzero(start > -np.inf)
    for _ in range(len(start)):
        if not changed.size:
            break
        longer = np.maximum(lengths, np.max(steps[:, changed] + lengths[changed], axis=1))
        lengths, changed = longer, np.flatnonzero(longer > lengths)
    return lengths
